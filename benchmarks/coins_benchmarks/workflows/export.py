"""Where an export's games come from: a teacher that plays them now, or a tournament's folder."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Unpack

import numpy as np

from coins_agents import load_policy
from coins_agents.games import play_beats
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.strategy import tidy_strategy
from coins_agents.specs import PolicyLike
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.study.entrants import Policies, enrol
from coins_benchmarks.workflows.export_files import TEST_EVERY, Exported, Lesson, write_export
from coins_env import CoinsError, Config, ConfigFields, Order, Policy
from coins_env.config import configure
from coins_env.engine.rooms import Rooms
from coins_env.seeds import check_seeds
from coins_env.support.arrays import Ints
from coins_env.support.errors import check_keys
from coins_env.support.files import AnyPath

MOST_SEEDS = 100_000
_BATCH_ROOMS = 256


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
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Exported:
    """Let `teacher` play each opponent from both seats, and write its moves to the folder `out`.

    The games take turns with `strategies`, the texts that the rows give as their instruction. With
    none, that is a prompt's own strategy, or else "Play like NAME." One seed in `test_every` goes
    to the test file. `intents_only` leaves out says and notes.
    """
    config = configure(variant=variant, config=config, **fields)
    policy, told = load_policy(teacher), read_framing(framing)
    texts, own = _texts(strategies), _own_strategy(policy.name, policy.facts.get("strategy"))
    (others,), checked = enrol(opponents), check_seeds(seeds, MOST_SEEDS)
    batches = np.split(checked, range(_BATCH_ROOMS, len(checked), _BATCH_ROOMS))

    def lessons() -> Iterator[Lesson]:
        for opponent, seat, batch in product(others, (0, 1), batches):
            pair: list[Policy] = [opponent, policy] if seat else [policy, opponent]
            names = [each.name for each in pair]
            for seed, orders in zip(batch.tolist(), _play(pair, config, batch), strict=True):
                yield Lesson(config, seed, names, orders, seat, own)

    return write_export(lessons(), out, told, texts, test_every, intents_only)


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
    stored, told, texts = StudyFolder.open(folder), read_framing(framing), _texts(strategies)
    players, entered = stored.manifest.players, stored.manifest.entrants
    names = [entrants] if isinstance(entrants, str) else list(entrants)
    check_keys("entrant", names, [*entered, *stored.manifest.opponents])
    names = names or [name for name in entered if players[name].asks_model] or list(entered)
    if texts and len(names) > 1:
        raise CoinsError(f"A strategy describes one entrant: choose from {', '.join(names)}.")
    own = {name: _own_strategy(name, players[name].facts.get("strategy")) for name in names}
    lessons = (
        Lesson(game.config, game.seed, game.names, game.orders, seat, own[name])
        for game in stored.games(names)
        for seat, name in enumerate(game.names)
        if name in own
    )
    return write_export(lessons, out, told, texts, test_every, intents_only)


def _texts(strategies: str | Sequence[str]) -> list[str]:
    listed = [strategies] if isinstance(strategies, str) else strategies
    return [tidy_strategy(text) for text in listed]


def _own_strategy(name: str, written: str | None) -> str:
    return written or tidy_strategy(f"Play like {name}.")


def _play(pair: Sequence[Policy], config: Config, seeds: Ints) -> list[list[list[Order]]]:
    """For each game, a pair of orders for each beat."""
    rooms = Rooms(config, seeds)
    games: list[list[list[Order]]] = [[] for _ in seeds]
    playing = np.arange(len(seeds))
    for orders in play_beats(rooms, pair):
        for row, room in enumerate(playing):
            games[room].append([seat[row] for seat in orders])
        playing = np.flatnonzero(~rooms.ended)
    return games
