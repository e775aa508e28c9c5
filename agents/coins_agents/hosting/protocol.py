"""The frames that a host and a player send each other, in `coins.player.v1` and `v2`.

`coins.player.v1` is for a player that lets the host decide. It has these frames:

- `prompt`, from the player, has `prompt`, `scripted` and `policy`, which is its label. All are
  optional. Each such frame replaces the last, from the next beat on. A prompt is cut to 4,000
  characters, and a label to 64.
- `welcome`, on connecting, has `protocol`, `slot`, `alias`, `colour`, `opponent`, `ticksPerBeat`,
  `minBeats` and `maxBeats`.
- `state`, as each beat closes, is the seat's JSON observation.
- `final`, once the files are written, has `done`, `slot`, `scores`, `names` (the aliases), `beats`
  and `reason`.

`coins.player.v2` adds four, for a player that decides for itself. The host always understands them,
whatever its `welcome` says.

- `register`, from the player, has `"control": "external"` and an optional `policy`. A later
  `prompt` undoes it.
- `observation`, before each beat, has `id` (the beat), `observation`, and `messages` for a model.
  Our host adds `config` if `punishThreshold`, `punishBeats` or `truceBeats` is not the default,
  since the observation lacks those. At other hosts, a policy sees the defaults.
- `action`, from the player, has `id` and `action`. That holds an `intent`, which is read leniently,
  and an optional `say` and `notes`. At our host, `"fallback": true` marks the move as no decision
  of the player's own.
- `rejected` has `error`, and `id` if it is about an action. It goes only to a player that has sent
  a frame of this version, or whose `welcome` named it.

The first valid action with the current `id` counts, if it comes within `llmTimeoutSeconds`. One
with another `id` is dropped, and a rejected one may be sent again. The host logs and ignores a
frame that it cannot use, such as one with over 4,096 characters outside its strings.

`scripted` also takes the original game's nicknames, in any letter case:

- `reciprocator` is also `recip`, `1`, `true` and `yes`.
- `tit-for-tat` is also `tft`, `titfortat` and `tit_for_tat`.
- `honest` is also `cooperate` and `always-cooperate`.
- `greedy` is also `defect` and `always-defect`.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, StrictInt, ValidationError

from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.reply import InvalidReplyError, parse_reply
from coins_agents.llm.text.strategy import STRATEGY_LIMIT, tidy_strategy
from coins_env import CoinsError, Config, Order, View
from coins_env.arena import ALIASES, COLOURS
from coins_env.baselines import BASELINES
from coins_env.intents import INTENT_NAMES
from coins_env.support.errors import first_problem, one_of
from coins_env.support.text import printable

V2 = "coins.player.v2"
LABEL_LIMIT = 64
STRUCTURE_LIMIT = 4096  # characters of a player's frame that are outside its strings
_ACTION_TEXT_LIMIT = 1000  # more than an order keeps of any text
STAND_IN = "reciprocator"  # plays any seat that has no other policy
OPEN_STRATEGY = "Score as many points as you can."  # in the `messages` of an `observation`
_NOT_IN_OBSERVATION = ("punishThreshold", "punishBeats", "truceBeats")
_NICKNAMES = {
    **dict.fromkeys(("1", "true", "yes", "recip"), "reciprocator"),
    **dict.fromkeys(("tft", "titfortat", "tit_for_tat"), "tit-for-tat"),
    **dict.fromkeys(("cooperate", "always-cooperate"), "honest"),
    **dict.fromkeys(("defect", "always-defect"), "greedy"),
}


def encode(message: Mapping[str, Any]) -> str:
    """Return a frame or a file's content as compact JSON."""
    return json.dumps(message, separators=(",", ":"))


def baseline_named(name: str) -> str:
    """Return the baseline that has this name or nickname, or raise CoinsError."""
    return one_of("baseline", _NICKNAMES.get(name.strip().lower(), name), BASELINES)


class SeatEntry(NamedTuple):
    """What a player enters for its seat: a prompt, a baseline's name, or that it decides itself."""

    prompt: str = ""
    scripted: str = ""
    label: str = ""
    external: bool = False  # the player makes its own decisions

    @classmethod
    def tidied(
        cls, prompt: str = "", scripted: str = "", label: str = "", external: bool = False
    ) -> "SeatEntry":
        """Return an entry whose texts are stripped, made printable and cut to the limits."""
        prompt = prompt.strip()[:STRATEGY_LIMIT]
        prompt = tidy_strategy(prompt) if printable(prompt).strip() else ""
        return cls(prompt, scripted.strip(), printable(label.strip()[:LABEL_LIMIT]), external)

    def to_frame(self) -> dict[str, str]:
        """Return the `register` or `prompt` frame that tells a host of this entry."""
        if self.external:
            return {"type": "register", "control": "external", "policy": self.label}
        return {
            "type": "prompt",
            "prompt": self.prompt,
            "scripted": self.scripted,
            "policy": self.label,
        }


