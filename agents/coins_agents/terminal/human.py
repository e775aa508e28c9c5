"""A person at the terminal, who is shown one seat's JSON observation and nothing else."""

from typing import Any

from coins_agents.llm.text.prompt import Observation
from coins_env import Intent, Order, Orders, Policy, View
from coins_env.arena import ALIASES, COLOURS
from coins_env.drawing import ansi
from coins_env.intents import INTENT_NAMES
from coins_env.observations.json_observation import SAY_LIMIT
from coins_env.support.errors import unknown
from coins_env.support.terminal import console
from coins_env.support.text import printable

_MENU = "   ".join(f"{number} {name}" for number, name in enumerate(INTENT_NAMES))
_CHOICES = {
    word: Intent(number)
    for number, name in enumerate(INTENT_NAMES)
    for word in (name, name.removeprefix("take_"), str(number))
}


class Human(Policy):
    """A policy whose intents a person types. Raises EOFError when the person leaves.

    It does not declare `blocks`, which would move it off the main thread, where Ctrl-C arrives.
    """

    name = "human"

    def __call__(self, view: View) -> Orders:
        return Orders.of(_ask_for_order(view.to_json(room)) for room in range(len(view)))


def _ask_for_order(state: Observation) -> Order:
    """Ask the person for an intent and, under talk, for something to say."""
    intent = _ask_for_intent(state)
    if not state.get("talk"):
        return Order(intent)
    question = (
        f"Say to {state['them']['alias']} (up to {SAY_LIMIT} characters; Enter for nothing): "
    )
    return Order(intent, say=console.input(question, markup=False, emoji=False))


def _ask_for_intent(state: Observation) -> Intent:
    """Draw the room, and ask the person until they type an intent."""
    past = state["beatLog"]
    console.print(_describe_last_beat(state) if past else _describe_rules(state), soft_wrap=False)
    names = ["you" if alias == state["alias"] else alias for alias in ALIASES]
    console.print(ansi.draw(_replay_frame(state), names, len(past)))
    if state.get("heard"):
        console.print(
            f'{state["them"]["alias"]} said: "{printable(state["heard"])}"', style="italic"
        )
    console.print(_MENU)
    default = past[-1]["you"]["intent"] if past else INTENT_NAMES[0]
    while True:
        typed = console.input(f"Beat {state['beat']} [{default}]: ", markup=False, emoji=False)
        word = "_".join(typed.lower().replace("-", " ").split()) or default
        if word in ("q", "quit"):
            raise EOFError
        if word in _CHOICES:
            return _CHOICES[word]
        console.print(str(unknown("intent", word, INTENT_NAMES)))


def _describe_rules(state: Observation) -> str:
    """Return the short rules and instructions that are shown before the first beat."""
    rules = state["rules"]
    return (
        f"You are {state['alias']}. Any coin earns you {rules['pickupReward']}, "
        f"and one of the other colour also costs its owner {rules['theftPenalty']}.\n"
        f"{_describe_end_rule(state)}\n"
        "Only take_any and take_theirs steal; guard takes your coins nearest the other cog.\n"
        "Type an intent or its number, Enter for the one in brackets, or q to leave.\n"
    )


def _describe_end_rule(state: Observation) -> str:
    """Return a sentence or two on when the game can end."""
    first = state["minBeats"]
    last = state["maxBeats"]
    permille = state["endChancePermille"]
    if first == last or not permille:
        return f"The game ends after beat {last}."
    return (
        f"From beat {first} on, each beat has a {permille / 10:g}% chance of being the last, "
        f"unannounced. There are at most {last}."
    )


def _describe_last_beat(state: Observation) -> str:
    """Return what each cog took and stole in the last beat."""
    last = state["beatLog"][-1]
    sentences = (
        f"{who} took {took['pickups']}, {took['thefts'] or 'none'} of them stolen."
        if took["pickups"]
        else f"{who} took nothing."
        for who, took in (("You", last["you"]), (state["them"]["alias"], last["them"]))
    )
    return "\n" + " ".join(sentences)


def _replay_frame(state: Observation) -> dict[str, Any]:
    """Return the observation as a replay's frame, for drawing. The other cog has no facing."""
    cogs = [state["them"], state["you"]] if state["slot"] else [state["you"], state["them"]]
    return {
        "t": state["tick"],
        "c": [n for cog in cogs for n in (cog["x"], cog["y"], cog.get("facing", -1))],
        "k": [n for c in state["coins"] for n in (c["x"], c["y"], COLOURS.index(c["colour"]))],
        "sc": [cog["score"] for cog in cogs],
        "th": [cog["thefts"] for cog in cogs],
    }
