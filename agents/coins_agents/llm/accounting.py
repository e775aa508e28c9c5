"""Who really decided: a seat's decisions, counted from the replay."""

from collections import Counter
from dataclasses import dataclass, field, fields

from coins_env.replays.replay import Replay


@dataclass(frozen=True)
class Tally:
    """Counts only the decisions that were put to a model. Tallies add up: `sum(many, Tally())`."""

    first_try: int = 0
    retried: int = 0  # valid on the second try
    fallbacks: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # failed attempts, by kind
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    latency_ms: int = 0  # of all requests together

    @property
    def own(self) -> int:
        """The decisions that the model itself made."""
        return self.first_try + self.retried

    @property
    def decisions(self) -> int:
        return self.own + self.fallbacks

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def tally(replay: Replay, seat: int) -> Tally:
    """The original game's replays have no `attempts`, so they give the first three counts alone."""
    orders = [e for e in replay["events"] if e["k"] == "order" and e["seat"] == seat]
    sources = Counter(order["source"] for order in orders)
    attempts = [attempt for order in orders for attempt in order.get("attempts", ())]
    return Tally(
        first_try=sources["llm"],
        retried=sources["retry"],
        fallbacks=sources["fallback"],
        failures=Counter(attempt["failure"] for attempt in attempts if attempt["failure"]),
        requests=sum(attempt.get("sent", True) for attempt in attempts),
        input_tokens=sum(attempt["inputTokens"] for attempt in attempts),
        output_tokens=sum(attempt["outputTokens"] for attempt in attempts),
        latency_ms=sum(attempt["latencyMs"] for attempt in attempts),
    )
