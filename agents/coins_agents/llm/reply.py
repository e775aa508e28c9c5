"""From a model's raw reply to an Order."""

import contextlib
import json
import re
from itertools import islice
from typing import Any

from coins_agents.llm.backend import AttemptError
from coins_agents.scripted.function import reply_order
from coins_env import CoinsError, Order
from coins_env.intents import INTENT_NAMES, intent_named
from coins_env.policy import NOTES_LIMIT, SAY_LIMIT

_OBJECT_START = re.compile(r'\{\s*["}]')
_MOST_STARTS = 100  # each may be scanned to the reply's end
_FIELDS = {
    "intent": {"type": "string", "enum": list(INTENT_NAMES)},
    "say": {"type": "string", "maxLength": SAY_LIMIT},
    "notes": {"type": "string", "maxLength": NOTES_LIMIT},
}


def parse_reply(text: str, lenient: bool = False) -> Order:
    """Raises AttemptError, whose cause is fit to be the hint for a second try."""
    reply = _first_object(text.strip(), lenient)
    name = reply.get("intent")
    if lenient and isinstance(name, str):
        name = re.sub("[- ]", "_", name.strip())
    try:
        return reply_order(intent_named(name), reply)
    except CoinsError:
        raise AttemptError("invalid", "the reply named none of the five intents") from None


def _first_object(text: str, lenient: bool) -> dict[str, Any]:
    if not text:
        raise AttemptError("invalid", "the reply was empty")
    if not lenient and not text.startswith("{"):
        raise AttemptError("invalid", "the reply did not start with {")
    starts = (found.start() for found in _OBJECT_START.finditer(text)) if lenient else [0]
    for start in islice(starts, _MOST_STARTS):
        with contextlib.suppress(ValueError, RecursionError):
            return dict(json.JSONDecoder().raw_decode(text, start)[0])
    raise AttemptError("invalid", "the reply held no whole JSON object")


def json_schema(kind: str) -> dict[str, Any]:
    """The `full` reply, or its `intent` alone. OpenAI's strict mode has no optional keys."""
    keys = list(_FIELDS) if kind == "full" else ["intent"]
    return {
        "type": "object",
        "properties": {key: _FIELDS[key] for key in keys},
        "required": keys,
        "additionalProperties": False,
    }
