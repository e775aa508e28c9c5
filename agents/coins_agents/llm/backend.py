"""What every way of reaching a model has in common: its answer, and how it can fail."""

import contextlib
import os
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple, Protocol, TypeAlias

from coins_agents.llm.prompt import Prompt

Failure: TypeAlias = Literal["invalid", "timeout", "throttled", "refused", "error"]
ModelFunction: TypeAlias = Callable[[str, str], str]  # from the system and user texts to the reply

MOST_REPLY_BYTES = 2**22
_KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
)


class Completion(NamedTuple):
    text: str = ""
    input_tokens: int = 0  # 0 where the server does not count them
    output_tokens: int = 0
    declined: bool = False  # by the model, or by a filter in front of it


@dataclass(eq=False)
class AttemptError(Exception):
    """An attempt that gave no order."""

    failure: Failure
    cause: str  # in our words, so it may go into a public log
    detail: str = ""  # in the server's, which might quote the prompt
    fix: str = ""  # what the user should do, if the setup may be at fault
    fatal: bool = False  # it is at fault: asking again cannot help
    retry_after: float = 0  # seconds for which the server should be left alone

    def explain(self) -> str:
        """For the user whose run this is."""
        detail = " ".join(without_keys(self.detail)[:300].split()).rstrip(".")
        return f"{self.cause}{f' ({detail})' if detail else ''}. {self.fix}".strip()


class Backend(Protocol):
    """Makes exactly one request a call, from any thread."""

    @property
    def server(self) -> Hashable:
        """Backends with the same server share their limits."""

    def __call__(self, prompt: Prompt) -> Completion:
        """Raises AttemptError."""


@dataclass
class FunctionBackend:
    """A user's own way to a model."""

    function: ModelFunction

    @property
    def server(self) -> Hashable:
        # Each mention of a method makes a new object, so a method goes by its owner.
        return id(getattr(self.function, "__self__", self.function))

    def __call__(self, prompt: Prompt) -> Completion:
        fix = "A model function takes the system and user texts, and returns the reply's text."
        try:
            text: object = self.function(*prompt)
        except Exception as error:
            cause = f"the model function raised {type(error).__name__}"
            raise AttemptError("error", cause, str(error), fix) from error
        if not isinstance(text, str | None):
            cause = f"the model function returned {type(text).__name__}"
            raise AttemptError("error", cause, fix=fix)
        return Completion(text or "")


def http_failure(
    status: int, headers: Mapping[str, str], detail: str, key_fix: str, model_fix: str
) -> AttemptError:
    """What a status other than 200 means. The two fixes are for a bad key and a bad model."""
    cause = f"the server answered {status}"
    if status in (401, 403):
        return AttemptError("refused", cause, detail, key_fix, fatal=True)
    if status == 429:
        return AttemptError("throttled", cause, detail, retry_after=_retry_after(headers, 1))
    if status == 408:
        return AttemptError("timeout", cause, detail)
    if status >= 500:
        return AttemptError("error", cause, detail, retry_after=_retry_after(headers, 0))
    # A 400 may be an unknown model, but also a filter that objects to this one prompt.
    return AttemptError("refused", cause, detail, model_fix, fatal=status == 404)


def _retry_after(headers: Mapping[str, str], default: float) -> float:
    """In seconds from now. The header holds either that or a date."""
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(0, float(value))
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return default


def without_keys(text: str, *more_keys: str | None) -> str:
    """Servers do quote keys back. Short ones are placeholders, and too like ordinary words."""
    for key in (*map(os.environ.get, _KEY_VARIABLES), *more_keys):
        if key and len(key.strip()) >= 8:
            text = text.replace(key.strip(), "[key]")
    return text
