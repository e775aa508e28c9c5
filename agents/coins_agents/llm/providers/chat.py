"""Any server of chat completions: `openai:`, `anthropic:`, `gemini:` and `openrouter:`."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import httpx

from coins_agents.llm.options import CHAT_SERVICES, ModelOptions, tidy_url
from coins_agents.llm.providers.chat_response import parse_bill, parse_completion, parse_error
from coins_agents.llm.providers.http import (
    MAX_REPLY_BYTES,
    http_failure,
    is_filter_refusal,
    is_on_this_machine,
    proxy_remark,
    refuses_system_text,
)
from coins_agents.llm.providers.provider import AttemptError, Completion, RephraseError, read_key
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.text.reply import json_schema
from coins_env import CoinsError

_ROUTE = "/chat/completions"
_STATUSES = {str(status) for status in range(400, 600)}
_NO_PROXY = dict.fromkeys(["all://", "http://", "https://"])
_BYTES_A_LISTED_TOKEN = 4096  # with its alternatives
_TOP_LOGPROBS = 20  # the most that OpenAI lists


class ChatProvider:
    """Sends a prompt to a chat-completion server."""

    def __init__(
        self, options: ModelOptions, headers: Mapping[str, str], intents: Sequence[str]
    ) -> None:
        self._options = options
        self._intents = intents
        service = CHAT_SERVICES[options.service]
        self.server = _base_url(options)
        self._key_variable = options.key_variable or service.key_variable
        key = read_key(self._key_variable)
        if not key and self.server == service.base_url:
            raise CoinsError(
                f"Set {self._key_variable}, or give --base-url for a server of your own."
            )
        # OpenAI's newer models refuse the old name, and not every other server knows the new.
        is_openai = self.server == CHAT_SERVICES["openai"].base_url
        self._length_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._max_bytes = MAX_REPLY_BYTES
        if options.logprobs:
            self._max_bytes += _BYTES_A_LISTED_TOKEN * options.max_tokens
        self._schema_has_lengths = True
        self._takes_system_text = True
        try:
            self._client = httpx.Client(
                headers={**headers, **({"Authorization": f"Bearer {key}"} if key else {})},
                # Nothing is kept alive: a connection gone stale would cost one of two attempts.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
                # A proxy would look for a local server on its own machine.
                mounts=_NO_PROXY if is_on_this_machine(self.server) else None,
            )
        except (ImportError, OSError, ValueError) as error:
            raise CoinsError(f"Check the proxy and SSL_CERT_FILE variables: {error}") from None

    def __call__(self, prompt: Prompt, luck: float, seconds: float) -> Completion:
        is_merged = not self._takes_system_text
        body = self._request_body(prompt.without_system() if is_merged else prompt)
        try:
            response, text = self._post(body, seconds)
        except httpx.TimeoutException as error:
            raise TimeoutError from error
        except httpx.HTTPError as error:
            cause = "the connection failed"
            fix = f"Check that a server is running at {self.server}.{proxy_remark(self.server)}"
            reached = not isinstance(error, httpx.ConnectError | httpx.ProxyError)
            raise AttemptError("error", cause, str(error), fix, maybe_billed=reached) from None
        if response.status_code == 200 and parse_error(text) is None:
            return parse_completion(text, self._intents)._replace(system_in_user=is_merged)
        if is_filter_refusal(response.status_code, text):
            return (parse_bill(text) or Completion())._replace(declined=True)
        failure = self._error_for(response, text, body)
        failure.bill = parse_bill(text)
        failure.maybe_billed |= response.status_code == 200 and failure.failure == "error"
        raise failure

    def _error_for(self, response: httpx.Response, text: str, body: dict[str, Any]) -> AttemptError:
        """Return the error that a response holds. Raises RephraseError if another form may do."""
        status = response.status_code
        error_body = parse_error(text)
        if status == 200 and error_body:
            status = int(str(error_body.code)) if str(error_body.code) in _STATUSES else 502
        if status in (400, 422, 500):  # llama.cpp answers 500 when a chat template objects
            self._rephrase(body, text)
        detail = str(error_body.message) if error_body and error_body.message else text
        if "insufficient_quota" in text:  # OpenAI's empty account comes as a 429
            cause = f"the server answered {status}"
            return AttemptError("refused", cause, detail, "Add credit to the account.", fatal=True)
        model = self._options.model_name
        return http_failure(
            status,
            response.headers,
            detail,
            f"Set {self._key_variable} to a key that may use {model!r}.",
            f"Check that {self.server} serves a model named {model!r}, and accepts the options "
            "given.",
            proxy_remark(self.server),
        )

    def _rephrase(self, body: dict[str, Any], complaint: str) -> None:
        """Raise RephraseError if the server objects to something that we can send another way."""
        if "max_tokens" in body and "max_completion_tokens" in complaint:
            self._length_field = "max_completion_tokens"
            raise RephraseError
        schema = str(body["response_format"]) if self._options.reply_schema else ""
        if "maxLength" in schema and "maxLength" in complaint:
            self._schema_has_lengths = False
            raise RephraseError
        if len(body["messages"]) > 1 and refuses_system_text(complaint):
            self._takes_system_text = False
            raise RephraseError

    def _request_body(self, prompt: Prompt) -> dict[str, Any]:
        """Return the JSON of the request for a prompt."""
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
        if options.logprobs:
            body = {"top_logprobs": _TOP_LOGPROBS, **body, "logprobs": True}
            if options.service == "openrouter":  # or it may route to a server that ignores them
                body["provider"] = {"require_parameters": True, **body.get("provider", {})}
        return body

    def _post(self, body: dict[str, Any], seconds: float) -> tuple[httpx.Response, str]:
        """Send a request, and return the response with its text.

        It is read piece by piece, so as to hang up on one that trickles or never ends.
        """
        deadline = time.monotonic() + seconds
        data = bytearray()
        url = self.server + _ROUTE
        with self._client.stream("POST", url, json=body, timeout=seconds) as response:
            for piece in response.iter_bytes():
                data += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(data) > self._max_bytes:
                    raise AttemptError("error", "the reply was far too long", maybe_billed=True)
        return response, data.decode(errors="replace")


def _base_url(options: ModelOptions) -> str:
    """Return the server's base URL, which may be given without its /v1 or with the whole route."""
    from_variable = os.environ.get("OPENAI_BASE_URL", "") if options.service == "openai" else ""
    given = options.base_url or from_variable.strip() or CHAT_SERVICES[options.service].base_url
    try:
        url = tidy_url(given)
    except ValueError as error:
        raise CoinsError(f"Bad OPENAI_BASE_URL: {error}.") from None
    return url.removesuffix(_ROUTE) if httpx.URL(url).path != "/" else f"{url}/v1"
