"""Replays on disk, and checking that one is what its own orders lead to."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import BaseModel, FailFast, StrictInt, ValidationError

from coins_env.config import JSON_FIELDS, VARIANTS, Config
from coins_env.intents import intent_named
from coins_env.kernels.layout import REASONS
from coins_env.policy import Order
from coins_env.replays.game import Game
from coins_env.replays.replay import GAME_VERSION, PROTOCOL, Replay
from coins_env.seeds import check_seed
from coins_env.support import files
from coins_env.support.errors import CoinsError, first_problem, one_of

MAX_BYTES = 128 * 2**20  # room for the longest and busiest game that a config allows
_KINDS = ("order", "blocked", "pickup", "theft", "spawn", "leadchange", "beatclose", "truce", "end")


class _Event(BaseModel, defer_build=True):
    k: str
    t: StrictInt
    say: str = ""
    notes: str = ""
    source: str = ""


class _Results(BaseModel, defer_build=True):
    reason: str


class _Outline(BaseModel, defer_build=True):
    """What must be in place before a replay can be played again."""

    variant: str
    seed: StrictInt
    config: dict[str, Any]
    policyNames: tuple[str, str]  # noqa: N815
    frames: Annotated[list[dict[str, Any]], FailFast()]
    events: Annotated[list[_Event], FailFast()]
    results: _Results


def write_replay(replay: Replay, path: files.AnyPath) -> None:
    """Write a replay as JSON. The file is replaced whole or left as it was."""
    files.write_text(path, json.dumps(replay, separators=(",", ":")) + "\n")


def read_replay(path: files.AnyPath) -> Replay:
    """Read a replay of ours or of the original game. `verify_replay` says whether it is true."""
    return parse_replay(files.read_text(path, "replay", MAX_BYTES), str(path))


def parse_replay(text: str, origin: str) -> Replay:
    replay: Replay = files.parse_json(text, origin)
    _check_outline(replay, origin)
    return replay


def verify_replay(replay: Replay) -> None:
    """Play a replay's orders again. Raises CoinsError, naming the first tick that differs."""
    ours = _play_again(replay, _check_outline(replay, "This"))
    events = [event for event in replay["events"] if event["k"] in _KINDS]
    found = [
        *_first_difference("frame", ours["frames"], replay["frames"]),
        *_first_difference("event", ours["events"], events),
    ]
    if found:
        tick, what = min(found)
        raise CoinsError(f"The replay differs at tick {tick}: {what}")
    for key, due in ours.items():
        if key not in ("frames", "events", "variant") and not _agrees(due, replay.get(key)):
            raise CoinsError(
                f"Every tick matches, but the replay's {key!r} does not follow from them."
            )


def _check_outline(replay: Any, origin: str) -> Config:
    if not isinstance(replay, dict) or "protocol" not in replay:
        raise CoinsError(f"{origin} is not a Coins replay: it names no protocol.")
    if replay["protocol"] != PROTOCOL:
        found = str(replay["protocol"])[:60]
        raise CoinsError(f"{origin} is not a {PROTOCOL} replay: its protocol is {found!r}.")
    if (version := replay.get("gameVersion", GAME_VERSION)) != GAME_VERSION:
        raise CoinsError(f"{origin} is from game version {str(version)[:60]!r}, with other rules.")
    try:
        outline = _Outline.model_validate(replay)
        check_seed(outline.seed)
        one_of("end reason", outline.results.reason, REASONS[1:])
        if missing := [key for key in JSON_FIELDS if key not in outline.config]:
            raise CoinsError(f"Its config lacks {missing[0]}.")
        # All the fields are given, so a variant that we do not know is only a label.
        variant = outline.variant if outline.variant in VARIANTS else "standard"
        return Config.from_json(outline.config, variant)
    except ValidationError as error:
        raise CoinsError(f"{origin} is a damaged replay. {first_problem(error)}.") from None
    except CoinsError as error:
        raise CoinsError(f"{origin} is a damaged replay. {error}") from None


def _play_again(replay: Replay, config: Config) -> Replay:
    orders = [_order_of(event) for event in replay["events"] if event["k"] == "order"]
    game = Game.of_orders(
        config, replay["seed"], list(zip(orders[::2], orders[1::2], strict=False))
    )
    game.stop("deadline" if game.beats else "forfeit")
    ours = game.replay(replay["policyNames"])
    for event in ours["events"]:
        for key in ("source", "say", "notes", "latencyMs"):  # these do not follow from the rules
            event.pop(key, None)
    return ours


def _order_of(event: dict[str, Any]) -> Order:
    try:
        return Order(intent_named(event.get("intent")))
    except CoinsError as error:
        raise CoinsError(f"The replay is damaged at tick {event['t']}. {error}") from None


def _first_difference(
    kind: str, ours: list[dict[str, Any]], theirs: list[dict[str, Any]]
) -> Iterator[tuple[int, str]]:
    for expected, found in zip_longest(ours, theirs):
        if expected is None or not _agrees(expected, found):
            ticks = [item.get("t") for item in (expected, found) if item]
            tick = min((t for t in ticks if isinstance(t, int) and t >= 0), default=ours[-1]["t"])
            ours_said, it_says = (
                json.dumps(item)[:300] if item else "none" for item in (expected, found)
            )
            yield tick, f"its {kind} is {it_says}, but its orders give {ours_said}."
            return


def _agrees(expected: Any, found: Any) -> bool:
    """Equality, except that `found` may have fields of a later version of the game."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            key in found and _agrees(value, found[key]) for key, value in expected.items()
        )
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):
        same_length = isinstance(found, list) and len(found) == len(expected)
        return same_length and all(map(_agrees, expected, found))
    return bool(expected == found)
