"""Every prompt and raw reply, as JSON Lines (`coins.transcript.v1`).

`coins.transcript.v1` is JSON Lines, with a line for each attempt. A line has the attempt's fields,
and `protocol`, `policy`, `seat`, `beat`, `attempt`, `problem`, `reply`, `system` and `user`.

Where they are known, it also has all of the `thinking`, the served `model`, the `server`,
`receivedAt`, this package's `version` and the listed `logprobs`. In a study it has a `replyId`,
which is equal in the games that shared the reply.

`coins play` starts the file afresh, and `load_policy` appends to it. A key that a server quotes
back becomes `[key]`, here as in every replay and message.
"""

import json
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from coins_agents.llm.accounting import Decision
from coins_agents.llm.providers.provider import Completion, without_keys
from coins_agents.llm.spending.store import ReplyStore, reply_id
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.turn import Attempt, thinking_of
from coins_env import CoinsError
from coins_env.support.files import AnyPath

PROTOCOL = "coins.transcript.v1"
Place: TypeAlias = tuple[str, int, int, int]  # policy, seat, beat, attempt
_lock = threading.Lock()


def stored_attempt(attempt: Attempt) -> dict[str, Any]:
    """Return what a study or a transcript keeps of an attempt: more than its `order` event."""
    reply = attempt.completion or Completion()
    optional = {
        "replyId": reply_id(attempt.key, reply) if attempt.key else None,
        "model": reply.model,
        "server": reply.server,
        "serviceTier": reply.service_tier,
        "systemInUser": reply.system_in_user,
        "receivedAt": reply.received_at,
        "version": reply.version,
        "timeouts": reply.timeouts,
        "lostDollars": reply.lost_dollars,
    }
    known = {name: value for name, value in optional.items() if value}
    return {**attempt.to_json(), "key": attempt.key, "problem": attempt.problem, **known}


def reply_id_of(attempt: Mapping[str, Any]) -> str | None:
    """Return the id of the reply behind a stored attempt, or None if no reply was kept."""
    if "replyId" in attempt or not attempt["key"]:
        return attempt.get("replyId")
    # Version 0.2.0 stored no id, but all that the id of one of its replies follows from.
    counts = Completion(
        input_tokens=attempt["inputTokens"],
        output_tokens=attempt["outputTokens"],
        latency_ms=attempt["latencyMs"],
    )
    return reply_id(attempt["key"], counts)


def with_origin(attempt: Mapping[str, Any], store: ReplyStore) -> Mapping[str, Any]:
    """Return a stored attempt with its `replyId`, and its served `model` if that is known.

    Version 0.2.0 kept the model only in the reply store.
    """
    if "replyId" in attempt:
        return attempt
    completed = {**attempt, "replyId": reply_id_of(attempt)}
    found = store.find_by_id(attempt["key"], completed["replyId"]) if attempt["key"] else None
    if found and found[1].model:
        completed["model"] = found[1].model
    return completed


def append(path: AnyPath, place: Place, attempt: Attempt) -> None:
    """Add an attempt's line to a transcript file at once, so that a stopped game keeps it."""
    line = _make_line(place, stored_attempt(attempt), attempt.prompt, attempt.completion)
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
                outcome = {**attempt, "replyId": reply_id_of(attempt)}
                prompt, reply = store.find_by_id(attempt["key"], outcome["replyId"]) or (None, None)
                lines.append(_make_line(place, outcome, prompt, reply))
    return lines


def _make_line(
    place: Place, outcome: Mapping[str, Any], prompt: Prompt | None, reply: Completion | None
) -> dict[str, Any]:
    """Return the transcript line of one attempt."""
    optional = {}
    if reply:
        optional = {
            "thinking": thinking_of(reply),
            "model": reply.model,
            "logprobs": reply.logprobs,
        }
    return {
        "protocol": PROTOCOL,
        **dict(zip(("policy", "seat", "beat", "attempt"), place, strict=True)),
        **{name: value for name, value in outcome.items() if name != "key"},
        "reply": reply.text if reply else None,
        **{name: text for name, text in optional.items() if text},
        **(prompt._asdict() if prompt else dict.fromkeys(Prompt._fields)),
    }
