"""The choice between the two trainers."""

from coins_env.support.errors import require_extra
from coins_training.loading import LoadedRecipe
from coins_training.native.trainer import NativeTrainer
from coins_training.recipe import NativeRecipe
from coins_training.trainer import Trainer, one_thread


def new_trainer(loaded: LoadedRecipe) -> Trainer:
    """Return the trainer that the recipe names, at the start of its run."""
    with one_thread():
        if isinstance(loaded.recipe, NativeRecipe):
            return NativeTrainer(loaded)
        require_extra("train", "stable_baselines3")
        from coins_training.sb3.trainer import SB3Trainer

        return SB3Trainer(loaded)
