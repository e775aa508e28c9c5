"""Coins: a repeated prisoner's dilemma on a grid, for PettingZoo and Gymnasium."""

import gymnasium
import pettingzoo

from coins_env.config import Config, ConfigFields
from coins_env.faces.aec import CoinsEnv
from coins_env.faces.batch import BatchEnv, Final, Step
from coins_env.faces.parallel import CoinsParallelEnv
from coins_env.intents import Intent
from coins_env.observations.flat import OBSERVATION_VERSION
from coins_env.observations.flat import SLICES as OBSERVATION_FIELDS
from coins_env.observations.json_observation import Observation
from coins_env.outcomes import Outcomes
from coins_env.policy import Order, Orders, Policy
from coins_env.replays.replay import Replay
from coins_env.replays.replay_file import read_replay, verify_replay, write_replay
from coins_env.support.errors import CoinsError
from coins_env.support.observer import Observer, observing
from coins_env.view import View

__all__ = [
    "OBSERVATION_FIELDS",
    "OBSERVATION_VERSION",
    "BatchEnv",
    "CoinsError",
    "Config",
    "ConfigFields",
    "Final",
    "Intent",
    "Observation",
    "Observer",
    "Order",
    "Orders",
    "Outcomes",
    "Policy",
    "Replay",
    "Step",
    "View",
    "__version__",
    "env",
    "observing",
    "parallel_env",
    "read_replay",
    "verify_replay",
    "write_replay",
]

__version__ = "0.3.0"

env = CoinsEnv
parallel_env = CoinsParallelEnv

pettingzoo.register("aec", "coins/coins-v0", "coins_env:env")
pettingzoo.register("parallel", "coins/coins-v0", "coins_env:parallel_env")
gymnasium.register(
    "Coins-v0",
    entry_point="coins_env.faces.single:CoinsGymEnv",
    vector_entry_point="coins_env.faces.vector:CoinsVectorEnv",
)
