"""The files under `games/` (`coins.games.v1`). A file's name says whose games it holds.

`games/A-B-seeds-M-N.json.gz` (`coins.games.v1`) is gzipped JSON, with one pairing's games on seeds
M to N. A and B are digests of each player's name, and of its identity with the config.

`intents` has a character for each game, seat and beat, in that order. It is the intent's number, or
`.` after the game's end. A game with a model has a file to itself, with each seat's `orders` and
`decisions`, and the ids of the replies behind them. Says and notes are kept only for games with a
model or with talk.
"""

import gzip
import io
import json
import re
import zlib
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from coins_agents.llm.accounting import Decision
from coins_agents.llm.spending.store import digest
from coins_env import Config, Order
from coins_env.observations.json_observation import SAY_LIMIT
from coins_env.policy import NOTES_LIMIT
from coins_env.support.files import parse_json, read_bytes, replacing
from coins_env.support.observer import observer
from coins_env.support.text import printable

FORMAT = "coins.games.v1"
MAX_BYTES = 2**25
_KEY = r"([0-9a-f]{8})\.([0-9a-f]{12})"
FILE_NAME = re.compile(rf"{_KEY}-{_KEY}-seeds-(\d+)-(\d+)\.json\.gz", re.ASCII)
_INTENT_BYTES = bytes([255, 0, 1, 2, 3, 4])
_INTENT_CHARACTERS = b".01234"
# These config fields are in every stored key. Never add to them: see `config_for_keys`.
_FIELDS_ALWAYS_IN_KEYS = (
    *("ticksPerBeat", "minBeats", "maxBeats", "endChancePermille", "coinCap"),
    *("coinSpawnIntervalTicks", "initialCoins", "pickupReward", "theftPenalty"),
    *("stepCooldownTicks", "punishThreshold", "punishBeats", "truceBeats"),
)


def config_for_keys(config: Config) -> dict[str, int]:
    """Return a config as it enters the names of files and folders.

    A field that a later version adds is left out while it has its default, so that adding one
    orphans nothing that is stored.
    """
    defaults = type(config)().to_json()
    return {
        name: value
        for name, value in config.to_json().items()
        if name in _FIELDS_ALWAYS_IN_KEYS or value != defaults.get(name)
    }


class PlayerKey(NamedTuple):
    """A player as file names have it: hashes of its name, and of its identity with the config."""

    name: str  # it counts because each entrant has replies of its own
    identity: str

    @classmethod
    def of(cls, name: str, identity: str | None, config: Config) -> Self:
        """Return the key of the player with this name and `Policy.identity`, under this config."""
        return cls(digest(name)[:8], digest(identity, config_for_keys(config))[:12])


PairingKeys: TypeAlias = tuple[PlayerKey, PlayerKey]  # by seat


class OrderTexts(TypedDict):
    """What a bare intent lacks of its order. It is stored only for one with a say or notes."""

    seat: int
    beat: int
    source: str
    say: str
    notes: str


