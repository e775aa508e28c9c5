"""What a host is set up with: the config that a user writes, and the limits that are fixed.

A host's config is one JSON object of at most 1 MiB. It takes `variant`, `talk`, the game's config
fields in camelCase, and the keys below. All are optional, and an unknown one is refused. A name may
also be in snake_case. A replay's `config` and the original game's configs work as they are.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from coins_env import CoinsError, Config
from coins_env.config import JSON_FIELDS
from coins_env.seeds import MAX_SEED
from coins_env.support.errors import first_problem, unknown
from coins_env.support.files import parse_json

MAX_CONFIG_BYTES = 2**20
_Text = Annotated[str, Field(min_length=1, max_length=1000)]
_Seconds = Annotated[float, Field(ge=0, le=86_400)]
_TWO = Field(min_length=2, max_length=2)


@dataclass(frozen=True)
class HostLimits:
    """The time-outs and sizes that no config changes."""

    entry_seconds: float = 3  # that the first beat waits for a connected player's entry
    second_entry_seconds: float = 0.25  # and then for the one after `welcome`, which may differ
    model_setup_seconds: float = 30  # for finding credentials, which no request's limit covers
    heartbeat_seconds: float = 15  # of silence before a ping; the pong may take half as long again
    send_seconds: float = 10  # a client that reads nothing for this long is dropped
    player_frame_bytes: int = 2**22  # past this or the next, the connection is closed
    spectator_frame_bytes: int = 2**12
    # How fast the host reads from one seat, and from all spectators together.
    frames_per_second: float = 1000
    bytes_per_second: float = 2**21
    unsent_frames: int = 100  # past which a client is sent only what the game needs
    spectators: int = 256  # further ones get 503
    http_seconds: float = 10  # for one try of a download or an upload
    http_retry_pauses: tuple[float, ...] = (0.5, 2)
    upload_seconds_after_stop: float = 4


class PlayerName(BaseModel):
    """One item of a config's `players`."""

    name: _Text


class HostConfig(
    BaseModel,
    frozen=True,
    strict=True,
    alias_generator=to_camel,
    arbitrary_types_allowed=True,
    use_attribute_docstrings=True,
):
    """A host's config: one JSON object, with the game's fields and the host's own."""

    game: Config
    tokens: Annotated[list[_Text], _TWO] = Field([], repr=False)
    """Two secrets, by slot. They are made and printed if left out, unless `COGAME_CONFIG_URI` is
    set."""
    players: Annotated[list[PlayerName], _TWO] = []
    """Two objects with a `name`. Without them, a player goes by its label, or by what it
    entered."""
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] | None = Field(None, repr=False)
    """The game's seed, or else a random one."""
    num_agents: Literal[2] = 2
    """It can only be 2."""
    player_connect_timeout_seconds: _Seconds = 180
    """The wait for both players. One that comes later has its seat from the next beat on."""
    episode_timeout_seconds: Annotated[_Seconds, Field(gt=0)] = 1200
    """The deadline is at 60% of this, counted from the host's start."""
    min_beat_seconds: _Seconds = 5
    """The least time between beats that ask a model or a player. Use 0 for quick trials."""
    shutdown_grace_seconds: _Seconds = 20
    """How long the routes still answer once the files are written."""
    player_protocol: Literal["coins.player.v1", "coins.player.v2"] = "coins.player.v1"
    """What `welcome` says."""
    model: Annotated[str, Field(max_length=1000)] = ""
    """The model that plays prompts."""
    llm_timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 12
    """The limit for each of a model's two attempts, and for a player's action."""
    max_output_tokens: Annotated[int, Field(ge=1, le=100_000)] = 500
    """The length limit of a model's reply."""
    prompt_variant: Annotated[str, Field(max_length=1000)] = "canonical"
    """Ignored. It is the original game's choice among its wordings of the prompt."""
    prompt_seed: int = 0
    """Ignored too."""

    @classmethod
    def parse(cls, text: str, **overrides: Any) -> Self:
        """Return the config in a JSON text, with the `overrides` that are not None on top.

        Raises CoinsError, whose message never quotes a token.
        """
        given = parse_json(text, "The config")
        if not isinstance(given, dict):
            raise CoinsError("The config must be one JSON object.")
        given.pop("fps", None)  # a replay's config has it, so that one can be hosted as it stands
        fields = _in_camel_case(given) | _in_camel_case(overrides)
        game = Config.from_json(fields, fields.get("variant", "standard"))
        try:
            return cls.model_validate(fields | {"game": game})
        except ValidationError as error:
            raise CoinsError(f"Bad config field {first_problem(error)}.") from None


FIELDS = (
    "variant",
    *JSON_FIELDS,
    "talk",
    *(to_camel(name) for name in HostConfig.model_fields if name != "game"),
)


def _in_camel_case(given: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that have a value, under their camelCase names. Refuse unknown ones.

    Of two spellings, snake_case wins: it is the one that the platform writes and itself obeys.
    """
    known = {name.lower(): name for name in FIELDS}
    fields: dict[str, Any] = {}
    for key, value in sorted(given.items(), key=lambda item: "_" in item[0]):
        name = known.get(key.strip().lower().replace("_", ""))
        if name is None:
            raise unknown("config field", key, FIELDS)
        if value is not None:
            fields[name] = value
    return fields
