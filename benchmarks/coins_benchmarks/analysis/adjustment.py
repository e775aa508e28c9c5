"""What forks add to a study's finished games: adjusted scores, and each model's worst moves."""

import functools
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from coins_benchmarks.analysis.conduct import scores_by_seed
from coins_benchmarks.analysis.figures import Adjustment, WorstMove
from coins_benchmarks.analysis.summary import flagged_names
from coins_benchmarks.forks.adjusted import (
    QUICK_MICROSECONDS,
    AdjustedGames,
    adjust,
    affordable_copies,
    fork_beats_per_copy,
)
from coins_benchmarks.forks.evaluator import HEARS, Points
from coins_benchmarks.forks.references import distances
from coins_benchmarks.forks.review import Review, costliest_move, review_game
from coins_benchmarks.statistics.intervals import SeedScores
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Games, Table, sides
from coins_env import CoinsError
from coins_env.support.observer import observer, tracking

REVIEWED_GAMES = 3  # for each model
REVIEW_COPIES = 128

Reviews = dict[tuple[str, str, int], list[Review]]  # by a game's two names and its seed


@dataclass
class AdjustedStudy:
    """A study's adjusted scores and reviewed games. It is empty if nothing was adjusted."""

    figures: Adjustment | None = None
    scores: dict[Pairing, SeedScores] = field(default_factory=dict)  # by entrant and opponent
    reviews: Reviews = field(default_factory=dict)


def adjust_study(plan: Plan, table: Table, wanted: bool | None) -> AdjustedStudy:
    """Adjust every entrant's scores against every opponent, and find each model's worst moves.

    `table` holds only seeds that every pairing has played. If `wanted` is None, the study is
    adjusted if an entrant asks a model. The other entrants are then adjusted too, or a gap would
    keep the luck of one side.
    """
    if wanted is None:
        wanted = any(plan.players[each].costs_money for each in plan.entrants)
    if not wanted or not table:
        return AdjustedStudy()
    figures: Adjustment = {"raw_against": {}, "fewer_forks_against": [], "worst_moves": {}}
    study = AdjustedStudy(figures)

    @functools.lru_cache(maxsize=1)
    def mean_distances(entrant: int) -> Points:
        """Return how far each script is from the entrant's play, averaged over its opponents."""
        each = (distances(_by_seat(table, entrant, other), plan.config) for other in plan.opponents)
        return np.asarray(sum(each) / len(plan.opponents))

    pairs = list(product(plan.entrants, plan.opponents))
    for entrant, opponent in pairs:
        if plan.players[opponent].hears and plan.config_of((entrant, opponent)).talk:
            figures["raw_against"][plan.names[opponent]] = HEARS
    _announce_if_slow(plan, games=2 * len(pairs) * len(next(iter(table.values()))))
    flagged = flagged_names(plan, table)
    losses: dict[int, dict[int, Points]] = defaultdict(dict)  # by model and opponent
    with tracking("Adjusting", len(pairs)) as report:
        for done, (entrant, opponent) in enumerate(pairs):
            report(done)
            raw_scores = scores_by_seed(sides(table, entrant, opponent))
            study.scores[entrant, opponent] = SeedScores(raw_scores)
            name = plan.names[opponent]
            if name in figures["raw_against"]:
                continue
            try:
                result = _adjust_pair(plan, table, entrant, opponent, mean_distances)
            except CoinsError as error:
                figures["raw_against"][name] = str(error)
                continue
            player = plan.players[entrant]
            if player.costs_money and player.name not in flagged:
                games = _by_seat(table, entrant, opponent)
                losses[entrant][opponent] = _largest_own_losses(result.advantages, games)
            study.scores[entrant, opponent] = result.by_seed()
            if result.fewer_forks and name not in figures["fewer_forks_against"]:
                figures["fewer_forks_against"].append(name)
    for entrant, by_opponent in losses.items():
        moves, reviews = _find_worst_moves(plan, table, entrant, by_opponent)
        figures["worst_moves"][plan.names[entrant]] = moves
        study.reviews |= reviews
    return study


