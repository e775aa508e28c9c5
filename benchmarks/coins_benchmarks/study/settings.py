"""A tournament written down in TOML."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, StrictInt, ValidationError

from coins_agents.llm import ModelOptions
from coins_agents.specs import PolicyLike, parse_spec
from coins_benchmarks.study.entrants import Entrant, members, naming_entrant
from coins_benchmarks.study.plan import MAX_PLAYERS
from coins_env import CoinsError, Config
from coins_env.support.errors import check_keys, first_problem
from coins_env.support.files import AnyPath, read_toml

MAX_BYTES = 2**18

_OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
_AsTable = BeforeValidator(lambda given: given if isinstance(given, dict) else {"model": given})


class _Model(BaseModel, extra="allow", defer_build=True):
    model: str
    name: str | None = None


class _Entrant(BaseModel, extra="allow", defer_build=True):
    """It stands for each of its policies on each of its models."""

    policy: Annotated[list[str], Field(min_length=1), _OneOrMore]
    model: Annotated[list[Annotated[_Model, _AsTable]], Field(min_length=1), _OneOrMore] = []
    name: str | None = None


class _Tournament(BaseModel, defer_build=True):
    episodes: StrictInt | None = None
    seed: StrictInt | None = None
    variant: str | None = None
    adjusted: StrictBool | None = None
    config: dict[str, Any] = {}
    against: Annotated[list[str], Field(max_length=MAX_PLAYERS), _OneOrMore] = []
    entrant: Annotated[list[dict[str, Any]], Field(max_length=MAX_PLAYERS)]


def read_tournament(path: AnyPath, model_options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for `run_tournament`. An entrant's own settings win over `model_options`."""
    table, home = read_toml(path, "tournament file", MAX_BYTES), Path(path).expanduser().parent
    try:
        check_keys("key", table, _Tournament.model_fields)
        file = _Tournament.model_validate(table)
        Config.from_fields(file.variant or "standard", file.config)
        entrants: list[Entrant] = []
        for number, entry in enumerate(file.entrant, 1):
            label = (entry.get(key) for key in ("name", "policy"))
            with naming_entrant(next((e[:100] for e in label if isinstance(e, str)), number)):
                entrants += _entrants(entry, home, model_options, MAX_PLAYERS - len(entrants))
        against = [load_spec(_beside(spec, home), model_options) for spec in file.against]
    except ValidationError as error:
        raise CoinsError(f"In {path}: {first_problem(error)}.") from None
    except CoinsError as error:
        raise CoinsError(f"In {path}: {error}") from None
    except OSError as error:
        raise CoinsError(f"In {path}: cannot look for a file: {error.strerror}.") from None
    settings = file.model_dump(
        include={"episodes", "seed", "variant", "adjusted"}, exclude_none=True
    )
    return {"policies": entrants, "against": against, **settings, **file.config}


def load_spec(spec: str, model_options: Mapping[str, Any]) -> PolicyLike:
    """A prompt, loaded with these options; any other spec, such as a panel's name, as it is."""
    if parse_spec(spec).kind != "llm":
        return spec
    with naming_entrant(spec):
        return Entrant.of(spec, **model_options)


def _entrants(
    entry: dict[str, Any], home: Path, shared: Mapping[str, Any], room: int
) -> Iterator[Entrant]:
    check_keys("key", entry, [*_Entrant.model_fields, *ModelOptions.model_fields])
    try:
        written = _Entrant.model_validate(entry)
    except ValidationError as error:
        raise CoinsError(f"{first_problem(error)}.") from None
    models: list[_Model | None] = [*written.model] or [None]
    specs = [member for spec in written.policy for member in members(spec)]
    if len(specs) * len(models) > room:
        raise CoinsError(f"With it there are more than {MAX_PLAYERS} players.")
    # A list of one is named like a longer one, so that names stay as they are when it grows.
    pattern = "{policy} on {model}" if isinstance(entry.get("model"), list) else "{policy}"
    for spec, model in product(specs, models):
        own = (written.model_extra or {}) | (model.model_dump(exclude={"name"}) if model else {})
        check_keys("key", own, ModelOptions.model_fields)
        entrant = _entrant(_beside(spec, home), _files_beside(own, home), shared)
        name = pattern if written.name is None else written.name
        if model:
            name = name.replace("{model}", model.name or model.model.partition(":")[2].strip())
        yield replace(entrant, name=name.replace("{policy}", entrant.name))


def _entrant(spec: str, own: dict[str, Any], shared: Mapping[str, Any]) -> Entrant:
    if parse_spec(spec).kind == "llm":  # its identity also follows its text
        return Entrant.of(spec, **{**shared, **own})
    entrant = Entrant.of(spec, **own)
    if misplaced := [key for key in own if key != "identity"]:
        raise CoinsError(f"{misplaced[0]} is only for llm: policies.")
    return replace(entrant, **own)


def _files_beside(options: dict[str, Any], home: Path) -> dict[str, Any]:
    """The options with a framing's file and a local model's folder looked for in `home`."""
    framing, found = str(options.get("framing", "")).strip(), dict(options)
    service, _, folder = (part.strip() for part in options.get("model", "").partition(":"))
    if (home / framing).is_file():
        found["framing"] = str((home / framing).resolve())
    if service.lower() == "hf" and folder and (home / folder).is_dir():
        found["model"] = f"hf:{(home / folder).resolve()}"
    return found


def _beside(spec: str, home: Path) -> str:
    """The spec with its file looked for beside the TOML file, if there is one there."""
    return str(parse_spec(spec).beside(home))
