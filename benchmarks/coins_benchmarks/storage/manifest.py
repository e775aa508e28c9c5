"""`tournament.json` (`coins.tournament.v2`): the settings and players of a folder's last run."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from coins_agents.games import MAX_BEATS
from coins_benchmarks.storage.game_files import PlayerKey
from coins_env import CoinsError, Config
from coins_env.config import configure
from coins_env.seeds import MAX_SEED
from coins_env.support.errors import first_problem
from coins_env.support.files import read_json

FORMAT = "coins.tournament.v2"
_MAX_BYTES = 2**26

Schema = TypeVar("Schema", bound=BaseModel)


class TooNewError(CoinsError):
    """The folder is sound, but a later version wrote it."""


class StoredPlayer(BaseModel, defer_build=True, extra="allow"):
    """The policy that last played under a name."""

    identity: str | None = None
    spec: str | None = None
    asks_model: bool = False
    facts: dict[str, Any] = {}
    factors: dict[str, Any] = {}  # its prompt's name, and its level of each list in a study file
    # With no identity, its games are filed under this, so that none outlives its strategy's text.
    facts_digest: str | None = None
    talk: bool | None = None  # see `config_between`

    def key(self, name: str, config: Config) -> PlayerKey:
        """Return what this player's games are filed under."""
        identity = self.facts_digest if self.identity is None else self.identity
        return PlayerKey.of(name, identity, config)


def config_between(config: Config, *talk: bool | None) -> Config:
    """Return a study's config for players who may each have their own setting of `talk`.

    Such a setting wins over the study's. If two differ, there is no talk.
    """
    given = [each for each in talk if each is not None]
    return configure(config=config, talk=all(given)) if given else config


class Manifest(BaseModel, defer_build=True, extra="allow"):
    """The last run's settings. Games and replies are found without it."""

    format: Literal["coins.tournament.v2"] = "coins.tournament.v2"
    variant: str
    config: dict[str, bool | int]
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)]
    episodes: Annotated[int, Field(ge=1, le=MAX_BEATS)]
    entrants: list[str]
    opponents: list[str]
    players: dict[str, StoredPlayer]  # those of earlier runs too
    version: str | None = None  # of this package
    outdated: list[str] = []  # files of games that this run was to play again, and did not reach
    files: list[str] = []  # so that one that goes missing can be named


def read_manifest_json(file: Path) -> Any:
    """Return what a manifest file holds, unchecked."""
    return read_json(file, "manifest", _MAX_BYTES)


def format_of(stored: object) -> str:
    """Return the format that a manifest's JSON names, or "" if it names none."""
    return str(stored.get("format", "")) if isinstance(stored, dict) else ""


def check_manifest(schema: type[Schema], stored: object, file: Path) -> Schema:
    """Return a manifest's JSON as that schema. Raises CoinsError, which names the file."""
    try:
        return schema.model_validate(stored)
    except ValidationError as error:
        raise CoinsError(f"The manifest {file} is damaged: {first_problem(error)}.") from None


def read_manifest(file: Path) -> Manifest:
    """Read and check a manifest. Raises TooNewError, or CoinsError if it is damaged."""
    stored = read_manifest_json(file)
    if format_of(stored).startswith("coins.tournament.v") and format_of(stored) != FORMAT:
        raise TooNewError(f"{file.parent} was written by a newer coins-env: upgrade it.")
    return check_manifest(Manifest, stored, file)
