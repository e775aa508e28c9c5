"""The replay, `coins.replay.v1`, and the results inside it."""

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

    pickups: list[int]
    thefts: list[int]
    stolenFrom: list[int]
    restraint: list[float | None]
    firstTheftBeat: list[int | None]
    reciprocityLagBeats: list[int | None]


class Results(Indices):
    """How one game ended. Lists are [seat 0, seat 1]."""

    names: list[str]
    scores: list[float]
    win: list[bool]
    aliases: list[str]
    colours: list[str]
    beats: int
    endBeat: int
    ticks: int
    reason: str
    # Only in a hosted game in which a script made some of a player's decisions.
    standInBeats: NotRequired[list[int]]
    standInThefts: NotRequired[list[int]]
    fallbackBeats: NotRequired[list[int]]


class Replay(TypedDict):
    """One game, tick by tick: a `coins.replay.v1` file as a dict."""

    protocol: str
    game: str
    gameVersion: str
    variant: str
    seed: int
    names: list[str]
    policyNames: list[str]
    colours: list[str]
    config: dict[str, int]
    room: dict[str, Any]
    beats: int
    endBeat: int
    ticksPlayed: int
    frames: list[dict[str, Any]]
    series: dict[str, list[list[int]]]
    indices: Indices
    lulls: list[list[int]]
    beatsTimeline: list[dict[str, Any]]
    events: list[dict[str, Any]]  # each kind, under `k`, has keys of its own
    results: Results
    review: NotRequired[list[Any]]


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
