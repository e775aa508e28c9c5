"""Reading a study's folder: who played, and any one game. It takes no policy, key or server."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from coins_agents.games import MAX_BEATS
from coins_agents.llm.context import Decision, read_transcript
from coins_benchmarks import legacy_v1 as released
from coins_benchmarks.legacy_v1 import ReleasedManifest
from coins_benchmarks.storage.game_files import GameFiles, Key, Keys
from coins_benchmarks.storage.record import Record
from coins_benchmarks.study.plan import pairings_of
from coins_env import CoinsError, Config, Order, Outcomes
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.seeds import MAX_SEED, check_seed
from coins_env.support.errors import first_problem, unknown
from coins_env.support.files import AnyPath, read_json

FORMAT = "coins.tournament.v2"
MANIFEST, RELEASED_MANIFEST = "tournament.json", "tournament.v1.json"
REPLIES, GAMES, EPISODES = "replies.sqlite", "games", "episodes.csv"
OUTPUTS = ("summary.json", "report.html", "profile.json", "profile.html")
CLONE, EXPLOIT = "clone.npz", "exploit.json"  # they stay until a later best response replaces them
_MAX_BYTES = 2**26
_SHOWN = ("system", "user", "reply", "thinking", "problem")  # of an attempt, in the viewer

Model = TypeVar("Model", bound=BaseModel)


class StoredPlayer(BaseModel, defer_build=True):
    """The policy that last played under a name."""

    identity: str | None = None
    declared: str | None = None  # the identity that the user gave it, or its model
    spec: str | None = None
    asks_model: bool = False
    facts: dict[str, Any] = {}


class Manifest(BaseModel, defer_build=True):
    """The last run's settings. Games and replies are found without it."""

    format: Literal["coins.tournament.v2"] = "coins.tournament.v2"
    variant: str
    config: dict[str, int]
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)]
    episodes: Annotated[int, Field(ge=1, le=MAX_BEATS)]
    entrants: list[str]
    opponents: list[str]
    players: dict[str, StoredPlayer]  # those of earlier runs too
    released: ReleasedManifest | None = None  # if version 0.1.0 started the folder
    repair_outages: bool = False  # once asked for, it stays
    files: list[str] = []  # so that one that goes missing can be named


@dataclass(frozen=True)
class StoredGame:
    """One game of a folder."""

    names: tuple[str, str]
    config: Config
    seed: int
    orders: list[tuple[Order, Order]]  # for each beat
    decisions: list[list[Decision]]  # by seat: what was put to a model
    replies: Path

    def outcome(self) -> Outcomes:
        return Game.of_orders(self.config, self.seed, self.orders).outcomes()

    def replay(self) -> Replay:
        return Game.of_orders(self.config, self.seed, self.orders).replay(self.names)

    def transcript(self) -> list[dict[str, Any]]:
        return read_transcript(self.replies, [*self.decisions[0], *self.decisions[1]])


