"""What forks add to a study's finished games: adjusted scores, and each model's worst moves."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from rich.progress import track

from coins_benchmarks.analysis.figures import Adjustment, WorstMove
from coins_benchmarks.analysis.summary import flagged_names, scores_by_seed
from coins_benchmarks.forks.adjusted import (
    QUICK_MICROSECONDS,
    Adjusted,
    adjust,
    check_affordable,
    typical_beats,
)
from coins_benchmarks.forks.evaluator import Points
from coins_benchmarks.forks.references import distances
from coins_benchmarks.forks.review import Review, review_game
from coins_benchmarks.statistics.intervals import BySeed
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Games, Table, sides
from coins_env import CoinsError
from coins_env.support.terminal import error_console

REVIEWED_GAMES = 3  # for each model
REVIEW_COPIES = 128

Reviews = dict[tuple[str, str, int], list[Review]]  # by a game's two names and its seed


@dataclass
class AdjustedStudy:
    """It is empty if none was wanted."""

    figures: Adjustment | None = None
    scores: dict[Pairing, BySeed] = field(default_factory=dict)  # by entrant and opponent
    reviews: Reviews = field(default_factory=dict)


def adjust_study(plan: Plan, table: Table, wanted: bool | None) -> AdjustedStudy:
    """`table` has whole seeds. Unless told, it judges the studies in which an entrant has a model.

    All the entrants are adjusted then, or a gap would keep the luck of one side, uncancelled.
    """
    if wanted is None:
        wanted = any(plan.players[each].costs_money for each in plan.entrants)
    if not wanted or not table:
        return AdjustedStudy()
    figures: Adjustment = {"raw_against": {}, "fewer_forks_against": [], "worst_moves": {}}
    found, raw, fewer = (
        AdjustedStudy(figures),
        figures["raw_against"],
        figures["fewer_forks_against"],
    )

    @functools.lru_cache(maxsize=1)
    def usual_misfit(entrant: int) -> Points:
        each = (distances(_by_seat(table, entrant, other), plan.config) for other in plan.opponents)
        return np.asarray(sum(each) / len(plan.opponents))

    adjusted: dict[int, dict[int, Adjusted]] = defaultdict(dict)
    for entrant, opponent in _announced(plan, table):
        found.scores[entrant, opponent] = scores_by_seed(sides(table, entrant, opponent))
        if (name := plan.names[opponent]) in raw:
            continue
        try:
            result = _adjust(plan, table, entrant, opponent, usual_misfit)
        except CoinsError as error:
            raw[name] = str(error)
            continue
        adjusted[entrant][opponent] = result
        found.scores[entrant, opponent] = result.scores.mean(axis=0)
        if result.reduced and name not in fewer:
            fewer.append(name)
    flagged = flagged_names(plan, table)
    for entrant, results in adjusted.items():
        if plan.players[entrant].costs_money and plan.names[entrant] not in flagged:
            moves = list(_worst_moves(plan, table, entrant, results, found.reviews))
            moves.sort(key=lambda move: -move["cost"])
            figures["worst_moves"][plan.names[entrant]] = moves
    return found


def _announced(plan: Plan, table: Table) -> Iterator[Pairing]:
    pairs = [(entrant, opponent) for entrant in plan.entrants for opponent in plan.opponents]
    games = 2 * len(pairs) * len(next(iter(table.values())))
    seconds_a_game = min(typical_beats(plan.config) / 10_000, 1)  # roughly, against a script
    if (minutes := games * seconds_a_game / 60) >= 1:
        error_console.print(f"Adjusting {games:,} scores takes {minutes:.0f} min or more.")
    hidden = not error_console.is_terminal
    yield from track(pairs, "Adjusting", console=error_console, transient=True, disable=hidden)


def _by_seat(table: Table, entrant: int, opponent: int) -> list[Games]:
    return [table[entrant, opponent], table[opponent, entrant]]


def _adjust(
    plan: Plan, table: Table, entrant: int, opponent: int, usual_misfit: Callable[[int], Points]
) -> Adjusted:
    player, other = plan.seated((entrant, opponent))
    if other.costs_money:
        raise CoinsError("Against a model there is nothing free to fork.")
    both = _by_seat(table, entrant, opponent)
    if not player.costs_money and player.microseconds <= QUICK_MICROSECONDS:
        with suppress(CoinsError):  # whose fault it was will show without it
            return adjust(
                both, other.without_requests(), plan.config, reference=player.without_requests()
            )
    check_affordable(other, plan.config)
    return adjust(both, other.without_requests(), plan.config, usual_misfit=usual_misfit(entrant))


def _worst_moves(
    plan: Plan,
    table: Table,
    entrant: int,
    results: dict[int, Adjusted],
    reviews: Reviews,
) -> Iterator[WorstMove]:
    """Review the games in which adjusting saw the largest losses, and add them to `reviews`."""
    losses = np.stack([result.worst_moves for result in results.values()])
    for _ in range(min(REVIEWED_GAMES, losses[0].size)):
        faced, seat, row = map(int, np.unravel_index(losses.argmax(), losses.shape))
        losses[:, seat, row] = -np.inf  # beside other opponents, it is often the same move again
        other = plan.players[opponent := list(results)[faced]]
        pairing = (opponent, entrant) if seat else (entrant, opponent)
        game = table[pairing].select(slice(row, row + 1))
        try:
            review = review_game(
                game, seat, other.without_requests(), plan.config, None, REVIEW_COPIES
            )
        except CoinsError:  # it was adjusted, so only a review's more forks were too much
            continue
        if costly := [move for move in review["beats"] if move["costly"]]:
            worst, seed = max(costly, key=lambda move: move["cost"]), int(game.seeds[0])
            reviews[plan.names[pairing[0]], plan.names[pairing[1]], seed] = [review]
            yield {
                "opponent": other.name,
                "seat": seat,
                "seed": seed,
                "beat": worst["beat"],
                "played": worst["played"],
                "best": worst["best"],
                "cost": worst["cost"],
                "error": worst["error"],
            }
