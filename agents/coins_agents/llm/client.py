"""Sending a request: within the server's limits and the run's budget, and again if need be."""

import random
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from coins_agents import background
from coins_agents.llm.failures import FailureHandler, unusable_model
from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.provider import (
    AttemptError,
    Completion,
    FunctionProvider,
    ModelFunction,
    Provider,
    RephraseError,
    read_key,
    without_keys,
)
from coins_agents.llm.providers.rate_limit import POLL_SECONDS, current_clock, limiter_for
from coins_agents.llm.spending.budget import Budget
from coins_agents.llm.spending.prices import Price, price_of
from coins_agents.llm.spending.store import Question
from coins_agents.llm.text.framing import Framing
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.turn import Attempt
from coins_env import CoinsError
from coins_env.support.errors import require_extra
from coins_env.support.observer import observer

# All in seconds.
PATIENCE = 120.0  # unless the options say otherwise: a quota by the minute is back by then
SETUP_PATIENCE = 10.0  # for a failure that more likely comes from the setup than from an outage
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 20.0
QUOTA_PAUSE = 1.0  # for everyone on that server, after a 429 that names no wait
_ADVICE = {
    "timeout": "A slow model needs a longer --request-timeout.",
    "throttled": "The quota may be spent: try again later, or set --requests-per-minute.",
}
_jitter = random.Random()  # the shared generator may be a user's seeded one


class Request(NamedTuple):
    """What a prompt policy wants answered."""

    question: Question
    luck: float  # of the decision, for a model in this process that draws its intent
    on_retry: Callable[[Attempt], None]  # is given each failure of the service that is waited out
    is_reusable: bool  # by a later process: false for a model function with no identity


