"""A policy under its name in a tournament."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from coins_agents import load_policy
from coins_agents.llm.context import Metered
from coins_agents.specs import PolicyLike, parse_spec
from coins_env import CoinsError, Orders, Policy, View
from coins_env.baselines import BASELINES
from coins_env.policy import ask, memory_size_of
from coins_env.support.text import printable

Policies: TypeAlias = Iterable[PolicyLike] | Mapping[str, PolicyLike]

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
class Entrant(Policy):
    """Whatever goes wrong inside the policy is reported under the entrant's name."""

    policy: Policy
    name: str
    memory_size: int
    identity: str | None
    blocks: bool
    costs_money: bool  # as declared, or since it was seen to ask a model
    microseconds: float = 1
    facts: Mapping[str, Any] = field(default_factory=dict)
    spec: str | None  # loads it again from any folder, if it was given as text

    @classmethod
    def of(cls, given: PolicyLike, **options: Any) -> Self:
        """`options` are those of `load_policy`."""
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
            blocks=policy.blocks,
            costs_money=policy.costs_money,
            microseconds=policy.microseconds,
            facts=facts,
            spec=str(parse_spec(given).beside(Path.cwd())) if isinstance(given, str) else None,
        )

    def __call__(self, view: View) -> Orders:
        with naming_entrant(self.name):
            try:
                return ask(self.policy, view)
            except CoinsError:
                raise
            except Exception as error:
                raise CoinsError(f"It raised {type(error).__name__}: {error}") from error

    def without_requests(self) -> Policy:
        """Return this entrant as a policy that raises CoinsError rather than ask a model."""
        return Metered(self, self.name, None)

    def plays_like(self, other: "Entrant") -> bool:
        """As far as is known, without playing either."""
        same_source = self.policy is other.policy or (self.spec and self.spec == other.spec)
        return self.identity == other.identity and bool(self.identity or same_source)


@contextmanager
def naming_entrant(name: object) -> Iterator[None]:
    """Errors raised in this block say which entrant they are about."""
    try:
        yield
    except CoinsError as error:
        raise CoinsError(f"Entrant {name!r}: {error}") from error.__cause__


def enrol(*sides: Policies) -> list[list[Entrant]]:
    """Entrants for each list of policies, or dict that names them. Panels are spelled out."""
    loaded: dict[int, tuple[PolicyLike, Entrant]] = {}  # an object given twice is one policy

    def entrant(name: str | None, given: PolicyLike) -> Entrant:
        with naming_entrant(name or getattr(given, "name", given)):
            if id(given) not in loaded:
                loaded[id(given)] = given, given if type(given) is Entrant else Entrant.of(given)
            found = loaded[id(given)][1]
            return replace(found, name=_tidy_name(found.name if name is None else name))

    enrolled = [[entrant(*each) for each in _listed(policies)] for policies in sides]
    for names in (Counter(each.name for each in side) for side in enrolled):
        if twice := next((name for name in names if names[name] > 1), None):
            raise CoinsError(f"Two entrants are named {twice!r}: each needs a name of its own.")
    return enrolled


def _listed(policies: Policies) -> Iterable[tuple[str | None, PolicyLike]]:
    if isinstance(policies, Mapping):
        return policies.items()
    listed = [policies] if isinstance(policies, str) else policies
    groups = (members(given) if isinstance(given, str) else [given] for given in listed)
    return [(None, each) for group in groups for each in group]


def members(spec: str) -> Iterable[str]:
    """Those of a panel, or else the spec itself."""
    return PANELS.get(spec.strip().lower(), [spec])


def _tidy_name(name: object) -> str:
    if not isinstance(name, str) or not 0 < len(tidy := printable(name).strip()) <= NAME_LIMIT:
        raise CoinsError(f"A name must be text of 1 to {NAME_LIMIT} characters.")
    return tidy
