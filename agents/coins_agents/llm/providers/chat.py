"""`openai:NAME`: any server of chat completions."""

import contextlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import httpx
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from coins_agents.llm.options import ModelOptions, tidy_url
from coins_agents.llm.providers.http import MAX_REPLY_BYTES, Tokens, http_failure
from coins_agents.llm.providers.provider import (
    AttemptError,
    Completion,
    RephraseError,
    read_key,
)
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.text.reply import json_schema
from coins_env import CoinsError

_OPENAI = "https://api.openai.com/v1"
_ROUTE = "/chat/completions"
# The codes with which services refuse one prompt for its content.
_FILTERS = ("content_policy_violation", "content_filter", "invalid_prompt")
# A reply that ends so was broken off by the server: OpenRouter's, vLLM's or DeepSeek's word for it.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_STATUSES = {str(status) for status in range(400, 600)}


class _ContentPart(BaseModel):
    text: str | None = None
    thinking: "str | list[_ContentPart] | None" = None


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning: object = None  # text, on the servers that we know
    reasoning_content: object = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: Tokens = 0
    completion_tokens: Tokens = 0
    total_tokens: Tokens = 0
    cached: Tokens = Field(
        0,
        validation_alias=AliasChoices(
            AliasPath("prompt_tokens_details", "cached_tokens"), "prompt_cache_hit_tokens"
        ),
    )
    cache_writes: Tokens = Field(
        0, validation_alias=AliasPath("prompt_tokens_details", "cache_write_tokens")
    )
    reasoning: Tokens = Field(
        0, validation_alias=AliasPath("completion_tokens_details", "reasoning_tokens")
    )


