"""Telling the user what will be bought and why, and what was."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from coins_agents.llm import Tally
from coins_agents.llm.spending.budget import NotBought, Spending
from coins_agents.llm.spending.prices import money
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.storage.game_files import RELEASED, Key
from coins_benchmarks.study.paid_game import PaidGame, StudySeat
from coins_benchmarks.study.results import FinishedGames
from coins_env.support.text import counted


@dataclass
class _Item:
    """One entrant's part of the bill."""

    requests: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # games
    lack: NotBought | None = None
    each: float | None = None  # dollars a request


class Bill:
    """An upper bound on what these unfinished games will ask, but for second tries."""

    def __init__(
        self,
        games: Sequence[PaidGame],
        folder: StudyFolder,
        known: set[Key],
        results: FinishedGames,
    ) -> None:
        """`known` are those who had games in the folder before this run."""
        self._folder, self._known = folder, known
        self._items: dict[str, _Item] = defaultdict(_Item)
        players = {}
        for game in games:
            for number, seat in enumerate(game.seats):
                if left := game.decisions_left(seat):
                    item, players[seat.name] = self._items[seat.name], game.pairing[number]
                    item.requests += left
                    item.reasons[self._reason(game, seat)] += 1
                    item.lack = item.lack or seat.lacks
        for name, item in self._items.items():
            item.each = _usual_cost(item.lack, results.spent_by(players[name]))

    @property
    def games_at_once(self) -> int:
        return max(item.lack.max_in_flight for item in self._items.values() if item.lack)

    def most_left(self, games: Sequence[PaidGame]) -> tuple[int, float]:
        """The requests and dollars that these games may still take."""
        left = [(s.name, game.decisions_left(s)) for game in games for s in game.seats]
        dollars = sum(count * (self._items[name].each or 0) for name, count in left if count)
        return sum(count for _, count in left), dollars

    def __str__(self) -> str:
        items = self._items.values()
        line = f"Expect up to {counted(sum(item.requests for item in items), 'model request')}"
        if any(item.each is not None for item in items):
            line += f", about {money(sum(item.requests * (item.each or 0) for item in items))}"
            line += " for those with a price" * any(item.each is None for item in items)
        lines = [f"{line}. Second tries come on top, and games that go alike share replies."]
        for name, item in self._items.items():
            cost = "at no known price (give --price IN,OUT)"
            if item.each is not None:
                cost = f"about {money(item.requests * item.each)}"
            model = f" to {item.lack.model}" if item.lack else ""
            lines.append(f"  {name}: up to {item.requests:,}{model}, {cost}")
            lines += [f"    {counted(n, 'game')}: {why}" for why, n in item.reasons.most_common()]
            if item.lack and not item.lack.reusable:
                lines.append(
                    "    Its model function has no identity, so each new process buys its replies "
                    'again. To keep them, give load_policy(..., identity="my-model-v1").'
                )
        return "\n".join(lines)

    def _reason(self, game: PaidGame, seat: StudySeat) -> str:
        folder, names = self._folder, [each.name for each in game.seats]
        keys = folder.keys(*names)
        if game.is_repair:
            return "to repair an outage"
        players = sorted(zip(names, keys, strict=True), key=lambda each: each[0] != seat.name)
        if new := [name for name, _ in players if name not in folder.earlier.players]:
            return f"{new[0]!r} is new{self._twin_of(new[0])}"
        versions = [[each for each in self._known if each.name == key.name] for key in keys]
        seeds = range(game.seed, game.seed + 1)
        played = [(a, b) for a, b in product(*versions) if folder.files.holding((a, b), seeds)]
        if not played:
            return "not played yet"
        for name, key in players:
            was = {pair[keys.index(key)].identity for pair in played}
            if key.identity not in was and was != {RELEASED}:
                return f"{name!r} has changed (undo that to get its games back)"
        unknown = sorted({repr(s.name) for s in game.seats if s.entrant.identity is None})
        if not unknown:
            return "the stored game cannot be used, and its replies are not all in the folder"
        return (
            f"played again, since {' and '.join(unknown)} declared no identity, and new replies "
            "are needed; with an identity, the stored game would have stood"
        )

    def _twin_of(self, name: str) -> str:
        players = self._folder.manifest.players
        for other, player in players.items():
            alike = player.asks_model and player.identity == players[name].identity
            if alike and player.identity and self._folder.keys(other, other)[0] in self._known:
                return f" (it equals {other!r}, but each name has replies of its own)"
        return ""


def _usual_cost(lack: NotBought | None, so_far: Tally) -> float | None:
    """The higher of the estimate from a prompt's length, and the mean of what has been paid."""
    costs = [
        lack.dollars if lack else None,
        so_far.dollars / so_far.priced if so_far.priced else None,
    ]
    return max((cost for cost in costs if cost is not None), default=None)


def cost_of(spending: Spending) -> str:
    """Dollars, as far as they are known."""
    if spending.bought and spending.unpriced == spending.bought:
        return "an unknown price"
    return money(spending.dollars) + f" and {spending.unpriced:,} unpriced" * (
        spending.unpriced > 0
    )


def receipt(spending: Spending) -> str:
    replies = f"{spending.bought:,} {'reply' if spending.bought == 1 else 'replies'}"
    cached = f" ({spending.cached_tokens:,} cached)" * (spending.cached_tokens > 0)
    thought = f" ({spending.reasoning_tokens:,} reasoning)" * (spending.reasoning_tokens > 0)
    return (
        f"Bought {replies} in {counted(spending.requests, 'request')}, for {cost_of(spending)}: "
        f"{spending.input_tokens:,} tokens in{cached} and {spending.output_tokens:,} out{thought}. "
        f"Stored or shared replies saved {counted(spending.reused, 'request')}."
    )
