"""One file of games (`coins.games.v1`): a pairing's games on consecutive seeds."""

import gzip
import io
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coins_agents.llm.context import Decision
from coins_env import Config, Order
from coins_env.support.files import parse_json, read_bytes, replacing

FORMAT = "coins.games.v1"
MAX_BYTES = 2**25
_CODES, _SIGNS = bytes([255, 0, 1, 2, 3, 4]), b".01234"
_SERVICE_FAILURES = {"timeout", "throttled", "error"}


@dataclass(frozen=True)
class Record:
    """Many games as bare intents, or one game with a model in full."""

    seed: int  # the first game's
    intents: NDArray[np.int8]  # (games, seat, max_beats); -1 after a game's end
    sources: list[str]  # by seat, of orders that are stored as bare intents
    orders: list[list[dict[str, Any]]] = field(default_factory=list)  # Order's fields: [seat][beat]
    decisions: list[list[Decision]] = field(default_factory=lambda: [[], []])  # by seat

    @classmethod
    def read(cls, path: Path, config: Config) -> Self:
        """Raises ValueError if it is damaged, which gzip's checksum shows, or was renamed."""
        try:
            with gzip.open(io.BytesIO(read_bytes(path, "file", MAX_BYTES))) as file:
                stored = parse_json(file.read(MAX_BYTES).decode(), "It")
            if (stored.pop("format"), stored.pop("file")) != (FORMAT, path.name):
                raise ValueError("it holds other games")
            codes = stored.pop("intents").encode().translate(bytes.maketrans(_SIGNS, _CODES))
            intents = np.frombuffer(codes, np.int8).reshape(-1, 2, config.max_beats)
            return cls(intents=intents, **stored)
        except (OSError, EOFError, zlib.error, LookupError, TypeError, AttributeError) as error:
            raise ValueError(error) from None

    def write(self, path: Path) -> None:
        signs = self.intents.tobytes().translate(bytes.maketrans(_CODES, _SIGNS)).decode()
        stored = {"format": FORMAT, "file": path.name, **vars(self), "intents": signs}
        with replacing(path) as draft:
            draft.write_bytes(gzip.compress(json.dumps(stored).encode(), 1, mtime=0))

    def orders_of(self, seed: int, seat: int) -> list[Order]:
        """One seat's order in each beat of the game on `seed`."""
        if self.orders:
            return [Order(**fields) for fields in self.orders[seat]]
        intents = self.intents[seed - self.seed, seat]
        return [Order(intent, self.sources[seat]) for intent in intents[intents >= 0]]

    def first_outage(self, seat: int) -> int | None:
        """The first beat in which a script moved since the service failed, as 0.1.0 let it."""
        for decision in self.decisions[seat]:
            failures = (attempt["failure"] for attempt in decision["attempts"])
            if decision["source"] == "fallback" and not _SERVICE_FAILURES.isdisjoint(failures):
                return decision["beat"]
        return None

    @property
    def has_outage(self) -> bool:
        return bool(self.first_outage(0) or self.first_outage(1))
