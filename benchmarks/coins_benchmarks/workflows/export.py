"""Where an export's games come from: a teacher that plays them now, or a tournament's folder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TypeAlias, Unpack

import numpy as np

from coins_agents.games import play_beats
from coins_agents.llm.sources import ModelForbidden
from coins_agents.llm.spending.budget import Budget
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.strategy import tidy_strategy
from coins_agents.specs import PolicyLike
from coins_benchmarks.storage.game_files import Record
from coins_benchmarks.study.buying import buying, play_paid_games
from coins_benchmarks.study.entrants import Entrant, Policies, enrol
from coins_benchmarks.study.paid_game import PaidGame, paid_games
from coins_benchmarks.workflows.export_files import (
    TEST_EVERY,
    Exported,
    RowFormat,
    SeatGame,
    export_folder,
    write_export,
)
from coins_benchmarks.workflows.studies import open_folder
from coins_env import CoinsError, Config, ConfigFields, Order
from coins_env.config import configure
from coins_env.engine.rooms import Rooms
from coins_env.seeds import check_seeds
from coins_env.support.arrays import Ints
from coins_env.support.errors import check_keys
from coins_env.support.files import AnyPath

MAX_SEEDS = 100_000
_BATCH_ROOMS = 256

Pair: TypeAlias = tuple[Entrant, Entrant]  # by seat
GameOrders: TypeAlias = list[tuple[Order, Order]]  # for each beat


def export_teacher(
    teacher: PolicyLike,
    out: AnyPath,
    *,
    strategies: str | Sequence[str] = (),
    opponents: Policies = "baselines",
    seeds: Iterable[int] = range(20),
    framing: AnyPath = "standard",
    test_every: int = TEST_EVERY,
    intents_only: bool = False,
    max_requests: int | None = None,
    max_cost: float | None = None,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Exported:
    """Let `teacher` play each opponent from both seats, and write its moves to the folder `out`.

    The games take turns with `strategies`, the texts that the rows give as their instruction. With
    none, that is a prompt's own strategy, or else "Play like NAME." One seed in `test_every` goes
    to the test file. `intents_only` leaves out says and notes.

    A model's replies are kept in `out`, and limited, as in `run_tournament`. If a limit stops the
    games, no rows are written and the counts are 0.
    """
    config = configure(variant=variant, config=config, **fields)
    row_format = RowFormat(
        read_framing(framing), _tidy_strategies(strategies), test_every, intents_only
    )
    (others,) = enrol(opponents)
    players = [Entrant.of(teacher), *others]
    checked_seeds = check_seeds(seeds, MAX_SEEDS)
    budget = Budget(max_requests, max_cost)
    with export_folder(out) as folder:
        while (bought := _buy_games(players, config, checked_seeds, folder, budget)) is not None:
            try:
                games = _teachers_games(players, config, checked_seeds, bought)
                return write_export(games, folder, row_format)
            except ModelForbidden as request:  # it wraps a model, and has not said so
                players = [
                    each.as_model() if each.name == request.entrant else each for each in players
                ]
                budget = budget.remainder()
    return Exported(train=0, test=0, fallbacks=0)


def export_tournament(
    folder: AnyPath,
    out: AnyPath,
    *,
    entrants: str | Sequence[str] = (),
    strategies: str | Sequence[str] = (),
    framing: AnyPath = "standard",
    test_every: int = TEST_EVERY,
    intents_only: bool = False,
) -> Exported:
    """Write the decisions of `entrants` in a tournament's games to the folder `out`.

    By default these are its prompts, or all its entrants if it has none. No model is asked, and
    `framing` need not be the one that was played. The rest is as for `export_teacher`.
    """
    stored = open_folder(folder)
    texts = _tidy_strategies(strategies)
    row_format = RowFormat(read_framing(framing), texts, test_every, intents_only)
    players = stored.manifest.players
    entered = stored.manifest.entrants
    names = [entrants] if isinstance(entrants, str) else list(entrants)
    check_keys("entrant", names, [*entered, *stored.manifest.opponents])
    names = names or [name for name in entered if players[name].asks_model] or list(entered)
    if texts and len(names) > 1:
        raise CoinsError(f"A strategy describes one entrant: choose from {', '.join(names)}.")
    own = {name: _strategy_for(name, players[name].facts.get("strategy")) for name in names}
    seat_games = (
        SeatGame(game.config, game.seed, game.names, game.orders, seat, own[name])
        for game in stored.games(names)
        for seat, name in enumerate(game.names)
        if name in own
    )
    with export_folder(out) as path:
        return write_export(seat_games, path, row_format)


def _tidy_strategies(strategies: str | Sequence[str]) -> list[str]:
    listed = [strategies] if isinstance(strategies, str) else strategies
    return [tidy_strategy(text) for text in listed]


def _strategy_for(name: str, written: str | None) -> str:
    """Return the instruction for a player's rows: its own strategy, or one made from its name."""
    return written or tidy_strategy(f"Play like {name}.")


def _teachers_pairs(players: Sequence[Entrant]) -> list[tuple[int, Pair]]:
    """Return the teacher, who is the first player, with each other one, and the teacher's seat."""
    teacher, *opponents = players
    return [
        (seat, (opponent, teacher) if seat else (teacher, opponent))
        for opponent, seat in product(opponents, (0, 1))
    ]


def _buy_games(
    players: Sequence[Entrant], config: Config, seeds: Ints, folder: Path, budget: Budget
) -> dict[tuple[Pair, int], GameOrders] | None:
    """Play those of the teacher's games that have a model. Return None if a limit stops them."""
    paid = [pair for _, pair in _teachers_pairs(players) if _has_model(pair)]
    bought: dict[tuple[Pair, int], GameOrders] = {}

    def keep(game: PaidGame, record: Record) -> None:
        pair = (game.seats[0].entrant, game.seats[1].entrant)
        bought[pair, game.seed] = record.orders_of(game.seed)

    with buying(folder, budget) as cache:
        play_paid_games(paid_games(product(seeds.tolist(), paid), config), cache, keep)
        return bought
    return None


def _teachers_games(
    players: Sequence[Entrant],
    config: Config,
    seeds: Ints,
    bought: Mapping[tuple[Pair, int], GameOrders],
) -> Iterator[SeatGame]:
    """Yield all the teacher's games: those that were `bought`, and the free ones, played now."""
    strategy = _strategy_for(players[0].name, players[0].facts.get("strategy"))
    batches = np.split(seeds, range(_BATCH_ROOMS, len(seeds), _BATCH_ROOMS))
    for (seat, pair), batch in product(_teachers_pairs(players), batches):
        if _has_model(pair):
            games = [bought[pair, seed] for seed in batch.tolist()]
        else:
            games = _play_free_games(pair, config, batch)
        for seed, orders in zip(batch.tolist(), games, strict=True):
            yield SeatGame(config, seed, [each.name for each in pair], orders, seat, strategy)


def _has_model(pair: Pair) -> bool:
    return any(player.costs_money for player in pair)


def _play_free_games(pair: Pair, config: Config, seeds: Ints) -> list[GameOrders]:
    """Play a game on each seed, and return all their orders, with says and notes."""
    rooms = Rooms(config, seeds)
    games: list[GameOrders] = [[] for _ in seeds]
    playing = np.arange(len(seeds))
    for first, second in play_beats(rooms, [each.without_requests() for each in pair]):
        for row, room in enumerate(playing):
            games[room].append((first[row], second[row]))
        playing = np.flatnonzero(~rooms.ended)
    return games
