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
class Surroundings:
    """They can be sent to a machine that has none of the user's files."""

    pool: Pool
    reward: Reward | None = None
    identities: dict[str, str] = field(default_factory=dict)  # by spec, of what could change

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        pool, reward = Pool(recipe.opponents), None
        if recipe.reward:
            reward = cast(Reward, import_policy(parse_spec(recipe.reward).target))
        # Code that declares no identity is taken to have changed if its file has.
        files = {spec: vars(module).get("__file__") for spec, module in own_modules(recipe).items()}
        identities = {spec: _digest(Path(file)) for spec, file in files.items() if file}
        for spec, policy in pool.named.items():
            if policy.identity and parse_spec(spec).kind:
                identities[spec] = policy.identity
        return cls(pool, reward, identities)

    def seat(self, recipe: Recipe, kind: type[Seats]) -> Seats:
        """A learner's seats among them."""
        prosocial, game = recipe.prosocial, recipe.game
        return kind(recipe.envs, self.pool, prosocial=prosocial, reward=self.reward, config=game)


def own_modules(recipe: Recipe) -> dict[str, ModuleType]:
    """The user's modules, by the specs that name them. They must have been imported."""
    specs = {text: parse_spec(text) for text in (*recipe.opponents, recipe.reward)}
    return {
        text: sys.modules[spec.target.partition(":")[0].removesuffix(".py")]
        for text, spec in specs.items()
        if spec.kind == "py" and not spec.target.startswith("coins_training.")
    }


def check_unchanged(then: Mapping[str, str], now: Mapping[str, str]) -> None:
    for spec, identity in then.items():
        if now.get(spec) != identity:
            raise changed(spec)


def changed(spec: str) -> CoinsError:
    return CoinsError(
        f"{spec} has changed since this run began. Put it back as it was, or start a new run."
    )


def _digest(file: Path) -> str:
    return hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()[:16]
