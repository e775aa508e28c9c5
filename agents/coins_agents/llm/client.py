"""Where requests leave: within the server's limits and the run's budget, and again if need be."""

import random
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import count

from coins_agents import background
from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.provider import (
    AttemptError,
    Backend,
    Completion,
    FunctionBackend,
    ModelFunction,
    RephraseError,
    read_key,
    without_keys,
)
from coins_agents.llm.providers.rate_limit import GLANCE_SECONDS, gate_for, log
from coins_agents.llm.spending.budget import Ledger
from coins_agents.llm.spending.prices import Price, price_of
from coins_agents.llm.text.framing import Framing
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError
from coins_env.support.errors import require_extra
from coins_env.support.text import printable

PATIENCE = 120.0  # seconds, unless the options say otherwise: a quota by the minute is back by then
SETUP_PATIENCE = 10.0  # for a failure that more likely comes from the setup than from an outage
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 20.0
QUOTA_PAUSE = 1.0  # for everyone on that server, after a 429 that names no wait
_jitter = random.Random()  # the shared generator may be a user's seeded one


class Client:
    """One model. It connects at its first request, unless `connect` is called before."""

    def __init__(
        self,
        options: ModelOptions,
        framing: Framing,
        function: ModelFunction | None,
        headers: Mapping[str, str],
        hosted: bool,
    ) -> None:
        self.name = options.model or "the model function"
        self.last_reply: float | None = None  # when, on the monotonic clock
        self._options, self._function, self._headers = options, function, headers
        self._framing, self._hosted = framing, hosted
        self._patience = PATIENCE if options.patience is None else options.patience
        self._backend: Backend | None = FunctionBackend(function) if function else None
        self._lock, self._warned = threading.Lock(), False

    @cached_property
    def price(self) -> Price | None:
        return price_of(self._options)

    def connect(self) -> Backend:
        with self._lock:
            self._backend = self._backend or _connect(self._options, self._framing, self._headers)
            return self._backend

    def complete(
        self,
        prompt: Prompt,
        luck: float,
        ledger: Ledger | None,
        failed: Callable[[AttemptError], None],
    ) -> Completion:
        """The model's reply. `failed` is told of each failure of the service that is waited out.

        Raises AttemptError for one that is not, and CoinsError when patience runs out.
        """
        check = ledger.check_running if ledger else background.check_wanted
        patient = bool(ledger) or self._options.patience is not None
        since, failures = None, count()
        while True:
            try:
                return self._request(prompt, luck, ledger, check)
            except RephraseError:
                continue
            except AttemptError as error:
                is_quota = error.failure == "throttled" and error.retry_after is None
                if self._hosted or not (patient or (is_quota and not error.fatal)):
                    raise
                failed(error)
                since = since or time.monotonic()
                resume = time.monotonic() + self._pause(error, since, next(failures))
            while (left := resume - time.monotonic()) > 0:
                check()
                time.sleep(min(left, GLANCE_SECONDS))

    def unusable(self, error: AttemptError) -> CoinsError:
        stop = CoinsError(f"Cannot use {self.name}: {printable(error.explain())}")
        stop.__cause__ = error.__cause__
        return stop

    def _pause(self, error: AttemptError, since: float, failures: int) -> float:
        """How long to wait after this failure, and `failures` others since that time."""
        patience = self._patience
        slow_or_misplaced = not self.last_reply and (error.fix or error.failure == "timeout")
        if error.failure == "refused" or (slow_or_misplaced and self._options.patience is None):
            patience = min(patience, SETUP_PATIENCE)
        if error.failure == "throttled":  # a quota that lets others through is not spent
            since = max(since, self.last_reply or since)
        waited = time.monotonic() - since
        if error.fatal or waited + (error.retry_after or 0) >= patience:
            advice = error.fix or _ADVICE.get(error.failure, "Try again later.")
            gave_up = f" We gave up after {waited:.0f} s; --patience waits longer."
            error.fix = advice if error.fatal or error.failure == "refused" else advice + gave_up
            raise self.unusable(error)
        if failures and not self._warned:
            self._warned = True
            log.warning("Waiting up to %g s for %s: %s.", patience, self.name, error.cause)
        pause = min(FIRST_PAUSE * 2 ** min(failures, 20), LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
        return min(pause, patience - waited)

    def _request(
        self, prompt: Prompt, luck: float, ledger: Ledger | None, check: Callable[[], None]
    ) -> Completion:
        options, backend = self._options, self.connect()
        most = self._most_cost(prompt) if ledger and ledger.max_cost is not None else 0.0
        # Headers name a caller, such as one of Coworld's slots, whose limits are its own.
        gate = gate_for((backend.server, frozenset(self._headers.items()), options.key_variable))
        longest = options.request_timeout if self._hosted else max(self._patience, PATIENCE)
        if not gate.enter(options.max_in_flight, options.requests_per_minute, longest, check):
            cause = f"the rate limit allows no request for over {longest:g} s"
            fix = "The quota may be spent: try again later."
            raise AttemptError("throttled", cause, fix=fix, fatal=True, sent=False)
        pause, cost, reserved = 0.0, most, False
        try:
            if ledger:
                ledger.reserve(most)
                reserved = True
            reply = self._send(partial(backend, prompt, luck))
            cost = most if reply.dollars is None else reply.dollars
            return reply
        except RephraseError:
            cost = 0.0
            raise
        except AttemptError as error:
            cost = most if error.maybe_billed else 0.0
            unnamed = QUOTA_PAUSE if error.failure == "throttled" and not error.fatal else 0
            pause = unnamed if error.retry_after is None else error.retry_after
            raise
        finally:
            if ledger and reserved:
                ledger.settle(most, cost)
            gate.leave(pause)

    def _most_cost(self, prompt: Prompt) -> float:
        if not self.price:
            raise CoinsError(
                f"--max-cost needs a price for {self.name}, and none is known: give --price IN,OUT "
                "in dollars a million tokens (in Python, price=), or 0,0 if it is free."
            )
        return self.price.at_most(prompt)

    def _send(self, request: Callable[[], Completion]) -> Completion:
        options, started = self._options, time.monotonic()
        key = options.key_variable and read_key(options.key_variable)
        try:
            # A model in this process cannot be hung up on, and how long it takes must not matter.
            is_local = options.service == "hf"
            reply = request() if is_local else _within(options.request_timeout, request)
        except AttemptError as error:
            error.detail = without_keys(error.detail, key)
            error.latency_ms = round(1000 * (time.monotonic() - started))
            raise
        self.last_reply, self._warned = time.monotonic(), False
        return reply._replace(
            text=without_keys(reply.text, key),
            thinking=without_keys(reply.thinking, key),
            max_tokens=options.max_tokens,
            latency_ms=round(1000 * (time.monotonic() - started)),
            dollars=self.price.of(reply) if reply.input_tokens and self.price else None,
        )


_ADVICE = {
    "timeout": "A slow model needs a longer --request-timeout.",
    "throttled": "The quota may be spent: try again later, or set --requests-per-minute.",
}


def _within(seconds: float, request: Callable[[], Completion]) -> Completion:
    """The libraries' time-outs are per read, so only another thread can keep this one."""
    try:
        return background.start(request).result(seconds)
    except TimeoutError:
        cause = f"no reply came within {seconds:g} s"
        raise AttemptError("timeout", cause, maybe_billed=True) from None
    except (AttemptError, RephraseError):
        raise
    except Exception as error:  # a library's surprise must not end a hosted game
        cause = f"the client raised {type(error).__name__}"
        raise AttemptError("error", cause, str(error), maybe_billed=True) from error


def _connect(options: ModelOptions, framing: Framing, headers: Mapping[str, str]) -> Backend:
    if options.key_variable and not read_key(options.key_variable):
        raise CoinsError(f"Set {options.key_variable} to the key for {options.model}.")
    if options.service == "bedrock":
        require_extra("llm", "boto3", "genai_prices")
        from coins_agents.llm.providers.bedrock import BedrockBackend

        return BedrockBackend(options, headers)
    if options.service == "openai":
        require_extra("llm", "httpx", "genai_prices")
        from coins_agents.llm.providers.chat import ChatBackend

        return ChatBackend(options, headers, framing.intents)
    if options.service == "hf":
        require_extra("local", "torch", "transformers", "peft")
        from coins_agents.llm.providers.local.provider import LocalBackend

        return LocalBackend(options, framing)
    raise CoinsError(
        "A prompt needs a model to play it: give --model bedrock:ID, --model openai:NAME "
        "with --base-url URL, or --model hf:NAME (in Python, model= and base_url=)."
    )
