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
    """The fields of an event that are validated before a replay is played again."""

    k: str
    t: StrictInt
    say: str = ""
    notes: str = ""
    source: str = ""


class _Results(BaseModel, defer_build=True):
    """The field of the results that is validated before a replay is played again."""

    reason: str


class _RequiredParts(BaseModel, defer_build=True):
    """The parts that a replay must have before it can be played again."""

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
    """Return the replay in JSON text, or raise CoinsError whose message starts with `origin`."""
    replay: Replay = files.parse_json(text, origin)
    _validated_config(replay, origin)
    return replay


def verify_replay(replay: Replay) -> None:
    """Play a replay's orders again. Raises CoinsError, naming the first tick that differs."""
    ours = _play_again(replay, _validated_config(replay, "This"))
    events = [event for event in replay["events"] if event["k"] in _KINDS]
    found = [
        *_first_difference("frame", ours["frames"], replay["frames"]),
        *_first_difference("event", ours["events"], events),
    ]
    if found:
        tick, what = min(found)
        raise CoinsError(f"The replay differs at tick {tick}: {what}")
    for key, expected in ours.items():
        if key not in ("frames", "events", "variant") and not _matches(expected, replay.get(key)):
            raise CoinsError(
                f"Every tick matches, but the replay's {key!r} does not follow from them."
            )


def _validated_config(replay: Any, origin: str) -> Config:
    """Check that a replay has all that is needed to play it again, and return its config."""
    if not isinstance(replay, dict) or "protocol" not in replay:
        raise CoinsError(f"{origin} is not a Coins replay: it names no protocol.")
    if replay["protocol"] != PROTOCOL:
        found = str(replay["protocol"])[:60]
        raise CoinsError(f"{origin} is not a {PROTOCOL} replay: its protocol is {found!r}.")
    version = replay.get("gameVersion", GAME_VERSION)
    if version != GAME_VERSION:
        raise CoinsError(f"{origin} is from game version {str(version)[:60]!r}, with other rules.")
    try:
        parts = _RequiredParts.model_validate(replay)
        check_seed(parts.seed)
        one_of("end reason", parts.results.reason, REASONS[1:])
        missing = [key for key in JSON_FIELDS if key not in parts.config]
        if missing:
            raise CoinsError(f"Its config lacks {missing[0]}.")
        # All the fields are given, so a variant that we do not know is only a label.
        variant = parts.variant if parts.variant in VARIANTS else "standard"
        return Config.from_json(parts.config, variant)
    except ValidationError as error:
        raise CoinsError(f"{origin} is a damaged replay. {first_problem(error)}.") from None
    except CoinsError as error:
        raise CoinsError(f"{origin} is a damaged replay. {error}") from None


def _play_again(replay: Replay, config: Config) -> Replay:
    """Return the replay that this one's seed and intents give, without the orders' texts."""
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
    """Return an Order with only the intent of an `order` event."""
    try:
        return Order(intent_named(event.get("intent")))
    except CoinsError as error:
        raise CoinsError(f"The replay is damaged at tick {event['t']}. {error}") from None


def _first_difference(
    kind: str, ours: list[dict[str, Any]], theirs: list[dict[str, Any]]
) -> Iterator[tuple[int, str]]:
    """Yield the tick and a description of the first frame or event that differs, if any."""
    for expected, found in zip_longest(ours, theirs):
        if expected is None or not _matches(expected, found):
            ticks = [item.get("t") for item in (expected, found) if item]
            tick = min((t for t in ticks if isinstance(t, int) and t >= 0), default=ours[-1]["t"])
            yield (
                tick,
                f"its {kind} is {_excerpt(found)}, but its orders give {_excerpt(expected)}.",
            )
            return


def _excerpt(item: dict[str, Any] | None) -> str:
    """Return the start of a frame's or an event's JSON, for an error message."""
    return json.dumps(item)[:300] if item else "none"


def _matches(expected: Any, found: Any) -> bool:
    """Return whether two JSON values are equal, ignoring keys that only `found` has.

    Those may be the fields of a later version of the game.
    """
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            key in found and _matches(value, found[key]) for key, value in expected.items()
        )
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):
        same_length = isinstance(found, list) and len(found) == len(expected)
        return same_length and all(map(_matches, expected, found))
    return bool(expected == found)
