"""Loading what a recipe only names: its opponents, rewards, algorithms and networks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Self

from coins_agents.specs import parse_spec
from coins_env import CoinsError
from coins_env.support.observer import observer
from coins_training.games import game_of
from coins_training.pool import Pool
from coins_training.recipe import Recipe
from coins_training.rewards import check_reward
from coins_training.user_code import file_digest, import_code, is_code, module_of, source_digest

SLOW_MINUTES = 3  # opponents that will take longer than this are announced


@dataclass(frozen=True)
class LoadedRecipe:
    """A recipe with all that it names, in a form that can be sent to another machine."""

    recipe: Recipe
    pool: Pool
    code: dict[str, Any] = field(default_factory=dict)  # the user's classes and functions, by spec
    identities: dict[str, str] = field(default_factory=dict)  # by spec, of what could change

    @classmethod
    def load(cls, recipe: Recipe, passed: Mapping[str, Any] | None = None) -> Self:
        """Load all that the recipe names, except the objects that were `passed` from Python."""
        passed = passed or {}
        code = {
            spec: passed[spec] if spec in passed else import_code(spec) for spec in _specs(recipe)
        }
        pool = Pool(recipe.opponents, recipe.league_size, code, game_of(recipe).roster)
        for learner in recipe.learners:
            check_reward(code.get(learner.reward))
        found = {spec: _identity(spec, thing) for spec, thing in code.items()}
        for spec, policy in pool.named.items():
            if getattr(policy, "identity", None) and parse_spec(spec).kind:
                found[spec] = policy.identity
        minutes = pool.microseconds * recipe.steps * len(recipe.learners) / 60e6
        if minutes > SLOW_MINUTES:
            observer().message(f"These opponents are slow: expect {minutes:,.0f} minutes a run.")
        return cls(recipe, pool, code, {spec: each for spec, each in found.items() if each})

    @property
    def modules(self) -> list[ModuleType | None]:
        """The user's modules that the recipe names."""
        return [module_of(spec) for spec in self.code]


def check_unchanged(then: Mapping[str, str], now: Mapping[str, str]) -> None:
    """Refuse to go on if any spec has another identity now than it had then."""
    for spec, identity in then.items():
        if now.get(spec) != identity:
            raise changed_error(spec)


def changed_error(spec: str) -> CoinsError:
    """Return the error for a spec that no longer names what it did."""
    return CoinsError(
        f"{spec} has changed since this run began. Put it back as it was, or start a new run."
    )


def _specs(recipe: Recipe) -> list[str]:
    """Return every `py:` spec in a recipe."""
    texts = list(recipe.opponents)
    for learner in recipe.learners:
        texts += [learner.reward, learner.algorithm, getattr(learner, "network", "")]
    return [text for text in texts if is_code(text)]


def _identity(spec: str, thing: Any) -> str | None:
    """Return what a class declares as its `identity`, or else a digest of its code."""
    declared = getattr(thing, "identity", None)
    if isinstance(thing, type) and isinstance(declared, str):
        return declared
    if spec.startswith("py:coins_training."):
        return None
    return file_digest(module_of(spec)) or source_digest(thing)
