"""From a model's raw reply to an Order."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from coins_agents.llm.text.thinking import MAX_SCANS, object_at, split_thinking, without_code_fence
from coins_agents.scripted.function import reply_order
from coins_env import Intent, Order
from coins_env.intents import INTENT_NAMES
from coins_env.observations.json_observation import SAY_LIMIT
from coins_env.policy import NOTES_LIMIT

_OBJECT_START = re.compile(r'\{\s*["}]')


class InvalidReplyError(ValueError):
    """A reply holds no order. The message is fit to be the hint for a second try."""


def parse_reply(text: str, lenient: bool = False, names: Sequence[str] = INTENT_NAMES) -> Order:
    """Return the order in a reply. Raises InvalidReplyError.

    It is the JSON object that the reply starts with. If that is no answer, a `lenient` reading
    takes the last object that has an intent, since any before it may be a draft.
    """
    answer = without_code_fence(split_thinking(text)[1])
    if not answer:
        raise InvalidReplyError("the reply was empty")
    if not lenient and not answer.startswith("{"):
        raise InvalidReplyError("the reply did not start with {")
    plain = loose_name if lenient else str.lower
    intents = {plain(name): intent for name, intent in zip(names, Intent, strict=True)}
    leading, end = object_at(answer, 0)
    candidates = [leading] if end else []
    if lenient:
        objects = list(_json_objects(answer))
        candidates += ([each for each in objects if "intent" in each] or objects)[-1:]
    if not candidates:
        raise InvalidReplyError("the reply held no whole JSON object")
    for reply in candidates:
        name = reply.get("intent")
        if isinstance(name, str) and plain(name.strip()) in intents:
            return reply_order(intents[plain(name.strip())], reply)
    raise InvalidReplyError("the reply named none of the five intents")


def is_only_an_answer(thinking: str, lenient: bool) -> bool:
    """Return whether text that came as thinking is in truth a finished answer.

    It is if it is one JSON object and no more, or under a `lenient` reading if it ends with one.
    """
    text = without_code_fence(thinking).rstrip().rstrip("`~").rstrip()
    _, end = object_at(text, 0)
    return end == len(text) > 0 or (lenient and not end and text.endswith("}"))


def loose_name(name: str) -> str:
    """Return an intent's name in lower case, with `_` for each space or hyphen."""
    return re.sub("[- ]", "_", name.strip().lower())


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects in a text, outer ones first, but none that is inside an answer.

    In a text with very many, only the last ones are looked at.
    """
    passed = 0
    for start in deque((found.start() for found in _OBJECT_START.finditer(text)), MAX_SCANS):
        found, end = object_at(text, start)
        if end and start >= passed:
            yield found
            if "intent" in found:  # it is an answer, and no wrapper round one
                passed = end


def json_schema(kind: str, names: Sequence[str], with_lengths: bool = True) -> dict[str, Any]:
    """Return the JSON schema of the `full` reply, or of its `intent` alone.

    Every key is required, since OpenAI's strict mode has no optional ones.
    """
    fields: dict[str, dict[str, Any]] = {"intent": {"type": "string", "enum": list(names)}}
    if kind == "full":
        for key, limit in (("say", SAY_LIMIT), ("notes", NOTES_LIMIT)):
            fields[key] = {"type": "string", **({"maxLength": limit} if with_lengths else {})}
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
