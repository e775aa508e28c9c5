"""One family of simple ways to play, wide enough to describe most players roughly."""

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
    hostile: Array = (intents == TAKE_ANY) | (intents == TAKE_THEIRS)
    return hostile


class Situation(NamedTuple):
    """All that a habit looks at."""

    played: Any  # beats so far
    robbed: Any  # coins lost so far
    has_coin: Any  # whether one of its own is on the board

    @classmethod
    def of(cls, view: View) -> "Situation":
        return cls(view.beats_played, view.thefts[:, 1], view.coin_counts[:, 0] > 0)


class TriggerState(NamedTuple):
    """All that a habit remembers."""

    settled: Any = 0  # the thefts that it has answered
    until: Any = 0  # the last beat of its answer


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
    def stack(cls, habits: Iterable["TriggerRule"]) -> "TriggerRule":
        return cls(*map(np.array, zip(*habits, strict=True)))

    def select(self, index: Array) -> "TriggerRule":
        return TriggerRule(*(field[index] for field in self))

    def update_state(self, grudge: TriggerState, now: Situation) -> TriggerState:
        """The grudge with which it goes into the coming beat."""
        due = (now.played >= grudge.until) & (now.robbed - grudge.settled >= self.strikes)
        until = np.where(due, now.played + self.beats, grudge.until)
        return TriggerState(np.where(due, now.robbed, grudge.settled), until)

    def intents(self, grudge: TriggerState, now: Situation, luck: Array | float) -> Array:
        tempted = (luck < self.slips) | (now.played + 1 >= self.defects_from)
        intents = np.where(tempted, TAKE_ANY, self.usual)
        intents = np.where(now.played < grudge.until, self.answer, intents)
        return np.where(intents == HONEST, np.where(now.has_coin, TAKE_MINE, HOLD), intents)


@dataclass(frozen=True)
class TriggerPolicy(Policy):
    """Plays one habit. Its name says how."""

    habit: TriggerRule
    memory_size = len(TriggerState._fields)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", _describe(self.habit))

    def __call__(self, view: View) -> Orders:
        now = Situation.of(view)
        grudge = self.habit.update_state(TriggerState(*view.memory.T), now)
        intents = self.habit.intents(grudge, now, view.luck)
        return Orders(intents, "scripted", memory=np.stack(grudge, axis=1))


def _describe(habit: TriggerRule) -> str:
    usual, answer = (
        "honest" if intent == HONEST else Intent(intent).name.lower()
        for intent in (habit.usual, habit.answer)
    )
    parts = [usual]
    if habit.slips:
        parts.append(f"take_any in {habit.slips:.0%} of beats")
    if habit.defects_from < ENDLESS:
        parts.append(f"take_any from beat {habit.defects_from}")
    if habit.strikes < ENDLESS:
        length = {1: "a beat", ENDLESS: "good"}.get(habit.beats, f"{habit.beats} beats")
        thefts = "a theft" if habit.strikes == 1 else f"{habit.strikes} thefts"
        parts.append(f"{answer} for {length} after {thefts}")
    return ", ".join(parts)
