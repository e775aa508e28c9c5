"""The choice between the two trainers."""

from coins_env.support.errors import require_extra
from coins_training.learner import Learner, one_thread
from coins_training.native.ppo import NativeLearner
from coins_training.opponents import LoadedOpponents
from coins_training.recipe import NativeRecipe, Recipe


def new_learner(recipe: Recipe, opponents: LoadedOpponents | None = None) -> Learner:
    """Return an untrained learner of the trainer that the recipe names."""
    opponents = opponents or LoadedOpponents.load(recipe)
    with one_thread():
        if isinstance(recipe, NativeRecipe):
            return NativeLearner(recipe, opponents)
        require_extra("train", "stable_baselines3")
        from coins_training.sb3.learner import SB3Learner

        return SB3Learner(recipe, opponents)
