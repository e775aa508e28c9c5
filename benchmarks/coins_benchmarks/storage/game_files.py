"""The files under `games/`. A file's name says whose games it holds, and on which seeds."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from coins_agents.llm.spending.store import digest
from coins_benchmarks import legacy_v1 as released
from coins_benchmarks.storage.record import Record
from coins_env import Config
from coins_env.support.terminal import error_console
from coins_env.support.text import printable

_KEY = r"([0-9a-f]{8})\.([0-9a-f]{12})"
FILE_NAME = re.compile(rf"{_KEY}-{_KEY}-seeds-(\d+)-(\d+)\.json\.gz", re.ASCII)
RELEASED = "0.1.0"  # in place of an identity


class Key(NamedTuple):
    """A player, in file names. The name counts since each entrant has replies of its own."""

    name: str
    identity: str  # the config is in this too, so that no game passes for one under other rules

    @classmethod
    def of(cls, name: str, identity: str | None, config: Config) -> Self:
        return cls(digest(name)[:8], digest(identity, config.to_json())[:12])

    @classmethod
    def released(cls, name: str) -> Self:
        return cls(digest(name)[:8], RELEASED)


Keys: TypeAlias = tuple[Key, Key]  # by seat


class GameFile(NamedTuple):
    first_seed: int
    last_seed: int
    name: str


class GameFiles:
    """No two files of a pairing share a seed, unless they were copied in from another folder."""

    def __init__(self, path: Path, config: Config, old: released.ReleasedManifest | None) -> None:
        self.path, self._config, self._old = path, config, old
        self.by_pairing: dict[Keys, list[GameFile]] = defaultdict(list)  # in the order of seeds
        self.strays: list[str] = []
        self.damaged: set[str] = set()
        self._last_read: tuple[GameFile, Record] | None = None
        for name in (file.name for file in path.glob("*")):
            if new := FILE_NAME.fullmatch(name):
                keys = Key(new[1], new[2]), Key(new[3], new[4])
                self.by_pairing[keys].append(GameFile(int(new[5]), int(new[6]), name))
            elif old and (place := old.place_of(name)):
                (first, second), seeds = place
                keys = Key.released(first), Key.released(second)
                self.by_pairing[keys].append(GameFile(seeds.start, seeds.stop - 1, name))
            elif not (old and released.FILE_NAME.fullmatch(name)):
                self.strays.append(name)
        for files in self.by_pairing.values():
            files.sort()

    @property
    def names(self) -> list[str]:
        return sorted(file.name for files in self.by_pairing.values() for file in files)

    @property
    def players(self) -> set[Key]:
        """Everyone who has a game here."""
        return {key for keys, files in self.by_pairing.items() if files for key in keys}

    def holding(self, keys: Keys, seeds: range) -> list[GameFile]:
        """The files that hold any of these seeds."""
        files = self.by_pairing.get(keys, [])
        start = bisect_right(files, seeds.start - 1, key=lambda file: file.last_seed)
        return files[start : bisect_right(files, seeds[-1], key=lambda file: file.first_seed)]

    def records(self, keys: Keys, seeds: range) -> Iterator[Record]:
        """What those files hold. A damaged one is named, and passed over."""
        for file in self.holding(keys, seeds):
            if file.name in self.damaged:
                continue
            try:
                yield self._read(file)
            except ValueError:
                self.damaged.add(file.name)
                path = printable(str(self.path / file.name))
                error_console.print(f"{path} is damaged, so its games count as not played.")

    def save(self, keys: Keys, record: Record) -> None:
        """It takes the place of any file that has one of its seeds."""
        seeds = range(record.seed, record.seed + len(record.intents))
        players = "-".join(".".join(key) for key in keys)
        new = GameFile(seeds[0], seeds[-1], f"{players}-seeds-{seeds[0]}-{seeds[-1]}.json.gz")
        record.write(self.path / new.name)
        files = self.by_pairing[keys]
        for old in self.holding(keys, seeds):
            files.remove(old)
            if old != new:
                (self.path / old.name).unlink(missing_ok=True)
        files.insert(bisect_right(files, new), new)
        self.damaged.discard(new.name)
        self._last_read = None

    def _read(self, file: GameFile) -> Record:
        last = self._last_read
        if not last or last[0] != file:
            is_old = self._old and released.FILE_NAME.fullmatch(file.name)
            read = self._old.read if self._old and is_old else Record.read
            last = self._last_read = file, read(self.path / file.name, self._config)
        return last[1]
