"""Every prompt and raw reply, as JSON Lines (`coins.transcript.v1`)."""

import json
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from coins_agents.llm.accounting import Decision
from coins_agents.llm.providers.provider import Completion, without_keys
from coins_agents.llm.spending.store import ReplyStore
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.turn import Attempt, thinking_of
from coins_env import CoinsError
from coins_env.support.files import AnyPath

PROTOCOL = "coins.transcript.v1"
Place: TypeAlias = tuple[str, int, int, int]  # policy, seat, beat, attempt
_lock = threading.Lock()


def append(path: AnyPath, place: Place, attempt: Attempt) -> None:
    """Add an attempt's line to a transcript file at once, so that a stopped game keeps it."""
    outcome = attempt.to_json() | {"problem": attempt.problem}
    line = _make_line(place, outcome, attempt.prompt, attempt.completion)
    try:
        with _lock, Path(path).expanduser().open("a", encoding="utf-8") as file:
            file.write(without_keys(json.dumps(line)) + "\n")
    except OSError as error:
        raise CoinsError(f"Cannot write the transcript {path}: {error.strerror}.") from None


def from_store(path: Path, decisions: Iterable[Decision]) -> list[dict[str, Any]]:
    """Return the transcript lines of a study's decisions, from the reply store at `path`.

    A reply that the store has lost has null for its `reply`, `system` and `user`.
    """
    lines = []
    with closing(ReplyStore(path)) as store:
        for decision in sorted(decisions, key=lambda each: (each["beat"], each["seat"])):
            for number, attempt in enumerate(decision["attempts"], 1):
                place = (decision["policy"], decision["seat"], decision["beat"], number)
                outcome = {name: value for name, value in attempt.items() if name != "key"}
                prompt, reply = store.find(attempt["key"]) or (None, None)
                lines.append(_make_line(place, outcome, prompt, reply))
    return lines


def _make_line(
    place: Place, outcome: Mapping[str, Any], prompt: Prompt | None, reply: Completion | None
) -> dict[str, Any]:
    """Return the transcript line of one attempt."""
    optional = {"thinking": thinking_of(reply), "model": reply.model} if reply else {}
    return {
        "protocol": PROTOCOL,
        **dict(zip(("policy", "seat", "beat", "attempt"), place, strict=True)),
        **outcome,
        "reply": reply.text if reply else None,
        **{name: text for name, text in optional.items() if text},
        **(prompt._asdict() if prompt else dict.fromkeys(Prompt._fields)),
    }
