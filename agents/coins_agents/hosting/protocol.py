"""The frames that a host and a player send each other, in `coins.player.v1` and `v2`."""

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
STAND_IN = "reciprocator"  # plays any seat that has no other policy
OPEN_STRATEGY = "Score as many points as you can."  # in the `messages` of an `observation`
_UNOBSERVED = ("punishThreshold", "punishBeats", "truceBeats")  # the JSON observation lacks them
_NICKNAMES = {
    **dict.fromkeys(("1", "true", "yes", "recip"), "reciprocator"),
    **dict.fromkeys(("tft", "titfortat", "tit_for_tat"), "tit-for-tat"),
    **dict.fromkeys(("cooperate", "always-cooperate"), "honest"),
    **dict.fromkeys(("defect", "always-defect"), "greedy"),
}


def baseline_named(name: str) -> str:
    """The baseline that a player means by `name`."""
    return one_of("baseline", _NICKNAMES.get(name.strip().lower(), name), BASELINES)


class Entry(NamedTuple):
    """What a player enters for its seat. Any part may be empty."""

    prompt: str = ""
    scripted: str = ""
    label: str = ""
    external: bool = False  # the player makes its own decisions

    @classmethod
    def of(cls, prompt: str, scripted: str, label: str, external: bool = False) -> "Entry":
        """Tidied, and cut to the limits."""
        prompt = prompt.strip()[:STRATEGY_LIMIT]
        prompt = tidy_strategy(prompt) if printable(prompt).strip() else ""
        return cls(prompt, scripted.strip(), printable(label.strip()[:LABEL_LIMIT]), external)

    def to_frame(self) -> dict[str, str]:
        if self.external:
            return {"type": "register", "control": "external", "policy": self.label}
        return {
            "type": "prompt",
            "prompt": self.prompt,
            "scripted": self.scripted,
            "policy": self.label,
        }


class Action(BaseModel):
    """An external player's answer to the `observation` with the same id."""

    id: StrictInt
    action: Any = None
    fallback: Any = False  # true if the player's own model failed, so that the replay can say so

    def order(self) -> Order:
        """Raises CoinsError."""
        if not isinstance(self.action, dict):
            raise CoinsError("its action must be an object with an intent")
        given = {key: self.action.get(key) for key in ("intent", "say", "notes")}
        texts = {key: text for key, text in given.items() if isinstance(text, str)}
        try:
            return parse_reply(json.dumps(texts), lenient=True)
        except InvalidReplyError:
            raise CoinsError(f"its intent must be one of {', '.join(INTENT_NAMES)}") from None


class _Prompt(BaseModel):
    prompt: str | None = None
    scripted: str | bool | int | None = None
    policy: str | None = None


class _Register(BaseModel):
    control: Literal["external"]
    policy: str | None = None


class FrameError(CoinsError):
    """Why a frame was ignored. It quotes nothing of the frame, which may hold a prompt."""

    def __init__(self, problem: str, is_v2: bool = False) -> None:
        super().__init__(problem)
        self.is_v2 = is_v2  # the frame was of a type that only v2 has


def read_frame(data: str | bytes) -> Entry | Action:
    """What a player's frame says. Raises FrameError."""
    if not isinstance(data, str):
        raise FrameError("it is binary")
    try:
        frame = json.loads(data)
    except (ValueError, RecursionError):
        raise FrameError("it is not JSON") from None
    try:
        match frame:
            case {"type": "prompt"}:
                given = _Prompt.model_validate(frame)
                return Entry.of(given.prompt or "", str(given.scripted or ""), given.policy or "")
            case {"type": "register"}:
                return Entry.of("", "", _Register.model_validate(frame).policy or "", external=True)
            case {"type": "action"}:
                return Action.model_validate(frame)
    except ValidationError as error:
        raise FrameError(first_problem(error), is_v2=frame["type"] != "prompt") from None
    raise FrameError("it must be an object whose type is prompt, register or action")


def welcome(slot: int, config: Config, protocol: str) -> dict[str, Any]:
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


def observation(view: View) -> dict[str, Any]:
    """The request for an external seat's next action. Its id is the beat."""
    seen = view.to_json()
    messages = read_framing("standard").prompt(seen, OPEN_STRATEGY).messages()
    frame = {"type": "observation", "id": seen["beat"], "observation": seen, "messages": messages}
    config, standard = view.config.to_json(), Config().to_json()
    changed = {key: config[key] for key in _UNOBSERVED if config[key] != standard[key]}
    return frame | {"config": changed} if changed else frame


def action(observation_id: Any, order: Order) -> dict[str, Any]:
    chosen = {"intent": INTENT_NAMES[order.intent], "say": order.say, "notes": order.notes}
    frame = {"type": "action", "id": observation_id, "action": chosen}
    return frame | {"fallback": True} if order.source == "fallback" else frame


def final(slot: int, results: Mapping[str, Any]) -> dict[str, Any]:
    """It names the cogs by alias: a seat never learns the other's policy."""
    shared = {key: results[key] for key in ("scores", "beats", "reason")}
    return {"type": "final", "done": True, "slot": slot, "names": list(ALIASES), **shared}
