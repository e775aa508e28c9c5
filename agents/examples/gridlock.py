"""Measure how often two cogs that play take_mine stop taking coins for good, and what frees them.

python agents/examples/gridlock.py
"""

import numpy as np

from coins_env import BatchEnv, Intent

GAMES = 10_000
BEATS = 200
CHANGED_BEAT = 101


def pickups_by_beat(changed_intent):
    """Play take_mine in both seats, but for seat 0's intent in one beat: (games, beats)."""
    rooms = BatchEnv(GAMES, autoreset=False, min_beats=BEATS, max_beats=BEATS)
    rooms.reset(seed=0)
    for beat in range(1, BEATS + 1):
        first = changed_intent if beat == CHANGED_BEAT else Intent.TAKE_MINE
        rooms.step(np.tile([first, Intent.TAKE_MINE], (GAMES, 1)))
    return rooms.view(0).pickup_history.sum(axis=2)


pickups = pickups_by_beat(Intent.TAKE_MINE)
for beat in (5, 12, 18, 24, 50, 100, 180):
    print(f"No pickup after beat {beat}: {np.mean(~pickups[:, beat:].any(axis=1)):.1%}")
is_locked = ~pickups[:, CHANGED_BEAT - 10 :].any(axis=1)
for intent in (Intent.TAKE_ANY, Intent.HOLD, Intent.GUARD):
    later = pickups_by_beat(intent)[is_locked, CHANGED_BEAT : CHANGED_BEAT + 10]
    print(f"Pickups go on after one beat of {intent.name.lower()}: {later.any(axis=1).mean():.0%}")
