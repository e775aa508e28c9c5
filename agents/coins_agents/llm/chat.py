"""`openai:NAME`: any server of chat completions."""

import json
import os
import time
from collections.abc import Mapping
from typing import Annotated, Any

import httpx
from pydantic import BaseModel, Field, NonNegativeInt

from coins_agents.llm.backend import MOST_REPLY_BYTES, AttemptError, Completion, http_failure
from coins_agents.llm.options import ModelOptions, tidy_url
from coins_agents.llm.prompt import Prompt
from coins_agents.llm.reply import json_schema
from coins_env import CoinsError

_OPENAI = "https://api.openai.com/v1"
_ROUTE = "/chat/completions"


class _Part(BaseModel):
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Answer(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None


class ChatBackend:
    def __init__(self, options: ModelOptions, headers: Mapping[str, str]) -> None:
        self._options = options
        self.server = _base_url(options)
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not key and self.server == _OPENAI:
            raise CoinsError("Set OPENAI_API_KEY, or give --base-url for a server of your own.")
        if not (key.isascii() and key.isprintable()):
            raise CoinsError("OPENAI_API_KEY holds a character that no key has: copy it again.")
        try:
            self._client = httpx.Client(
                headers={**headers, **({"Authorization": f"Bearer {key}"} if key else {})},
                timeout=options.request_timeout,
                # Nothing is kept alive: a connection gone stale would cost one of two attempts.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            )
        except (ImportError, OSError, ValueError) as error:
            raise CoinsError(f"Check the proxy and SSL_CERT_FILE variables: {error}") from None

    def __call__(self, prompt: Prompt) -> Completion:
        try:
            response, text = self._post(self._body(prompt))
        except httpx.TimeoutException as error:
            raise TimeoutError from error
        except httpx.HTTPError as error:
            fix = f"Check that a server is running at {self.server}."
            raise AttemptError("error", "the connection failed", str(error), fix) from None
        if response.status_code == 200:
            return _completion(text)
        if response.status_code == 402 or "insufficient_quota" in text:  # OpenAI's comes as a 429
            cause, fix = f"the server answered {response.status_code}", "Add credit to the account."
            raise AttemptError("refused", cause, _complaint(text), fix, fatal=True)
        raise http_failure(
            response.status_code,
            response.headers,
            _complaint(text),
            f"Set OPENAI_API_KEY to a key that may use {self._options.model_name!r}.",
            f"Check that {self.server} serves a model named {self._options.model_name!r}, "
            "and accepts the options given.",
        )

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        options = self._options
        # OpenAI's newer models refuse the old name, and not every other server knows the new.
        length = "max_completion_tokens" if self.server == _OPENAI else "max_tokens"
        body: dict[str, Any] = {
            "model": options.model_name,
            "messages": [
                {"role": "system", "content": prompt.system},
                {"role": "user", "content": prompt.user},
            ],
            length: options.max_tokens,
        }
        if options.temperature is not None:
            body["temperature"] = options.temperature
        if options.reply_schema:
            schema = {"name": "order", "strict": True, "schema": json_schema(options.reply_schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _post(self, body: dict[str, Any]) -> tuple[httpx.Response, str]:
        """Read piece by piece, so as to hang up on a reply that trickles or never ends."""
        give_up, data = time.monotonic() + self._options.request_timeout, bytearray()
        with self._client.stream("POST", self.server + _ROUTE, json=body) as response:
            for piece in response.iter_bytes():
                data += piece
                if time.monotonic() > give_up:
                    raise TimeoutError
                if len(data) > MOST_REPLY_BYTES:
                    raise AttemptError("invalid", "the reply was far too long")
        return response, data.decode(errors="replace")


def _base_url(options: ModelOptions) -> str:
    """Given with or without its /v1, or with the whole route."""
    given = options.base_url or os.environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI
    try:
        url = tidy_url(given)
    except ValueError as error:
        raise CoinsError(f"Bad OPENAI_BASE_URL: {error}.") from None
    return url.removesuffix(_ROUTE) if httpx.URL(url).path != "/" else f"{url}/v1"


def _complaint(text: str) -> str:
    """The message in an error's body, or all of a body that is not in OpenAI's shape."""
    try:
        return str(json.loads(text)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return text


def _completion(text: str) -> Completion:
    try:
        answer = _Answer.model_validate(json.loads(text))  # pydantic's parser refuses surrogates
    except (ValueError, RecursionError):
        raise AttemptError("error", "the server sent no chat completion", text) from None
    choice, usage = answer.choices[0], answer.usage or _Usage()
    content = choice.message.content or choice.message.refusal or ""
    return Completion(
        content if isinstance(content, str) else "".join(part.text or "" for part in content),
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
        declined=bool(choice.message.refusal) or choice.finish_reason == "content_filter",
    )
