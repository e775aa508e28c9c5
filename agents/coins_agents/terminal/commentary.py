"""A game told in the terminal, a line for each beat."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from coins_agents.llm import Tally, tally
from coins_agents.llm.spending.prices import money
from coins_env import Order
from coins_env.arena import ALIASES, PAINT
from coins_env.drawing.look import ENDINGS
from coins_env.intents import INTENT_NAMES
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.support.text import printable

_ADVICE = {
    "invalid": "Against invalid replies, see --transcript, --lenient and --reply-schema.",
    "timeout": "A slow model needs a longer --request-timeout.",
    "throttled": "To stay within a quota, set --requests-per-minute.",
    "error": "To wait for a failing service instead of falling back, set --patience.",
}


def heading(game: Game, names: Sequence[str]) -> Text:
    """Return the lines printed before a game: who plays whom, and the heads of the columns."""
    return Text.assemble(
        _seat_name(0, names),
        " against ",
        _seat_name(1, names),
        f", {game.config.variant}{', with talk' if game.config.talk else ''}\n\n",
        (f"beat  {ALIASES[0]:<30}{ALIASES[1]:<30}    score", "bold"),
    )


def describe_beat(game: Game, orders: Sequence[Order]) -> Text:
    """Return a line about the beat just played, and one more for each fallback and say."""
    view = game.view(0)
    pickups = view.pickup_history[0, game.beats - 1]
    thefts = view.theft_history[0, game.beats - 1]
    line = Text(f"{game.beats:>4}  ")
    for seat, order in enumerate(orders):
        took = f"took {pickups[seat]}" if pickups[seat] else ""
        theft = f", {thefts[seat]} stolen" if thefts[seat] else ""
        cell = Text.assemble(
            (f"{INTENT_NAMES[order.intent]:<12}", PAINT[seat]), took, (theft, "bold")
        )
        cell.pad_right(30 - len(cell))
        line += cell
    line.append("{:>4} : {}".format(*view.scores[0]))
    for seat, order in enumerate(orders):
        if order.source == "fallback":
            failures = ", then ".join(each["failure"] for each in order.extra.get("attempts", ()))
            line.append(f"\n      {ALIASES[seat]} fell back: {failures}", "yellow")
        if order.say:
            line.append(f'\n      {ALIASES[seat]}: "{printable(order.say)}"', "italic")
    return line


def describe_ending(replay: Replay, left_early: bool) -> Text:
    """Return the lines printed after a game: why it ended, its seed, and each seat's totals."""
    results = replay["results"]
    why = "you stopped it" if left_early else ENDINGS[results["reason"]].lower()
    text = Text(f"\nOver after beat {results['beats']}: {why}.")
    text.append(f" The seed was {replay['seed']}.")
    for seat in (0, 1):
        text += Text("\n") + _seat_name(seat, results["names"])
        text.append(f" scored {results['scores'][seat]:.0f}", "bold")
        text.append(f": took {results['pickups'][seat]}, {results['thefts'][seat]} of them stolen.")
    return text


def model_summaries(replay: Replay) -> Iterator[Text]:
    """Yield, for each seat that a model played, how many moves it made itself and at what cost."""
    for seat in (0, 1):
        count = tally(replay, seat)
        if not count.decisions:
            continue
        unasked = replay["beats"] - count.decisions  # as when a hosted seat's player is away
        text = Text.assemble(
            _seat_name(seat, replay["policyNames"]),
            (f": the model made {count.own} of {count.decisions} decisions", "bold"),
            f", {count.retried} on a second try" if count.retried else "",
            (f"; {count.fallbacks} fell back to reciprocator" if count.fallbacks else "", "yellow"),
            f"; {unasked} more were not put to it" if unasked else "",
            f".\n  Requests: {count.requests}",
            f", {count.latency_ms / max(count.requests, 1) / 1000:.2f} s each.",
        )
        if count.input_tokens:
            text.append(_describe_usage(count))
        if count.failures:
            kinds = [f"{times} {kind}" for kind, times in count.failures.most_common()]
            text.append(f" Failed: {', '.join(kinds)}.")
        yield text


def advice_on_fallbacks(replay: Replay) -> list[Text]:
    """Return hints at the flags of `coins play` that could have prevented a game's fallbacks."""
    counts = [tally(replay, seat) for seat in (0, 1)]
    kinds = {kind for count in counts if count.fallbacks for kind in count.failures}
    attempts = (each for event in replay["events"] for each in event.get("attempts", ()))
    cut_offs = sum("cutOff" in attempt for attempt in attempts)
    if cut_offs and cut_offs == sum(count.failures["invalid"] for count in counts):
        kinds.discard("invalid")  # the length limit explains them all
    hints = [hint for kind, hint in _ADVICE.items() if kind in kinds]
    if cut_offs:
        hints.append(f"Replies cut off by the length limit: {cut_offs}. Raise --max-tokens.")
    return [Text(hint) for hint in hints]


def _describe_usage(count: Tally) -> str:
    """Return a sentence on the tokens that a model used, and one on their cost if it is known."""
    cached = f" ({count.cached_tokens:,} cached)" if count.cached_tokens else ""
    thought = f" ({count.reasoning_tokens:,} reasoning)" if count.reasoning_tokens else ""
    cost = f" Cost: {money(count.dollars)}." if count.priced else ""
    return (
        f" Tokens: {count.input_tokens:,} in{cached}, {count.output_tokens:,} out{thought}.{cost}"
    )


def _seat_name(seat: int, names: Sequence[str]) -> Text:
    """Return "Alias (policy name)" in the seat's colour."""
    return Text(f"{ALIASES[seat]} ({printable(names[seat])})", PAINT[seat])
