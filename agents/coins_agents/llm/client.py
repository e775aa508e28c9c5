"""Sending a request: within the server's limits and the run's budget, and again if need be."""

import random
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import NamedTuple

from coins_agents import background
from coins_agents.llm.failures import FailureHandler, unusable_model
from coins_agents.llm.options import CHAT_SERVICES, ModelOptions
from coins_agents.llm.providers.provider import (
    SLOW_REPLY_FACTOR,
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
from coins_env import CoinsError, __version__
from coins_env.support.errors import require_extra
from coins_env.support.observer import observer
from coins_env.support.text import printable

# All in seconds.
PATIENCE = 120.0  # unless the options say otherwise: a quota by the minute is back by then
SETUP_PATIENCE = 10.0  # for a failure that more likely comes from the setup than from an outage
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 10.0
QUOTA_PAUSE = 1.0  # for everyone on that server, after a 429 that names no wait
_MAX_MODEL_NAME = 200  # characters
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
        self._first_request = threading.Lock()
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
        """Parse a reply of this model into its order, or into why it has none."""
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
            if budget is None:
                return self._send(request, self._failures.may_wait and options.patience is not None)
            if budget.max_cost is not None:
                # Until a reply has shown what the service really charges, requests go singly.
                with self._first_request:
                    if not self._last_reply_time:
                        return self._send_within_budget(request, budget)
            return self._send_within_budget(request, budget)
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
            reply = self._send(request, is_patient=True)
            cost = reply.dollars
            return reply
        except AttemptError as error:
            if error.bill:
                cost = error.bill.dollars
            elif error.maybe_billed:
                cost = None
            raise
        finally:
            budget.settle(max_dollars, cost)

    def _send(self, request: Request, is_patient: bool) -> Completion:
        """Send one request, and return the reply with what the client knows of it.

        If failures are waited out (`is_patient`), a slow reply is waited for too.
        """
        options = self.options
        prompt = request.question.prompt
        provider = self.connect()
        seconds = options.request_timeout
        if is_patient:
            patience = PATIENCE if options.patience is None else options.patience
            seconds = min(SLOW_REPLY_FACTOR * seconds, seconds + patience)
        call = partial(provider, prompt, request.luck, seconds)
        key = read_key(options.key_variable) if options.key_variable else None
        started = time.monotonic()
        try:
            # A model in this process cannot be hung up on, and how long it takes must not matter.
            reply = call() if options.service == "hf" else _call_with_timeout(call, seconds)
        except AttemptError as error:
            error.detail = without_keys(error.detail, key)
            error.latency_ms = round(1000 * (time.monotonic() - started))
            if error.bill:
                is_free = not (
                    error.bill.input_tokens or error.bill.output_tokens or error.bill.dollars
                )
                error.bill = error.bill._replace(
                    dollars=0.0 if is_free else self._cost_of(error.bill)
                )
            raise
        self._last_reply_time = self._clock.now()
        self._has_warned = False
        reply = reply._replace(
            text=without_keys(reply.text, key),
            thinking=without_keys(reply.thinking, key),
            model=printable(without_keys(reply.model, key))[:_MAX_MODEL_NAME],
            dollars=self._cost_of(reply),
            max_tokens=options.max_tokens,
            latency_ms=round(1000 * (time.monotonic() - started)),
            received_at=datetime.now(UTC).isoformat(timespec="microseconds"),
            server=provider.server if isinstance(provider.server, str) else "",
            version=__version__,
        )
        attempt = self.read(prompt, reply)
        self._failures.count_reply(attempt)
        if options.logprobs and attempt.order and not reply.probabilities:
            with _WARNING_OF_LOGPROBS:
                _warn_of_missing_logprobs(reply.server, options.label)
        return reply

    def _cost_of(self, reply: Completion) -> float | None:
        """Return the dollars that the service states for a reply, or else those by its tokens."""
        dollars = reply.dollars
        if self.price and dollars is None and reply.input_tokens:
            dollars = self.price.of(reply)
        if self.price and dollars:
            self.price.observe_charge(reply, dollars)
        return dollars


_WARNING_OF_LOGPROBS = threading.Lock()  # `cache` alone lets two threads make the first call


@cache
def _warn_of_missing_logprobs(server: str, model: str) -> None:
    """Report a server that sends no log-probabilities. The cache makes it happen only once."""
    where = f" at {server}" if server else ""
    observer().warning(
        f"There are no log-probabilities for the intent in the replies from {model}{where}, so its "
        "probabilities are unknown."
    )


def _call_with_timeout(call: Callable[[], Completion], seconds: float) -> Completion:
    """Call a provider on another thread, and give up after `seconds`.

    The HTTP libraries' own time-outs are for each read, so a trickling reply would pass them.
    """
    try:
        return background.start(call).result(seconds)
    except TimeoutError:
        cause = f"no reply came within {seconds:g} s"
        raise AttemptError("timeout", cause, maybe_billed=True, too_slow=True) from None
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
    if options.service in CHAT_SERVICES:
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
