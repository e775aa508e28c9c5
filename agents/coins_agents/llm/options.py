"""Which model plays a strategy, and how it is asked. Keys are not here: they stay in variables."""

import json
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self, TypedDict

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from coins_agents.llm.text.framing import read_framing
from coins_env.support.errors import CoinsError, check_keys, first_problem
from coins_env.support.files import AnyPath

_AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
MODEL_FORMS = (
    "bedrock:ID, openai:NAME for any chat-completion server, anthropic:NAME, gemini:NAME, "
    "openrouter:NAME, or hf:NAME or hf:FOLDER"
)
_MAX_EXTRA_CHARACTERS = 10_000
# With one of these replaced, a reply could not be read, or its cost not be bounded.
_OWN_FIELDS = {"model", "messages", "system", "stream", "n", "max_tokens", "max_completion_tokens"}
# How a model is reached and paid for, and what is kept of a reply. They change no game.
CONNECTION_OPTIONS = frozenset(
    {"base_url", "invoke_model", "key_variable", "price", "logprobs"}
    | {"request_timeout", "patience", "max_in_flight", "requests_per_minute"}
)
# An hf: model writes no text and is sent no request, so these have no effect on it.
UNUSED_BY_LOCAL_MODELS = frozenset(
    {"max_tokens", "request_timeout", "lenient", "reply_schema", "reasoning_effort", "extra_body"}
)


class ChatService(NamedTuple):
    """A service that the chat provider reaches."""

    base_url: str
    key_variable: str
    unsupported: frozenset[str] = frozenset()  # options and request fields that it would not honour


