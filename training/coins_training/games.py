"""All that differs between Coins and the classic game, for the one trainer that learns both."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from coins_agents import classic as classic_agents
from coins_agents.games import play_both_seats
from coins_env import OBSERVATION_VERSION, BatchEnv, Config, Intent, classic
from coins_env.baselines import BASELINES
from coins_env.classic import rules
from coins_env.support.arrays import Floats
from coins_training.classic_seats import ClassicSeats
from coins_training.pool import COINS_ROSTER, Pool, Roster
from coins_training.recipe import Recipe
from coins_training.seats import CoinsSeats, Seats

Pairs = NDArray[np.float64]  # (seeds, mine and theirs)


class GameSetup(ABC):
    """A game with its settings. Two are equal if their agents can play each other."""

    actions: ClassVar[int]
    observation_version: ClassVar[int]
    baselines: ClassVar[Sequence[str]]  # the scripts that a learner is evaluated against
    unit: ClassVar[str]  # what scores and thefts are counted over
    decimals: ClassVar[int]  # to print them with

    @property
    @abstractmethod
    def roster(self) -> Roster:
        """Its policies' names, and how to load a policy."""

    @abstractmethod
    def make_seats(self, count: int, pool: Pool) -> Seats:
        """Return this many seats for learners, among the pool's opponents."""

    @abstractmethod
    def play_both_seats(self, policy: Any, other: Any, seeds: range) -> tuple[Pairs, Pairs]:
        """Return the scores and the thefts on each seed, as the mean over both seats."""

    @abstractmethod
    def typical_observations(self, inputs: int) -> Floats:
        """Return observations to standardise by: (steps, rooms, 2, inputs)."""


@dataclass(frozen=True)
class Coins(GameSetup):
    """The main game."""

    config: Config
    actions = len(Intent)
    observation_version = OBSERVATION_VERSION
    baselines = BASELINES
    unit = "game"
    decimals = 2

    @property
    def roster(self) -> Roster:
        return COINS_ROSTER

    def make_seats(self, count: int, pool: Pool) -> Seats:
        return CoinsSeats(count, pool, self.config)

    def play_both_seats(self, policy: Any, other: Any, seeds: range) -> tuple[Pairs, Pairs]:
        """Return the scores and the thefts per game, as the mean over both seats."""
        both = play_both_seats(policy, other, self.config, seeds)
        scores = np.mean([games.scores for games in both], axis=0)
        return scores, np.mean([games.thefts for games in both], axis=0)

    def typical_observations(self, inputs: int) -> Floats:
        """Return observations between cogs that steal half of the time."""
        batch = BatchEnv(256, config=self.config, observation_size=inputs)
        batch.reset(seed=0)
        shape = (min(2 * self.config.max_beats, 200), 256, 2)
        intents = np.random.default_rng(0).choice([Intent.TAKE_MINE, Intent.TAKE_ANY], shape)
        return np.array([batch.step(each).observations for each in intents])


@dataclass(frozen=True)
class Classic(GameSetup):
    """The papers' game. Its figures are per step, as theirs are."""

    size: int
    actions = len(rules.MOVES)
    observation_version = classic.VERSION
    baselines = tuple(classic.SCRIPTS)
    unit = "step"
    decimals = 3

    @property
    def roster(self) -> Roster:
        load = partial(classic_agents.load_classic_policy, size=self.size)
        return Roster(classic_agents.NAMES, load)

    def make_seats(self, count: int, pool: Pool) -> Seats:
        return ClassicSeats(count, pool, self.size)

    def play_both_seats(self, policy: Any, other: Any, seeds: range) -> tuple[Pairs, Pairs]:
        """Return the scores and the thefts per step, as the mean over both seats."""
        first = classic.play_many(policy, other, seeds, size=self.size)
        second = (
            first if other is policy else classic.play_many(other, policy, seeds, size=self.size)
        )
        scores = (first.scores + second.scores[:, ::-1]) / (2 * classic.STEPS)
        return scores, (first.thefts + second.thefts[:, ::-1]) / (2 * classic.STEPS)

    def typical_observations(self, inputs: int) -> Floats:
        """Return observations between players that move at random."""
        batch = classic.BatchEnv(256, size=self.size)
        batch.reset(seed=0)
        moves = np.random.default_rng(0).integers(self.actions, size=(classic.STEPS, 256, 2))
        return np.array([batch.step(each).observations for each in moves])


def game_of(recipe: Recipe) -> GameSetup:
    """Return the game that a recipe trains on."""
    return Classic(recipe.board_size) if recipe.game == "classic" else Coins(recipe.coins_config)
