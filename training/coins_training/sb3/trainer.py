"""An SB3 model that follows a recipe."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule

from coins_agents.learned import from_sb3
from coins_agents.learned.network import TrainedPolicy
from coins_env.support.files import replacing
from coins_training.loading import LoadedRecipe
from coins_training.recipe import A2CRecipe, DQNRecipe, PPORecipe, Recipe, interpolate
from coins_training.sb3.vec_env import CoinsVecEnv
from coins_training.trainer import RECENT_GAMES, Trainer, has_bfloat16

TARGET_ROUNDS = 8  # between copies to DQN's target network
COUNTERS = ("num_timesteps", "_n_updates", "_n_calls")  # the last is DQN's alone


class SB3Trainer(Trainer):
    """Has one learner, which is an SB3 model."""

    seats: CoinsVecEnv

    def __init__(self, loaded: LoadedRecipe) -> None:
        recipe = loaded.recipe
        seats = CoinsVecEnv(
            recipe.envs,
            loaded.pool,
            prosocial=recipe.prosocial,
            reward=loaded.code.get(recipe.reward),
            config=recipe.coins_config,
        )
        super().__init__(loaded, seats)
        self.model = _build(recipe, seats)
        self.model.set_logger(Logger(None, []))

    def update(self) -> None:
        """Set this round's schedules, and let SB3 learn for one round."""
        recipe = self.recipe
        model = self.model
        # SB3's own schedules would start over with each call of `learn`.
        model.lr_schedule = FloatSchedule(interpolate(recipe.learning_rate, self.progress))
        if isinstance(recipe, DQNRecipe) and isinstance(model, DQN):
            model.exploration_rate = interpolate(recipe.epsilon, self.progress)
            model.exploration_schedule = FloatSchedule(model.exploration_rate)
        if isinstance(recipe, PPORecipe | A2CRecipe) and isinstance(model, PPO | A2C):
            model.ent_coef = interpolate(recipe.entropy, self.progress)
        if recipe.bfloat16 and has_bfloat16():
            torch.set_float32_matmul_precision("medium")  # until the round ends
        model.learn(recipe.round_steps, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]

    def networks(self) -> list[TrainedPolicy]:
        """Return a copy of the model's policy network."""
        policy = from_sb3(self.model)
        assert isinstance(policy, TrainedPolicy)
        return [policy]

    def recent_scores(self) -> list[list[float]]:
        return [[game["r"] for game in self.model.ep_info_buffer or ()]]

    def metrics(self) -> list[dict[str, float]]:
        return [{name: float(value) for name, value in self.model.logger.name_to_value.items()}]

    def save_model(self, path: Path) -> None:
        """Write the model as SB3's own zip."""
        self.model.save(packed := io.BytesIO())  # torch would garble the error of a full disk
        with replacing(path) as draft:
            draft.write_bytes(packed.getbuffer())

    def state(self) -> dict[str, Any]:
        """Return the model's parameters, counters, buffers and random streams."""
        model = self.model
        kind, key, *rest = np.random.get_state()
        return {
            "parameters": model.get_parameters(),
            "counters": {name: getattr(model, name) for name in COUNTERS if hasattr(model, name)},
            "recent_games": list(model.ep_info_buffer or ()),
            "arrays": [torch.from_numpy(array) for array in self._arrays()],
            "torch_stream": torch.get_rng_state(),
            "numpy_stream": (kind, np.asarray(key).tolist(), *rest),
            "action_stream": model.action_space.np_random.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Put what `state` returned back into the model."""
        model = self.model
        model.learn(0, reset_num_timesteps=False)  # makes the buffers that are filled in below
        model.set_parameters(state["parameters"])
        vars(model).update(state["counters"])
        assert model.ep_info_buffer is not None
        model.ep_info_buffer.extend(state["recent_games"])
        for array, saved in zip(self._arrays(), state["arrays"], strict=True):
            array[...] = saved.numpy()
        if isinstance(model, DQN) and (memory := model.replay_buffer):
            laps, memory.pos = divmod(model.num_timesteps // model.n_envs, memory.buffer_size)
            memory.full = laps > 0
        torch.set_rng_state(state["torch_stream"])
        np.random.set_state(state["numpy_stream"])
        model.action_space.np_random.bit_generator.state = state["action_stream"]

    def _arrays(self) -> list[NDArray[Any]]:
        """Return every array that carries over from one round to the next."""
        held = [self.model._last_obs, self.model._last_episode_starts]
        if isinstance(self.model, DQN):
            held += vars(self.model.replay_buffer).values()
        return [item for item in held if isinstance(item, np.ndarray)]


def _build(recipe: Recipe, env: CoinsVecEnv) -> BaseAlgorithm:
    """Return the untrained SB3 model that a recipe describes."""
    options: dict[str, Any] = {
        "policy": "MlpPolicy",
        "env": env,
        "gamma": recipe.gamma,
        "seed": recipe.seed,
        "device": "cpu",
        "stats_window_size": RECENT_GAMES,
        "policy_kwargs": {
            "net_arch": recipe.hidden,
            "activation_fn": {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[recipe.activation],
            "optimizer_class": torch.optim.Adam,
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
    }
    if isinstance(recipe, DQNRecipe):
        return DQN(
            buffer_size=recipe.memory,
            learning_starts=0,
            batch_size=recipe.minibatch,
            train_freq=recipe.rollout,
            gradient_steps=max(recipe.epochs * recipe.round_steps // recipe.minibatch, 1),
            target_update_interval=TARGET_ROUNDS * recipe.round_steps,
            **options,
        )
    assert isinstance(recipe, PPORecipe | A2CRecipe)
    options |= {"n_steps": recipe.rollout, "gae_lambda": recipe.gae_lambda}
    if isinstance(recipe, A2CRecipe):
        return A2C(normalize_advantage=True, **options)
    return PPO(batch_size=recipe.minibatch, n_epochs=recipe.epochs, **options)