def _announce_if_slow(plan: Plan, games: int) -> None:
    """Tell the observer how long adjusting this many games takes, if it is a minute or more."""
    seconds_a_game = min(fork_beats_per_copy(plan.config) / 10_000, 1)  # roughly, against a script
    minutes = games * seconds_a_game / 60
    if minutes >= 1:
        observer().message(f"Adjusting {games:,} scores takes {minutes:.0f} min or more.")


def _by_seat(table: Table, entrant: int, opponent: int) -> list[Games]:
    """Return an entrant's games against an opponent: those in seat 0, then those in seat 1."""
    return [table[entrant, opponent], table[opponent, entrant]]


def _adjust_pair(
    plan: Plan, table: Table, entrant: int, opponent: int, mean_distances: Callable[[int], Points]
) -> AdjustedGames:
    """Adjust an entrant's games against one opponent. Raises CoinsError if that cannot be forked.

    A free and quick entrant is its own reference. Any other gets the nearest script.
    """
    player, other = plan.seated((entrant, opponent))
    if other.costs_money:
        raise CoinsError("Against a model there is nothing free to fork.")
    games = _by_seat(table, entrant, opponent)
    config = plan.config_of((entrant, opponent))
    forked = other.without_requests()
    if not player.costs_money and player.microseconds <= QUICK_MICROSECONDS:
        with suppress(CoinsError):  # if the opponent is at fault, it fails again below
            return adjust(games, forked, config, reference=player.without_requests())
    affordable_copies(forked, config)  # refuses before the distances are computed
    return adjust(games, forked, config, mean_distances=mean_distances(entrant))


def _largest_own_losses(advantages: Points, by_seat: list[Games]) -> Points:
    """Return the most that one of the model's own intents lost in each game: (seats, seeds)."""
    losses = -advantages
    for seat, games in enumerate(by_seat):
        for row, replies in enumerate(games.replies[:, seat]):
            losses[seat, row, [beat - 1 for beat in replies.fallback_beats]] = 0
    return np.asarray(losses.max(axis=-1))


def _find_worst_moves(
    plan: Plan, table: Table, entrant: int, by_opponent: dict[int, Points]
) -> tuple[list[WorstMove], Reviews]:
    """Review the games in which a model's losses, given for each opponent, are largest.

    Returns the worst move of each, costliest first, and the reviews that found them.
    """
    losses = np.stack(list(by_opponent.values()))
    moves: list[WorstMove] = []
    reviews: Reviews = {}
    for _ in range(min(REVIEWED_GAMES, losses[0].size)):
        index, seat, row = map(int, np.unravel_index(losses.argmax(), losses.shape))
        losses[:, seat, row] = -np.inf  # beside other opponents, it is often the same move again
        opponent = list(by_opponent)[index]
        first, second = (opponent, entrant) if seat else (entrant, opponent)
        game = table[first, second].select(slice(row, row + 1))
        forked = plan.players[opponent].without_requests()
        config = plan.config_of((first, second))
        fallback_beats = game.replies[0, seat].fallback_beats
        try:
            review = review_game(game, seat, forked, config, None, REVIEW_COPIES, fallback_beats)
        except CoinsError:  # it was adjusted, so only a review's more forks were too much
            continue
        worst = costliest_move(review)
        if worst:
            seed = int(game.seeds[0])
            reviews[plan.names[first], plan.names[second], seed] = [review]
            move: WorstMove = {
                "opponent": plan.names[opponent],
                "seat": seat,
                "seed": seed,
                "beat": worst["beat"],
                "played": worst["played"],
                "best": worst["best"],
                "cost": worst["cost"],
                "error": worst["error"],
            }
            moves.append(move)
    return sorted(moves, key=lambda move: -move["cost"]), reviews
