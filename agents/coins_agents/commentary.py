"""A game told in the terminal, a line for each beat."""

from collections.abc import Sequence

from rich.text import Text

from coins_env import Order
from coins_env.board import ALIASES, PAINT
from coins_env.game import Game
from coins_env.intents import INTENT_NAMES
from coins_env.replay import Replay
from coins_env.text import printable

_ENDINGS = {
    "random_end": "the random end came",
    "beat_cap": "that is the limit",
    "deadline": "time ran out",
}


def opening(game: Game, names: Sequence[str]) -> Text:
    copper, cobalt = ((f"{ALIASES[s]} ({printable(names[s])})", PAINT[s]) for s in (0, 1))
    return Text.assemble(
        copper,
        " against ",
        cobalt,
        f", {game.config.variant}\n\n",
        (f"beat  {ALIASES[0]:<30}{ALIASES[1]:<30}    score", "bold"),
    )


def beat(game: Game, orders: Sequence[Order]) -> Text:
    """The beat just played, with a further line for each say."""
    view = game.view(0)
    pickups, thefts = view.pickup_history[0, game.beats - 1], view.theft_history[0, game.beats - 1]
    line = Text(f"{game.beats:>4}  ")
    for seat, order in enumerate(orders):
        haul = f"took {pickups[seat]}" if pickups[seat] else ""
        theft = f", {thefts[seat]} stolen" if thefts[seat] else ""
        cell = Text.assemble(
            (f"{INTENT_NAMES[order.intent]:<12}", PAINT[seat]), haul, (theft, "bold")
        )
        cell.pad_right(30 - len(cell))
        line += cell
    line.append("{:>4} : {}".format(*view.scores[0]))
    for seat, order in enumerate(orders):
        if order.say:
            line.append(f'\n      {ALIASES[seat]}: "{printable(order.say)}"', "italic")
    return line


def ending(replay: Replay) -> Text:
    results = replay["results"]
    text = Text(f"\nOver after {results['beats']} beats: {_ENDINGS[results['reason']]}.")
    text.append(f" The seed was {replay['seed']}.")
    for seat in (0, 1):
        text.append(f"\n{ALIASES[seat]} ({printable(results['names'][seat])})", PAINT[seat])
        text.append(f" scored {results['scores'][seat]:.0f}", "bold")
        text.append(
            f": took {results['pickups'][seat]} coins, {results['thefts'][seat]} of them stolen."
        )
    return text
