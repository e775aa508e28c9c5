"""A row for each decision, in the two JSON Lines files of an export (`coins.export.v1`).

An export's folder has `train.jsonl`, `test.jsonl` and the `framing.toml` that was used. A file that
would have no rows is left out. Fallbacks are left out too, and a decision that took a second try
appears with its first prompt.

A row (`coins.export.v1`) has `prompt`, which is the system and user messages, and `completion`,
which is the assistant's. Its `chat_template_kwargs` turn thinking off. For filtering, it also has
`protocol`, `framing`, `policy`, `opponent`, `seed`, `seat`, `beat` and `intent`.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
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


class SeatGame(NamedTuple):
    """One seat's part in a finished game."""

    config: Config
    seed: int
    names: Sequence[str]
    orders: Sequence[Sequence[Order]]  # a pair for each beat
    seat: int
    strategy: str


@dataclass(frozen=True)
class RowFormat:
    """How decisions are worded as rows, and which of them are for the test."""

    framing: Framing
    strategies: Sequence[str]  # if there are any, the games take turns with them
    test_every: int
    intents_only: bool

    def __post_init__(self) -> None:
        if check_int("test_every", self.test_every, 0, 10**6) == 1:
            raise CoinsError(
                "With a test every 1 seed, nothing is left to train on: give 0 for none."
            )

    def is_test(self, seed: int) -> bool:
        """Return whether a seed's games go to the test file. So joined exports do not leak."""
        return self.test_every > 0 and seed % self.test_every == self.test_every - 1


@contextmanager
def export_folder(out: AnyPath) -> Iterator[Path]:
    """Lock a folder for an export. One that holds another data set's files is refused."""
    folder = Path(out).expanduser()
    files = list(filter(Path.is_file, [folder / "train.jsonl", folder / "test.jsonl"]))
    foreign = [] if files else list(folder.glob(FRAMING_FILE))
    for file in files:
        with file.open("rb") as rows:
            if PROTOCOL.encode() not in rows.readline():
                foreign.append(file)
    if foreign:
        raise CoinsError(f"{folder} has a {foreign[0].name} of its own: export to another folder.")
    with locked(folder, "export"):
        yield folder


def write_export(games: Iterable[SeatGame], folder: Path, row_format: RowFormat) -> Exported:
    """Write the rows of these games, and the framing, to the folder."""
    counts = Exported(train=0, test=0, fallbacks=0)
    # Each file goes through the strategies by itself. In one cycle for both, the fifth of five
    # would fall on every test game, and never be trained on.
    strategies = {is_test: cycle(row_format.strategies) for is_test in (False, True)}
    with (
        replacing(folder / "train.jsonl") as train_draft,
        replacing(folder / "test.jsonl") as test_draft,
        train_draft.open("w", encoding="utf-8") as train,
        test_draft.open("w", encoding="utf-8") as test,
    ):
        for game in games:
            is_test = row_format.is_test(game.seed)
            worded = game._replace(strategy=next(strategies[is_test], game.strategy))
            rows = [json.dumps(row) + "\n" for row in _rows_of(worded, row_format)]
            (test if is_test else train).writelines(rows)
            counts["test" if is_test else "train"] += len(rows)
            counts["fallbacks"] += len(game.orders) - len(rows)
        if not counts["train"] + counts["test"]:
            raise CoinsError("There is nothing to export: no decision was the policy's own.")
    write_text(folder / FRAMING_FILE, row_format.framing.source)
    for name, count in (("train", counts["train"]), ("test", counts["test"])):
        if not count:  # the datasets library refuses an empty split
            (folder / f"{name}.jsonl").unlink()
    return counts


def _rows_of(played: SeatGame, row_format: RowFormat) -> Iterator[dict[str, Any]]:
    """Replay a game, and yield a row for each of the seat's decisions that was no fallback."""
    game = Game(played.config, played.seed)
    framing = row_format.framing
    seat = played.seat
    for beat, orders in enumerate(played.orders, 1):
        if row_format.intents_only:
            orders = list(orders)
            orders[seat] = replace(orders[seat], say="", notes="")
        if orders[seat].source != "fallback":
            yield {
                "prompt": framing.prompt(game.view(seat).to_json(), played.strategy).messages(),
                "completion": [{"role": "assistant", "content": framing.reply(orders[seat])}],
                "chat_template_kwargs": {"enable_thinking": False},  # as an hf: model is asked
                "protocol": PROTOCOL,
                "framing": framing.name,
                "policy": played.names[seat],
                "opponent": played.names[1 - seat],
                "seed": played.seed,
                "seat": seat,
                "beat": beat,
                "intent": INTENT_NAMES[orders[seat].intent],
            }
        game.play(orders)