class StudyFolder:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.earlier = manifest.model_copy()  # as it was before this run
        try:
            self.config = Config.from_json(manifest.config, manifest.variant)
        except CoinsError as error:
            raise CoinsError(f"The manifest {path / MANIFEST} is damaged. {error}") from None
        self.files = GameFiles(path / GAMES, self.config, manifest.released)

    @classmethod
    def open(cls, out: AnyPath) -> Self:
        """A folder of this format or of the released one. Nothing is written."""
        path = Path(out).expanduser()
        stored = read_json(path / MANIFEST, "manifest", _MAX_BYTES)
        found = str(stored.get("format")) if isinstance(stored, dict) else ""
        if found == released.FORMAT:
            old = _checked(ReleasedManifest, stored, path / MANIFEST)
            players = {name: _released_player(facts) for name, facts in old.players.items()}
            stored |= {"format": FORMAT, "players": players, "released": old}
        elif found.startswith("coins.tournament.v") and found != FORMAT:
            raise TooNewError(f"{path} was written by a newer coins-env: upgrade it.")
        return cls(path, _checked(Manifest, stored, path / MANIFEST))

    @property
    def keeps_results(self) -> bool:
        """Whether this run was undone, and must leave the earlier one's results alone."""
        return self.manifest is self.earlier

    def keys(self, first: str, second: str) -> Keys:
        """What the games of those who now go by these names are filed under."""
        players = self.manifest.players
        for name in (first, second):
            if name not in players:
                raise unknown("player", name, players)
        a, b = (Key.of(name, players[name].identity, self.config) for name in (first, second))
        return a, b

    def released_record(self, first: str, second: str, seed: int) -> Record | None:
        """What 0.1.0 stored of a game."""
        keys = Key.released(first), Key.released(second)
        return next(self.files.records(keys, range(seed, seed + 1)), None)

    def game(self, first: str, second: str, seed: int) -> StoredGame:
        """`first` had seat 0."""
        if not (game := self._find(first, second, check_seed(seed))):
            start, count = self.manifest.seed, self.manifest.episodes
            raise CoinsError(
                f"{self.path} holds no game of {first!r} against {second!r} on seed {seed}. "
                f"Its last run had seeds in {start}..{start + count - 1}."
            )
        return game

    def games(self, names: Collection[str] | None = None) -> Iterator[StoredGame]:
        """The last run's finished games, or those of them in which one of `names` played."""
        run = self.manifest
        for first, second in pairings_of(run.entrants, run.opponents):
            if names is None or first in names or second in names:
                seeds = range(run.seed, run.seed + run.episodes)
                yield from filter(None, (self._find(first, second, seed) for seed in seeds))

    def replay(self, first: str, second: str, seed: int) -> Replay:
        """A game's replay for the viewer, with the prompt and raw reply in each attempt."""
        game = self.game(first, second, seed)
        replay, lines = game.replay(), game.transcript()
        for event in (event for event in replay["events"] if event["k"] == "order"):
            own = [e for e in lines if (e["seat"], e["beat"]) == (event["seat"], event["beat"])]
            if own:
                event["attempts"] = [
                    {key: line[key] for key in ("failure", *_SHOWN) if line.get(key) is not None}
                    for line in own
                ]
        return replay

    def _find(self, first: str, second: str, seed: int) -> StoredGame | None:
        record = next(self.files.records(self.keys(first, second), range(seed, seed + 1)), None)
        if not (record := record or self.released_record(first, second, seed)):
            return None
        orders = list(zip(record.orders_of(seed, 0), record.orders_of(seed, 1), strict=True))
        replies = self.path / REPLIES
        return StoredGame((first, second), self.config, seed, orders, record.decisions, replies)


class TooNewError(CoinsError):
    """The folder is sound, but not for this version to read or mend."""


def released_manifest(path: Path) -> ReleasedManifest | None:
    """The spare copy of `Manifest.released`, the one part that cannot be made anew."""
    if not (file := path / RELEASED_MANIFEST).exists():
        return None
    return _checked(ReleasedManifest, read_json(file, "manifest", _MAX_BYTES), file)


def tournament_replay(folder: AnyPath, first: str, second: str, seed: int) -> Replay:
    """The replay of one game of the tournament or profile in `folder`: `first` had seat 0."""
    return StudyFolder.open(folder).game(first, second, seed).replay()


def tournament_transcript(
    folder: AnyPath, first: str, second: str, seed: int
) -> list[dict[str, Any]]:
    """Every prompt and raw reply of that game, as `coins.transcript.v1` lines.

    It is empty if neither seat asked a model. `system`, `user` and `reply` are None where the
    folder lacks the reply, as it does for games that version 0.1.0 played.
    """
    return StudyFolder.open(folder).game(first, second, seed).transcript()


def _released_player(stored: dict[str, Any]) -> StoredPlayer:
    if stored.get("kind") != "prompt":
        return StoredPlayer()
    facts = {"strategy": stored.get("prompt"), "model": stored.get("model"), "framing": "standard"}
    return StoredPlayer(asks_model=True, facts=facts)


def _checked(model: type[Model], stored: object, file: Path) -> Model:
    try:
        return model.model_validate(stored)
    except ValidationError as error:
        raise CoinsError(f"The manifest {file} is damaged: {first_problem(error)}.") from None
