"""What a run is about to buy, and what it has bought, in words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from coins_agents.llm import Tally
from coins_agents.llm.sources import ReplyNotCached
from coins_agents.llm.spending.budget import Spending
from coins_agents.llm.spending.prices import money
from coins_benchmarks.study.paid_game import PaidGame, StudySeat
from coins_env.support.text import counted


@dataclass
class _EntrantEstimate:
    """One entrant's part of an estimate."""

    requests: int = 0
    games_by_reason: Counter[str] = field(default_factory=Counter)
    sample: ReplyNotCached | None = None  # a request that it needs next
    dollars_a_request: float | None = None

    def describe(self, name: str) -> list[str]:
        """Return the lines about this entrant."""
        model = f" to {self.sample.client.options.label}" if self.sample else ""
        cost = "at no known price (give --price IN,OUT)"
        if self.dollars_a_request is not None:
            cost = f"about {money(self.requests * self.dollars_a_request)}"
        lines = [f"  {name}: up to {counted(self.requests, 'request')}{model}, {cost}"]
        for reason, games in self.games_by_reason.most_common():
            lines.append(f"    {counted(games, 'game')}: {reason}")
        if self.sample and not self.sample.request.is_reusable:
            lines.append(
                "    Its model function has no identity, so each new process buys its replies "
                'again. To keep them, give load_policy(..., identity="my-model-v1").'
            )
        return lines


class CostEstimate:
    """An upper bound on what some unfinished games will ask, but for second tries."""

    def __init__(
        self,
        games: Sequence[PaidGame],
        explain: Callable[[PaidGame, StudySeat], str],
        bought: Mapping[str, Tally],
    ) -> None:
        """`explain` says why a seat has replies to buy. `bought` is each entrant's so far."""
        self._entrants: dict[str, _EntrantEstimate] = defaultdict(_EntrantEstimate)
        for game in games:
            for seat in filter(game.decisions_left, game.seats):
                entrant = self._entrants[seat.name]
                entrant.requests += game.decisions_left(seat)
                entrant.games_by_reason[explain(game, seat)] += 1
                entrant.sample = entrant.sample or seat.missing_reply
        for name, entrant in self._entrants.items():
            entrant.dollars_a_request = _usual_cost(entrant.sample, bought.get(name, Tally()))

    @property
    def max_in_flight(self) -> int:
        """The most requests at once that any of the models allows."""
        samples = (entrant.sample for entrant in self._entrants.values() if entrant.sample)
        return max(sample.client.options.max_in_flight for sample in samples)

    def needs_of(self, games: Sequence[PaidGame]) -> tuple[int, float]:
        """Return the requests and the dollars that these games may still take."""
        requests = 0
        dollars = 0.0
        for game in games:
            for seat in filter(game.decisions_left, game.seats):
                left = game.decisions_left(seat)
                requests += left
                dollars += left * (self._entrants[seat.name].dollars_a_request or 0)
        return requests, dollars

    def __str__(self) -> str:
        entrants = self._entrants.values()
        costs = [
            e.requests * e.dollars_a_request for e in entrants if e.dollars_a_request is not None
        ]
        total = f"Expect up to {counted(sum(e.requests for e in entrants), 'model request')}"
        if costs:
            total += f", about {money(sum(costs))}"
        if 0 < len(costs) < len(entrants):
            total += " for those with a price"
        lines = [f"{total}. Second tries come on top, and games that go alike share replies."]
        for name, entrant in self._entrants.items():
            lines += entrant.describe(name)
        return "\n".join(lines)


def _usual_cost(sample: ReplyNotCached | None, so_far: Tally) -> float | None:
    """Return the dollars to expect for a request, or None if no price is known.

    It is the higher of the estimate from a prompt's length, and the mean of what has been paid.
    """
    costs = []
    if sample and sample.client.price:
        costs.append(sample.client.price.estimate(sample.request.question.prompt))
    if so_far.priced:
        costs.append(so_far.dollars / so_far.priced)
    return max(costs, default=None)


def describe_cost(spending: Spending) -> str:
    """Return the dollars spent as text, as far as they are known."""
    if not spending.unpriced:
        return money(spending.dollars)
    if spending.unpriced == spending.bought and not spending.dollars:
        return "an unknown price"
    return f"{money(spending.dollars)} and {spending.unpriced:,} unpriced"


def receipt(spending: Spending) -> str:
    """Return the sentences that tell what a run has bought."""
    cached = f" ({spending.cached_tokens:,} cached)" if spending.cached_tokens else ""
    reasoning = f" ({spending.reasoning_tokens:,} reasoning)" if spending.reasoning_tokens else ""
    text = (
        f"Bought {counted(spending.bought, 'reply', 'replies')} in "
        f"{counted(spending.requests, 'request')}, for {describe_cost(spending)}: "
        f"{spending.input_tokens:,} tokens in{cached} and {spending.output_tokens:,} out"
        f"{reasoning}. Stored or shared replies saved {counted(spending.reused, 'request')}."
    )
    if spending.lost_dollars:
        text += f" Of the cost, {money(spending.lost_dollars)} went on replies that broke off."
    return text
