"""Which model plays a strategy, and how it is asked. Keys are not here: they stay in variables."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from coins_env.support.errors import CoinsError, check_keys, first_problem

_AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


def _tidy_model(text: str) -> str:
    service, _, name = (part.strip() for part in text.partition(":"))
    if service.lower() not in ("bedrock", "openai") or not name:
        raise ValueError("write bedrock:ID, or openai:NAME for any chat-completion server")
    return f"{service.lower()}:{name}"


def tidy_url(text: str) -> str:
    try:
        url = AnyHttpUrl(text)
    except ValidationError:
        raise ValueError("write a whole URL, such as http://127.0.0.1:8080/v1") from None
    if url.username or url.password or url.query:
        raise ValueError("it may hold no password or query; a key goes in OPENAI_API_KEY")
    return str(url).rstrip("/")


class ModelOptions(
    BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
):
    """Plain data: a table in a TOML file, or `load_policy(spec, **options.model_dump())`."""

    model: Annotated[str, AfterValidator(_tidy_model)] | None = None
    base_url: Annotated[str, AfterValidator(tidy_url)] | None = None
    lenient: bool = False
    reply_schema: Annotated[Literal["full", "intent"] | None, _AnyCase] = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1, le=100_000)] = 500
    request_timeout: Annotated[float, Field(gt=0, le=3600)] = 12
    max_in_flight: Annotated[int, Field(ge=1, le=1024)] = 64
    requests_per_minute: Annotated[int, Field(ge=1)] | None = None
    invoke_model: bool = False

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Options as a user gave them. Raises CoinsError."""
        check_keys("model option", options, cls.model_fields)
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            problem = first_problem(error).replace("Value error, ", "")
            raise CoinsError(f"Bad model option: {problem}.") from None

    @property
    def service(self) -> str:
        """`bedrock` or `openai`; empty with no model named."""
        return (self.model or "").partition(":")[0]

    @property
    def model_name(self) -> str:
        """What that service calls the model."""
        return (self.model or "").partition(":")[2]

    @model_validator(mode="after")
    def _check_service(self) -> Self:
        if self.reply_schema and self.service == "bedrock":
            raise ValueError("reply_schema is only for openai: models")
        if self.invoke_model and self.service == "openai":
            raise ValueError("invoke_model is only for bedrock: models")
        return self
