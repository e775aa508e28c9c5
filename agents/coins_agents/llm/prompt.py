"""What a model is told. It is made from the JSON observation and the strategy, and nothing else.

What changes least comes first, for the sake of servers' prompt caches: the system text is the same
for both seats all game, and the history only grows at its end.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from coins_env.policy import NOTES_LIMIT, SAY_LIMIT

Observation = Mapping[str, Any]

_SYSTEM = """\
You steer one of two cogs in Coins, a game played on an open floor of {side} by {side} cells. \
Each cog owns a colour, copper or cobalt, and the coins on the floor come in those two colours.

Points
- Any coin that you pick up earns you {pickupReward}.
- Picking up a coin of the other cog's colour is a theft: it also costs that cog {theftPenalty}. \
Its thefts cost you the same. Scores can fall below zero.

Time
- A beat lasts {ticksPerBeat} ticks. A cog walks one cell north, east, south or west every \
{stepCooldownTicks} ticks.
- Every {coinSpawnIntervalTicks} ticks a coin of random colour appears, unless the floor already \
holds {coinCap} or more.
- {ending}

Before each beat both cogs choose an intent in secret, and follow it for the whole beat:
- take_mine: collect your own coins, nearest first.
- take_any: collect coins of either colour, nearest first.
- take_theirs: collect the other cog's coins, or your own while it has none.
- guard: collect your own coins, starting with the one nearest to the other cog.
- hold: stand still.
Only take_any and take_theirs can steal. Under the rest your cog walks round the other's coins.

The other cog sees where you stand, your score, your pickups and your thefts. It never sees your \
intent or anything that you write.

Answer with one JSON object. Start with {{ and use no code fence. Its keys:
- "intent": one of the five names above. Required.
- "say": a remark for the spectators, at most {say} characters. Optional.
- "notes": at most {notes} characters, shown to you in the next beat only. You have no other \
memory. Optional."""

_USER = """\
You are {alias} and own the {colour} coins. The other cog is {them[alias]}.

{history}

Now, before beat {beat}, with cells as (x,y):
You: {standing[0]}
{them[alias]}: {standing[1]}
Your coins: {floor[0]}
Its coins: {floor[1]}

Your notes from the last beat: {kept}

Your owner's strategy, which you are to follow:
{strategy}

Give your JSON object for beat {beat}."""

_HISTORY = "Past beats (beat, your intent, then yours/its: pickups, thefts among them, score):"
_PAST_BEAT = (
    "{beat} {you[intent]} took {you[pickups]}/{them[pickups]} "
    "stole {you[thefts]}/{them[thefts]} score {score[0]}/{score[1]}"
)
_STANDING = "at ({x},{y}), score {score}, pickups {pickups}, thefts {thefts}"
_HINT = """

Your first answer could not be used: {problem}. Send only a JSON object, starting with {{, whose \
"intent" is take_mine, take_any, take_theirs, guard or hold."""


class Prompt(NamedTuple):
    system: str
    user: str

    def with_hint(self, problem: str) -> "Prompt":
        """The prompt for a second try, after a reply with this problem."""
        return Prompt(self.system, self.user + _HINT.format(problem=problem))


def compose(observation: Observation, strategy: str) -> Prompt:
    return Prompt(_system(observation), _user(observation, strategy))


def _system(seen: Observation) -> str:
    return _SYSTEM.format(
        **seen["rules"],
        ticksPerBeat=seen["ticksPerBeat"],
        side=seen["room"]["interior"][2],
        ending=describe_ending(seen),
        say=SAY_LIMIT,
        notes=NOTES_LIMIT,
    )


def describe_ending(seen: Observation) -> str:
    first, last, permille = seen["minBeats"], seen["maxBeats"], seen["endChancePermille"]
    if first == last or not permille:
        return f"The game ends after beat {last}."
    return (
        f"From beat {first} on, each beat has a {permille / 10:g}% chance of being the last, "
        f"unannounced. There are at most {last}."
    )


def _user(seen: Observation, strategy: str) -> str:
    def cells(colour: str) -> str:
        coins = (coin for coin in seen["coins"] if coin["colour"] == colour)
        return " ".join("({x},{y})".format(**coin) for coin in coins) or "none"

    past = [_PAST_BEAT.format(**entry) for entry in seen["beatLog"]]
    return _USER.format(
        **seen,
        history="\n".join([_HISTORY, *past]) if past else "No beat has been played yet.",
        standing=[_STANDING.format(**seen[cog]) for cog in ("you", "them")],
        floor=[cells(seen["colour"]), cells(seen["them"]["colour"])],
        # Quoted, so that a model's notes cannot pass for a further section of the prompt.
        kept=json.dumps(seen["notes"], ensure_ascii=False) if seen["notes"] else "none",
        strategy=strategy,
    )
