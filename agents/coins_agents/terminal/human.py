"""A person at the terminal, who is shown one seat's JSON observation and nothing else."""

from typing import Any

from coins_agents.llm.text.prompt import Observation
from coins_env import Intent, Order, Orders, Policy, View
from coins_env.arena import ALIASES, COLOURS
from coins_env.drawing import ansi
from coins_env.intents import INTENT_NAMES
from coins_env.support.errors import unknown
from coins_env.support.terminal import console

_MENU = "   ".join(f"{number} {name}" for number, name in enumerate(INTENT_NAMES))
_CHOICES = {
    word: Intent(number)
    for number, name in enumerate(INTENT_NAMES)
    for word in (name, name.removeprefix("take_"), str(number))
}


class Human(Policy):
    """Raises EOFError when the person leaves."""

    name = "human"

    def __call__(self, view: View) -> Orders:
        return Orders.of(Order(_choose(view.to_json(room))) for room in range(len(view)))


def _choose(seen: Observation) -> Intent:
    past = seen["beatLog"]
    console.print(_last_beat(seen) if past else _welcome(seen), soft_wrap=False)
    names = ["you" if alias == seen["alias"] else alias for alias in ALIASES]
    console.print(ansi.draw(_frame(seen), names, len(past)))
    console.print(_MENU)
    usual = past[-1]["you"]["intent"] if past else INTENT_NAMES[0]
    while True:
        typed = console.input(f"Beat {seen['beat']} [{usual}]: ", markup=False, emoji=False)
        word = "_".join(typed.lower().replace("-", " ").split()) or usual
        if word in ("q", "quit"):
            raise EOFError
        if word in _CHOICES:
            return _CHOICES[word]
        console.print(str(unknown("intent", word, INTENT_NAMES)))


def _welcome(seen: Observation) -> str:
    rules = seen["rules"]
    return (
        f"You are {seen['alias']}. Any coin earns you {rules['pickupReward']}, "
        f"and one of the other colour also costs its owner {rules['theftPenalty']}.\n"
        f"{_ending(seen)}\n"
        "Only take_any and take_theirs steal; guard takes your coins nearest the other cog.\n"
        "Type an intent or its number, Enter for the one in brackets, or q to leave.\n"
    )


def _ending(seen: Observation) -> str:
    first, last, permille = seen["minBeats"], seen["maxBeats"], seen["endChancePermille"]
    if first == last or not permille:
        return f"The game ends after beat {last}."
    return (
        f"From beat {first} on, each beat has a {permille / 10:g}% chance of being the last, "
        f"unannounced. There are at most {last}."
    )


def _last_beat(seen: Observation) -> str:
    last = seen["beatLog"][-1]
    hauls = (
        f"{who} took {haul['pickups']}, {haul['thefts'] or 'none'} of them stolen."
        if haul["pickups"]
        else f"{who} took nothing."
        for who, haul in (("You", last["you"]), (seen["them"]["alias"], last["them"]))
    )
    return "\n" + " ".join(hauls)


def _frame(seen: Observation) -> dict[str, Any]:
    """The replay frame, as far as this seat knows it."""
    cogs = [seen["you"], seen["them"]][:: -1 if seen["slot"] else 1]
    return {
        "t": seen["tick"],
        "c": [n for cog in cogs for n in (cog["x"], cog["y"], cog.get("facing", -1))],
        "k": [n for c in seen["coins"] for n in (c["x"], c["y"], COLOURS.index(c["colour"]))],
        "sc": [cog["score"] for cog in cogs],
        "th": [cog["thefts"] for cog in cogs],
    }
