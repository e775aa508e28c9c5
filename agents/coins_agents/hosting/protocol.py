"""`coins.player.v1`: the frames that a host and a player send each other."""

import json
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from coins_agents.llm.strategy import STRATEGY_LIMIT, tidy_strategy
from coins_env import CoinsError, Config
from coins_env.arena import ALIASES, COLOURS
from coins_env.baselines import BASELINES
from coins_env.observations.json_observation import PROTOCOL
from coins_env.support.errors import first_problem, one_of
from coins_env.support.text import printable

LABEL_LIMIT = 64
STAND_IN = "reciprocator"  # plays any seat that has no other policy
_NICKNAMES = {
    **dict.fromkeys(("1", "true", "yes", "recip"), "reciprocator"),
    **dict.fromkeys(("tft", "titfortat", "tit_for_tat"), "tit-for-tat"),
    **dict.fromkeys(("cooperate", "always-cooperate"), "honest"),
    **dict.fromkeys(("defect", "always-defect"), "greedy"),
}


def baseline_named(name: str) -> str:
    """The baseline that a player means by `name`."""
    return one_of("baseline", _NICKNAMES.get(name.strip().lower(), name), BASELINES)


class _PromptFrame(BaseModel):
    type: Literal["prompt"]
    prompt: str | None = None
    scripted: str | bool | int | None = None
    policy: str | None = None


class Entry(NamedTuple):
    """What a player enters for its seat. Any part may be empty."""

    prompt: str = ""
    scripted: str = ""
    label: str = ""

    @classmethod
    def of(cls, prompt: str, scripted: str, label: str) -> "Entry":
        """Tidied, and cut to the limits."""
        prompt = prompt.strip()[:STRATEGY_LIMIT]
        prompt = tidy_strategy(prompt) if printable(prompt).strip() else ""
        return cls(prompt, scripted.strip(), printable(label.strip()[:LABEL_LIMIT]))

    @classmethod
    def from_frame(cls, data: str | bytes) -> "Entry":
        """Raises CoinsError, whose message quotes nothing of the frame: it may hold a prompt."""
        if not isinstance(data, str):
            raise CoinsError("it is binary")
        try:
            frame = _PromptFrame.model_validate(json.loads(data))
        except ValidationError as error:
            problem = first_problem(error) if error.errors()[0]["loc"] else "it is not an object"
            raise CoinsError(problem) from None
        except (ValueError, RecursionError):
            raise CoinsError("it is not JSON") from None
        return cls.of(frame.prompt or "", str(frame.scripted or ""), frame.policy or "")

    def to_frame(self) -> dict[str, str]:
        return {
            "type": "prompt",
            "prompt": self.prompt,
            "scripted": self.scripted,
            "policy": self.label,
        }


def welcome(slot: int, config: Config) -> dict[str, Any]:
    return {
        "type": "welcome",
        "protocol": PROTOCOL,
        "slot": slot,
        "alias": ALIASES[slot],
        "colour": COLOURS[slot],
        "opponent": ALIASES[1 - slot],
        "ticksPerBeat": config.ticks_per_beat,
        "minBeats": config.min_beats,
        "maxBeats": config.max_beats,
    }


def final(slot: int, results: dict[str, Any]) -> dict[str, Any]:
    """It names the cogs by alias: a seat never learns the other's policy."""
    shared = {key: results[key] for key in ("scores", "beats", "reason")}
    return {"type": "final", "done": True, "slot": slot, "names": list(ALIASES), **shared}
