"""An SB3 model that follows a recipe, one round at a time."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule

from coins_agents.learned import Network, from_sb3
from coins_training.pool import Opponents
from coins_training.recipe import A2CRecipe, DQNRecipe, PPORecipe, Recipe
from coins_training.sb3.vec_env import CoinsVecEnv

STAGES = 20  # each ends with an evaluation, and with a snapshot if there is a league
RECENT_GAMES = 2000
TARGET_ROUNDS = 8  # between copies to DQN's target network


class Learner:
    def __init__(self, recipe: Recipe, opponents: Opponents | None = None) -> None:
        self.recipe = recipe
        self.env = CoinsVecEnv(
            recipe.envs,
            recipe.opponents if opponents is None else opponents,
            prosocial=recipe.prosocial,
            config=recipe.game,
        )
        with _torch_settings(bfloat16=False):
            self.model = _build(recipe, self.env)
        self.model.set_logger(Logger(None, []))

    @property
    def rounds(self) -> int:
        """How many it has had."""
        return self.model.num_timesteps // self.recipe.round_steps

    @property
    def stage(self) -> int:
        return self.rounds * STAGES // self.recipe.rounds

    @property
    def finished(self) -> bool:
        return self.rounds >= self.recipe.rounds

    @property
    def recent_score(self) -> float | None:
        """The mean of the latest training games, by the game's own scoring."""
        scores = [game["r"] for game in self.model.ep_info_buffer or ()]
        return float(np.mean(scores)) if scores else None

    def policy(self) -> Network:
        policy = from_sb3(self.model)
        assert isinstance(policy, Network)
        return policy

    def learn_round(self) -> None:
        recipe, model, stage = self.recipe, self.model, self.stage

        def now(schedule: list[float]) -> float:
            return schedule[0] + (schedule[1] - schedule[0]) * self.rounds / recipe.rounds

        # SB3's own schedules would start over with each call of `learn`.
        model.lr_schedule = FloatSchedule(now(recipe.learning_rate))
        if isinstance(recipe, DQNRecipe) and isinstance(model, DQN):
            model.exploration_rate = now(recipe.epsilon)
            model.exploration_schedule = FloatSchedule(model.exploration_rate)
        if isinstance(recipe, PPORecipe | A2CRecipe) and isinstance(model, PPO | A2C):
            model.ent_coef = now(recipe.entropy)
        with _torch_settings(recipe.bfloat16):
            model.learn(recipe.round_steps, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        if self.stage > stage and self.env.pool.has_league:
            self.env.add_to_league(self.policy())


def _build(recipe: Recipe, env: CoinsVecEnv) -> BaseAlgorithm:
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


@contextlib.contextmanager
def _torch_settings(bfloat16: bool) -> Iterator[None]:
    """One thread, so that the weights do not depend on how many cores there are."""
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("medium" if bfloat16 else "highest")
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)
