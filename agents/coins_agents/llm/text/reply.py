"""From a model's raw reply to an Order."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from coins_agents.llm.text.framing import loose_name
from coins_agents.scripted.function import reply_order
from coins_env import Intent, Order
from coins_env.intents import INTENT_NAMES
from coins_env.policy import NOTES_LIMIT, SAY_LIMIT

_OBJECT_START = re.compile(r'\{\s*["}]')
_FENCE = re.compile(r"\s*(?:(?:`{3,}|~{3,})[\w+-]*\s*)?")  # its end is ignored, as all that follows
_OPENING = "<think>"
_CLOSING = "</think>"
_MAX_SCANS = 100  # each may run to the reply's end


class InvalidReplyError(ValueError):
    """A reply holds no order. The message is fit to be the hint for a second try."""


def parse_reply(text: str, lenient: bool = False, names: Sequence[str] = INTENT_NAMES) -> Order:
    """Return the order in a reply. Raises InvalidReplyError."""
    answer = _without_code_fence(split_thinking(text)[1])
    if not answer:
        raise InvalidReplyError("the reply was empty")
    if not lenient and not answer.startswith("{"):
        raise InvalidReplyError("the reply did not start with {")
    problem = "the reply held no whole JSON object"
    plain = loose_name if lenient else str.lower
    intents = {plain(name): intent for name, intent in zip(names, Intent, strict=True)}
    for reply in _json_objects(answer, lenient):
        name = reply.get("intent")
        if isinstance(name, str) and plain(name.strip()) in intents:
            return reply_order(intents[plain(name.strip())], reply)
        problem = "the reply named none of the five intents"
    raise InvalidReplyError(problem)


def split_thinking(text: str) -> tuple[str, str]:
    """Return a model's thinking, and the rest of `text`.

    Thinking that never closes leaves no rest.
    The opening tag may be missing, since some chat templates write it for the model.
    """
    thoughts = []
    for _ in range(_MAX_SCANS):
        answer = _without_code_fence(text)
        # A tag inside the leading object is only quoted, in its notes for instance.
        tags_from = len(text) - len(answer) + _object_at(answer, 0)[1]
        if (end := text.find(_CLOSING, tags_from)) < 0:
            if (start := text.find(_OPENING, tags_from)) >= 0:
                thoughts.append(text[start:])
                text = text[:start]
            break
        thoughts.append(text[:end])
        text = text[end + len(_CLOSING) :]
    else:
        text = ""
    return "\n".join(each.strip().removeprefix(_OPENING) for each in thoughts).strip(), text


def _without_code_fence(text: str) -> str:
    return _FENCE.sub("", text, count=1)


def _json_objects(text: str, anywhere: bool) -> Iterator[dict[str, Any]]:
    """Yield the JSON object at the start, or with `anywhere` all of them, outer ones first."""
    starts = (found.start() for found in _OBJECT_START.finditer(text)) if anywhere else [0]
    passed = 0
    for start in islice(starts, _MAX_SCANS):
        found, end = _object_at(text, start)
        if end and start >= passed:
            yield found
            if "intent" in found:  # it is an answer, and no wrapper round one
                passed = end


def _object_at(text: str, start: int) -> tuple[dict[str, Any], int]:
    """Return the JSON object that starts there, and where it ends: at 0 if there is none."""
    if not text.startswith("{", start):
        return {}, 0
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return {}, 0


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
