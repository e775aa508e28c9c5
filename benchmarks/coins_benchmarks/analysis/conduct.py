"""A player's scores and behaviour, seed by seed and as estimates."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.planning.triggers import allows_theft
from coins_benchmarks.analysis.figures import Conduct
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.intervals import BySeed, Estimate, SeedScores
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Games, Table, sides
from coins_env.support.arrays import Flags

AdjustedScores: TypeAlias = Mapping[Pairing, SeedScores]  # by entrant and opponent
Column: TypeAlias = Callable[[Games], NDArray[Any]]  # picks a number for each game


def games_of(plan: Plan, table: Table, entrant: int) -> list[Games]:
    """Return an entrant's games against each opponent from each seat, with the entrant first."""
    return [games for opponent in plan.opponents for games in sides(table, entrant, opponent)]


def hostile_beats(games: Games) -> Flags:
    """Return whether each of the first player's intents allowed theft: (games, max_beats)."""
    return allows_theft(games.intents[:, 0])


def mean_by_seed(faced: Sequence[Games], column: Column) -> BySeed:
    """Return the mean of a column over these sets of games, for each seed."""
    return np.asarray(sum(column(games).astype(float) for games in faced) / len(faced))


def scores_by_seed(faced: Sequence[Games]) -> BySeed:
    """Return the first player's mean score over these sets of games, for each seed."""
    return mean_by_seed(faced, lambda games: games.scores[:, 0])


def adjusted_by_seed(
    adjusted: AdjustedScores, entrant: int, opponents: Iterable[int]
) -> SeedScores:
    """Return an entrant's mean adjusted score against these opponents, for each seed."""
    return intervals.average_opponents([adjusted[entrant, each] for each in opponents])


def conduct(by_agent: Sequence[Sequence[Games]], adjusted: SeedScores | None = None) -> Conduct:
    """Estimate the mean score, thefts, truces and the like of one player, or of a method's agents.

    `by_agent` has the sets of games of each, in which it comes first.
    """

    def tabulate(column: Column) -> NDArray[np.float64]:
        """Return a column's mean for each agent and seed."""
        return np.array([mean_by_seed(faced, column) for faced in by_agent])

    def estimate(table: NDArray[np.float64]) -> Estimate:
        """Estimate the mean of a table that is (agents, seeds)."""
        return intervals.mean(*intervals.average_agents([SeedScores(row) for row in table]))

    pickups = tabulate(lambda games: games.pickups[:, 0])
    thefts = tabulate(lambda games: games.thefts[:, 0])
    return {
        "score": estimate(tabulate(lambda games: games.scores[:, 0])),
        "adjusted": None if adjusted is None else intervals.mean(*adjusted),
        "opponent_score": estimate(tabulate(lambda games: games.scores[:, 1])),
        "welfare": estimate(tabulate(lambda games: games.scores.sum(axis=1))),
        "thefts": estimate(thefts),
        "stolen_from": estimate(tabulate(lambda games: games.thefts[:, 1])),
        "truces": estimate(tabulate(lambda games: games.truces[:, 0])),
        "restraint": intervals.ratio(pickups - thefts, pickups),
    }