class ModelClient:
    """Sends the requests for one model. It connects at the first, or when `connect` is called."""

    def __init__(
        self,
        options: ModelOptions,
        framing: Framing,
        function: ModelFunction | None,
        headers: Mapping[str, str],
        failures: FailureHandler,
    ) -> None:
        self.options = options
        self.framing = framing
        self.function = function
        self._headers = headers
        self._failures = failures
        self._clock = current_clock.get()
        self._provider: Provider | None = FunctionProvider(function) if function else None
        self._connecting = threading.Lock()
        self._last_reply_time: float | None = None
        self._has_warned = False  # of the outage that is being waited out

    @cached_property
    def price(self) -> Price | None:
        """The model's price, or None if none is known."""
        return price_of(self.options)

    def connect(self) -> Provider:
        """Return the provider, which is made once. Raises CoinsError if keys are missing."""
        with self._connecting:
            if self._provider is None:
                self._provider = _make_provider(self.options, self.framing, self._headers)
            return self._provider

    def read(self, prompt: Prompt, reply: Completion) -> Attempt:
        """Return the attempt that a reply of this model makes."""
        return Attempt.read(prompt, reply, self.framing.intents, self.options.lenient)

    def complete(self, request: Request, budget: Budget | None = None) -> Completion:
        """Return the model's reply, waiting out failures of the service where that is wanted.

        Raises AttemptError for a failure that is not waited out, and CoinsError when patience
        runs out. With a `budget`, every failure is waited out.
        """
        check_running = budget.check_running if budget else background.check_wanted
        failure_times: list[float] = []
        while True:
            try:
                self._failures.check_may_send()
                return self._send_within_limits(request, budget, check_running)
            except RephraseError:
                continue
            except AttemptError as error:
                if not budget and not self._should_wait_out(error):
                    raise
                request.on_retry(Attempt(request.question.prompt, error=error))
                failure_times.append(self._clock.now())
                retry_time = self._clock.now() + self._back_off(error, failure_times)
            while (seconds_left := retry_time - self._clock.now()) > 0:
                check_running()
                self._clock.sleep(min(seconds_left, POLL_SECONDS))

    def _should_wait_out(self, error: AttemptError) -> bool:
        """Return whether a game outside a study waits after this failure, or loses a try to it."""
        is_quota = error.failure == "throttled" and error.retry_after is None and not error.fatal
        return self._failures.may_wait and (is_quota or self.options.patience is not None)

    def _patience_for(self, error: AttemptError) -> float:
        """Return the seconds for which failures of this kind are waited out."""
        given = self.options.patience
        if error.failure == "refused":
            return SETUP_PATIENCE if given is None else min(given, SETUP_PATIENCE)
        if given is not None:
            return given
        suggests_setup = bool(error.fix) or error.failure == "timeout"
        return SETUP_PATIENCE if suggests_setup and not self._last_reply_time else PATIENCE

    def _back_off(self, error: AttemptError, failure_times: list[float]) -> float:
        """Return the seconds to pause after a request's latest failure.

        Raises CoinsError if the failure is fatal, or patience has run out.
        """
        patience = self._patience_for(error)
        since = failure_times[0]
        if error.failure == "throttled":  # a quota that lets other requests through is not spent
            since = max(since, self._last_reply_time or since)
        waited = self._clock.now() - since
        if error.fatal or waited + (error.retry_after or 0) >= patience:
            error.fix = error.fix or _ADVICE.get(error.failure, "Try again later.")
            if not error.fatal and error.failure != "refused":
                error.fix += f" We gave up after {waited:.0f} s; --patience waits longer."
            raise unusable_model(self.options, error)
        retries = len(failure_times) - 1
        if retries and not self._has_warned:
            self._has_warned = True
            model = self.options.label
            observer().warning(f"Waiting up to {patience:g} s for {model}: {error.cause}.")
        pause = min(FIRST_PAUSE * 2 ** min(retries, 20), LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
        return min(pause, patience - waited)

    def _send_within_limits(
        self, request: Request, budget: Budget | None, check_running: Callable[[], None]
    ) -> Completion:
        """Send one request, as soon as the server's rate limits allow."""
        options = self.options
        # Headers name a caller, such as one of Coworld's slots, whose limits are its own.
        caller = (self.connect().server, frozenset(self._headers.items()), options.key_variable)
        limiter = limiter_for(caller, self._clock)
        max_wait = options.request_timeout
        if self._failures.may_wait:
            max_wait = max(options.patience or 0, PATIENCE)
        limits = (options.max_in_flight, options.requests_per_minute)
        if not limiter.acquire(*limits, max_wait, check_running):
            cause = f"the rate limit allows no request for over {max_wait:g} s"
            fix = "The quota may be spent: try again later."
            raise AttemptError("throttled", cause, fix=fix, fatal=True, sent=False)
        pause = 0.0
        try:
            return self._send_within_budget(request, budget) if budget else self._send(request)
        except AttemptError as error:
            if error.retry_after is not None:
                pause = error.retry_after
            elif error.failure == "throttled" and not error.fatal:
                pause = QUOTA_PAUSE
            raise
        finally:
            limiter.release(pause)

    def _send_within_budget(self, request: Request, budget: Budget) -> Completion:
        """Send one request, with the most that it can cost set aside until it is over."""
        max_dollars = 0.0
        if budget.max_cost is not None:
            if not self.price:
                raise CoinsError(
                    f"--max-cost needs a price for {self.options.label}, and none is known: give "
                    "--price IN,OUT in dollars a million tokens (in Python, price=), or 0,0 if it "
                    "is free."
                )
            max_dollars = self.price.at_most(request.question.prompt)
        budget.reserve(max_dollars)
        cost: float | None = 0.0
        try:
            reply = self._send(request)
            cost = reply.dollars
            return reply
        except AttemptError as error:
            cost = None if error.maybe_billed else 0.0
            raise
        finally:
            budget.settle(max_dollars, cost)

    def _send(self, request: Request) -> Completion:
        """Send one request. The reply gets its latency and cost, and loses any quoted key."""
        options = self.options
        prompt = request.question.prompt
        call = partial(self.connect(), prompt, request.luck)
        key = read_key(options.key_variable) if options.key_variable else None
        started = time.monotonic()
        try:
            # A model in this process cannot be hung up on, and how long it takes must not matter.
            is_local = options.service == "hf"
            reply = call() if is_local else _call_with_timeout(call, options.request_timeout)
        except AttemptError as error:
            error.detail = without_keys(error.detail, key)
            error.latency_ms = round(1000 * (time.monotonic() - started))
            raise
        self._last_reply_time = self._clock.now()
        self._has_warned = False
        reply = reply._replace(
            text=without_keys(reply.text, key),
            thinking=without_keys(reply.thinking, key),
            max_tokens=options.max_tokens,
            latency_ms=round(1000 * (time.monotonic() - started)),
            dollars=self.price.of(reply) if reply.input_tokens and self.price else None,
        )
        self._failures.count_reply(self.read(prompt, reply))
        return reply


def _call_with_timeout(call: Callable[[], Completion], seconds: float) -> Completion:
    """Call a provider on another thread, and give up after `seconds`.

    The HTTP libraries' own time-outs are for each read, so a trickling reply would pass them.
    """
    try:
        return background.start(call).result(seconds)
    except TimeoutError:
        cause = f"no reply came within {seconds:g} s"
        raise AttemptError("timeout", cause, maybe_billed=True) from None
    except (AttemptError, RephraseError):
        raise
    except Exception as error:  # a library's own fault must not end a hosted game
        cause = f"the client raised {type(error).__name__}"
        raise AttemptError("error", cause, str(error), maybe_billed=True) from error


def _make_provider(options: ModelOptions, framing: Framing, headers: Mapping[str, str]) -> Provider:
    """Return the provider for the model's service. Its libraries are imported only now."""
    if options.key_variable and not read_key(options.key_variable):
        raise CoinsError(f"Set {options.key_variable} to the key for {options.model}.")
    if options.service == "bedrock":
        require_extra("llm", "boto3", "genai_prices")
        from coins_agents.llm.providers.bedrock import BedrockProvider

        return BedrockProvider(options, headers)
    if options.service == "openai":
        require_extra("llm", "httpx", "genai_prices")
        from coins_agents.llm.providers.chat import ChatProvider

        return ChatProvider(options, headers, framing.intents)
    if options.service == "hf":
        require_extra("local", "torch", "transformers", "peft")
        from coins_agents.llm.providers.local.provider import LocalProvider

        return LocalProvider(options, framing)
    raise CoinsError(
        "A prompt needs a model to play it: give --model bedrock:ID, --model openai:NAME "
        "with --base-url URL, or --model hf:NAME (in Python, model= and base_url=)."
    )