class ActionFrame(BaseModel):
    """An external player's answer to the `observation` with the same id."""

    id: StrictInt
    action: Any = None
    fallback: Any = False  # true if the player's own model failed, so that the replay can say so

    def to_order(self) -> Order:
        """Return the order that the action gives, read leniently, or raise CoinsError."""
        if not isinstance(self.action, dict):
            raise CoinsError("its action must be an object with an intent")
        given = {key: self.action.get(key) for key in ("intent", "say", "notes")}
        texts = {
            key: text.strip()[:_ACTION_TEXT_LIMIT]  # a lenient reading scans a text many times
            for key, text in given.items()
            if isinstance(text, str)
        }
        try:
            return parse_reply(json.dumps(texts), lenient=True)
        except InvalidReplyError:
            raise CoinsError(f"its intent must be one of {', '.join(INTENT_NAMES)}") from None


class _PromptFrame(BaseModel):
    """The fields of a `prompt` frame, by which a player has the host decide for it."""

    prompt: str | None = None
    scripted: str | bool | int | None = None
    policy: str | None = None


class _RegisterFrame(BaseModel):
    """The fields of a `register` frame, by which a player asks to decide for itself."""

    control: Literal["external"]
    policy: str | None = None


class FrameError(CoinsError):
    """Why a frame was ignored. It quotes nothing of the frame, which may hold a prompt."""

    def __init__(self, problem: str, is_v2: bool = False) -> None:
        super().__init__(problem)
        self.is_v2 = is_v2  # the frame was of a type that only v2 has


def read_frame(data: str | bytes) -> SeatEntry | ActionFrame:
    """Parse a frame that a player has sent. Raises FrameError if it cannot be used."""
    if not isinstance(data, str):
        raise FrameError("it is binary")
    if _has_too_much_structure(data):
        raise FrameError(f"it has over {STRUCTURE_LIMIT:,} characters outside its strings")
    try:
        frame = json.loads(data)
    except (ValueError, RecursionError):
        raise FrameError("it is not JSON") from None
    try:
        match frame:
            case {"type": "prompt"}:
                given = _PromptFrame.model_validate(frame)
                scripted = str(given.scripted or "")
                return SeatEntry.tidied(given.prompt or "", scripted, given.policy or "")
            case {"type": "register"}:
                label = _RegisterFrame.model_validate(frame).policy or ""
                return SeatEntry.tidied(label=label, external=True)
            case {"type": "action"}:
                return ActionFrame.model_validate(frame)
    except ValidationError as error:
        raise FrameError(first_problem(error), is_v2=frame["type"] != "prompt") from None
    raise FrameError("it must be an object whose type is prompt, register or action")


def _has_too_much_structure(text: str) -> bool:
    """Return whether a JSON text is past STRUCTURE_LIMIT, without parsing it.

    A long string is quick to parse, but a million empty lists would hold up the game for seconds.
    """
    without_escapes = text.replace("\\\\", "").replace('\\"', "")
    parts = without_escapes.split('"', STRUCTURE_LIMIT)
    outside_strings = sum(len(part.strip()) for part in parts[::2])
    return outside_strings + len(parts) > STRUCTURE_LIMIT


def welcome_frame(slot: int, config: Config, protocol: str) -> dict[str, Any]:
    """Return the frame that tells a newly connected player its seat and the game's length."""
    return {
        "type": "welcome",
        "protocol": protocol,
        "slot": slot,
        "alias": ALIASES[slot],
        "colour": COLOURS[slot],
        "opponent": ALIASES[1 - slot],
        "ticksPerBeat": config.ticks_per_beat,
        "minBeats": config.min_beats,
        "maxBeats": config.max_beats,
    }


def observation_frame(view: View) -> dict[str, Any]:
    """Return the frame that asks an external player for its next action. Its id is the beat."""
    state = view.to_json()
    messages = read_framing("standard").prompt(state, OPEN_STRATEGY).messages()
    frame = {"type": "observation", "id": state["beat"], "observation": state, "messages": messages}
    config = view.config.to_json()
    standard = Config().to_json()
    changed = {key: config[key] for key in _NOT_IN_OBSERVATION if config[key] != standard[key]}
    return frame | {"config": changed} if changed else frame


def action_frame(observation_id: Any, order: Order) -> dict[str, Any]:
    """Return the frame by which a player answers an `observation` with `order`."""
    chosen = {"intent": INTENT_NAMES[order.intent], "say": order.say, "notes": order.notes}
    frame = {"type": "action", "id": observation_id, "action": chosen}
    return frame | {"fallback": True} if order.source == "fallback" else frame


def final_frame(slot: int, results: Mapping[str, Any]) -> dict[str, Any]:
    """Return the frame that tells a player the result, with aliases in place of policy names."""
    shared = {key: results[key] for key in ("scores", "beats", "reason")}
    return {"type": "final", "done": True, "slot": slot, "names": list(ALIASES), **shared}
