"""The prompt policy: ask, ask once more, and otherwise play the reciprocator's move."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

from coins_agents import background
from coins_agents.llm import transcript
from coins_agents.llm.backend import AttemptError, ModelFunction
from coins_agents.llm.client import Attempt, Client
from coins_agents.llm.gate import log
from coins_agents.llm.options import ModelOptions
from coins_agents.llm.prompt import Observation, Prompt, compose
from coins_agents.llm.strategy import tidy_strategy
from coins_env import CoinsError, Order, Orders, Policy, View
from coins_env.baselines import reciprocator
from coins_env.support.files import AnyPath, check_writable
from coins_env.support.text import printable

# A local run sits out a rate limit, or its games would race to their ends on fallbacks.
LONGEST_PAUSE = 120.0


@dataclass(eq=False)
class PromptPolicy(Policy):
    """A model playing a written strategy. Any number of threads may share one.

    A broken setup, such as a bad key or an unknown model, raises CoinsError. If the policy is
    `hosted`, nothing raises: it falls back, and logs why.
    """

    strategy: str = field(repr=False)
    options: ModelOptions = field(default_factory=ModelOptions)
    _: KW_ONLY
    name: str = "prompt"
    function: ModelFunction | None = None  # asked in place of `options.model`
    transcript: AnyPath | None = None  # appended to
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # sent with each request
    hosted: bool = False

    waits = True  # see `run_beats`

    def __post_init__(self) -> None:
        self.strategy = tidy_strategy(self.strategy)
        if self.transcript:
            check_writable(self.transcript)
        self._causes_logged: set[str] = set()
        self._client: Client | None = None
        patience = self.options.request_timeout if self.hosted else LONGEST_PAUSE
        try:
            self._client = Client(self.options, self.function, self.headers, patience)
        except CoinsError as error:
            if not self.hosted:
                raise
            log.error("%s", error)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Connect anew, with the keys of the process that this has arrived in."""
        vars(self).update(state)
        self.__post_init__()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it holds nothing of any game

    def __call__(self, view: View) -> Orders:
        decide = partial(self._decide, view)
        return Orders.of(background.for_each(decide, len(view), self.options.max_in_flight))

    def _decide(self, view: View, room: int) -> Order:
        seen = view.to_json(room)
        prompt = compose(seen, self.strategy)
        attempts = [self._attempt(prompt, seen, 1)]
        if (error := attempts[0].error) and not error.fatal:
            again = prompt.with_hint(error.cause) if error.failure == "invalid" else prompt
            attempts.append(self._attempt(again, seen, 2))
        last = attempts[-1]
        if last.error:
            self._give_up(seen, last.error)
        order = last.order and replace(last.order, source="llm" if len(attempts) == 1 else "retry")
        return replace(
            order or Order(reciprocator(view)[room], "fallback"),
            latency_ms=sum(attempt.latency_ms for attempt in attempts),
            extra={"attempts": [attempt.to_json() for attempt in attempts]},
        )

    def _attempt(self, prompt: Prompt, seen: Observation, number: int) -> Attempt:
        if self._client is None:
            error = AttemptError("refused", "the model is not set up", fatal=True)
            return Attempt(prompt, error=error, sent=False)
        attempt = self._client.attempt(prompt)
        if self.transcript:
            transcript.append(self.transcript, self.name, seen, number, attempt)
        return attempt

    def _give_up(self, seen: Observation, error: AttemptError) -> None:
        """Stop the game if the setup is at fault; otherwise log the fallback."""
        where = f"{seen['alias']} fell back in beat {seen['beat']}"
        if self.hosted:
            log.warning("%s: %s.", where, error.cause)
        elif error.fatal or (error.fix and self._client and not self._client.has_answered):
            model = self.options.model or "the model"
            raise CoinsError(f"Cannot use {model}: {error.explain()}") from error.__cause__
        elif error.cause not in self._causes_logged:  # the tally counts the rest
            self._causes_logged.add(error.cause)
            log.warning("%s: %s", where, printable(replace(error, fix="").explain()))
