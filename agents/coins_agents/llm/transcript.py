"""Every prompt and raw reply, as JSON Lines (`coins.transcript.v1`)."""

import json
import threading
from pathlib import Path

from coins_agents.llm.backend import without_keys
from coins_agents.llm.client import Attempt
from coins_agents.llm.prompt import Observation
from coins_env.support.files import AnyPath
from coins_env.support.text import well_formed

PROTOCOL = "coins.transcript.v1"
_lock = threading.Lock()


def append(path: AnyPath, policy: str, seen: Observation, number: int, attempt: Attempt) -> None:
    """Add a line at once, so that a game that is stopped leaves all that it had asked."""
    entry = {
        "protocol": PROTOCOL,
        "policy": policy,
        "seat": seen["slot"],
        "beat": seen["beat"],
        "attempt": number,
        **attempt.to_json(),
        "problem": well_formed(attempt.error.explain()) if attempt.error else None,
        "reply": attempt.completion.text if attempt.completion else None,
        **attempt.prompt._asdict(),
    }
    with _lock, Path(path).open("a", encoding="utf-8") as file:
        file.write(without_keys(json.dumps(entry)) + "\n")
