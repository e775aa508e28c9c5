"""A recipe: all that decides a run's weights, as a small TOML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from coins_agents.specs import parse_spec
from coins_env import CoinsError, Config, Intent
from coins_env.baselines import BASELINES
from coins_env.classic.rules import MOVES, PLANES, check_size
from coins_env.observations import flat
from coins_env.support.errors import check_keys, first_problem, one_of
from coins_env.support.files import read_toml
from coins_training.pool import LEAGUE_SIZE
from coins_training.user_code import is_code, with_full_path

FILE_LIMIT = 2**16  # bytes
ROUND_LIMIT = 2**21  # steps held in memory between updates, at 1.7 kB each
DEFAULT_INPUTS = 64
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}

# What two learners in one batch of games cannot differ in.
SHARED_KEYS = (
    *("version", "trainer", "game", "steps", "variant", "config", "opponents", "envs", "rollout"),
    *("stages", "league_size", "evaluation_seeds", "partner"),
)


def interpolate(schedule: Sequence[float], progress: float) -> float:
    """Return a schedule's value when this share of the run is done."""
    return schedule[0] + (schedule[1] - schedule[0]) * progress


def _as_pair(value: object) -> object:
    return value if isinstance(value, list) else [value, value]


def _equal_weights(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    return {str(name): float(names.count(name)) for name in names} if type(names) is list else value


def _whole(value: object) -> object:
    """Return a whole float as an int, since 2e6 is a float in TOML."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Fraction: TypeAlias = Annotated[float, Field(ge=0, le=1)]
# From the first number to the second, in a straight line over the run. One number stays put.
Schedule: TypeAlias = Annotated[
    list[Fraction], Field(min_length=2, max_length=2), BeforeValidator(_as_pair)
]
Layers: TypeAlias = Annotated[list[Annotated[int, Field(ge=1, le=1024)]], Field(max_length=8)]
Setting: TypeAlias = bool | int | float | str | list[int | float]


class Recipe(BaseModel):
    """The keys that every algorithm takes. The defaults are tuned for PPO."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    version: Literal[1] = 1
    """Of the recipe format."""
    trainer: str = "sb3"
    """`"sb3"` or `"native"`. It is native by default if another key needs that."""
    algorithm: str
    """`"ppo"`; with SB3 also `"a2c"` or `"dqn"`; natively also `"py:file.py:Name"`. The file is
    looked for beside the recipe first."""
    game: str = "coins"
    """`"coins"`, or `"classic"` for the classic Coin Game. That has no variants, and has `self` as
    its default opponent."""
    steps: Annotated[int, BeforeValidator(_whole)] = Field(2_000_000, ge=1, le=10**12)
    """How many samples to learn from, rounded up to whole rounds of `envs` × `rollout`. A sample is
    one seat's step."""
    seed: int = Field(0, ge=0, lt=2**32)  # NumPy's limit
    """The training seed."""
    variant: Annotated[str, BeforeValidator(_plain)] = "standard"
    """The game's variant."""
    config: dict[str, int] = {}
    """A table of config fields, on top of the variant. The classic game has only `size`."""
    opponents: Annotated[dict[str, float], BeforeValidator(_equal_weights)] = dict.fromkeys(
        BASELINES, 1.0
    )
    """A list, or a table of weights. Files are looked for beside the recipe first."""
    prosocial: float = Field(0.0, ge=-100, le=100)
    """The reward is the learner's own plus this many times the other cog's."""
    reward: str = ""
    """A function of your own, as `py:module:name`, in place of `prosocial`."""
    hidden: Layers = [64, 64]
    """The sizes of up to 8 layers, each of up to 1024 units."""
    activation: Annotated[Literal["relu", "tanh"], BeforeValidator(_plain)] = "relu"
    """After each hidden layer."""
    envs: int = Field(1024, ge=2, le=2**16)
    """How many seats play at once."""
    rollout: int = Field(16, ge=1)
    """The steps in each seat between two updates."""
    gamma: Fraction = 1.0
    """The discount. Games end by themselves, so none is needed."""
    learning_rate: Schedule = [3e-3, 0.0]
    """A pair goes from its first number to its second over the run. One number stays put."""
    bfloat16: bool = False
    """Multiply in bfloat16 if the processor has AVX-512 BF16, but not in a GRU or your own
    network."""
    sampled: bool = False
    """Play the distribution, and not the best action, in evaluations, the league and cross-play."""
    evaluation_seeds: int = Field(4000, ge=2, le=100_000)
    """The game seeds of the last evaluation."""
    stages: int = Field(20, ge=1, le=1000)
    """How often the run is evaluated, and a snapshot is taken."""
    league_size: int = Field(LEAGUE_SIZE, ge=1, le=1000)
    """How many snapshots a league holds."""

    @property
    def learners(self) -> Sequence["Recipe"]:
        """The recipe of each learner: this one, and then its partner's if it has one."""
        return [self]

    @property
    def coins_config(self) -> Config:
        """The config, if the game is Coins."""
        return Config.from_fields(self.variant, self.config)

    @property
    def board_size(self) -> int:
        """The side of the board, if the game is the classic one."""
        return check_size(self.config.get("size", 3))

    @property
    def round_steps(self) -> int:
        """A round is one rollout in every seat, and then one update."""
        return self.envs * self.rollout

    @property
    def rounds(self) -> int:
        return -(-self.steps // self.round_steps)

    def all_keys(self) -> dict[str, Any]:
        """Return every key with its value, as a run stores them."""
        return self.model_dump(exclude_none=True)

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        """Return the recipe that this one's file would give with these keys changed."""
        return make_recipe({**self.model_dump(exclude_unset=True), **changes})


class PPORecipe(Recipe):
    algorithm: str = "ppo"
    minibatch: int = Field(1024, ge=2)
    """The samples in one gradient step."""
    epochs: int = Field(2, ge=1, le=100)
    """How often each sample is used."""
    gae_lambda: Fraction = 0.8
    """The λ of generalised advantage estimation."""
    entropy: Schedule = [0.05, 0.005]
    """The entropy bonus, as one number or a pair."""


class NativeRecipe(PPORecipe):
    trainer: str = "native"
    inputs: int = Field(DEFAULT_INPUTS, ge=1, le=flat.SIZE)
    """How many of the observation's floats it reads. The first 64 hold the clock, both cogs and the
    last four beats. The classic game's observation is always read whole."""
    envs: int = Field(2048, ge=2, le=2**16)
    rollout: int = Field(8, ge=1)
    minibatch: int = Field(4096, ge=2)
    epochs: int = Field(1, ge=1, le=100)
    standardize: bool = False
    """Centre and scale each input, which speeds up learning a faint signal. The saved weights take
    raw observations all the same."""
    value_weight: float = Field(0.5, gt=0, le=100)
    """The weight of the value loss, before it is divided by the advantages' deviation."""
    alignment: float = Field(0.0, ge=0, le=100)
    """The β of Advantage Alignment, which acts on the seats that play `self`."""
    alignment_decay: Fraction = 1.0
    """Its d: how much of the past's weight is left after a step."""
    alignment_form: Annotated[Literal["cut", "paper"], BeforeValidator(_plain)] = "cut"
    """`"paper"` is its sum as published, and `"cut"` looks only at the past."""
    network: str = "mlp"
    """`"mlp"`, `"gru"`, or a module of your own as `"py:file.py:name"`."""
    gru_size: int = Field(32, ge=1, le=1024)
    """The size of the GRU's state."""
    clip: float = Field(0.2, gt=0, le=100)
    """How far PPO lets a probability ratio move."""
    max_grad_norm: float = Field(0.0, ge=0)
    """The limit on the gradient's norm, or 0 for none."""
    shuffle: bool = True
    """If false, minibatches are cut from the rollout in order."""
    compile: bool = False
    """Pass the loss through `torch.compile`. That needs a C++ compiler, and pays only for a loss of
    many small steps."""
    settings: dict[str, Setting] = {}
    """A table of values for the attributes of your own algorithm."""
    partner: dict[str, Any] | None = None
    """A table of the keys that differ for a second learner. Those cannot be `steps`, `envs`,
    `rollout`, or the keys of the game, the opponents and the evaluation. With another `algorithm`,
    it inherits no `settings`."""

    @property
    def input_size(self) -> int:
        """How many floats the network reads. In the classic game, that is all of them."""
        return PLANES * self.board_size**2 if self.game == "classic" else self.inputs

    @property
    def action_count(self) -> int:
        """How many actions the network chooses among."""
        return len(MOVES) if self.game == "classic" else len(Intent)

    @property
    def learners(self) -> list["NativeRecipe"]:
        return [self] if self.partner is None else [self, _partner_of(self, Path())]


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
    """The steps in the replay buffer."""
    epsilon: Schedule = [0.3, 0.02]
    """The chance of a random intent, as one number or a pair."""


TRAINERS: dict[str, dict[str, type[Recipe]]] = {
    "sb3": {"ppo": PPORecipe, "a2c": A2CRecipe, "dqn": DQNRecipe},
    "native": {"ppo": NativeRecipe},
}


def make_recipe(keys: Mapping[str, Any], home: Path = Path()) -> Recipe:
    """Return a checked recipe. Files are looked for in `home`, then in the working folder.

    They get their whole paths, so that a run can be resumed from any folder.
    """
    if "talk" in keys or (isinstance(keys.get("config"), Mapping) and "talk" in keys["config"]):
        raise CoinsError("A recipe has no talk: a network observes floats, and hears nothing.")
    check_keys("recipe key", keys, {**NativeRecipe.model_fields, **DQNRecipe.model_fields})
    keys = _with_names_resolved(keys, home)
    kind = _recipe_class(keys)
    if keys.get("partner") is not None or keys.get("game") == "classic":
        keys.setdefault("opponents", "self")
    try:
        recipe = kind.model_validate(keys)
    except ValidationError as error:
        raise CoinsError(f"Bad value for {first_problem(error)}.") from None
    # In TOML, a key that is added at the end of a file lands in its last table.
    if strays := [key for key in (*recipe.opponents, *recipe.config) if key in kind.model_fields]:
        raise CoinsError(f"The key {strays[0]!r} must stand above [opponents] and [config].")
    _check_together(recipe)
    tidied: dict[str, Any] = {}
    if "opponents" in keys:
        tidied["opponents"] = {_anchored(spec, home): w for spec, w in recipe.opponents.items()}
    if isinstance(recipe, NativeRecipe):
        _check_native(recipe)
        if recipe.settings:
            tidied["settings"] = dict(sorted(recipe.settings.items()))
        if recipe.partner:
            partner = _partner_of(recipe, home)
            tidied["partner"] = {key: getattr(partner, key) for key in sorted(recipe.partner)}
    return recipe.model_copy(update=tidied)


def _with_names_resolved(keys: Mapping[str, Any], home: Path) -> dict[str, Any]:
    """Return the keys with the trainer, game, algorithm and network in their one spelling."""
    resolved = dict(keys)
    choices = {
        "trainer": [*TRAINERS],
        "game": ["coins", "classic"],
        "algorithm": [*TRAINERS["sb3"]],
        "network": ["mlp", "gru"],
    }
    for key, names in choices.items():
        if key in ("algorithm", "network") and is_code(keys.get(key)):
            resolved[key] = with_full_path(keys[key], home)
        elif key in keys:
            resolved[key] = one_of(key, keys[key], names)
    return resolved


def _recipe_class(keys: Mapping[str, Any]) -> type[Recipe]:
    """Return the class for these keys. What only the native trainer has also chooses it."""
    algorithm = keys.get("algorithm", "ppo")
    classic = keys.get("game") == "classic"
    implied = classic or is_code(algorithm) or "network" in keys or "partner" in keys
    trainer = keys.get("trainer", "native" if implied else "sb3")
    if classic and trainer == "sb3":
        raise CoinsError('The classic game needs trainer = "native".')
    if is_code(algorithm) and trainer == "sb3":
        raise CoinsError('An algorithm of your own needs trainer = "native".')
    kind = NativeRecipe if is_code(algorithm) else TRAINERS[trainer].get(algorithm)
    if not kind:
        raise CoinsError(f'The {trainer} trainer has no {algorithm}: use trainer = "sb3".')
    for key in keys:
        if key not in kind.model_fields:
            native = key in NativeRecipe.model_fields.keys() - PPORecipe.model_fields
            problem = 'needs trainer = "native"' if native else f"does not apply to {algorithm}"
            raise CoinsError(f"The recipe key {key!r} {problem}.")
    return kind


def _partner_of(recipe: NativeRecipe, home: Path) -> NativeRecipe:
    """Return the second learner's recipe: the first's, with another seed and `partner` applied."""
    changes = recipe.partner or {}
    keys = recipe.model_dump() | {"seed": recipe.seed ^ 2**31, "partner": None}
    if "algorithm" in changes:
        keys["settings"] = {}
    try:
        if shared := [key for key in changes if key in SHARED_KEYS]:
            raise CoinsError(f"Both learners share {shared[0]!r}: put it above [partner].")
        return cast(NativeRecipe, make_recipe(keys | changes, home))
    except CoinsError as error:
        raise CoinsError(f"In partner: {error}") from None


def _check_native(recipe: NativeRecipe) -> None:
    """Refuse keys of the native trainer that do not fit together."""
    if "self" not in map(_plain, recipe.opponents):
        if recipe.partner is not None:
            raise CoinsError("Two learners meet as `self`: put self among the opponents.")
        if recipe.alignment:
            raise CoinsError(
                "alignment needs both seats' advantages: put self among the opponents."
            )
    if recipe.game == "classic" and recipe.inputs not in (DEFAULT_INPUTS, recipe.input_size):
        raise CoinsError("`inputs` is for Coins: the classic observation is always read whole.")
    if recipe.network == "gru" and not recipe.hidden:
        raise CoinsError("The GRU reads the first hidden layer: give `hidden` at least one.")


def _check_together(recipe: Recipe) -> None:
    """Refuse values that are each allowed, but not with each other."""
    if recipe.round_steps > ROUND_LIMIT:
        raise CoinsError(f"envs × rollout may be at most {ROUND_LIMIT:,}.")
    if isinstance(recipe, PPORecipe) and recipe.round_steps % recipe.minibatch:
        raise CoinsError(
            f"minibatch ({recipe.minibatch}) must divide envs × rollout ({recipe.round_steps})."
        )
    if isinstance(recipe, DQNRecipe) and recipe.sampled:
        raise CoinsError("DQN learns action values, not a distribution: it cannot be sampled.")
    if recipe.reward and recipe.prosocial:
        raise CoinsError("Give either prosocial or a reward of your own, not both.")
    if recipe.reward and not is_code(recipe.reward):
        raise CoinsError(f"Write a reward as py:module:function, not {recipe.reward[:100]!r}.")
    if recipe.game == "coins":
        _ = recipe.coins_config  # which checks the variant and the config
    elif recipe.variant != "standard":
        raise CoinsError("The classic game has no variants. Its config has only `size`.")
    else:
        check_keys("config field of the classic game", recipe.config, ["size"])


def check_same(kept: Recipe, asked: Recipe, folder: Path) -> None:
    """Refuse to go on with the run in `folder` under another recipe than it has."""
    for (key, was), (_, now) in zip(kept, asked, strict=False):
        if repr(was) != repr(now):  # the order of the opponents counts, as it decides the draws
            raise CoinsError(
                f"{folder} holds another run: its recipe has {key} = {was}, not {now}. "
                "Give only --out and --resume to continue it."
            )


def _anchored(text: str, home: Path) -> str:
    """Return an opponent's spec with the whole path of its weights file, if it has one."""
    spec = parse_spec(text)
    found = spec.beside(home, Path())
    return text if found is spec else str(found)


def read_recipe(source: str | Path) -> Recipe:
    """Return the recipe that ships under this name, or else the one in this file."""
    if isinstance(source, str):
        bare = source == Path(source).stem and not Path(source).is_file()
        if bare or _plain(source) in SHIPPED:
            source = SHIPPED[one_of("recipe", source, SHIPPED)]
    keys = read_toml(source, "recipe", FILE_LIMIT)
    try:
        if not keys:
            raise CoinsError("It is empty.")
        return make_recipe(keys, Path(source).parent)
    except CoinsError as error:
        raise CoinsError(f"Cannot use the recipe {source}. {error}") from None
