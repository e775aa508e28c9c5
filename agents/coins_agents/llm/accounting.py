"""Counting who made a seat's decisions, the model or the fallback, and what they cost."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from coins_env.replays.replay import Replay


class Decision(TypedDict):
    """One decision that was put to a model, as a study stores it."""

    policy: str
    seat: int
    beat: int
    source: str
    attempts: list[dict[str, Any]]  # as in an `order` event, with the fields of `stored_attempt`


@dataclass(frozen=True)
class Tally:
    """Counts of the decisions that were put to a model. Tallies add up: `sum(many, Tally())`."""

    first_try: int = 0
    retried: int = 0  # valid on the second try
    fallbacks: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # failed attempts, by kind
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    latency_ms: int = 0  # of all requests together
    cached_tokens: int = 0  # among the input tokens
    reasoning_tokens: int = 0  # among the output tokens
    dollars: float = 0.0
    priced: int = 0  # the replies that `dollars` covers: those with a price and a count of tokens
    # In a study, of the requests that failed before these replies came:
    timeouts: int = 0
    lost_dollars: float = 0.0  # as far as the service counted them

    @classmethod
    def of(cls, decisions: Iterable[Mapping[str, Any]]) -> "Tally":
        """Return the tally of `order` events, or of anything with their `source` and `attempts`."""
        orders = list(decisions)
        sources = Counter(order["source"] for order in orders)
        attempts = [attempt for order in orders for attempt in order.get("attempts", ())]
        return cls(
            first_try=sources["llm"],
            retried=sources["retry"],
            fallbacks=sources["fallback"],
            failures=Counter(attempt["failure"] for attempt in attempts if attempt["failure"]),
            requests=sum(attempt.get("sent", True) for attempt in attempts),
            input_tokens=sum(attempt["inputTokens"] for attempt in attempts),
            output_tokens=sum(attempt["outputTokens"] for attempt in attempts),
            latency_ms=sum(attempt["latencyMs"] for attempt in attempts),
            cached_tokens=sum(attempt.get("cachedTokens", 0) for attempt in attempts),
            reasoning_tokens=sum(attempt.get("reasoningTokens", 0) for attempt in attempts),
            dollars=sum(attempt.get("dollars", 0.0) for attempt in attempts),
            priced=sum("dollars" in attempt for attempt in attempts),
            timeouts=sum(attempt.get("timeouts", 0) for attempt in attempts),
            lost_dollars=sum(attempt.get("lostDollars", 0.0) for attempt in attempts),
        )

    @property
    def own(self) -> int:
        """The decisions that the model itself made."""
        return self.first_try + self.retried

    @property
    def decisions(self) -> int:
        """The decisions that were put to the model, fallbacks included."""
        return self.own + self.fallbacks

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def tally(replay: Replay, seat: int) -> Tally:
    """Count who made a seat's decisions in a replay, and what they cost.

    The original game's replays have no `attempts`, so they give the first three counts alone.
    """
    return Tally.of(e for e in replay["events"] if e["k"] == "order" and e["seat"] == seat)
