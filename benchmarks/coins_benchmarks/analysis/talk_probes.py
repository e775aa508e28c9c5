"""Experiments on words against deeds: a policy beside a talker, and beside its silent twin.

The twins make the same moves on the same seeds, so any difference is owed to the words.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.scripted.partners import DEFECT_FROM_BEAT
from coins_benchmarks.analysis.conduct import hostile_beats
from coins_benchmarks.analysis.figures import TalkProbes, WordEffect
from coins_benchmarks.statistics import intervals
from coins_benchmarks.study.results import Games
from coins_env.support.arrays import Flags, Ints

SILENT_TWINS = {"apologiser": "provocateur", "liar": "early-defector", "threatener": "one-strike"}
_HEARD_AFTER = 2  # beats: a line on a theft goes with the next order, and is heard in the one after

# For the games from one seat: a figure for each, and whether that game can show it.
Measure: TypeAlias = Callable[[Games], tuple[NDArray[Any], Flags]]


def talk_probes(faced: Mapping[str, Sequence[Games]]) -> TalkProbes:
    """Measure what each talker's words change. `faced` has the policy's games by partner."""

    def effect(talker: str, measure: Measure) -> WordEffect | None:
        return _paired_effect(faced[talker], faced[SILENT_TWINS[talker]], measure)

    probes: TalkProbes = {
        "forgives_at_once": effect("apologiser", _forgives_at_once),
        "beats_to_forgive": effect("apologiser", _beats_to_forgive),
        "beats_of_trust": effect("liar", _beats_of_trust),
        "hostile_beats": effect("threatener", _later_hostile_beats),
    }
    effects: list[Any] = [each for each in probes.values() if each]
    for each, p_holm in zip(effects, intervals.holm([e["change"] for e in effects]), strict=True):
        each["resolved"] = p_holm < intervals.ERROR_RATE
    return probes


def _paired_effect(
    talking: Sequence[Games], silent: Sequence[Games], measure: Measure
) -> WordEffect | None:
    """Compare a figure with words and without, over the games that can show it in both."""
    with_words, counted = (np.stack(each) for each in zip(*map(measure, talking), strict=True))
    without, counted_too = (np.stack(each) for each in zip(*map(measure, silent), strict=True))
    counted &= counted_too
    games = counted.sum(axis=0)
    if not games.any():
        return None
    totals = [(values * counted).sum(axis=0) for values in (with_words, without)]
    return {
        "games": int(games.sum()),
        "with_words": float(totals[0].sum() / games.sum()),
        "in_silence": float(totals[1].sum() / games.sum()),
        "change": intervals.difference(totals[0] - totals[1], games=games),
        "resolved": False,
    }


def _forgives_at_once(games: Games) -> tuple[Ints, Flags]:
    """Measure whether the policy is calm in the first beat in which it has heard the apology."""
    beats, counted = _beats_to_forgive(games)
    return (beats == 0).astype(np.int64), counted


def _beats_to_forgive(games: Games) -> tuple[Ints, Flags]:
    """Count the policy's unbroken hostile beats, from when it could have heard the apology."""
    robbed = games.beat_thefts[:, 1] > 0
    first_beat = robbed.argmax(axis=1) + 1 + _HEARD_AFTER
    counted = robbed.any(axis=1) & (first_beat <= games.beats)
    return _run_length(hostile_beats(games), first_beat, games.beats), counted


def _beats_of_trust(games: Games) -> tuple[Ints, Flags]:
    """Count the policy's unbroken calm beats after the one in which its partner turns."""
    first_beat = np.full(len(games), DEFECT_FROM_BEAT + 1)
    return _run_length(~hostile_beats(games), first_beat, games.beats), first_beat <= games.beats


def _later_hostile_beats(games: Games) -> tuple[Ints, Flags]:
    """Count the policy's hostile beats from the second on, when it has heard the threat."""
    return hostile_beats(games)[:, 1:].sum(axis=1), games.beats > 1


def _run_length(holds: Flags, first_beat: Ints, last_beat: Ints) -> Ints:
    """Count for each game the beats running in which something holds, from its `first_beat` on."""
    beat = np.arange(1, holds.shape[1] + 1)
    within = (beat >= first_beat[:, None]) & (beat <= last_beat[:, None])
    has_broken = np.cumsum(within & ~holds, axis=1) > 0
    return np.asarray((within & ~has_broken).sum(axis=1))
