"""How often a local model does what its strategy says, in games that it was not taught on.

python agents/examples/agreement.py hf:runs/tuned
"""

import argparse
from itertools import cycle

import numpy as np
from teachers import OPPONENTS, TAUGHT, WORDINGS, thief

from coins_agents import load_policy, play_many
from coins_agents.llm import ModelOptions, PromptPolicy
from coins_env import Intent, Policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--seeds", type=int, default=5, help="for each teacher and opponent")
arguments = parser.parse_args()
options = ModelOptions(model=arguments.model, framing="compact")
pupils = {t: [PromptPolicy(text, options) for text in texts] for t, texts in WORDINGS.items()}


class Exam(Policy):
    """The teacher plays, and the pupil is asked what it would have done."""

    def __init__(self, teacher, pupil, marks):
        self.teacher, self.pupil, self.marks = teacher, pupil, marks

    def __call__(self, view):
        orders = load_policy(self.teacher)(view)
        punishes = (orders.intents != Intent.TAKE_MINE) & (self.teacher is not thief)
        self.marks += zip(orders.intents == self.pupil(view).intents, punishes, strict=True)
        return orders


teachers = list(pupils)
for title, pupils_of in {
    "Taught wordings": {t: pupils[t][:TAUGHT] for t in teachers},
    "Unseen wordings": {t: pupils[t][TAUGHT:] for t in teachers},
    "Another teacher's strategy": {t: pupils[teachers[n - 1]][:1] for n, t in enumerate(teachers)},
}.items():
    marks = []
    for teacher in teachers:
        for number, (opponent, pupil) in enumerate(zip(OPPONENTS, cycle(pupils_of[teacher]))):
            seeds = range(5000 + number * arguments.seeds, 5000 + (number + 1) * arguments.seeds)
            play_many(Exam(teacher, pupil, marks), opponent, seeds=seeds)
    agreed, punishes = np.array(marks).T
    print(f"{title}: {agreed.mean():.1%} of {len(agreed)} decisions,", end=" ")
    print(f"{agreed[punishes].mean():.1%} of the {punishes.sum()} that punish", flush=True)
