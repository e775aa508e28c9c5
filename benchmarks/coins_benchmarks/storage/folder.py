"""A study's folder: who played, and their games. Reading it takes no policy, key or server.

The folder's format is `coins.tournament.v2`. It holds these files:

- `replies.sqlite` (`coins.replies.v1`) has each reply with its prompt, thinking, served model,
  time, tokens and cost. It also has the failed requests that were billed or timed out. If it is
  damaged, what can be read is carried over, and finished games stand without their transcripts.
- `games/` has the games. Lost ones are played again from the stored replies.
- `tournament.json` has the last run's settings and the list of files. For each player it has the
  identity, spec, factors and facts, such as a prompt's text, framing and options. A field of
  `extra_body` that is named like a secret is recorded as `[secret]`.
- `episodes.csv`, `summary.json` and `report.html` are made on every run. A profile has
  `profile.json` and `profile.html` in place of the last two.
- `clone.npz` and `exploit.json` are a prompt's clone, and the game in which a best response gained
  most from the prompt.

Files are written whole or not at all. A run names any file that is missing, damaged or not its own,
and leaves the last kind alone. One run at a time may use a folder, so its file system must have
locks.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from coins_agents.llm import transcript
from coins_agents.llm.accounting import Decision
from coins_benchmarks.storage.game_files import FILE_NAME, GameFiles, PairingKeys, PlayerKey, Record
from coins_benchmarks.storage.manifest import (
    Manifest,
    StoredPlayer,
    TooNewError,
    config_between,
    read_manifest,
)
from coins_env import CoinsError, Config, Order
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.seeds import check_seed
from coins_env.support.errors import unknown
from coins_env.support.files import AnyPath, locked, write_text
from coins_env.support.observer import observer
from coins_env.support.text import printable

MANIFEST = "tournament.json"
REPLIES = "replies.sqlite"
GAMES = "games"
EPISODES = "episodes.csv"
OUTPUTS = ("summary.json", "report.html", "profile.json", "profile.html")
CLONE = "clone.npz"  # this file and the next stay until a later best response replaces them
EXPLOIT = "exploit.json"
_OWN_FILES = {".lock", MANIFEST, GAMES, EPISODES, CLONE, EXPLOIT, *OUTPUTS}
_OWN_FILES |= {f"{REPLIES}{ending}" for ending in ("", "-wal", "-shm", "-journal")}
_DRAFTS = f".{'[0-9a-f]' * 8}.draft*"  # as `replacing` names them
_MAX_FILES_NAMED = 10
_SHOWN_IN_VIEWER = ("failure", "system", "user", "reply", "thinking", "problem")  # of an attempt

Who = TypeVar("Who", int, str)


def pairings_of(entrants: Sequence[Who], opponents: Sequence[Who]) -> list[tuple[Who, Who]]:
    """Return each entrant with each opponent, in both seat orders, without repeats."""
    both_seats = (pair for a in entrants for b in opponents for pair in ((a, b), (b, a)))
    return list(dict.fromkeys(both_seats))


@dataclass(frozen=True)
class StoredGame:
    """One game of a folder."""

    names: tuple[str, str]
    config: Config
    seed: int
    orders: list[tuple[Order, Order]]  # for each beat
    decisions: list[list[Decision]]  # by seat: what was put to a model
    replies: Path

    def replay(self) -> Replay:
        return Game.of_orders(self.config, self.seed, self.orders).replay(self.names)

    def transcript(self) -> list[dict[str, Any]]:
        return transcript.from_store(self.replies, [*self.decisions[0], *self.decisions[1]])


class StudyFolder:
    """The folder of a tournament or a profile."""

    paid_files: Sequence[str] = (REPLIES,)  # which cannot be made again for nothing

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        self.earlier = manifest  # as it was before this run
        try:
            self.config = Config.from_json(manifest.config, manifest.variant)
        except CoinsError as error:
            raise CoinsError(f"The manifest {path / MANIFEST} is damaged. {error}") from None
        self.files = self._index_games()

    # Reading

    @classmethod
    def open(cls, out: AnyPath) -> Self:
        """Open a folder for reading. Nothing is written."""
        path = Path(out).expanduser()
        return cls(path, read_manifest(path / MANIFEST))

    def player(self, name: str) -> StoredPlayer:
        """Return the player who now has that name."""
        if name not in self.manifest.players:
            raise unknown("player", name, self.manifest.players)
        return self.manifest.players[name]

    def config_of(self, *names: str) -> Config:
        """Return the config of the games between these players."""
        return config_between(self.config, *(self.player(name).talk for name in names))

    def key(self, name: str) -> PlayerKey:
        """Return what a player's games are filed under, if no opponent switches their talk."""
        return self.player(name).key(name, self.config_of(name))

    def keys(self, first: str, second: str) -> PairingKeys:
        """Return what the games of a pairing are filed under."""
        config = self.config_of(first, second)
        return self.player(first).key(first, config), self.player(second).key(second, config)

    def game(self, first: str, second: str, seed: int) -> StoredGame:
        """Return the game on `seed` in which `first` had seat 0."""
        seed = check_seed(seed)
        record = self.find_record(first, second, seed)
        if record is None:
            run = self.manifest
            raise CoinsError(
                f"{self.path} holds no game of {first!r} against {second!r} on seed {seed}. "
                f"Its last run had seeds in {run.seed}..{run.seed + run.episodes - 1}."
            )
        return self._game_in(record, (first, second), seed)

    def games(self, names: Collection[str] | None = None) -> Iterator[StoredGame]:
        """Yield the last run's finished games, or those in which one of `names` played."""
        run = self.manifest
        for first, second in pairings_of(run.entrants, run.opponents):
            if names is None or first in names or second in names:
                for seed, record in self.records(first, second):
                    yield self._game_in(record, (first, second), seed)

    def records(self, first: str, second: str) -> Iterator[tuple[int, Record]]:
        """Yield the seed of each finished game of a pairing in the last run, with its record."""
        run = self.manifest
        keys = self.keys(first, second)
        searched = self._keys_to_search(first, second)
        outdated = set(run.outdated)
        for seed in range(run.seed, run.seed + run.episodes):
            files = self.files.holding(keys, range(seed, seed + 1)) if outdated else ()
            if not any(file.name in outdated for file in files):
                record = self._find(searched, seed)
                if record:
                    yield seed, record

    def replay(self, first: str, second: str, seed: int) -> Replay:
        """Return a game's replay for the viewer, with the prompt and raw reply in each attempt."""
        game = self.game(first, second, seed)
        replay = game.replay()
        lines = game.transcript()
        for event in (event for event in replay["events"] if event["k"] == "order"):
            own = [e for e in lines if (e["seat"], e["beat"]) == (event["seat"], event["beat"])]
            if own:
                event["attempts"] = [
                    {key: line[key] for key in _SHOWN_IN_VIEWER if line.get(key) is not None}
                    for line in own
                ]
        return replay

    def find_record(self, first: str, second: str, seed: int) -> Record | None:
        """Return the record that holds a game, if the folder has one."""
        return self._find(self._keys_to_search(first, second), seed)

    def _keys_to_search(self, first: str, second: str) -> list[PairingKeys]:
        """Return all that a pairing's games may be filed under, the preferred keys first."""
        return [self.keys(first, second)]

    def _find(self, searched: Sequence[PairingKeys], seed: int) -> Record | None:
        """Return the record of the game on `seed`, under the first of these keys that has one."""
        records = (self.files.find(keys, seed) for keys in searched)
        return next(filter(None, records), None)

    def _game_in(self, record: Record, names: tuple[str, str], seed: int) -> StoredGame:
        """Return the game on `seed` from the record that holds it."""
        orders = record.orders_of(seed)
        config = self.config_of(*names)
        return StoredGame(names, config, seed, orders, record.decisions, self.path / REPLIES)

    def _index_games(self) -> GameFiles:
        return GameFiles(self.path / GAMES, self.config)

    # Writing

    @classmethod
    @contextmanager
    def open_for_run(cls, out: AnyPath, planned: Manifest) -> Iterator[Self]:
        """Open or make a folder for the `planned` run, and lock it against any other run."""
        path = Path(out).expanduser()
        is_study = (path / MANIFEST).exists() or cls._holds_work(path)
        if not is_study and any(path.glob("[!.]*")):
            raise CoinsError(
                f"{path} holds something other than a tournament: choose another folder."
            )
        with locked(path, "tournament"):
            for draft in [*path.glob(_DRAFTS), *path.glob(f"{GAMES}/{_DRAFTS}")]:
                draft.unlink()  # of a run that was killed
            if (path / GAMES).is_file():
                raise CoinsError(f"{path / GAMES} is a file, where the games belong: move it away.")
            yield cls._continue(path, planned) or cls(path, planned)

    def report_odd_files(self) -> None:
        """Tell the observer of files that are no part of the study, and of those it has lost."""
        own = {*_OWN_FILES, *self.paid_files}
        strays = [file.name for file in self.path.iterdir() if file.name not in own]
        strays += [f"{GAMES}/{name}" for name in self.files.strays]
        self._report_files("Left alone, as no part of", strays)
        self._report_files("Missing from", set(self.manifest.files) - set(self._list_files()))

    def record_run(self, run: Manifest) -> None:
        """Write the manifest of this run, which keeps the players of earlier runs."""
        players = self.manifest.players | run.players
        self._write_manifest(self.manifest.model_copy(update=dict(run) | {"players": players}))
        (self.path / GAMES).mkdir(exist_ok=True)

    def undo_run(self) -> bool:
        """Put back the manifest of the run before, if that left results. Return whether it did."""
        pages = [self.path / name for name in OUTPUTS if (self.path / name).exists()]
        if pages:
            self._write_manifest(self.earlier)
            observer().message(
                f"Nothing was bought, so {printable(str(pages[-1]))} and the other results are "
                "still those of the run before."
            )
        return bool(pages)

    def _write_manifest(self, manifest: Manifest) -> None:
        """Write a manifest, with the list of the files that the folder now has."""
        manifest.files = self._list_files()
        write_text(self.path / MANIFEST, manifest.model_dump_json(indent=2) + "\n")
        self.manifest = manifest

    @classmethod
    def _holds_work(cls, path: Path) -> bool:
        """Return whether a folder has any reply or game."""
        names = (file.name for file in path.glob(f"{GAMES}/*"))
        return (path / REPLIES).exists() or any(map(FILE_NAME.fullmatch, names))

    @classmethod
    def _continue(cls, path: Path, planned: Manifest) -> Self | None:
        """Open the folder of an earlier run under the same rules.

        Return None if there is nothing to go on from, or the manifest has to be made anew.
        """
        try:
            folder = cls.open(path)
        except TooNewError:
            raise
        except CoinsError as error:
            if cls._holds_work(path):
                observer().message(f"{printable(str(error))} It is made anew.")
            elif (path / MANIFEST).exists():
                raise
            return None
        if not cls._holds_work(path):
            return None
        before = {"variant": folder.config.variant, "talk": False, **folder.config.to_json()}
        now = {"variant": planned.variant, "talk": False, **planned.config}
        for key in before | now:
            if before.get(key) != now.get(key):
                raise CoinsError(
                    f"{path} holds games played under other rules: {key} was {before.get(key)!r} "
                    f"and is now {now.get(key)!r}. Undo that change, or choose another folder."
                )
        return folder

    def _list_files(self) -> list[str]:
        """Return the names of the files that hold the folder's replies and games.

        Empty files are left out, since SQLite would take one for a sound database.
        """
        paid = (self.path / name for name in self.paid_files)
        names = [file.name for file in paid if file.exists() and file.stat().st_size]
        return names + [f"{GAMES}/{name}" for name in self.files.names]

    def _report_files(self, problem: str, names: Collection[str]) -> None:
        """Tell the observer of the first few of these files, if there are any."""
        if not names:
            return
        ordered = sorted(names, key=lambda name: (name.count("/"), name))
        listed = ", ".join(ordered[:_MAX_FILES_NAMED])
        if len(names) > _MAX_FILES_NAMED:
            listed += f", and {len(names) - _MAX_FILES_NAMED:,} more"
        observer().message(printable(f"{problem} the study in {self.path}: {listed}."))
