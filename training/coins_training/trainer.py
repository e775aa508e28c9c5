"""What the two trainers have in common: rounds, stages, the league and torch's settings."""

import contextlib
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from coins_agents.learned.network import TrainedPolicy
from coins_training.games import game_of
from coins_training.loading import LoadedRecipe
from coins_training.seats import Seats

RECENT_GAMES = 2000


class Trainer(ABC):
    """Follows a recipe, a round at a time. A round is a rollout in every seat, and an update.

    Where a method returns a list, that has an item for each learner: one, or two with a partner.
    """

    def __init__(self, loaded: LoadedRecipe, seats: Seats) -> None:
        self.loaded = loaded
        self.recipe = loaded.recipe
        self.game = game_of(loaded.recipe)
        self.seats = seats
        self.rounds = 0

    @property
    def steps(self) -> int:
        """How many samples each learner has learned from."""
        return self.rounds * self.recipe.round_steps

    @property
    def stage(self) -> int:
        """How many stages have ended."""
        return self.rounds * self.recipe.stages // self.recipe.rounds

    @property
    def progress(self) -> float:
        """The share of the run that is done."""
        return self.rounds / self.recipe.rounds

    @property
    def finished(self) -> bool:
        return self.rounds >= self.recipe.rounds

    def policies(self) -> list[TrainedPolicy]:
        """Return copies of what has been learned, which play as the recipe says."""
        pairs = zip(self.networks(), self.recipe.learners, strict=True)
        return [network.with_sampling(recipe.sampled) for network, recipe in pairs]

    def learn_round(self) -> None:
        """Do one round. If that ends a stage, a league gets a snapshot of each learner."""
        stage = self.stage
        with one_thread():
            self.update()
        self.rounds += 1
        if self.stage > stage and self.seats.pool.has_league:
            for policy in self.policies():
                self.seats.add_to_league(policy)

    @abstractmethod
    def update(self) -> None:
        """Play a rollout and learn from it."""

    @abstractmethod
    def networks(self) -> list[TrainedPolicy]:
        """Return copies of the networks as they are now."""

    @abstractmethod
    def recent_scores(self) -> list[list[float]]:
        """Return the scores of the last `RECENT_GAMES` games, by the game's own scoring."""

    @abstractmethod
    def metrics(self) -> list[dict[str, float]]:
        """Return the figures of the last update, by their names in TensorBoard."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return its own part of a checkpoint, as tensors and plain values."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint that holds what `state` returned."""

    def save_model(self, path: Path) -> None:  # noqa: B027
        """Write the model in its library's own format, if it has one."""


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread at full precision, so that weights do not depend on the caller."""
    threads = torch.get_num_threads()
    precision = torch.get_float32_matmul_precision()
    if threads > 1:  # setting it empties torch's cache of compiled products
        torch.set_num_threads(1)
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.enable_grad():
            yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)


@contextlib.contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python from `key`, and restore them after."""
    torch_state = torch.get_rng_state()
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(torch_state)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def has_bfloat16() -> bool:
    """Return whether torch has instructions for it here. Without them it is emulated, and slow."""
    return (
        torch.cpu._is_avx512_bf16_supported()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        and os.environ.get("ONEDNN_MAX_CPU_ISA") not in ("AVX512_CORE", "AVX512_CORE_VNNI")
    )