class _ChatResponse(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None
    model: str | None = None


class _ErrorBody(BaseModel):
    """An error as the body gives it. OpenRouter may put one inside a 200, or inside the choice."""

    message: object = None
    code: object = None


class ChatProvider:
    """Sends a prompt to a chat-completion server."""

    def __init__(
        self, options: ModelOptions, headers: Mapping[str, str], intents: Sequence[str]
    ) -> None:
        self._options = options
        self._intents = intents
        self.server = _base_url(options)
        self._key_variable = options.key_variable or "OPENAI_API_KEY"
        key = read_key(self._key_variable)
        if not key and self.server == _OPENAI:
            raise CoinsError(
                f"Set {self._key_variable}, or give --base-url for a server of your own."
            )
        # OpenAI's newer models refuse the old name, and not every other server knows the new.
        self._length_field = "max_completion_tokens" if self.server == _OPENAI else "max_tokens"
        self._schema_has_lengths = True
        try:
            self._client = httpx.Client(
                headers={**headers, **({"Authorization": f"Bearer {key}"} if key else {})},
                timeout=options.request_timeout,
                # Nothing is kept alive: a connection gone stale would cost one of two attempts.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            )
        except (ImportError, OSError, ValueError) as error:
            raise CoinsError(f"Check the proxy and SSL_CERT_FILE variables: {error}") from None

    def __call__(self, prompt: Prompt, luck: float) -> Completion:
        body = self._request_body(prompt)
        try:
            response, text = self._post(body)
        except httpx.TimeoutException as error:
            raise TimeoutError from error
        except httpx.HTTPError as error:
            cause = "the connection failed"
            fix = f"Check that a server is running at {self.server}."
            reached = not isinstance(error, httpx.ConnectError)
            raise AttemptError("error", cause, str(error), fix, maybe_billed=reached) from None
        status = response.status_code
        error_body = _parse_error(text)
        if status == 200:
            if error_body is None:
                return _parse_completion(text)
            code = str(error_body.code)
            status = int(code) if code in _STATUSES else 502
        if status in (400, 403) and any(f'"{code}"' in text for code in _FILTERS):
            return Completion(declined=True)
        if status in (400, 422):
            self._rephrase(body, text)
        detail = str(error_body.message) if error_body and error_body.message else text
        if "insufficient_quota" in text:  # OpenAI's empty account comes as a 429
            cause = f"the server answered {status}"
            raise AttemptError("refused", cause, detail, "Add credit to the account.", fatal=True)
        raise http_failure(
            status,
            response.headers,
            detail,
            f"Set {self._key_variable} to a key that may use {self._options.model_name!r}.",
            f"Check that {self.server} serves a model named {self._options.model_name!r}, "
            "and accepts the options given.",
        )

    def _rephrase(self, body: dict[str, Any], complaint: str) -> None:
        """Raise RephraseError if the server objects to a field that we can send another way."""
        if "max_tokens" in body and "max_completion_tokens" in complaint:
            self._length_field = "max_completion_tokens"
            raise RephraseError
        schema = str(body["response_format"]) if self._options.reply_schema else ""
        if "maxLength" in schema and "maxLength" in complaint:
            self._schema_has_lengths = False
            raise RephraseError

    def _request_body(self, prompt: Prompt) -> dict[str, Any]:
        options = self._options
        body: dict[str, Any] = {
            **(options.extra_body or {}),
            **options.model_dump(include={"temperature", "reasoning_effort"}, exclude_none=True),
            "model": options.model_name,
            "messages": prompt.messages(),
            self._length_field: options.max_tokens,
        }
        if options.reply_schema:
            schema = json_schema(options.reply_schema, self._intents, self._schema_has_lengths)
            named = {"name": "order", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body

    def _post(self, body: dict[str, Any]) -> tuple[httpx.Response, str]:
        """Send a request, and return the response with its text.

        It is read piece by piece, so as to hang up on one that trickles or never ends.
        """
        deadline = time.monotonic() + self._options.request_timeout
        data = bytearray()
        with self._client.stream("POST", self.server + _ROUTE, json=body) as response:
            for piece in response.iter_bytes():
                data += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(data) > MAX_REPLY_BYTES:
                    raise AttemptError("error", "the reply was far too long", maybe_billed=True)
        return response, data.decode(errors="replace")


def _base_url(options: ModelOptions) -> str:
    """Return the server's base URL, which may be given without its /v1 or with the whole route."""
    given = options.base_url or os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI
    try:
        url = tidy_url(given)
    except ValueError as error:
        raise CoinsError(f"Bad OPENAI_BASE_URL: {error}.") from None
    return url.removesuffix(_ROUTE) if httpx.URL(url).path != "/" else f"{url}/v1"


def _parse_error(text: str) -> _ErrorBody | None:
    """Return the error that a response's body holds, whatever its status, or None."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(text)
        if error := body.get("error") or body["choices"][0].get("error"):
            return _ErrorBody(**error) if isinstance(error, dict) else _ErrorBody(message=error)
        if (reason := body["choices"][0]["finish_reason"]) in _BROKEN_OFF:
            return _ErrorBody(message=f"it broke off its reply with {reason!r}")
    return None


def _parse_completion(text: str) -> Completion:
    """Return the reply in the body of a successful response."""
    try:
        # pydantic's own parser refuses lone surrogates.
        answer = _ChatResponse.model_validate(json.loads(text))
    except (ValueError, RecursionError):
        cause = "the server sent no chat completion"
        raise AttemptError("error", cause, text, maybe_billed=True) from None
    choice = answer.choices[0]
    usage = answer.usage or _Usage.model_validate({})
    message = choice.message
    parts = message.content if isinstance(message.content, list) else []
    thinking = message.reasoning or message.reasoning_content
    return Completion(
        _text_of(message.content or message.refusal),
        usage.prompt_tokens,
        # Some servers leave the reasoning out of the completion's count, but not out of the total.
        max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens),
        declined=bool(message.refusal) or choice.finish_reason == "content_filter",
        thinking=str(thinking or "".join(_text_of(part.thinking) for part in parts)),
        cut_off=choice.finish_reason == "length",
        model=answer.model or "",
        cached_tokens=usage.cached,
        cache_write_tokens=usage.cache_writes,
        reasoning_tokens=usage.reasoning,
    )


def _text_of(content: str | list[_ContentPart] | None) -> str:
    """Return the text of a message's content, which may come in parts."""
    return content if isinstance(content, str) else "".join(p.text or "" for p in content or ())
