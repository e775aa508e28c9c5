"""A study's settings: those in a TOML file, and those given as arguments or flags over them.

A study file is TOML, of up to 256 kB. Flags and arguments win over the keys at its top. For model
options it is the other way round: a model's table wins over its entrant's, and that over the flags.
Prompts, weights, talkers, framings and local models are looked for beside the file first.

An entrant's name gets its value of each list, as in `sheriff on small, temperature=0.7`. Past 64
characters it keeps only the values. If that is still too long, it ends in a hash.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, StrictInt, ValidationError

from coins_agents.llm import ModelOptions
from coins_agents.llm.spending.store import digest
from coins_agents.specs import PolicyLike, parse_spec
from coins_benchmarks.study.entrants import (
    NAME_LIMIT,
    Entrant,
    Policies,
    enrol,
    expand_spec,
    naming_entrant,
)
from coins_benchmarks.study.plan import MAX_PLAYERS, Plan
from coins_env import CoinsError, Config
from coins_env.config import configure
from coins_env.support.errors import check_flag, check_keys, first_problem
from coins_env.support.files import AnyPath, read_toml

MAX_BYTES = 2**18

_OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
_TalkLevels = Annotated[list[StrictBool], Field(min_length=1, max_length=2)]
_AsTable = BeforeValidator(lambda given: given if isinstance(given, dict) else {"model": given})


@dataclass(frozen=True)
class StudySettings:
    """What a study is to play. A setting that is None was not given."""

    policies: Policies | None = None
    against: Policies | None = None
    episodes: int | None = None
    seed: int | None = None
    adjusted: bool | None = None
    variant: str | None = None
    config: Config | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # of the config, on top of the above

    def __post_init__(self) -> None:
        if self.adjusted is not None:
            check_flag("adjusted", self.adjusted)

    def overridden_by(self, given: "StudySettings") -> "StudySettings":
        """Return these settings, with each that is `given` in place of its own.

        A whole config that is given replaces the variant and every field.
        """
        base = self if given.config is None else replace(self, variant=None, fields={})
        changes = {name: value for name, value in vars(given).items() if value is not None}
        changes["fields"] = {**base.fields, **given.fields}
        return replace(base, **changes)

    def to_config(self) -> Config:
        return configure(variant=self.variant, config=self.config, **self.fields)

    def to_plan(self) -> Plan:
        """Load the policies, and return the plan of their games."""
        config = self.to_config()
        entrants, opponents = enrol(self.policies or (), self.against or ())
        seed = 0 if self.seed is None else self.seed
        return Plan.of(entrants, opponents, config, seed, self.episodes)


class _ModelTable(BaseModel, extra="allow", defer_build=True):
    """One of an entrant's models, with options of its own."""

    model: str
    name: str | None = None


class EntrantTable(BaseModel, extra="allow", defer_build=True, use_attribute_docstrings=True):
    """An `[[entrant]]` table. It stands for every combination of the values in its lists."""

    policy: Annotated[list[str], Field(min_length=1), _OneOrMore]
    """A spec or a panel, or a list of them."""
    model: Annotated[list[Annotated[_ModelTable, _AsTable]], Field(min_length=1), _OneOrMore] = []
    """A model, or a list of them. One may be a table with a `name` and options of its own."""
    name: str | None = None
    """Its name, in which `{policy}`, `{model}` or a listed option in braces is filled in."""
    talk: StrictBool | _TalkLevels | None = None
    """Whether its games have talk, or a list of both."""


class StudyFile(BaseModel, defer_build=True, use_attribute_docstrings=True):
    """The top of a study's TOML file."""

    episodes: StrictInt | None = None
    """The seeds for each pairing: by default 1,000, or 10 with a model."""
    seed: StrictInt | None = None
    """The first seed, or else 0."""
    variant: str | None = None
    """The game's variant, or else `standard`."""
    adjusted: StrictBool | None = None
    """Whether to take the luck out of the scores: by default, if an entrant asks a model."""
    talk: StrictBool | _TalkLevels | None = None
    """Whether the seats hear each other. A list stands for each entrant that has no `talk`."""
    config: dict[str, Any] = {}
    """A table of config fields, on top of the variant."""
    against: Annotated[list[str], Field(max_length=MAX_PLAYERS), _OneOrMore] = []
    """Specs or panels. With none, the entrants meet each other."""
    entrant: Annotated[list[dict[str, Any]], Field(max_length=MAX_PLAYERS)]
    """An `[[entrant]]` table for each."""


