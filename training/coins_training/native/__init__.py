"""PPO in plain torch, to subclass. Read `network.py`, `rollout.py` and `ppo.py`, in that order."""

from coins_env.support.errors import require_extra

require_extra("train", "torch")

from coins_training.native.algorithms import (  # noqa: E402
    AdvantageAlignment,
    InequityAverse,
    Prosocial,
)
from coins_training.native.policy import as_policy  # noqa: E402
from coins_training.native.ppo import PPO, Prediction  # noqa: E402
from coins_training.native.rollout import Batch, Rollout  # noqa: E402

__all__ = [
    "PPO",
    "AdvantageAlignment",
    "Batch",
    "InequityAverse",
    "Prediction",
    "Prosocial",
    "Rollout",
    "as_policy",
]
