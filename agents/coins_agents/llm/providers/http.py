"""What services' HTTP responses have in common: statuses, waits and counts of tokens."""

import contextlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Annotated

from pydantic import BeforeValidator, Field

from coins_agents.llm.providers.provider import AttemptError

Tokens = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(lambda count: count or 0)]

MAX_REPLY_BYTES = 2**22
_CATEGORY = "x-softmax-llm-error-category"  # this header and the next are Coworld's
_CALL_ID = "x-softmax-llm-call-id"


def http_failure(
    status: int, headers: Mapping[str, str], detail: str, key_fix: str, model_fix: str
) -> AttemptError:
    """Return the error for a status other than 200. The fixes are for a bad key and bad model."""
    cause = f"the server answered {status}{_coworld_labels(headers)}"
    wait = _retry_after(headers)
    final = headers.get("x-should-retry", "").lower() == "false"
    if status in (401, 403):
        return AttemptError("refused", cause, detail, key_fix, fatal=True)
    if status == 402 and wait is None:  # with a wait, it is OpenRouter's cap on money in flight
        return AttemptError("refused", cause, detail, "Add credit to the account.", fatal=True)
    if status in (402, 429):
        is_spent = headers.get(_CATEGORY) == "spend_limit"
        fatal = final or is_spent
        return AttemptError(
            "throttled", cause, detail, fatal=fatal, is_permanent=is_spent, retry_after=wait
        )
    if status == 408:
        return AttemptError("timeout", cause, detail, fatal=final)
    if status in (409, 424) or status >= 500:
        return AttemptError("error", cause, detail, fatal=final, retry_after=wait)
    # A 400 may be an unknown model, but also a filter that objects to this one prompt.
    return AttemptError("refused", cause, detail, model_fix, fatal=final or status == 404)


def _coworld_labels(headers: Mapping[str, str]) -> str:
    """Return Coworld's error category and call id as text, if they are fit for a public log."""
    labels = {"category": headers.get(_CATEGORY, ""), "call": headers.get(_CALL_ID, "")}
    plain = re.compile(r"[\w.:-]{1,80}", re.ASCII)
    return "".join(f", {name} {value}" for name, value in labels.items() if plain.fullmatch(value))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the headers ask us to wait. They may hold a number or a date."""
    with contextlib.suppress(ValueError):
        return max(0, float(headers.get("retry-after-ms", "")) / 1000)
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0, float(value))
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