def most_games_with_texts(config: Config) -> int:
    """Return how many games fit in one file, even if all their orders have the longest texts."""
    order_bytes = 12 * (SAY_LIMIT + NOTES_LIMIT) + 200  # JSON spends up to 12 on a character
    return max(MAX_BYTES // (2 * config.max_beats * order_bytes), 1)


@dataclass(frozen=True)
class Record:
    """One file's games: many on consecutive seeds as bare intents, or one with a model in full."""

    seed: int  # the first game's
    intents: NDArray[np.int8]  # (games, seat, max_beats); -1 after a game's end
    sources: list[str]  # by seat, of orders that are stored as bare intents
    orders: list[list[dict[str, Any]]] = field(default_factory=list)  # Order's fields: [seat][beat]
    decisions: list[list[Decision]] = field(default_factory=lambda: [[], []])  # by seat
    texts: list[list[OrderTexts]] = field(default_factory=list)  # by game, if they had talk

    @classmethod
    def read(cls, path: Path, config: Config) -> Self:
        """Read a file of games. Raises ValueError if it is damaged or was renamed."""
        try:
            with gzip.open(io.BytesIO(read_bytes(path, "file", MAX_BYTES))) as file:
                stored = parse_json(file.read(MAX_BYTES).decode(), "It")
            if (stored.pop("format"), stored.pop("file")) != (FORMAT, path.name):
                raise ValueError("it holds other games")
            to_bytes = bytes.maketrans(_INTENT_CHARACTERS, _INTENT_BYTES)
            intents = np.frombuffer(stored.pop("intents").encode().translate(to_bytes), np.int8)
            return cls(intents=intents.reshape(-1, 2, config.max_beats), **stored)
        except (OSError, EOFError, zlib.error, LookupError, TypeError, AttributeError) as error:
            raise ValueError(error) from None

    def write(self, path: Path) -> None:
        """Write the record as gzipped JSON, with a character for each intent."""
        to_characters = bytes.maketrans(_INTENT_BYTES, _INTENT_CHARACTERS)
        intents = self.intents.tobytes().translate(to_characters).decode()
        stored = {"format": FORMAT, "file": path.name, **vars(self), "intents": intents}
        if not self.texts:
            del stored["texts"]
        with replacing(path) as draft:
            draft.write_bytes(gzip.compress(json.dumps(stored).encode(), 1, mtime=0))

    def orders_of(self, seed: int) -> list[tuple[Order, Order]]:
        """Return both seats' orders for each beat of the game on `seed`."""
        if self.orders:
            return [(Order(**a), Order(**b)) for a, b in zip(*self.orders, strict=True)]
        first, second = self.sources
        beats = self.intents[seed - self.seed].T
        orders = [[Order(a, first), Order(b, second)] for a, b in beats if a >= 0]
        for each in self.texts[seed - self.seed] if self.texts else ():
            pair = orders[each["beat"] - 1]
            intent = pair[each["seat"]].intent
            pair[each["seat"]] = Order(intent, each["source"], each["say"], each["notes"])
        return [(a, b) for a, b in orders]


class GameFile(NamedTuple):
    """A file of games, with the seeds that its name gives."""

    first_seed: int
    last_seed: int
    name: str


class GameFiles:
    """An index of the files of games. No two of a pairing share a seed, unless copied in."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.config = config
        self.by_pairing: dict[PairingKeys, list[GameFile]] = defaultdict(list)  # in seed order
        self.strays: list[str] = []  # the names of other files
        self._damaged: set[str] = set()
        self._last_read: tuple[GameFile, Record] | None = None
        for file in path.glob("*"):
            self._index(file.name)

    @property
    def names(self) -> list[str]:
        return sorted(file.name for files in self.by_pairing.values() for file in files)

    @property
    def players(self) -> set[PlayerKey]:
        """Everyone who has a game here."""
        return {key for keys, files in self.by_pairing.items() if files for key in keys}

    def holding(self, keys: PairingKeys, seeds: range) -> list[GameFile]:
        """Return the pairing's files that hold any of these seeds."""
        files = self.by_pairing.get(keys, [])
        start = bisect_right(files, seeds.start - 1, key=lambda file: file.last_seed)
        return files[start : bisect_right(files, seeds[-1], key=lambda file: file.first_seed)]

    def records(self, keys: PairingKeys, seeds: range) -> Iterator[Record]:
        """Yield the pairing's records that hold any of these seeds. A damaged file is reported."""
        for file in self.holding(keys, seeds):
            if file.name in self._damaged:
                continue
            try:
                if not self._last_read or self._last_read[0] != file:
                    self._last_read = (file, self._read(self.path / file.name))
            except ValueError:
                self._damaged.add(file.name)
                path = printable(str(self.path / file.name))
                observer().message(f"{path} is damaged, so its games count as not played.")
            else:
                yield self._last_read[1]

    def find(self, keys: PairingKeys, seed: int) -> Record | None:
        """Return the record that holds the pairing's game on `seed`, if there is one."""
        return next(self.records(keys, range(seed, seed + 1)), None)

    def save(self, keys: PairingKeys, record: Record) -> str:
        """Write a record's file, in place of any that has one of its seeds. Return its name."""
        seeds = range(record.seed, record.seed + len(record.intents))
        players = "-".join(".".join(key) for key in keys)
        new = GameFile(seeds[0], seeds[-1], f"{players}-seeds-{seeds[0]}-{seeds[-1]}.json.gz")
        record.write(self.path / new.name)
        for old in self.holding(keys, seeds):
            self.by_pairing[keys].remove(old)
            if old != new:
                (self.path / old.name).unlink(missing_ok=True)
        insort(self.by_pairing[keys], new)
        self._damaged.discard(new.name)
        self._last_read = None
        return new.name

    def _index(self, name: str) -> None:
        """Add a file to those of its pairing, or else to the strays."""
        if match := FILE_NAME.fullmatch(name):
            keys = (PlayerKey(match[1], match[2]), PlayerKey(match[3], match[4]))
            insort(self.by_pairing[keys], GameFile(int(match[5]), int(match[6]), name))
        else:
            self.strays.append(name)

    def _read(self, path: Path) -> Record:
        return Record.read(path, self.config)
