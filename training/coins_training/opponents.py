"""What a recipe only names: the opponents and the reward, loaded."""

import hashlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Self, cast

from coins_agents.scripted.function import import_policy
from coins_agents.specs import parse_spec
from coins_env import CoinsError
from coins_training.pool import Pool
from coins_training.recipe import Recipe
from coins_training.rewards import Reward
from coins_training.seats import Seats


@dataclass(frozen=True)
class LoadedOpponents:
    """A recipe's opponents and reward, in a form that can be sent to another machine."""

    pool: Pool
    reward: Reward | None = None
    identities: dict[str, str] = field(default_factory=dict)  # by spec, of what could change

    @classmethod
    def load(cls, recipe: Recipe) -> Self:
        """Load what the recipe names, and note the identity of all that could change."""
        pool = Pool(recipe.opponents)
        reward = None
        if recipe.reward:
            reward = cast(Reward, import_policy(parse_spec(recipe.reward).target))
        # Code that declares no identity is taken to have changed if its file has.
        files = {spec: vars(each).get("__file__") for spec, each in user_modules(recipe).items()}
        identities = {spec: _digest(Path(file)) for spec, file in files.items() if file}
        for spec, policy in pool.named.items():
            if policy.identity and parse_spec(spec).kind:
                identities[spec] = policy.identity
        return cls(pool, reward, identities)

    def make_seats(self, recipe: Recipe, kind: type[Seats]) -> Seats:
        """Return a learner's seats among these opponents."""
        return kind(
            recipe.envs,
            self.pool,
            prosocial=recipe.prosocial,
            reward=self.reward,
            config=recipe.game,
        )


def user_modules(recipe: Recipe) -> dict[str, ModuleType]:
    """Return the user's modules, by the specs that name them. They must have been imported."""
    specs = {text: parse_spec(text) for text in (*recipe.opponents, recipe.reward)}
    return {
        text: sys.modules[spec.target.partition(":")[0].removesuffix(".py")]
        for text, spec in specs.items()
        if spec.kind == "py" and not spec.target.startswith("coins_training.")
    }


def check_unchanged(then: Mapping[str, str], now: Mapping[str, str]) -> None:
    """Refuse to go on if any spec has another identity now than it had then."""
    for spec, identity in then.items():
        if now.get(spec) != identity:
            raise changed_error(spec)


def changed_error(spec: str) -> CoinsError:
    return CoinsError(
        f"{spec} has changed since this run began. Put it back as it was, or start a new run."
    )


def _digest(file: Path) -> str:
    return hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()[:16]
