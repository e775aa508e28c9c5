"""The two ways in which a prompt policy can meet a failure: stop the game, or always go on."""

from dataclasses import replace
from typing import Protocol

from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.provider import AttemptError
from coins_agents.llm.turn import Attempt
from coins_env import CoinsError
from coins_env.support.observer import observer
from coins_env.support.text import printable

# A run stops once this many new replies are cut off, if they are also this share of all.
MANY_CUT_OFFS = 4
CUT_OFF_SHARE = 0.2


class FailureHandler(Protocol):
    """Decides what a failure means for the game that a prompt policy is playing."""

    may_wait: bool  # whether the game can pause for a failing service

    def handle_error(self, error: CoinsError) -> None:
        """Raise or report an error that no request caused, such as a framing's."""

    def handle_bad_setup(self, error: CoinsError) -> None:
        """Raise or report the error that keeps the policy from connecting to its model."""

    def check_may_send(self) -> None:
        """Raise if earlier failures mean that no further request should be sent."""

    def count_reply(self, attempt: Attempt) -> None:
        """Take note of a reply that has just come from the model."""

    def handle_fallback(self, where: str, attempt: Attempt, error: AttemptError) -> None:
        """Raise or report the `error` of a decision's last attempt."""


class StopOnBadSetup:
    """Stops the game where the user can mend the cause, and reports other fallbacks once."""

    may_wait = True

    def __init__(self, options: ModelOptions) -> None:
        self._options = options
        self._has_replied = False
        self._replies = 0
        self._cut_offs = 0
        self._reported_causes: set[str] = set()

    def handle_error(self, error: CoinsError) -> None:
        raise error

    handle_bad_setup = handle_error

    def check_may_send(self) -> None:
        """Raise CoinsError if so many replies were cut off that more would be wasted."""
        if self._cut_offs >= max(MANY_CUT_OFFS, CUT_OFF_SHARE * self._replies):
            error = CoinsError(
                f"{self._cut_offs} of {self._replies} replies from {self._options.label} were cut "
                f"off at {self._options.max_tokens} tokens, thinking included: raise --max-tokens "
                "(in Python, max_tokens=), or lower --reasoning-effort."
            )
            self._replies = self._cut_offs = 0  # or a second run could never begin
            raise error

    def count_reply(self, attempt: Attempt) -> None:
        """Count a reply, and whether it was cut off."""
        self._has_replied = True
        self._replies += 1
        self._cut_offs += attempt.is_cut_off

    def handle_fallback(self, where: str, attempt: Attempt, error: AttemptError) -> None:
        """Raise if the user can mend the cause, and otherwise warn of each cause once."""
        if not attempt.completion:
            if error.fatal or (error.fix and not self._has_replied):
                raise unusable_model(self._options, error)
            error = replace(error, fix="")
        if error.cause not in self._reported_causes:  # the tally counts the rest
            self._reported_causes.add(error.cause)
            observer().warning(f"{where}: {error.explain()}")


class AlwaysFallBack:
    """Never stops or delays the game, as a host must. Its reports quote no server or prompt."""

    may_wait = False

    def __init__(self) -> None:
        self._permanent_error: AttemptError | None = None

    def handle_error(self, error: CoinsError) -> None:
        observer().warning(str(error))

    def handle_bad_setup(self, error: CoinsError) -> None:
        self.handle_error(error)
        self._permanent_error = AttemptError("refused", "the model is not set up", fatal=True)

    def check_may_send(self) -> None:
        if self._permanent_error:
            raise replace(self._permanent_error, sent=False, latency_ms=0)

    def count_reply(self, attempt: Attempt) -> None:
        pass

    def handle_fallback(self, where: str, attempt: Attempt, error: AttemptError) -> None:
        """Warn of the cause, and remember it if no later request can succeed."""
        observer().warning(f"{where}: {error.cause}.")
        if error.is_permanent:
            self._permanent_error = error


def unusable_model(options: ModelOptions, error: AttemptError) -> CoinsError:
    """Return the error that ends a run because its model cannot be reached or used."""
    unusable = CoinsError(f"Cannot use {options.label}: {printable(error.explain())}")
    unusable.__cause__ = error.__cause__
    return unusable