CHAT_SERVICES = {
    "openai": ChatService("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ChatService(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        frozenset(
            {"reply_schema", "response_format", "reasoning_effort", "seed", "service_tier"}
            | {"logprobs", "top_logprobs", "presence_penalty", "frequency_penalty"}
        ),
    ),
    "gemini": ChatService(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        frozenset({"logprobs", "top_logprobs"}),
    ),
    "openrouter": ChatService("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}
SERVICES = ("bedrock", "hf", *CHAT_SERVICES)


def _tidy_model(text: str) -> str:
    """Return `service:name` with the service in lower case. Raises ValueError for another form."""
    service, _, name = (part.strip() for part in text.partition(":"))
    if service.lower() not in SERVICES or not name:
        raise ValueError(f"write {MODEL_FORMS}")
    return f"{service.lower()}:{name}"


def tidy_url(text: str) -> str:
    """Return a server's URL in its usual form. Raises ValueError if it could hold a secret."""
    try:
        url = AnyHttpUrl(text)
    except ValidationError:
        raise ValueError("write a whole URL, such as http://127.0.0.1:8080/v1") from None
    if url.username or url.password or url.query:
        raise ValueError("it may hold no password or query; a key goes in OPENAI_API_KEY")
    return str(url).rstrip("/")


def _check_framing(given: object) -> object:
    """Return a framing's name or path as text, once it is known to load."""
    if isinstance(given, str | PathLike):
        read_framing(given)
        return str(given).strip()
    return given


def _check_variable_name(text: str) -> str:
    """Return an environment variable's name, and refuse what may be a key itself."""
    if not re.fullmatch("[A-Z_][A-Z0-9_]{0,63}", text.strip()):
        raise ValueError("give the name of a variable, in capitals, and not the key itself")
    return text.strip()


def _parse_extra_body(given: object) -> object:
    """Return the extra fields of a request, given as a dict or as JSON text."""
    try:
        text = given if isinstance(given, str) else json.dumps(given)
        fields = json.loads(text[:_MAX_EXTRA_CHARACTERS])
        json.dumps(fields, allow_nan=False)
    except (ValueError, TypeError, RecursionError):
        raise ValueError(
            f"write a JSON object of at most {_MAX_EXTRA_CHARACTERS:,} characters"
        ) from None
    if isinstance(fields, dict) and (own := sorted(_OWN_FIELDS & fields.keys())):
        raise ValueError(f"it may not set {own[0]}")
    return fields


def _parse_price(given: object) -> object:
    """Return the two or three rates of a price, given as a list or as text like "1,5"."""
    parts = given.replace("$", "").split(",") if isinstance(given, str) else given
    if not isinstance(parts, list | tuple) or len(parts) not in (2, 3):
        raise ValueError("give dollars a million tokens as IN,OUT or IN,OUT,CACHED, such as 1,5")
    return parts


_Price = Annotated[tuple[Annotated[float, Field(ge=0, le=1e6)], ...], BeforeValidator(_parse_price)]


class ModelKeywords(TypedDict, total=False):
    """The fields of ModelOptions but `model`, as keyword arguments."""

    framing: AnyPath | None
    base_url: str | None
    lenient: bool
    reply_schema: Literal["full", "intent"] | None
    temperature: float | None
    max_tokens: int
    request_timeout: float
    max_in_flight: int
    requests_per_minute: int | None
    invoke_model: bool
    reasoning_effort: str | None
    extra_body: Mapping[str, Any] | None
    key_variable: str | None
    patience: float | None
    price: str | Sequence[float] | None
    identity: str | None
    logprobs: bool


class ModelOptions(
    BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
):
    """Which model plays a strategy, and how it is asked.

    It is plain data: a table in a TOML file, or `load_policy(spec, **options.model_dump())`.
    """

    model: Annotated[str, AfterValidator(_tidy_model)] | None = None
    # None is `standard`, unless the folder of an hf: model has a framing.toml.
    framing: Annotated[str | None, BeforeValidator(_check_framing)] = None
    base_url: Annotated[str, AfterValidator(tidy_url)] | None = None
    lenient: bool = False
    reply_schema: Annotated[Literal["full", "intent"] | None, _AnyCase] = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1, le=100_000)] = 500
    request_timeout: Annotated[float, Field(gt=0, le=3600)] = 12
    max_in_flight: Annotated[int, Field(ge=1, le=1024)] = 64
    requests_per_minute: Annotated[int, Field(ge=1)] | None = None
    invoke_model: bool = False
    reasoning_effort: Annotated[str, Field(pattern="^[a-z]{1,16}$"), _AnyCase] | None = None
    extra_body: Annotated[dict[str, JsonValue] | None, BeforeValidator(_parse_extra_body)] = None
    key_variable: Annotated[str, AfterValidator(_check_variable_name)] | None = None
    patience: Annotated[float, Field(ge=0, le=7 * 86_400)] | None = None
    price: _Price | None = None  # dollars a million tokens: input, output, and cached input
    identity: Annotated[str, Field(min_length=1, max_length=200)] | None = None  # of the model
    logprobs: bool = False  # whether to keep the probability of each intent

    if not TYPE_CHECKING:  # type checkers make the signature from the fields

        def __init__(self, **options: Any) -> None:
            if callable(options.get("model")):
                raise CoinsError("A model function goes in PromptPolicy(text, function=...).")
            super().__init__(**options)

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Check and return the options that a user gave. Raises CoinsError."""
        check_keys("model option", options, cls.model_fields)
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            cause = error.errors()[0].get("ctx", {}).get("error")
            if isinstance(cause, CoinsError):
                raise cause from None
            problem = first_problem(error).replace("Value error, ", "")
            raise CoinsError(f"Bad model option: {problem}.") from None

    @property
    def service(self) -> str:
        """The part of `model` before its colon, such as `openai`; empty with no model named."""
        return (self.model or "").partition(":")[0]

    @property
    def model_name(self) -> str:
        """What that service calls the model."""
        return (self.model or "").partition(":")[2]

    @property
    def label(self) -> str:
        """What messages call the model."""
        return self.model or "the model function"

    @model_validator(mode="after")
    def _check_service(self) -> Self:
        """Refuse the options that the model's service does not take."""
        if self.service == "bedrock" and (self.reply_schema or self.logprobs):
            option = "reply_schema" if self.reply_schema else "logprobs"
            raise ValueError(f"{option} is only for openai: and other chat models, not for Bedrock")
        if self.invoke_model and self.service not in ("", "bedrock"):
            raise ValueError("invoke_model is only for bedrock: models")
        if (self.temperature or 0) > 1 and self.service in ("bedrock", "anthropic"):
            raise ValueError(f"{self.service.title()} takes a temperature of at most 1")
        extra = self.extra_body or {}
        if service := CHAT_SERVICES.get(self.service):
            in_use = {*self.model_dump(exclude_defaults=True), *extra}
            if unsupported := in_use & service.unsupported:
                raise ValueError(f"{self.service}: models do not honour {min(unsupported)}")
        if self.service == "gemini" and self.reasoning_effort and "thinking_config" in str(extra):
            raise ValueError("Gemini takes reasoning_effort or a thinking_config, but not both")
        if self.logprobs and not isinstance(extra.get("provider", {}), dict):
            raise ValueError("the provider in extra_body must be a JSON object")
        return self
