"""Read the results of games out of the engine's memory, as `Outcomes`."""

import numpy as np
from numpy.typing import NDArray

from coins_env.config import Config
from coins_env.kernels.jit import kernel
from coins_env.kernels.layout import MY_INTENT, MY_THEFTS, REASONS, Log, Records, scores_of
from coins_env.outcomes import Outcomes
from coins_env.support.arrays import Ints

_REASON_NAMES = np.array(REASONS, object)


def outcomes_of(records: Records, log: Log, config: Config) -> Outcomes:
    """Return the Outcomes of these rooms so far, in arrays that share no memory with them."""
    shape = (len(records), 2, config.max_beats)
    intents = np.full(shape, -1, np.int8)
    beat_thefts = np.zeros(shape, np.uint8)
    truces = np.zeros(shape[:2], np.int64)
    _read_log(records, log, config.truce_beats, intents, beat_thefts, truces)
    return Outcomes(
        seeds=records["seed"].copy(),
        beats=records["beats"].copy(),
        reasons=_REASON_NAMES[records["reason"]],
        scores=scores_of(records, config),
        pickups=records["pickups"].copy(),
        thefts=records["thefts"].copy(),
        truces=truces,
        fallbacks=records["fallbacks"].astype(np.int64),
        intents=intents,
        beat_thefts=beat_thefts,
    )


@kernel
def _read_log(
    rooms: Records,
    log: Log,
    truce_beats: int,
    intents: NDArray[np.int8],
    thefts: NDArray[np.uint8],
    truces: Ints,
) -> None:
    """Fill `intents` and `thefts` with each beat's values, and count each seat's `truces`."""
    for index in range(len(rooms)):
        for seat in range(2):
            truce_due = -1
            for beat in range(rooms[index].beats):  # counted from 0 here
                row = intents.shape[2] - 1 - beat
                intents[index, seat, beat] = log[index, seat, row, MY_INTENT] - 1
                thefts[index, seat, beat] = log[index, seat, row, MY_THEFTS]
                if thefts[index, seat, beat]:
                    truce_due = beat + truce_beats
                truces[index, seat] += beat == truce_due
