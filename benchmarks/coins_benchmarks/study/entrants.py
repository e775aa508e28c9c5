"""A policy under its name in a study."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from coins_agents import load_policy
from coins_agents.llm import PromptPolicy
from coins_agents.llm.context import RequestContext, activated
from coins_agents.llm.options import CONNECTION_OPTIONS
from coins_agents.llm.sources import ReplySource, forbid_model
from coins_agents.llm.spending.budget import RequestNotSent
from coins_agents.llm.spending.store import digest
from coins_agents.specs import PolicyLike, parse_spec
from coins_benchmarks.study.methods import distinct_names, expand_wildcards, weights_file
from coins_env import CoinsError, Orders, Policy, View
from coins_env.baselines import BASELINES
from coins_env.policy import ask, memory_size_of
from coins_env.support.text import printable

NAME_LIMIT = 64
# A released panel never changes, so that scores against it stay comparable: add a new one.
PANEL = "panel-v1"
PANELS = {
    "baselines": BASELINES,
    PANEL: (
        *BASELINES,
        *("one-strike", "one-strike-harsh", "three-strike", "three-strike-harsh"),
        *("grim", "noisy", "late-defector"),
    ),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Entrant:
    """A policy with its name in a study, and with what it declared when it was entered."""

    policy: Policy
    name: str
    memory_size: int
    identity: str | None
    blocks: bool
    costs_money: bool  # as declared, or since it was seen to ask a model
    hears: bool
    microseconds: float
    facts: Mapping[str, Any]
    spec: str | None  # loads it again from any folder, if it was given as text
    factors: Mapping[str, Any]  # its level of each thing that the study varies, as far as known
    talk: bool | None = None  # whether its games have talk, if not as in the rest of the study

    @classmethod
    def of(cls, given: PolicyLike, **options: Any) -> Self:
        """Load a policy, and check what it declares. `options` are those of `load_policy`."""
        policy = load_policy(given, **options)
        if not isinstance(policy.identity, str | None):
            raise CoinsError(f"An identity is text or None, not {type(policy.identity).__name__}.")
        if not isinstance(policy.microseconds, int | float) or not 0 < policy.microseconds < 1e12:
            raise CoinsError("Its microseconds must be a number above 0.")
        try:
            facts = json.loads(json.dumps(dict(policy.facts), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise CoinsError(f"Its facts must be a mapping that JSON can hold: {error}.") from None
        return cls(
            policy=policy,
            name=policy.name,
            memory_size=memory_size_of(policy),
            identity=policy.identity,
            blocks=bool(policy.blocks),
            costs_money=bool(policy.costs_money),
            hears=bool(policy.hears),
            microseconds=policy.microseconds,
            facts=facts,
            factors={"prompt": policy.name} if isinstance(policy, PromptPolicy) else {},
            spec=str(parse_spec(given).beside(Path.cwd())) if isinstance(given, str) else None,
        )

    @property
    def facts_digest(self) -> str | None:
        """A hash of `Policy.facts`, under which its games are filed if it has no identity."""
        labels = {name: fact for name, fact in self.facts.items() if name != "settings"}
        return f"facts-{digest(labels)}" if labels and self.identity is None else None

    def as_model(self) -> Self:
        """Return the entrant with the traits of a model, once it has been seen to ask one."""
        return replace(self, costs_money=True, blocks=True)

    def without_requests(self) -> Policy:
        """Return the entrant as a policy that raises ModelForbidden rather than ask a model."""
        return BudgetedPolicy(self, forbid_model)

    def prompt_settings(self) -> dict[str, Any] | None:
        """Return a prompt's text and the options that make it another player, or else None."""
        if not isinstance(self.policy, PromptPolicy):
            return None
        options = self.policy.options.model_dump(
            exclude={*CONNECTION_OPTIONS, "max_tokens", "identity"}
        )
        framing = self.policy.framing.name  # the same, however its file was spelled
        options["framing"] = None if framing == "standard" else framing
        return {"prompt": self.policy.strategy, **options}

    def plays_like(self, other: "Entrant") -> bool:
        """Return whether the two are known to play alike, without playing either."""
        if self.identity or other.identity:
            return self.identity == other.identity
        return self.policy is other.policy or (self.spec is not None and self.spec == other.spec)


