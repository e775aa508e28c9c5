"""The comparison of a GRU with a plain network, on a task that needs memory."""

import numpy as np

from coins_agents import play_many
from coins_env import Intent, Orders, Policy
from coins_training import train


class Drowsy(Policy):
    """Keeps to its own coins, but raids for a beat after it has noticed a theft.

    It notices nothing in a beat if it began the beat before in the top three rows.
    """

    name = "drowsy"
    identity = "v1"
    memory_size = 3

    def __call__(self, view):
        was_up, was_asleep, thefts = view.memory.T
        noticed = (view.thefts[:, 1] > thefts) & (was_asleep == 0)
        is_up = view.positions[:, 0, 1] <= 3
        memory = np.stack([is_up, was_up, view.thefts[:, 1]], axis=1)
        return Orders(np.where(noticed, Intent.TAKE_THEIRS, Intent.TAKE_MINE), memory=memory)


# The first 44 floats of the observation end just before the history.
TASK = {"opponents": Drowsy(), "inputs": 44, "variant": "harsh", "gru_size": 16}
BRIEF_EVALUATION = {"stages": 1, "evaluation_seeds": 100}

for network in ("mlp", "gru"):
    keys = {**TASK, **BRIEF_EVALUATION, "network": network}
    sweep = train("fast", out=f"runs/memory/{network}", seeds=range(5), resume=True, **keys)
    for name, policy in sweep.policies.items():
        games = play_many(policy, Drowsy(), seeds=range(4000), variant="harsh")
        score = games.scores[:, 0].mean()
        lost = games.thefts[:, 1].mean()
        print(f"{network}, {name}: score {score:.1f}, coins lost to raids {lost:.2f}")
