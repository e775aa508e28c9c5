"""Which of a tournament's games go into its report."""

from typing import NamedTuple

from coins_benchmarks.analysis.figures import Summary
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table

MOST_TICKS = 40_000  # in all, to keep the page small; enough for 80 standard games


class Sample(NamedTuple):
    player: str  # in seat 0
    opponent: str
    seed: int


def choose_samples(summary: Summary, plan: Plan, table: Table) -> tuple[list[Sample], list[str]]:
    """The games to show, and the players for whose game there was no room.

    Each entrant, and each opponent with a model, gets its most eventful game on the first seed.
    Flagged models are served first, then other models. Room that is left goes to the models' other
    games on that seed, for the sake of their transcripts.
    """
    names, models = plan.names, summary["models"]
    entrants = [each["name"] for each in summary["entrants"]]
    players = list(dict.fromkeys([*summary["flagged"], *models, *entrants]))
    any_pairing = next(iter(table.values()))  # on one seed, all games are equally long
    room = MOST_TICKS // (int(any_pairing.beats[0]) * plan.config.ticks_per_beat)

    def eventfulness(pairing: tuple[int, int]) -> tuple[int, bool, int, int]:
        games = table[pairing]
        fell_back, distinct = games.tallies[0, 0].fallbacks > 0, pairing[0] != pairing[1]
        return fell_back, distinct, games.truces[0].sum(), games.thefts[0].sum()

    def games_of(player: str) -> list[Sample]:
        pairings = [pairing for pairing in table if names[pairing[0]] == player]
        pairings.sort(key=eventfulness, reverse=True)
        return [Sample(player, names[other], int(any_pairing.seeds[0])) for _, other in pairings]

    first_choices = [games_of(player)[0] for player in players]
    others = [sample for player in models for sample in games_of(player)[1:]]
    shown = [*first_choices, *others][:room]
    return sorted(shown, key=lambda sample: players.index(sample.player)), players[room:]
