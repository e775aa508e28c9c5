"""A policy under its name in a tournament, and how to tell whether it has changed."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from coins_agents import load_policy, play_many
from coins_agents.llm import PromptPolicy
from coins_agents.scripted.function import FunctionPolicy
from coins_agents.specs import PolicyLike
from coins_benchmarks.tournament.source import source_of
from coins_env import CoinsError, Config, Orders, Policy, View
from coins_env.baselines import BASELINES, Scripted
from coins_env.policy import ask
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
# These say how to reach a model, not how it plays, so they may change between runs.
_PLUMBING = {"base_url", "max_in_flight", "requests_per_minute", "invoke_model"}


@dataclass(frozen=True)
class Entrant(Policy):
    """Whatever goes wrong inside the policy is reported under the entrant's name."""

    policy: Policy
    name: str

    def __post_init__(self) -> None:
        for trait in ("memory_size", "identity", "waits"):
            object.__setattr__(self, trait, getattr(self.policy, trait))

    def __call__(self, view: View) -> Orders:
        with blaming(self.name):
            try:
                return ask(self.policy, view)
            except CoinsError:
                raise
            except Exception as error:
                raise CoinsError(f"It raised {type(error).__name__}: {error}") from error

    @property
    def is_function(self) -> bool:
        return isinstance(self.policy, FunctionPolicy)

    def fingerprint(self, config: Config) -> dict[str, Any]:
        """What its stored games depend on. `code` alone may change: its games are then redone."""
        policy = self.policy
        if isinstance(policy, PromptPolicy):
            options = policy.options.model_dump(exclude=_PLUMBING)
            return {"kind": "prompt", "prompt": policy.strategy, **options}
        if isinstance(policy, FunctionPolicy):
            return {"kind": "function", "code": digest(source_of(policy.function).encode())}
        sample = play_many(self, "random", seeds=range(200), config=config)
        kind = "scripted" if isinstance(policy, Scripted) else "policy"
        return {"kind": kind, "sample": digest(sample.intents.tobytes())}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@contextmanager
def blaming(name: object) -> Iterator[None]:
    try:
        yield
    except CoinsError as error:
        raise CoinsError(f"Entrant {name!r}: {error}") from error.__cause__


def enrol(policies: Policies) -> list[Entrant]:
    """Entrants for a list of policies, or for a dict that names them. Panels are spelled out."""
    if isinstance(policies, Mapping):
        named: list[tuple[str | None, PolicyLike]] = list(policies.items())
    else:
        listed = [policies] if isinstance(policies, str) else policies
        named = [(None, each) for spec in listed for each in _members(spec)]
    entrants: dict[str, Entrant] = {}
    for given, spec in named:
        with blaming(given or getattr(spec, "name", spec)):
            policy = load_policy(spec)
            name = _tidy_name(policy.name if given is None else given)
        if name in entrants:
            raise CoinsError(f"Two entrants are named {name!r}: each needs a name of its own.")
        entrants[name] = Entrant(policy.policy if isinstance(policy, Entrant) else policy, name)
    return list(entrants.values())


def _members(spec: PolicyLike) -> Iterable[PolicyLike]:
    return PANELS.get(spec.strip().lower(), [spec]) if isinstance(spec, str) else [spec]


def _tidy_name(name: object) -> str:
    if not isinstance(name, str) or not 0 < len(tidy := printable(name).strip()) <= NAME_LIMIT:
        raise CoinsError(f"A name must be text of 1 to {NAME_LIMIT} characters.")
    return tidy
