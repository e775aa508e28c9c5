"""Every prompt and raw reply, as JSON Lines (`coins.transcript.v1`)."""

import json
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from coins_agents.llm.attempt import Attempt, thinking_of
from coins_agents.llm.providers.provider import Completion, without_keys
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError
from coins_env.support.files import AnyPath

PROTOCOL = "coins.transcript.v1"
Place: TypeAlias = tuple[str, int, int, int]  # policy, seat, beat, attempt
_lock = threading.Lock()


def line(
    place: Place, outcome: Mapping[str, Any], prompt: Prompt | None, reply: Completion | None
) -> dict[str, Any]:
    optional = {"thinking": thinking_of(reply), "model": reply.model} if reply else {}
    return {
        "protocol": PROTOCOL,
        **dict(zip(("policy", "seat", "beat", "attempt"), place, strict=True)),
        **outcome,
        "reply": reply.text if reply else None,
        **{name: text for name, text in optional.items() if text},
        **(prompt._asdict() if prompt else dict.fromkeys(Prompt._fields)),
    }


def append(path: AnyPath, place: Place, attempt: Attempt) -> None:
    """Add a line at once, so that a game that is stopped leaves all that it had asked."""
    outcome = attempt.to_json() | {"problem": attempt.problem}
    entry = line(place, outcome, attempt.prompt, attempt.completion)
    try:
        with _lock, Path(path).expanduser().open("a", encoding="utf-8") as file:
            file.write(without_keys(json.dumps(entry)) + "\n")
    except OSError as error:
        raise CoinsError(f"Cannot write the transcript {path}: {error.strerror}.") from None
