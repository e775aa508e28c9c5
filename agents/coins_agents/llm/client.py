"""One attempt at a decision: wait for a turn, ask within the time limit, read the reply."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from coins_agents import background
from coins_agents.llm.backend import (
    AttemptError,
    Backend,
    Completion,
    FunctionBackend,
    ModelFunction,
    without_keys,
)
from coins_agents.llm.gate import gate_for
from coins_agents.llm.options import ModelOptions
from coins_agents.llm.prompt import Prompt
from coins_agents.llm.reply import parse_reply
from coins_env import CoinsError, Order
from coins_env.support.errors import require_extra


@dataclass
class Attempt:
    """It ends with an order or with an error."""

    prompt: Prompt
    order: Order | None = None
    error: AttemptError | None = None
    completion: Completion | None = None
    latency_ms: int = 0
    sent: bool = True

    def to_json(self) -> dict[str, Any]:
        """Its entry in the order event's `attempts`."""
        completion = self.completion or Completion()
        return {
            "failure": self.error.failure if self.error else None,
            "latencyMs": self.latency_ms,
            "inputTokens": completion.input_tokens,
            "outputTokens": completion.output_tokens,
            **({} if self.sent else {"sent": False}),
        }


class Client:
    """A model within its limits. It waits at most `patience` seconds for a rate limit to pass."""

    def __init__(
        self,
        options: ModelOptions,
        function: ModelFunction | None,
        headers: Mapping[str, str],
        patience: float,
    ) -> None:
        self.has_answered = False
        self._options, self._patience = options, patience
        self._backend = FunctionBackend(function) if function else _connect(options, headers)
        # Headers name a caller, such as one of Coworld's slots, whose limits are its own.
        self._gate = gate_for((self._backend.server, frozenset(headers.items())))

    def attempt(self, prompt: Prompt) -> Attempt:
        options, attempt = self._options, Attempt(prompt)
        if not self._gate.enter(options.max_in_flight, options.requests_per_minute, self._patience):
            cause = f"the rate limit allows no request for over {self._patience:g} s"
            fix = "The quota may be spent: try again later."
            error = AttemptError("throttled", cause, fix=fix, fatal=True)
            return Attempt(prompt, error=error, sent=False)
        started = time.monotonic()
        try:
            attempt.completion = completion = self._complete(prompt)
            if completion.declined:
                raise AttemptError("refused", "the model or its filter declined")
            attempt.order = parse_reply(completion.text, options.lenient)
        except AttemptError as error:
            attempt.error = error
        finally:
            self._gate.leave(attempt.error.retry_after if attempt.error else 0)
        attempt.latency_ms = round(1000 * (time.monotonic() - started))
        return attempt

    def _complete(self, prompt: Prompt) -> Completion:
        limit = self._options.request_timeout
        try:  # the libraries' time-outs are per read, so only another thread can keep this one
            completion = background.start(partial(self._backend, prompt)).result(limit)
        except TimeoutError:
            raise AttemptError("timeout", f"no reply came within {limit:g} s") from None
        except AttemptError:
            raise
        except Exception as error:  # a library's surprise must not end a hosted game
            cause = f"the client raised {type(error).__name__}"
            raise AttemptError("error", cause, str(error)) from error
        self.has_answered = True
        return completion._replace(text=without_keys(completion.text))


def _connect(options: ModelOptions, headers: Mapping[str, str]) -> Backend:
    if options.service == "bedrock":
        require_extra("llm", "boto3")
        from coins_agents.llm.bedrock import BedrockBackend

        return BedrockBackend(options, headers)
    if options.service == "openai":
        require_extra("llm", "httpx")
        from coins_agents.llm.chat import ChatBackend

        return ChatBackend(options, headers)
    raise CoinsError(
        "A prompt needs a model to play it: give --model bedrock:ID, or --model openai:NAME "
        "with --base-url URL (in Python, model= and base_url=)."
    )
