"""A tournament's folder: what it was started with, and every job that has been played."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from coins_benchmarks.tournament.games import Games, Table, stored_games
from coins_benchmarks.tournament.plan import Intents, Job, Plan
from coins_env import CoinsError, Config, Order, read_replay, write_replay
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.support.errors import check_int, first_problem, unknown
from coins_env.support.files import AnyPath, locked, read_text, replacing, write_text
from coins_env.support.terminal import error_console

MANIFEST = "tournament.json"


class Manifest(BaseModel, defer_build=True):
    format: Literal["coins.tournament.v1"]
    variant: str
    config: dict[str, int]
    seed: int
    episodes: int
    entrants: list[str]
    opponents: list[str]
    players: dict[str, dict[str, Any]]  # each one's `Entrant.fingerprint`


def manifest_of(plan: Plan) -> Manifest:
    return Manifest(
        format="coins.tournament.v1",
        variant=plan.config.variant,
        config=plan.config.to_json(),
        seed=plan.seed,
        episodes=plan.episodes,
        entrants=[plan.names[index] for index in plan.entrants],
        opponents=[plan.names[index] for index in plan.opponents],
        players={player.name: player.fingerprint(plan.config) for player in plan.players},
    )


class Folder:
    """A job is one file under `games/`, named for its two players and its first seed."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.config = Config.from_json(manifest.config, manifest.variant)
        self._players = list(manifest.players.values())

    @classmethod
    def open(cls, path: AnyPath) -> "Folder":
        file = Path(path) / MANIFEST
        try:
            return cls(Path(path), Manifest.model_validate_json(read_text(file, "manifest", 2**21)))
        except ValidationError as error:
            raise CoinsError(f"{file} is damaged or too new: {first_problem(error)}.") from None

    def has(self, job: Job) -> bool:
        return self._file(*job[:3]).exists()

    def save(self, job: Job, result: Replay | Intents) -> None:
        if isinstance(result, dict):
            write_replay(result, self._file(*job[:3]))
        else:
            with replacing(self._file(*job[:3])) as draft:
                np.save(draft, result)

    def table(self, jobs: list[Job]) -> Table:
        """The games of those jobs that have been played."""
        by_pairing: dict[tuple[int, int], list[Job]] = {}
        for job in filter(self.has, sorted(jobs)):
            by_pairing.setdefault(job[:2], []).append(job)
        return {
            pair: Games.join([self._games(job) for job in own]) for pair, own in by_pairing.items()
        }

    def replay(self, first: str, second: str, seed: int) -> Replay:
        names, start = list(self.manifest.players), self.manifest.seed
        for name in (first, second):
            if name not in names:
                raise unknown("player", name, names)
        seed = check_int("The seed", seed, start, start + self.manifest.episodes - 1)
        pairing = names.index(first), names.index(second)
        # The job that holds a seed is the last to start at or before it.
        pattern = self._file(*pairing, "*")
        starts = [int(file.stem.rpartition("-")[2]) for file in pattern.parent.glob(pattern.name)]
        start = max((each for each in starts if each <= seed), default=-1)
        stored = self._load(self._file(*pairing, start)) if start >= 0 else np.empty(0, np.int8)
        if isinstance(stored, dict) and start == seed:
            return stored
        if isinstance(stored, dict) or seed - start >= len(stored):
            raise CoinsError(f"{first!r} has not played {second!r} on seed {seed} in {self.path}.")
        kinds = [self._players[index]["kind"] for index in pairing]
        sources = ["scripted" if kind == "scripted" else "external" for kind in kinds]
        pairs = stored[seed - start].T
        orders = [list(map(Order, pair, sources)) for pair in pairs[pairs[:, 0] >= 0]]
        return Game.of_orders(self.config, seed, orders).replay([first, second])

    def change_to(self, wanted: Manifest) -> str | None:
        """The first difference that would spoil games already stored."""
        played = [file.name.split("-")[:2] for file in self.path.glob("games/[0-9]*")]
        before, after = (
            each.model_dump(exclude={"config", "players"}) | each.config
            for each in (self.manifest, wanted)
        )
        if played and (change := _difference(before, after)):
            return change
        for index, (name, identity) in enumerate(self.manifest.players.items()):
            if any(str(index) in pairing for pairing in played):
                now = wanted.players[name] | {"code": identity.get("code")}
                if change := _difference(identity, now):
                    return f"for entrant {name!r}, {change}"
        return None

    def _file(self, first: int, second: int, seed: int | str) -> Path:
        seated = self._players[first], self._players[second]
        codes = "".join(f"{player['code']}-" for player in seated if "code" in player)
        suffix = ".json" if any(player["kind"] == "prompt" for player in seated) else ".npy"
        return self.path / "games" / f"{first}-{second}-{codes}seed-{seed}{suffix}"

    def _games(self, job: Job) -> Games:
        file = self._file(*job[:3])
        stored = self._load(file)
        if stored["seed"] != job.seed if isinstance(stored, dict) else len(stored) != job.games:
            raise _damaged(file)
        try:
            return stored_games(self.config, job.seeds, stored)
        except (CoinsError, LookupError, TypeError):
            raise _damaged(file) from None

    def _load(self, file: Path) -> Replay | Intents:
        try:
            if file.suffix == ".json":
                return read_replay(file)
            intents: Intents = np.load(file, allow_pickle=False)
            return intents.reshape(len(intents), 2, self.config.max_beats)
        except (ValueError, EOFError):
            raise _damaged(file) from None


@contextmanager
def claim(out: AnyPath, wanted: Manifest) -> Iterator[Folder]:
    """The folder for a run, new or continued, locked against any other run."""
    path = Path(out).expanduser()
    if not (path / MANIFEST).exists() and any(path.glob("[!.]*")):
        raise CoinsError(f"{path} holds something other than a tournament: choose another folder.")
    with locked(path, "tournament"):
        if (path / MANIFEST).exists():
            _check_continues(Folder.open(path), wanted)
        write_text(path / MANIFEST, json.dumps(wanted.model_dump(), indent=2) + "\n")
        (path / "games").mkdir(exist_ok=True)
        yield Folder(path, wanted)


def tournament_replay(folder: AnyPath, first: str, second: str, seed: int) -> Replay:
    """The replay of one game of the tournament in `folder`: `first` had seat 0."""
    return Folder.open(Path(folder).expanduser()).replay(first, second, seed)


def _check_continues(folder: Folder, wanted: Manifest) -> None:
    if change := folder.change_to(wanted):
        raise CoinsError(
            f"{folder.path} holds games played under other settings: {change}. "
            "Undo that change, or choose another folder."
        )
    for name, now in wanted.players.items():
        if folder.manifest.players.get(name, now).get("code") != now.get("code"):
            error_console.print(f"The code of {name!r} has changed, so its games are played again.")


def _damaged(file: Path) -> CoinsError:
    return CoinsError(f"{file} is damaged: delete it, and it will be played again.")


def _difference(before: dict[str, Any], after: dict[str, Any]) -> str | None:
    for key, old in before.items():
        if key != "behaviour" and old != (new := after.get(key)):  # that one was of log bytes
            if key in ("prompt", "sample"):
                return f"the {key.replace('sample', 'behaviour')} has changed"
            return f"{key} was {old!r} and is now {new!r}"
    return None