Policies: TypeAlias = Iterable[PolicyLike | Entrant] | Mapping[str, PolicyLike]


class BudgetedPolicy(Policy):
    """An entrant as a policy whose model requests, at any depth, are answered by `source`."""

    def __init__(self, entrant: Entrant, source: ReplySource) -> None:
        self.entrant = entrant
        self.source = source
        self.name = entrant.name
        self.memory_size = entrant.memory_size
        self.blocks = entrant.blocks
        self.hears = entrant.hears
        self.microseconds = entrant.microseconds

    def __call__(self, view: View) -> Orders:
        return ask_entrant(self.entrant, RequestContext(self.name, view, self.source))


def ask_entrant(entrant: Entrant, context: RequestContext) -> Orders:
    """Return an entrant's orders for the context's view. Any error names the entrant."""
    with naming_entrant(entrant.name), activated(context):
        try:
            return ask(entrant.policy, context.view)
        except CoinsError:
            raise
        except Exception as error:
            raise CoinsError(f"It raised {type(error).__name__}: {error}") from error


@contextmanager
def naming_entrant(name: object) -> Iterator[None]:
    """Put the entrant's name in front of the message of any error that it causes in this block."""
    try:
        yield
    except RequestNotSent:
        raise
    except CoinsError as error:
        raise CoinsError(f"Entrant {name!r}: {error}") from error.__cause__


def enrol(*sides: Policies) -> list[list[Entrant]]:
    """Return the entrants for each list of policies, or dict that names them.

    A panel's name stands for its members, and a path with wildcards for the files that match. An
    object that is given twice is loaded once.
    """
    loaded: dict[int, tuple[object, Entrant]] = {}  # holding the object keeps its id in use

    def enter(name: str | None, given: PolicyLike | Entrant) -> Entrant:
        with naming_entrant(name or getattr(given, "name", given)):
            if id(given) not in loaded:
                entrant = given if isinstance(given, Entrant) else Entrant.of(given)
                loaded[id(given)] = (given, entrant)
            _, entrant = loaded[id(given)]
            return replace(entrant, name=_tidy_name(entrant.name if name is None else name))

    enrolled = [[enter(*each) for each in _with_names(policies)] for policies in sides]
    enrolled = _with_distinct_file_names(enrolled)
    for side in enrolled:
        for name, count in Counter(each.name for each in side).items():
            if count > 1:
                raise CoinsError(f"Two entrants are named {name!r}: each needs a name of its own.")
    return enrolled


def expand_spec(spec: str, home: Path = Path()) -> Iterable[str]:
    """Return a panel's members, the weights files in `home` that match a pattern, or the spec."""
    with naming_entrant(spec):
        return PANELS.get(spec.strip().lower()) or expand_wildcards(spec, home)


def _with_distinct_file_names(sides: list[list[Entrant]]) -> list[list[Entrant]]:
    """Put folders in front of the names that weights files gave to entrants, if those clash."""
    named_files = {
        each: (each.name, file)
        for side in sides
        for each in side
        if (file := weights_file(each.spec)) and each.name == each.policy.name
    }
    longer = distinct_names(named_files.values())
    names = {each: _tidy_name(longer[key]) for each, key in named_files.items() if key in longer}
    return [[replace(each, name=names.get(each, each.name)) for each in side] for side in sides]


def _with_names(policies: Policies) -> Iterable[tuple[str | None, PolicyLike | Entrant]]:
    """Return each policy with the name that the user gave it, or with None."""
    if isinstance(policies, Mapping):
        return policies.items()
    listed = [policies] if isinstance(policies, str) else policies
    groups = (expand_spec(given) if isinstance(given, str) else [given] for given in listed)
    return [(None, each) for group in groups for each in group]


def _tidy_name(name: object) -> str:
    """Return an entrant's name without control codes and outer spaces, or refuse it."""
    tidy = printable(name).strip() if isinstance(name, str) else ""
    if not 0 < len(tidy) <= NAME_LIMIT:
        raise CoinsError(f"A name must be text of 1 to {NAME_LIMIT} characters.")
    return tidy