def read_study_file(path: AnyPath, model_options: Mapping[str, Any]) -> StudySettings:
    """Return the settings in a TOML file. An entrant's own options win over `model_options`."""
    table = read_toml(path, "tournament file", MAX_BYTES)
    home = Path(path).expanduser().parent
    try:
        check_keys("key", table, StudyFile.model_fields)
        file = StudyFile.model_validate(table)
        fields = file.config | ({"talk": file.talk} if isinstance(file.talk, bool) else {})
        Config.from_fields(file.variant or "standard", fields)
        defaults = {"talk": file.talk} if isinstance(file.talk, list) else {}
        entrants: list[Entrant] = []
        for number, entry in enumerate(file.entrant, 1):
            label = (entry.get(key) for key in ("name", "policy"))
            with naming_entrant(next((e[:100] for e in label if isinstance(e, str)), number)):
                places_left = MAX_PLAYERS - len(entrants)
                entrants += _expand_entrant(defaults | entry, home, model_options, places_left)
        opponents = [member for spec in file.against for member in expand_spec(spec, home)]
        against = [load_spec(_spec_beside(spec, home), model_options) for spec in opponents]
    except ValidationError as error:
        raise CoinsError(f"In {path}: {first_problem(error)}.") from None
    except CoinsError as error:
        raise CoinsError(f"In {path}: {error}") from None
    except OSError as error:
        raise CoinsError(f"In {path}: cannot look for a file: {error.strerror}.") from None
    return StudySettings(
        policies=entrants,
        against=against,
        fields=fields,
        **file.model_dump(include={"episodes", "seed", "variant", "adjusted"}),
    )


def load_spec(spec: str, model_options: Mapping[str, Any]) -> PolicyLike | Entrant:
    """Load a prompt with these options. Any other spec, such as a panel, is returned as it is."""
    if parse_spec(spec).kind != "llm":
        return spec
    with naming_entrant(spec):
        return Entrant.of(spec, **model_options)


def _expand_entrant(
    entry: dict[str, Any], home: Path, shared: Mapping[str, Any], places_left: int
) -> Iterator[Entrant]:
    """Yield the entrants that one table stands for. `shared` are the flags' model options."""
    check_keys("key", entry, [*EntrantTable.model_fields, *ModelOptions.model_fields])
    try:
        written = EntrantTable.model_validate(entry)
    except ValidationError as error:
        raise CoinsError(f"{first_problem(error)}.") from None
    models: list[_ModelTable | None] = [*written.model] or [None]
    specs = [member for spec in written.policy for member in expand_spec(spec, home)]
    talk = {"talk": written.talk} if isinstance(written.talk, list) else {}
    treatments = [(model, _listed_options(written, model) | talk) for model in models]
    count = sum(math.prod(map(len, lists.values())) for _, lists in treatments)
    if len(specs) * count > places_left:
        raise CoinsError(f"With it there are more than {MAX_PLAYERS} players.")
    # A list of one is named like a longer one, so that names stay as they are when it grows.
    pattern = "{policy} on {model}" if isinstance(entry.get("model"), list) else "{policy}"
    for spec, (model, lists) in product(specs, treatments):
        for values in product(*lists.values()):
            chosen = dict(zip(lists, values, strict=True))
            own = _options_of(written, model) | chosen
            has_talk = own.pop("talk", written.talk)
            entrant = _load_entrant(_spec_beside(spec, home), _files_beside(own, home), shared)
            entrant = replace(entrant, talk=has_talk)
            name = pattern if written.name is None else written.name
            yield _with_levels(entrant, name, model, chosen)


