"""What the two trainers have in common: rounds, stages, the league and torch's settings."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from coins_agents.learned import Network
from coins_training.opponents import LoadedOpponents
from coins_training.recipe import Recipe
from coins_training.seats import Seats

STAGES = 20  # each ends with an evaluation, and with a snapshot if there is a league
RECENT_GAMES = 2000


class Learner(ABC):
    """Follows a recipe, a round at a time. A round is a rollout in every seat, and an update."""

    def __init__(self, recipe: Recipe, opponents: LoadedOpponents, kind: type[Seats]) -> None:
        self.recipe = recipe
        self.identities = opponents.identities
        self.rounds = 0
        self.figures: dict[str, float] = {}  # of the last update, for TensorBoard
        self.seats = opponents.make_seats(recipe, kind)

    @property
    def steps(self) -> int:
        return self.rounds * self.recipe.round_steps

    @property
    def stage(self) -> int:
        return self.rounds * STAGES // self.recipe.rounds

    @property
    def finished(self) -> bool:
        return self.rounds >= self.recipe.rounds

    @property
    def recent_score(self) -> float | None:
        """The mean of the latest training games, by the game's own scoring."""
        return fmean(scores) if (scores := self.scores()) else None

    def now(self, schedule: list[float]) -> float:
        return schedule[0] + (schedule[1] - schedule[0]) * self.rounds / self.recipe.rounds

    def policy(self) -> Network:
        """A copy of what it has learned, which plays as the recipe says."""
        return replace(self.network_now(), sampled=self.recipe.sampled)

    def learn_round(self) -> None:
        stage = self.stage
        with one_thread():
            self.update()
        self.rounds += 1
        if self.stage > stage and self.seats.pool.has_league:
            self.seats.add_to_league(self.policy())

    @abstractmethod
    def update(self) -> None:
        """Play a rollout and learn from it."""

    @abstractmethod
    def network_now(self) -> Network: ...

    @abstractmethod
    def scores(self) -> list[float]:
        """Of the last `RECENT_GAMES` games."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Its own part of a checkpoint, as tensors and plain values."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...

    def save_model(self, path: Path) -> None:  # noqa: B027
        """Write the model in its library's own format, if it has one."""


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread at full precision, so that weights do not depend on the caller."""
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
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


def has_bfloat16() -> bool:
    """Whether torch has instructions for it here. Without them it is emulated, and slow."""
    return (
        torch.cpu._is_avx512_bf16_supported()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        and os.environ.get("ONEDNN_MAX_CPU_ISA") not in ("AVX512_CORE", "AVX512_CORE_VNNI")
    )
