"""One decision by a model: ask, ask once more, and otherwise play the reciprocator's move."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from coins_agents.llm.attempt import Attempt, thinking_of
from coins_agents.llm.text.framing import Framing
from coins_env import Order, View
from coins_env.baselines import reciprocator
from coins_env.support.text import well_formed

THINKING_LIMIT = 2000  # characters in an `order` event; a transcript has all of it


class Turn:
    """Put `prompt` to the model and `take` the attempt, until it is `decided`.

    The prompt policy and TextEnv differ only in where the reply comes from.
    """

    def __init__(self, view: View, room: int, framing: Framing, strategy: str) -> None:
        self._view, self._room, self._framing, self._strategy = view, room, framing, strategy
        self.seen, self.luck = view.to_json(room), float(view.luck[room])
        self.prompt = framing.prompt(self.seen, strategy)
        self.tries: list[Attempt] = []

    @property
    def decided(self) -> bool:
        return bool(self.tries) and (len(self.tries) == 2 or not self.tries[0].deserves_another)

    def take(self, attempt: Attempt) -> None:
        self.tries.append(attempt)
        if not self.decided and attempt.error and attempt.error.failure == "invalid":
            self.prompt = self._framing.prompt(self.seen, self._strategy, attempt.error.cause)

    def order(self, attempts: Sequence[Attempt], with_thinking: bool = True) -> Order:
        """`attempts` go into its event: the tries, and any failures that were waited out."""
        last, entries = self.tries[-1], [attempt.to_json() for attempt in attempts]
        extra: dict[str, Any] = {"attempts": entries}
        if self._framing.name != "standard":
            extra["framing"] = self._framing.name
        if with_thinking and last.completion and (thinking := thinking_of(last.completion)):
            extra["thinking"] = _shortened(thinking)
        order = last.order and replace(last.order, source="llm" if len(entries) == 1 else "retry")
        order = order or fallback(self._view, self._room)
        return replace(order, latency_ms=sum(each["latencyMs"] for each in entries), extra=extra)


def fallback(view: View, room: int) -> Order:
    return Order(reciprocator(view)[room], "fallback")


def _shortened(thinking: str) -> str:
    """Its end is kept, since that is where a model makes up its mind."""
    cut = thinking if len(thinking) <= THINKING_LIMIT else f"…{thinking[1 - THINKING_LIMIT :]}"
    return well_formed(cut)
