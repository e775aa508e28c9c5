"""A recipe: all that decides a run's weights, as a small TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from coins_agents.specs import parse_spec
from coins_env import CoinsError, Config
from coins_env.baselines import BASELINES
from coins_env.support.errors import check_keys, first_problem, one_of
from coins_env.support.files import read_text

FILE_LIMIT = 2**16  # bytes
ROUND_LIMIT = 2**21  # steps held in memory between updates, at 1.7 kB each
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}


def _as_pair(value: object) -> object:
    return value if isinstance(value, list) else [value, value]


def _equal_weights(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    return {str(name): float(names.count(name)) for name in names} if type(names) is list else value


def _whole(value: object) -> object:
    """To TOML, 2e6 is a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Fraction: TypeAlias = Annotated[float, Field(ge=0, le=1)]
# From the first number to the second, in a straight line over the run. One number stays put.
Schedule: TypeAlias = Annotated[
    list[Fraction], Field(min_length=2, max_length=2), BeforeValidator(_as_pair)
]
Layers: TypeAlias = Annotated[list[Annotated[int, Field(ge=1, le=1024)]], Field(max_length=8)]


class Recipe(BaseModel):
    """The keys that every algorithm takes. The defaults are tuned for PPO."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    version: Literal[1] = 1
    algorithm: str
    steps: Annotated[int, BeforeValidator(_whole)] = Field(2_000_000, ge=1, le=10**12)
    seed: int = Field(0, ge=0, lt=2**32)  # NumPy's limit
    variant: Annotated[str, BeforeValidator(_plain)] = "standard"
    config: dict[str, int] = {}
    opponents: Annotated[dict[str, float], BeforeValidator(_equal_weights)] = dict.fromkeys(
        BASELINES, 1.0
    )
    prosocial: float = Field(0.0, ge=-100, le=100)
    hidden: Layers = [64, 64]
    activation: Annotated[Literal["relu", "tanh"], BeforeValidator(_plain)] = "relu"
    envs: int = Field(1024, ge=2, le=2**16)
    rollout: int = Field(16, ge=1)
    gamma: Fraction = 1.0
    learning_rate: Schedule = [3e-3, 0.0]
    bfloat16: bool = False
    evaluation_seeds: int = Field(4000, ge=2, le=100_000)

    @property
    def game(self) -> Config:
        return Config.from_fields(self.variant, self.config)

    @property
    def round_steps(self) -> int:
        """A round is one rollout in every seat, and then one update."""
        return self.envs * self.rollout

    @property
    def rounds(self) -> int:
        return -(-self.steps // self.round_steps)


class PPORecipe(Recipe):
    algorithm: str = "ppo"
    minibatch: int = Field(1024, ge=2)
    epochs: int = Field(2, ge=1, le=100)
    gae_lambda: Fraction = 0.8
    entropy: Schedule = [0.05, 0.005]


class A2CRecipe(Recipe):
    algorithm: str = "a2c"
    envs: int = Field(256, ge=2, le=2**16)
    rollout: int = Field(4, ge=1)
    gae_lambda: Fraction = 0.8
    entropy: Schedule = [0.05, 0.005]


class DQNRecipe(Recipe):
    algorithm: str = "dqn"
    envs: int = Field(256, ge=2, le=2**16)
    rollout: int = Field(4, ge=1)
    minibatch: int = Field(512, ge=2, le=2**16)
    epochs: int = Field(2, ge=1, le=100)
    memory: int = Field(32_768, ge=1, le=ROUND_LIMIT)
    epsilon: Schedule = [0.3, 0.02]


ALGORITHMS: dict[str, type[Recipe]] = {"ppo": PPORecipe, "a2c": A2CRecipe, "dqn": DQNRecipe}


def make_recipe(keys: Mapping[str, Any], home: Path = Path()) -> Recipe:
    """A checked recipe. Opponents' files are looked for in `home`, then in the working folder."""
    algorithm = one_of("algorithm", keys.get("algorithm", "ppo"), ALGORITHMS)
    kind = ALGORITHMS[algorithm]
    check_keys("recipe key", keys, {**PPORecipe.model_fields, **DQNRecipe.model_fields})
    if idle := [key for key in keys if key not in kind.model_fields]:
        raise CoinsError(f"The recipe key {idle[0]!r} does not apply to {algorithm}.")
    try:
        recipe = kind.model_validate({**keys, "algorithm": algorithm})
    except ValidationError as error:
        raise CoinsError(f"Bad value for {first_problem(error)}.") from None
    # In TOML, a key that is added at the end of a file lands in its last table.
    if strays := [key for key in (*recipe.opponents, *recipe.config) if key in kind.model_fields]:
        raise CoinsError(f"The key {strays[0]!r} must stand above [opponents] and [config].")
    if recipe.round_steps > ROUND_LIMIT:
        raise CoinsError(f"envs × rollout may be at most {ROUND_LIMIT:,}.")
    if isinstance(recipe, PPORecipe) and recipe.round_steps % recipe.minibatch:
        raise CoinsError(
            f"minibatch ({recipe.minibatch}) must divide envs × rollout ({recipe.round_steps})."
        )
    _ = recipe.game  # which checks the variant and the config
    # With their files' paths in full, so that a run can be resumed from any folder.
    opponents = {_anchored(spec, home): weight for spec, weight in recipe.opponents.items()}
    return recipe.model_copy(update={"opponents": opponents})


def _anchored(text: str, home: Path) -> str:
    spec = parse_spec(text)
    return str(found) if (found := spec.beside(home, Path())) is not spec else text


def read_recipe(source: str | Path) -> Recipe:
    """The recipe that ships under this name, or else the one in this file."""
    if isinstance(source, str):
        bare = source == Path(source).stem and not Path(source).is_file()
        if bare or _plain(source) in SHIPPED:
            source = SHIPPED[one_of("recipe", source, SHIPPED)]
    text = read_text(source, "recipe", FILE_LIMIT)
    try:
        if not (keys := tomllib.loads(text)):
            raise CoinsError("It is empty.")
        return make_recipe(keys, Path(source).parent)
    except (ValueError, RecursionError) as error:
        raise CoinsError(f"Cannot use the recipe {source}. {error}") from None
