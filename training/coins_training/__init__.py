"""Training, natively or with Stable-Baselines3. Torch is imported only when it is needed."""

import importlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from coins_agents import learned, load_policy
from coins_env import CoinsError, Config, Policy
from coins_env.config import FIELDS
from coins_env.support.errors import require_extra
from coins_env.support.files import AnyPath
from coins_training.loading import LoadedRecipe
from coins_training.pool import Pool
from coins_training.recipe import make_recipe

if TYPE_CHECKING:
    from coins_training.api import load_run, train
    from coins_training.run import Run
    from coins_training.sb3.vec_env import CoinsVecEnv
    from coins_training.sweep import Sweep

__all__ = ["CoinsVecEnv", "Run", "Sweep", "best_response", "export", "load_run", "train"]

_LAZY_MODULES = {
    "CoinsVecEnv": "sb3.vec_env",
    "Run": "run",
    "Sweep": "sweep",
    "load_run": "api",
    "train": "api",
}

# Against one opponent, what is left to gain is board play, a faint signal within a beat or two.
# A short horizon and much exploration bring it out.
_RESPONSE = {
    "trainer": "native",
    "standardize": True,
    "inputs": 84,  # up to the last eight beats
    "epochs": 2,
    "minibatch": 2048,
    "learning_rate": [0.004, 0.0],
    "gae_lambda": 0.4,
    "entropy": [0.12, 0.02],
    "value_weight": 0.2,
    "bfloat16": True,
}


def best_response(
    policy: Policy, config: Config, *, steps: int = 8_000_000, seed: int = 0
) -> Policy:
    """Train PPO against this one policy, quietly and in memory, and return what it learned."""
    require_extra("train", "torch")
    from coins_training.factory import new_trainer
    from coins_training.trainer import one_thread

    game = {"variant": config.variant, "config": {name: getattr(config, name) for name in FIELDS}}
    recipe = make_recipe({**_RESPONSE, **game, "steps": steps, "seed": seed})
    trainer = new_trainer(LoadedRecipe(recipe, Pool(policy)))
    with one_thread():
        while not trainer.finished:
            trainer.learn_round()
    (response,) = trainer.policies()
    assert isinstance(response, learned.Network)
    return replace(response, name="best-response")


def export(model: Any, path: AnyPath) -> None:
    """Save an SB3 model's policy as a weights file, which `learned:FILE` runs without torch."""
    policy = load_policy(model)
    if not isinstance(policy, learned.Network):
        raise CoinsError("Only a standard MlpPolicy on unnormalized observations can be exported.")
    learned.save(policy, path)


def __getattr__(name: str) -> Any:
    """Import the names that need the `train` extra when they are first used."""
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "CoinsVecEnv":
        require_extra("train", "stable_baselines3")
    else:
        require_extra("train", "torch", "matplotlib", "tensorboard", "tomli_w")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
