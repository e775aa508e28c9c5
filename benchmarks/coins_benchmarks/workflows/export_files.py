"""A row for each decision, in the two JSON Lines files of an export (`coins.export.v1`)."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from coins_agents.llm.providers.local.folder import FRAMING_FILE
from coins_agents.llm.text.framing import Framing
from coins_env import CoinsError, Config, Order
from coins_env.intents import INTENT_NAMES
from coins_env.replays.game import Game
from coins_env.support.errors import check_int
from coins_env.support.files import AnyPath, locked, replacing, write_text

PROTOCOL = "coins.export.v1"
TEST_EVERY = 5


class Exported(TypedDict):
    """How many decisions went to each file, and how many were left out as fallbacks."""

    train: int
    test: int
    fallbacks: int


class Lesson(NamedTuple):
    """One seat's part in a finished game."""

    config: Config
    seed: int
    names: Sequence[str]
    orders: Sequence[Sequence[Order]]  # a pair for each beat
    seat: int
    strategy: str


def write_export(
    lessons: Iterable[Lesson],
    out: AnyPath,
    framing: Framing,
    wordings: Sequence[str],
    test_every: int,
    intents_only: bool,
) -> Exported:
    """The seed alone decides a row's file, so exports can be joined and still not leak.

    Any `wordings` replace the lessons' strategies. Each file goes through them by itself: in one
    rota for both, the fifth of five wordings would fall on every test game and never be taught.
    """
    every, folder = check_int("test_every", test_every, 0, 10**6), Path(out).expanduser()
    if every == 1:
        raise CoinsError("With a test every 1 seed, nothing is left to train on: give 0 for none.")
    _check_replaceable(folder)
    counts = Exported(train=0, test=0, fallbacks=0)
    rotas = {False: cycle(wordings), True: cycle(wordings)}
    with (
        locked(folder, "export"),
        replacing(folder / "train.jsonl") as train_draft,
        replacing(folder / "test.jsonl") as test_draft,
        train_draft.open("w", encoding="utf-8") as train,
        test_draft.open("w", encoding="utf-8") as test,
    ):
        for lesson in lessons:
            is_test = every > 0 and lesson.seed % every == every - 1
            worded = lesson._replace(strategy=next(rotas[is_test], lesson.strategy))
            rows = [json.dumps(row) + "\n" for row in _rows(worded, framing, intents_only)]
            (test if is_test else train).writelines(rows)
            counts["test" if is_test else "train"] += len(rows)
            counts["fallbacks"] += len(lesson.orders) - len(rows)
        if not counts["train"] + counts["test"]:
            raise CoinsError("There is nothing to export: no decision was the policy's own.")
    write_text(folder / FRAMING_FILE, framing.source)
    for name, count in (("train", counts["train"]), ("test", counts["test"])):
        if not count:  # the datasets library refuses an empty split
            (folder / f"{name}.jsonl").unlink()
    return counts


def _check_replaceable(folder: Path) -> None:
    """An earlier export may go, but other data sets have files of the same names."""
    files = [file for name in ("train.jsonl", "test.jsonl") if (file := folder / name).is_file()]
    foreign = [] if files else list(folder.glob(FRAMING_FILE))
    for file in files:
        with file.open("rb") as rows:
            if PROTOCOL.encode() not in rows.readline():
                foreign.append(file)
    if foreign:
        raise CoinsError(f"{folder} has a {foreign[0].name} of its own: export to another folder.")


def _rows(lesson: Lesson, framing: Framing, intents_only: bool) -> Iterator[dict[str, Any]]:
    game, seat = Game(lesson.config, lesson.seed), lesson.seat
    for beat, pair in enumerate(lesson.orders, 1):
        orders = [replace(order, say="", notes="") if intents_only else order for order in pair]
        if orders[seat].source != "fallback":
            yield {
                "prompt": framing.prompt(game.view(seat).to_json(), lesson.strategy).messages(),
                "completion": [{"role": "assistant", "content": framing.reply(orders[seat])}],
                "protocol": PROTOCOL,
                "framing": framing.name,
                "policy": lesson.names[seat],
                "opponent": lesson.names[1 - seat],
                "seed": lesson.seed,
                "seat": seat,
                "beat": beat,
                "intent": INTENT_NAMES[orders[seat].intent],
            }
        game.play(orders)
