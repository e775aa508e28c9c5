"""The classic Coin Game of LOLA, POLA and LOQA: one coin, a move for each step, and 50 steps.

It is a separate game from Coins, with environments and policies of its own.
"""

import pettingzoo

from coins_env.classic.batch import BatchEnv, Final, Outcomes, Step
from coins_env.classic.parallel import ClassicParallelEnv
from coins_env.classic.play import play_many
from coins_env.classic.policy import Policy
from coins_env.classic.rules import STEPS, VERSION
from coins_env.classic.scripts import SCRIPTS

__all__ = [
    "SCRIPTS",
    "STEPS",
    "VERSION",
    "BatchEnv",
    "Final",
    "Outcomes",
    "Policy",
    "Step",
    "parallel_env",
    "play_many",
]

parallel_env = ClassicParallelEnv

pettingzoo.register("parallel", f"coins/classic-v{VERSION}", "coins_env.classic:parallel_env")
