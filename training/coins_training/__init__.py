"""Training, natively or with Stable-Baselines3. Torch is imported only when it is needed."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from coins_agents import learned, load_policy
from coins_env import CoinsError, Config, Policy
from coins_env.config import FIELDS
from coins_env.support.errors import require_extra
from coins_env.support.files import AnyPath
from coins_training.opponents import LoadedOpponents
from coins_training.pool import Pool
from coins_training.recipe import make_recipe

if TYPE_CHECKING:
    from coins_training.sb3.vec_env import CoinsVecEnv

__all__ = ["CoinsVecEnv", "best_response", "export"]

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
    from coins_training.learner import one_thread
    from coins_training.trainers import new_learner

    game = {"variant": config.variant, "config": {name: getattr(config, name) for name in FIELDS}}
    recipe = make_recipe({**_RESPONSE, **game, "steps": steps, "seed": seed})
    learner = new_learner(recipe, LoadedOpponents(Pool(policy)))
    with one_thread():
        while not learner.finished:
            learner.learn_round()
    return replace(learner.policy(), name="best-response")


def export(model: Any, path: AnyPath) -> None:
    """Save an SB3 model's policy as a weights file, which `learned:FILE` runs without torch."""
    policy = load_policy(model)
    if not isinstance(policy, learned.Network):
        raise CoinsError("Only a standard MlpPolicy on unnormalized observations can be exported.")
    learned.save(policy, path)


def __getattr__(name: str) -> Any:
    if name != "CoinsVecEnv":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("train", "stable_baselines3")
    from coins_training.sb3.vec_env import CoinsVecEnv

    return CoinsVecEnv
