"""What services' HTTP responses have in common: statuses, waits and counts of tokens."""

import contextlib
import ipaddress
import re
import time
import urllib.request
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from coins_agents.llm.providers.provider import AttemptError, Completion

Tokens = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(lambda count: count or 0)]

MAX_REPLY_BYTES = 2**22
_CATEGORY = "x-softmax-llm-error-category"  # this header and the next are Coworld's
_CALL_ID = "x-softmax-llm-call-id"
_FILTER = re.compile(
    r"content[ _-]?(?:filter|policy|management policy|exists risk)|invalid_prompt|"
    r"prohibited_content|data_inspection_failed|input was flagged",
    re.IGNORECASE,
)
_SYSTEM_TEXT = r"(?:system|developer)\W{0,3}(?:role|message|prompt|instruction)"
_REFUSED = r"(?:not|n't) (?:be )?(?:support|enabled|allowed|permitted)|unsupported"
_NO_SYSTEM_TEXT = re.compile(
    rf"{_SYSTEM_TEXT}.{{0,40}}(?:{_REFUSED})|(?:{_REFUSED}).{{0,40}}(?:{_SYSTEM_TEXT}|\Wsystem\W)|"
    r"roles must alternate|only user and assistant roles",
    re.IGNORECASE,
)


def http_failure(
    status: int,
    headers: Mapping[str, str],
    detail: str,
    key_fix: str,
    model_fix: str,
    about_proxy: str = "",
) -> AttemptError:
    """Return the error for a status other than 200.

    The fixes are for a bad key and a bad model. `about_proxy` is added where a proxy may have sent
    the status in the server's place.
    """
    cause = f"the server answered {status}{_coworld_labels(headers)}"
    wait = _retry_after(headers)
    final = headers.get("x-should-retry", "").lower() == "false"
    if status in (401, 403):
        return AttemptError("refused", cause, detail, key_fix + about_proxy, fatal=True)
    if status == 402 and wait is None:  # with a wait, it is OpenRouter's cap on money in flight
        return AttemptError("refused", cause, detail, "Add credit to the account.", fatal=True)
    if status in (402, 429):
        is_spent = headers.get(_CATEGORY) == "spend_limit"
        fatal = final or is_spent
        return AttemptError(
            "throttled", cause, detail, fatal=fatal, is_permanent=is_spent, retry_after=wait
        )
    if status == 408:
        return AttemptError("timeout", cause, detail, fatal=final, too_slow=True)
    if status in (409, 424) or status >= 500:
        fix = about_proxy.strip() if status in (502, 503, 504) else ""
        too_slow = status in (504, 524)  # a gateway gave up on the model
        return AttemptError(
            "error", cause, detail, fix, fatal=final, retry_after=wait, too_slow=too_slow
        )
    # A 400 may be an unknown model, but also a filter that objects to this one prompt.
    return AttemptError(
        "refused", cause, detail, model_fix + about_proxy, fatal=final or status == 404
    )


def is_filter_refusal(status: int, text: str) -> bool:
    """Return whether an error says that a content filter has refused this one prompt."""
    return status in (200, 400, 403, 422) and bool(_FILTER.search(text))


def refuses_system_text(complaint: str) -> bool:
    """Return whether an error says that the model takes no system message."""
    return bool(_NO_SYSTEM_TEXT.search(complaint))


def check_not_blank(reply: Completion, has_finish_reason: bool, has_usage: bool) -> None:
    """Raise AttemptError for an empty reply with no sign that the model ran.

    Some services answer so during an outage. A model may also choose to say nothing, but its
    tokens are then counted, or at least its reply has an end.
    """
    said_something = reply.text.strip() or reply.thinking or reply.declined or reply.cut_off
    has_ended = has_finish_reason and (reply.input_tokens > 0 or not has_usage)
    if not (said_something or reply.output_tokens or has_ended):
        bill = reply if has_usage else None
        raise AttemptError("error", "the server sent a blank reply", maybe_billed=True, bill=bill)


def is_on_this_machine(url: str) -> bool:
    """Return whether a URL's host is a loopback address or `localhost`."""
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_remark(url: str) -> str:
    """Return a sentence that names the proxy's variable, if requests to `url` go through one."""
    parts = urlsplit(url)
    schemes = [each for each in (parts.scheme, "all") if each in urllib.request.getproxies()]
    if not schemes or is_on_this_machine(url) or urllib.request.proxy_bypass(parts.netloc):
        return ""
    return (
        f" Requests go through the proxy in {schemes[0].upper()}_PROXY: to reach the server "
        f"directly, add {parts.hostname} to NO_PROXY."
    )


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
