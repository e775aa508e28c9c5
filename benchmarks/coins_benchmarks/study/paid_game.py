"""One game with a model in it. It is played as far as stored replies go, and later to its end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from coins_agents import play_many
from coins_agents.games import play_beats
from coins_agents.llm.accounting import Decision
from coins_agents.llm.context import RequestContext
from coins_agents.llm.sources import ReplyNotCached, ReplySource, forbid_model
from coins_benchmarks.storage.game_files import Record
from coins_benchmarks.storage.manifest import config_between
from coins_benchmarks.study.entrants import Entrant, ask_entrant
from coins_env import Config, Intent, Order, Orders, Policy, View
from coins_env.engine.rooms import Rooms


class StudySeat(Policy):
    """An entrant in one game. It keeps its orders, so that each beat is asked only once."""

    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        self.name = entrant.name
        self.memory_size = entrant.memory_size
        self.source: ReplySource = forbid_model
        self.orders: list[Orders] = []  # for each beat so far
        self.decisions: list[Decision] = []
        self.missing_reply: ReplyNotCached | None = None  # that the next beat needs

    def __call__(self, view: View) -> Orders:
        beats_played = int(view.beats_played[0])
        if beats_played == len(self.orders):
            context = RequestContext(self.name, view, self.source)
            try:
                self.orders.append(ask_entrant(self.entrant, context))
            except ReplyNotCached as missing:
                self.missing_reply = missing.with_traceback(None)
                return Orders.of([Order(Intent.HOLD)])  # `play_game` discards this beat
            self.decisions += context.decisions
        return self.orders[beats_played]


@dataclass(eq=False)
class PaidGame:
    """A game in which at least one seat asks a model."""

    seats: list[StudySeat]
    config: Config
    seed: int
    beats: int  # its length, which follows from the seed alone

    @property
    def names(self) -> tuple[str, str]:
        return self.seats[0].name, self.seats[1].name

    def decisions_left(self, seat: StudySeat) -> int:
        """Return the most decisions that a seat has yet to put to a model."""
        return self.beats - len(seat.orders) if seat.entrant.costs_money else 0


def paid_games(
    matches: Iterable[tuple[int, tuple[Entrant, Entrant]]], config: Config
) -> Iterator[PaidGame]:
    """Yield a game for each seed and pair of players.

    They come seed by seed, so that a run that is stopped has whole seeds to report on.
    """
    ordered = sorted(matches, key=lambda match: match[0])
    if not ordered:
        return
    seeds = sorted({seed for seed, _ in ordered})
    lengths = play_many("honest", "honest", seeds=seeds, config=config).beats.tolist()
    length_by_seed = dict(zip(seeds, lengths, strict=True))
    for seed, players in ordered:
        own_config = config_between(config, *(each.talk for each in players))
        yield PaidGame(
            [StudySeat(each) for each in players], own_config, seed, length_by_seed[seed]
        )


def play_game(game: PaidGame, source: ReplySource, both_at_once: bool) -> Record | None:
    """Play a game with replies from `source`. Return None if it lacks one that a seat needs.

    With `both_at_once`, two seats that block are asked at the same time.
    """
    for seat in game.seats:
        seat.source = source
        seat.missing_reply = None
    game.seats[1].blocks = both_at_once and all(seat.entrant.blocks for seat in game.seats)
    rooms = Rooms(game.config, [game.seed])
    for _ in play_beats(rooms, game.seats):
        if any(seat.missing_reply for seat in game.seats):
            return None
    orders = [[batch[0] for batch in seat.orders] for seat in game.seats]
    return Record(
        game.seed,
        rooms.outcomes().intents,
        sources=[own[0].source for own in orders],
        orders=[[{**vars(each), "extra": dict(each.extra)} for each in own] for own in orders],
        decisions=[seat.decisions for seat in game.seats],
    )