def _options_of(written: EntrantTable, model: _ModelTable | None) -> dict[str, Any]:
    """Return an entrant's model options, with those of one of its models on top."""
    options = (written.model_extra or {}) | (model.model_dump(exclude={"name"}) if model else {})
    check_keys("key", options, ModelOptions.model_fields)
    return options


def _listed_options(written: EntrantTable, model: _ModelTable | None) -> dict[str, list[Any]]:
    """Return the options that are given as lists of levels, in a fixed order."""
    options = _options_of(written, model)
    lists = {n: options[n] for n in ModelOptions.model_fields if isinstance(options.get(n), list)}
    if not any(isinstance(each, list) or "," in str(each) for each in lists.get("price", ())):
        lists.pop("price", None)  # one price is a list of numbers too
    for name, levels in lists.items():
        if not levels:
            raise CoinsError(f"{name} is an empty list: give at least one value.")
    return lists


def _with_levels(
    entrant: Entrant, pattern: str, model: _ModelTable | None, chosen: Mapping[str, Any]
) -> Entrant:
    """Return the entrant with its model and `chosen` options as factors, and named for them.

    An option that the name's `pattern` does not mention is added to its end.
    """
    known = {**entrant.facts, **entrant.facts.get("settings", {})}  # as the policy has read them
    levels = {option: known.get(option, value) for option, value in chosen.items()}
    labels = {option: _label(level) for option, level in levels.items()} | {"policy": entrant.name}
    if model:
        labels["model"] = model.name or model.model.partition(":")[2].strip()
        if model.name:
            levels["model"] = model.name
    name = re.sub(r"\{(\w+)\}", lambda place: labels.get(place[1], place[0]), pattern)
    if chosen:
        unnamed = {option: labels[option] for option in chosen if f"{{{option}}}" not in pattern}
        name = _name_with(name, unnamed)
    return replace(entrant, name=name, factors={**entrant.factors, **levels})


def _name_with(name: str, labels: Mapping[str, str]) -> str:
    """Return a name followed by each option's label, in the fullest form within NAME_LIMIT."""
    full = [f"{option}={label}" for option, label in labels.items()]
    short = [
        f"{option}={label}" if label in ("true", "false") else label
        for option, label in labels.items()
    ]
    full_name, short_name = (", ".join([name, *parts]) for parts in (full, short))
    cut_name = f"{short_name[: NAME_LIMIT - 7]}…{digest(full_name)[:6]}"
    return next(each for each in (full_name, short_name, cut_name) if len(each) <= NAME_LIMIT)


def _label(level: object) -> str:
    """Return a level as it is written in an entrant's name: 1 and 1.0 alike."""
    if isinstance(level, float):
        return repr(level).removesuffix(".0")
    return (
        level if isinstance(level, str) else json.dumps(level, sort_keys=True, ensure_ascii=False)
    )


def _load_entrant(spec: str, own: dict[str, Any], shared: Mapping[str, Any]) -> Entrant:
    """Load one entrant with its `own` options, and for a prompt with the `shared` ones too."""
    if parse_spec(spec).kind == "llm":  # its identity also follows its text
        return Entrant.of(spec, **{**shared, **own})
    entrant = Entrant.of(spec, **own)
    if misplaced := [key for key in own if key != "identity"]:
        raise CoinsError(f"{misplaced[0]} is only for llm: policies.")
    return replace(entrant, **own)


def _files_beside(options: dict[str, Any], home: Path) -> dict[str, Any]:
    """Return the options with the whole path of a framing or a local model that is in `home`."""
    found = dict(options)
    framing = str(options.get("framing", "")).strip()
    service, _, folder = (part.strip() for part in options.get("model", "").partition(":"))
    if (home / framing).is_file():
        found["framing"] = str((home / framing).resolve())
    if service.lower() == "hf" and folder and (home / folder).is_dir():
        found["model"] = f"hf:{(home / folder).resolve()}"
    return found


def _spec_beside(spec: str, home: Path) -> str:
    """Return the spec with the whole path of its file, if that is in `home`."""
    return str(parse_spec(spec).beside(home))
