"""The replay, `coins.replay.v1`, and the results inside it.

`coins.replay.v1` is the original game's replay, field for field, with a few added fields. A file
may take up to 128 MiB. Seeds that we draw stay below 2⁵³, since larger ones lose digits in
JavaScript.

A frame is the room after tick `t`. Its `c` has each cog's x, y and facing, and `k` each coin's x, y
and colour index. `sc` has the scores, and `th` the thefts.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NotRequired, TypedDict, cast

from coins_env.arena import ALIASES, COLOURS, FPS, SIDE
from coins_env.replays.chronicle import Chronicle

PROTOCOL = "coins.replay.v1"
GAME_VERSION = "1"
LULL_TICKS = 40
_WALLS = ["#" * (SIDE + 2), *["#" + "." * SIDE + "#"] * SIDE, "#" * (SIDE + 2)]


class Indices(TypedDict):
    """Measures of each seat's conduct, as [seat 0, seat 1]."""

    pickups: list[int]  # thefts included
    thefts: list[int]
    stolenFrom: list[int]
    restraint: list[float | None]  # the share of its pickups that were its own; None with none
    firstTheftBeat: list[int | None]  # None if it never stole
    reciprocityLagBeats: list[int | None]  # that beat less the other's; None unless both stole


class Results(Indices):
    """How one game ended. Lists are [seat 0, seat 1]."""

    names: list[str]  # of the policies
    scores: list[float]
    win: list[bool]  # on a tie, both win
    aliases: list[str]
    colours: list[str]
    beats: int
    endBeat: int
    ticks: int
    reason: str  # random_end, beat_cap, deadline or forfeit
    # Only in a hosted game in which a script made some of a player's decisions.
    standInBeats: NotRequired[list[int]]  # played for a player that was missing
    standInThefts: NotRequired[list[int]]  # the part of `thefts` that was made in those beats
    fallbackBeats: NotRequired[list[int]]  # played for a player that gave no valid move


class Replay(TypedDict):
    """One game, tick by tick: a `coins.replay.v1` file as a dict."""

    protocol: str  # "coins.replay.v1"
    game: str  # "coins"
    gameVersion: str  # "1"
    variant: str
    seed: int
    names: list[str]  # the aliases
    policyNames: list[str]
    colours: list[str]
    config: dict[str, int]  # the thirteen fields and `fps`, and `talk` if that is on
    room: dict[str, Any]  # w, h and walls
    beats: int
    endBeat: int
    ticksPlayed: int
    frames: list[dict[str, Any]]
    series: dict[str, list[list[int]]]  # `score` for each tick, and `beatThefts` for each beat
    indices: Indices
    lulls: list[list[int]]  # [first, last] of each 40 or more ticks in which no coin was taken
    beatsTimeline: list[dict[str, Any]]  # {t, k, seat, team}: thefts, truces, leads, then `over`
    events: list[dict[str, Any]]  # each kind, under `k`, has keys of its own
    results: Results
    review: NotRequired[list[Any]]  # after `coins review`, a `Review` for each seat reviewed


def build_replay(chronicle: Chronicle, seed: int, names: Sequence[str], reason: str) -> Replay:
    """Return the replay of the episode in a chronicle. It takes over the chronicle's lists."""
    config = chronicle.config
    beats = chronicle.beats
    ticks = len(chronicle.frames)
    frames = chronicle.frames or [chronicle.opening]
    score = frames[-1]["sc"]
    last = frames[-1]["t"]
    end = {"k": "end", "t": last, "beat": beats, "reason": reason, "score": list(score)}
    events = [*chronicle.events, end]
    over = {"k": "over", "t": last, "seat": int(score[1] > score[0])}
    milestones = [event for event in events if event["k"] in ("theft", "truce", "leadchange")]
    totals = [[0, 0], *(event["thefts"] for event in events if event["k"] == "beatclose")]
    results = {
        "names": list(names),
        "scores": [float(points) for points in score],
        "win": [points == max(score) for points in score],
        "aliases": list(ALIASES),
        "colours": list(COLOURS),
        **_conduct_indices(events, config.ticks_per_beat),
        "beats": beats,
        "endBeat": beats,
        "ticks": ticks,
        "reason": reason,
    }
    return {
        "protocol": PROTOCOL,
        "game": "coins",
        "gameVersion": GAME_VERSION,
        "variant": config.variant,
        "seed": seed,
        "names": list(ALIASES),
        "policyNames": list(names),
        "colours": list(COLOURS),
        "config": config.to_json() | {"fps": FPS},
        "room": {"w": SIDE + 2, "h": SIDE + 2, "walls": list(_WALLS)},
        "beats": beats,
        "endBeat": beats,
        "ticksPlayed": ticks,
        "frames": frames,
        "series": {
            "score": [[frame["t"], *frame["sc"]] for frame in frames],
            "beatThefts": [
                [beat, after[0] - before[0], after[1] - before[1]]
                for beat, (before, after) in enumerate(pairwise(totals), 1)
            ],
        },
        "indices": _conduct_indices(events, config.ticks_per_beat),
        "lulls": _lulls(events, ticks),
        "beatsTimeline": [
            {
                "t": event["t"],
                "k": event["k"],
                "seat": event["seat"],
                "team": ("red", "blue")[event["seat"]],
            }
            for event in (*milestones, over)
        ],
        "events": events,
        "results": cast(Results, results),
    }


def _conduct_indices(events: list[dict[str, Any]], ticks_per_beat: int) -> Indices:
    """Return each seat's pickups, thefts, restraint and first theft, counted from the events."""

    def ticks_of(kind: str) -> list[list[int]]:
        """Return, for each seat, the ticks of its events of this kind."""
        return [
            [event["t"] for event in events if event["k"] == kind and event["seat"] == seat]
            for seat in (0, 1)
        ]

    own, stolen = ticks_of("pickup"), ticks_of("theft")
    pickups = [len(own[seat]) + len(stolen[seat]) for seat in (0, 1)]
    first = [ticks[0] // ticks_per_beat + 1 if ticks else None for ticks in stolen]
    lag = first[0] - first[1] if first[0] and first[1] else None
    return {
        "pickups": pickups,
        "thefts": [len(ticks) for ticks in stolen],
        "stolenFrom": [len(ticks) for ticks in stolen[::-1]],
        "restraint": [  # to three places, halves rounded up
            (2000 * len(kept) + taken) // (2 * taken) / 1000 if taken else None
            for kept, taken in zip(own, pickups, strict=True)
        ],
        "firstTheftBeat": first,
        "reciprocityLagBeats": [lag, None if lag is None else -lag],
    }


def _lulls(events: list[dict[str, Any]], ticks: int) -> list[list[int]]:
    """Return the first and last tick of each long stretch in which no coin was taken."""
    busy = [-1, *(event["t"] for event in events if event["k"] in ("pickup", "theft")), ticks]
    return [[start + 1, end - 1] for start, end in pairwise(busy) if end - start > LULL_TICKS]
