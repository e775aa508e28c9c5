"""Which of a tournament's games go into its report."""

from typing import NamedTuple

from coins_benchmarks.analysis.figures import Summary
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Table

MOST_TICKS = 40_000  # in all, to keep the page small; enough for 80 standard games


class SampleGame(NamedTuple):
    """Identifies a game that the report plays."""

    player: str  # in seat 0
    opponent: str
    seed: int


def choose_samples(
    summary: Summary, plan: Plan, table: Table
) -> tuple[list[SampleGame], list[str]]:
    """Choose the games that the report plays, and list the players for whom there was no room.

    Each entrant, and each opponent with a model, gets its most eventful game on the first seed.
    Of a method, only the best agent does. Flagged models are served first, then other models. Room
    that is left goes to the models' other games on that seed, for the sake of their transcripts.
    """
    names = plan.names
    models = summary["models"]
    entrants = [each["name"] for each in summary["entrants"]]
    for agents in summary["by_method"]["methods"].values() if summary["by_method"] else ():
        others_of_method = sorted(set(agents) & set(entrants), key=entrants.index)[1:]
        entrants = [name for name in entrants if name not in others_of_method]
    players = list(dict.fromkeys([*summary["flagged"], *models, *entrants]))
    any_pairing = next(iter(table.values()))  # on one seed, all games are equally long
    room = MOST_TICKS // (int(any_pairing.beats[0]) * plan.config.ticks_per_beat)

    def eventfulness(pairing: Pairing) -> tuple[int, bool, int, int]:
        """Rank a pairing's first game: by a fallback, two different players, truces, thefts."""
        games = table[pairing]
        fell_back = games.tallies[0, 0].fallbacks > 0
        distinct = pairing[0] != pairing[1]
        return fell_back, distinct, games.truces[0].sum(), games.thefts[0].sum()

    def games_of(player: str) -> list[SampleGame]:
        """Return a player's games from seat 0 on the first seed, the most eventful first."""
        pairings = [pairing for pairing in table if names[pairing[0]] == player]
        pairings.sort(key=eventfulness, reverse=True)
        return [
            SampleGame(player, names[other], int(any_pairing.seeds[0])) for _, other in pairings
        ]

    first_choices = [games_of(player)[0] for player in players]
    others = [sample for player in models for sample in games_of(player)[1:]]
    shown = [*first_choices, *others][:room]
    return sorted(shown, key=lambda sample: players.index(sample.player)), players[room:]
