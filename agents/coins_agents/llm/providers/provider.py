"""What every way of reaching a model has in common: its reply, its errors and its keys."""

import os
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from coins_agents.llm.options import CHAT_SERVICES
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError

Failure: TypeAlias = Literal["invalid", "timeout", "throttled", "refused", "error"]
ModelFunction: TypeAlias = Callable[[str, str], str]  # from the system and user texts to the reply

# Where failures are waited out, a reply may take up to this many times the request's time-out.
# Asking again instead would keep only the quick replies, which may be unlike the slow ones.
SLOW_REPLY_FACTOR = 10
_KEY_VARIABLES = (
    *(service.key_variable for service in CHAT_SERVICES.values()),
    "HF_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
)
_SECRET_NAME = re.compile(
    r"(?:key|token|headers?)$|secret|passw|authoriz|credential", re.IGNORECASE
)
_SHORTEST_KEY = 8  # a shorter one is a placeholder, and too like an ordinary word to be hidden


class Completion(NamedTuple):
    """One reply of a model. The store keeps these fields by name, so a new one needs a default."""

    text: str = ""
    input_tokens: int = 0  # 0 where the server does not count them
    output_tokens: int = 0
    declined: bool = False  # by the model, or by a filter in front of it
    thinking: str = ""  # where the server sends it apart from the text
    cut_off: bool = False  # by the length limit
    model: str = ""  # what the server says that it ran
    cached_tokens: int = 0  # among the input tokens
    cache_write_tokens: int = 0  # likewise
    reasoning_tokens: int = 0  # among the output tokens
    service_tier: str = ""  # that the server says it used
    system_in_user: bool = False  # the server took no system text, so it led the user's
    probabilities: dict[str, float] | None = None  # see `intent_probabilities`
    logprobs: list[dict[str, Any]] | None = None  # the listed tokens that those come from
    dollars: float | None = None  # as the service states them, or else by the client's price
    # The client adds these.
    max_tokens: int = 0
    latency_ms: int = 0
    received_at: str = ""  # in UTC, as ISO 8601
    server: str = ""  # its address
    version: str = ""  # of this package
    # The store adds these, from the requests for the same reply that failed before it.
    timeouts: int = 0
    lost_dollars: float = 0.0


@dataclass(eq=False)
class AttemptError(Exception):
    """Why an attempt gave no order: the service failed, or the reply was unusable."""

    failure: Failure
    cause: str  # in our words, so it may go into a public log
    detail: str = ""  # in the server's words, which might quote the prompt
    fix: str = ""  # what the user should do, if the setup may be at fault
    fatal: bool = False  # asking again cannot help
    is_permanent: bool = False  # nor can asking anything else, for the rest of the game
    retry_after: float | None = None  # the seconds for which the server asked to be left alone
    maybe_billed: bool = False  # the model may have run, though no reply came
    bill: Completion | None = None  # the tokens or dollars that the server counted all the same
    too_slow: bool = False  # a time limit ended it, ours or the server's
    sent: bool = True
    latency_ms: int = 0

    def explain(self) -> str:
        """Return the cause, the server's detail and the fix, as a message for the user."""
        detail = " ".join(without_keys(self.detail)[:300].split()).rstrip(".")
        cause = f"{self.cause} ({detail})" if detail else self.cause
        return f"{cause}. {self.fix}".strip()


class RephraseError(Exception):
    """The server refused the form of a request, and the provider will use another from now on."""


class Provider(Protocol):
    """One service. Each call makes exactly one request, and may come from any thread."""

    @property
    def server(self) -> Hashable:
        """What identifies the server. Providers with the same server share its rate limits."""

    def __call__(self, prompt: Prompt, luck: float, seconds: float) -> Completion:
        """Return the model's reply. Raises AttemptError, RephraseError or TimeoutError.

        `luck` is for a draw made in this process, and is never sent anywhere. After `seconds`
        nobody waits for the reply any more.
        """


@dataclass
class FunctionProvider:
    """The provider for a user's model function."""

    function: ModelFunction

    @property
    def server(self) -> Hashable:
        # Each mention of a method makes a new object, so a method goes by its owner.
        return id(getattr(self.function, "__self__", self.function))

    def __call__(self, prompt: Prompt, luck: float, seconds: float) -> Completion:
        fix = "A model function takes the system and user texts, and returns the reply's text."
        try:
            text: object = self.function(*prompt)
        except Exception as error:
            cause = f"the model function raised {type(error).__name__}"
            raise AttemptError("error", cause, str(error), fix, maybe_billed=True) from error
        if not isinstance(text, str | None):
            cause = f"the model function returned {type(text).__name__}"
            raise AttemptError("error", cause, fix=fix, maybe_billed=True)
        return Completion(text or "")


def read_key(variable: str) -> str:
    """Return the API key that an environment variable holds, or "" if it is not set."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise CoinsError(f"{variable} holds a character that no key has: copy it again.")
    return key


def without_keys(text: str, *more_keys: str | None) -> str:
    """Return `text` with each API key replaced by "[key]", since servers quote keys back."""
    for key in (*map(os.environ.get, _KEY_VARIABLES), *more_keys):
        if key and len(key.strip()) >= _SHORTEST_KEY:
            text = text.replace(key.strip(), "[key]")
    return text


def without_secrets(data: Any, *more_keys: str | None) -> Any:
    """Return JSON data with API keys replaced, and the value of each field named like a secret."""
    if isinstance(data, dict):
        return {
            name: "[secret]" if _SECRET_NAME.search(name) else without_secrets(value, *more_keys)
            for name, value in data.items()
        }
    if isinstance(data, list):
        return [without_secrets(item, *more_keys) for item in data]
    return without_keys(data, *more_keys) if isinstance(data, str) else data
