"""What services' answers have in common: statuses, the headers that name a wait, token counts."""

import contextlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Annotated

from pydantic import BeforeValidator, Field

from coins_agents.llm.providers.provider import AttemptError

Tokens = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(lambda count: count or 0)]

SPEND_LIMIT = "spend_limit"  # the category of Coworld's 429 for a budget that is spent
_CATEGORY, _CALL_ID = "x-softmax-llm-error-category", "x-softmax-llm-call-id"  # Coworld's


def http_failure(
    status: int, headers: Mapping[str, str], detail: str, key_fix: str, model_fix: str
) -> AttemptError:
    """What a status other than 200 means. The two fixes are for a bad key and a bad model."""
    cause, wait = f"the server answered {status}{_labels(headers)}", _retry_after(headers)
    final = headers.get("x-should-retry", "").lower() == "false"
    if status in (401, 403):
        return AttemptError("refused", cause, detail, key_fix, fatal=True)
    if status == 402 and wait is None:  # with a wait, it is OpenRouter's cap on money in flight
        return AttemptError("refused", cause, detail, "Add credit to the account.", fatal=True)
    if status in (402, 429):
        final |= headers.get(_CATEGORY) == SPEND_LIMIT
        return AttemptError("throttled", cause, detail, fatal=final, retry_after=wait)
    if status == 408:
        return AttemptError("timeout", cause, detail, fatal=final)
    if status in (409, 424) or status >= 500:
        return AttemptError("error", cause, detail, fatal=final, retry_after=wait)
    # A 400 may be an unknown model, but also a filter that objects to this one prompt.
    return AttemptError("refused", cause, detail, model_fix, fatal=final or status == 404)


def _labels(headers: Mapping[str, str]) -> str:
    """Only plain words pass, since a cause goes into public logs."""
    labels = [
        f", {name} {value}"
        for name, header in (("category", _CATEGORY), ("call", _CALL_ID))
        if re.fullmatch(r"[\w.:-]{1,80}", value := headers.get(header, ""), re.ASCII)
    ]
    return "".join(labels)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds from now. `Retry-After` holds either that or a date."""
    with contextlib.suppress(ValueError):
        return max(0, float(headers.get("retry-after-ms", "")) / 1000)
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0, float(value))
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
