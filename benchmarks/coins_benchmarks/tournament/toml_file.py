"""A tournament written down in TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictInt, ValidationError

from coins_agents import load_policy
from coins_agents.llm import ModelOptions
from coins_agents.specs import parse_spec
from coins_benchmarks.tournament.entrants import Entrant, blaming
from coins_env import CoinsError, Config
from coins_env.support.errors import check_keys, first_problem
from coins_env.support.files import AnyPath, read_text

MAX_BYTES = 2**20


class _Entrant(BaseModel, extra="allow", defer_build=True):
    policy: str
    name: str | None = None


class _Tournament(BaseModel, defer_build=True):
    episodes: StrictInt | None = None
    seed: StrictInt | None = None
    variant: str | None = None
    config: dict[str, Any] = {}
    against: list[str] | str = []
    entrant: list[dict[str, Any]]


def read_tournament(path: AnyPath, model_options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for `run_tournament`. An entrant's own settings win over `model_options`."""
    text, home = read_text(path, "tournament file", MAX_BYTES), Path(path).expanduser().parent
    try:
        table = tomllib.loads(text)
        check_keys("key", table, _Tournament.model_fields)
        file = _Tournament.model_validate(table)
        Config.from_fields(file.variant or "standard", file.config)
        entrants = [
            _entrant(entry, n, home, model_options) for n, entry in enumerate(file.entrant, 1)
        ]
        specs = [file.against] if isinstance(file.against, str) else file.against
        against = [load_spec(_beside(spec, home), model_options) for spec in specs]
    except ValidationError as error:
        raise CoinsError(f"In {path}: {first_problem(error)}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CoinsError(f"{path} is not valid TOML: {error}.") from None
    except CoinsError as error:
        raise CoinsError(f"In {path}: {error}") from None
    settings = file.model_dump(include={"episodes", "seed", "variant"}, exclude_none=True)
    return {"policies": entrants, "against": against, **settings, **file.config}


def load_spec(spec: str, model_options: Mapping[str, Any]) -> Any:
    """A prompt, loaded with these options; any other spec, such as a panel's name, as it is."""
    if parse_spec(spec).kind != "llm":
        return spec
    with blaming(spec):
        return load_policy(spec, **model_options)


def _entrant(entry: dict[str, Any], number: int, home: Path, shared: Mapping[str, Any]) -> Entrant:
    with blaming(entry.get("name") or entry.get("policy") or number):
        check_keys("key", entry, [*_Entrant.model_fields, *ModelOptions.model_fields])
        try:
            written = _Entrant.model_validate(entry)
        except ValidationError as error:
            raise CoinsError(f"{first_problem(error)}.") from None
        own = written.model_extra or {}
        policy = load_policy(_beside(written.policy, home), **{**shared, **own})
        entrant = Entrant(policy, policy.name if written.name is None else written.name)
        if own and not entrant.waits:
            raise CoinsError(f"{next(iter(own))} is only for llm: policies.")
        return entrant


def _beside(spec: str, home: Path) -> str:
    """The spec with its file looked for beside the TOML file, if there is one there."""
    return str(parse_spec(spec).beside(home))
