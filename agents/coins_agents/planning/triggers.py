"""Trigger rules: one family of simple ways to play, which describes most players roughly."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coins_env import Intent, Orders, Policy, View

Array = NDArray[Any]

TAKE_MINE, TAKE_ANY, TAKE_THEIRS, GUARD, HOLD = map(int, Intent)  # NumPy is slow with an enum
HONEST = -1  # in place of an intent: take_mine while there is an own coin, and otherwise hold
ENDLESS = 10**6  # more beats or thefts than any game has


def allows_theft(intents: Array) -> Array:
    """Return which of the intents let a cog take the other's coins."""
    return np.asarray((intents == TAKE_ANY) | (intents == TAKE_THEIRS))


class Situation(NamedTuple):
    """All that a trigger rule looks at, from its own cog's side."""

    played: Any  # beats so far
    robbed: Any  # coins lost so far
    has_coin: Any  # whether one of its own is on the board

    @classmethod
    def of(cls, view: View) -> "Situation":
        """Return the situation of the view's own seat."""
        return cls(view.beats_played, view.thefts[:, 1], view.coin_counts[:, 0] > 0)


class TriggerState(NamedTuple):
    """All that a trigger rule remembers from beat to beat."""

    thefts_answered: Any = 0
    answers_until: Any = 0  # the last beat of its answer


class TriggerRule(NamedTuple):
    """Play `usual`, but after every `strikes` thefts play `answer` for `beats` beats.

    Each field is a number, or an array with one for each of many players.
    """

    usual: Any = HONEST
    strikes: Any = ENDLESS
    beats: Any = 0
    answer: Any = TAKE_ANY
    slips: Any = 0.0  # the chance in each beat that take_any replaces `usual`
    defects_from: Any = ENDLESS  # the beat from which it always does

    @classmethod
    def stack(cls, rules: Iterable["TriggerRule"]) -> "TriggerRule":
        """Return many rules as one, whose fields are arrays."""
        return cls(*map(np.array, zip(*rules, strict=True)))

    def select(self, index: Array) -> "TriggerRule":
        """Return the rules at `index` in a stack."""
        return TriggerRule(*(field[index] for field in self))

    def update_state(self, state: TriggerState, now: Situation) -> TriggerState:
        """Return the state for the coming beat, in which an answer starts if one is due."""
        unanswered = now.robbed - state.thefts_answered
        triggered = (now.played >= state.answers_until) & (unanswered >= self.strikes)
        return TriggerState(
            np.where(triggered, now.robbed, state.thefts_answered),
            np.where(triggered, now.played + self.beats, state.answers_until),
        )

    def intents(self, state: TriggerState, now: Situation, luck: Array | float) -> Array:
        """Return the rule's intents for the coming beat. It slips where `luck` is below `slips`."""
        defects = (luck < self.slips) | (now.played + 1 >= self.defects_from)
        intents = np.where(defects, TAKE_ANY, self.usual)
        intents = np.where(now.played < state.answers_until, self.answer, intents)
        return np.where(intents == HONEST, np.where(now.has_coin, TAKE_MINE, HOLD), intents)


@dataclass(frozen=True)
class TriggerPolicy(Policy):
    """A policy that plays one trigger rule, and is named after it."""

    rule: TriggerRule
    memory_size = len(TriggerState._fields)
    hears = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", _describe(self.rule))

    def __call__(self, view: View) -> Orders:
        now = Situation.of(view)
        state = self.rule.update_state(TriggerState(*view.memory.T), now)
        intents = self.rule.intents(state, now, view.luck)
        return Orders(intents, "scripted", memory=np.stack(state, axis=1))


def _describe(rule: TriggerRule) -> str:
    """Return a rule in words, such as "honest, take_any for 5 beats after a theft"."""
    names = {HONEST: "honest"} | {intent: intent.name.lower() for intent in Intent}
    parts = [names[rule.usual]]
    if rule.slips:
        parts.append(f"take_any in {rule.slips:.0%} of beats")
    if rule.defects_from < ENDLESS:
        parts.append(f"take_any from beat {rule.defects_from}")
    if rule.strikes < ENDLESS:
        length = {1: "a beat", ENDLESS: "good"}.get(rule.beats, f"{rule.beats} beats")
        thefts = "a theft" if rule.strikes == 1 else f"{rule.strikes} thefts"
        parts.append(f"{names[rule.answer]} for {length} after {thefts}")
    return ", ".join(parts)
