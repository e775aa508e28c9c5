"""What every way of reaching a model has in common: its answer, and how it can fail."""

import os
import secrets
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias
from weakref import WeakKeyDictionary

from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError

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
    """One reply. The store keeps these fields by name, so a new one needs a default."""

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
    # The client adds the rest.
    max_tokens: int = 0
    latency_ms: int = 0
    dollars: float | None = None


@dataclass(eq=False)
class AttemptError(Exception):
    """An attempt that gave no order."""

    failure: Failure
    cause: str  # in our words, so it may go into a public log
    detail: str = ""  # in the server's, which might quote the prompt
    fix: str = ""  # what the user should do, if the setup may be at fault
    fatal: bool = False  # it is at fault: asking again cannot help
    retry_after: float | None = None  # seconds for which the server asked to be left alone
    maybe_billed: bool = False  # the model may have run, though no reply came
    sent: bool = True
    latency_ms: int = 0

    def explain(self) -> str:
        """For the user whose run this is."""
        detail = " ".join(without_keys(self.detail)[:300].split()).rstrip(".")
        return f"{self.cause}{f' ({detail})' if detail else ''}. {self.fix}".strip()


class RephraseError(Exception):
    """The server refused the form of a request, and the backend will use another from now on."""


class Backend(Protocol):
    """Makes exactly one request a call, from any thread."""

    @property
    def server(self) -> Hashable:
        """Backends with the same server share their limits."""

    def __call__(self, prompt: Prompt, luck: float) -> Completion:
        """`luck` is for a draw made in this process, and is never sent anywhere.

        Raises AttemptError, RephraseError or TimeoutError.
        """


@dataclass
class FunctionBackend:
    """A user's own way to a model."""

    function: ModelFunction

    @property
    def server(self) -> Hashable:
        # Each mention of a method makes a new object, so a method goes by its owner.
        return id(getattr(self.function, "__self__", self.function))

    def __call__(self, prompt: Prompt, luck: float) -> Completion:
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


_tokens: WeakKeyDictionary[object, dict[object, str]] = WeakKeyDictionary()


def token_of(function: ModelFunction | None) -> str:
    """A random name that stays with this very function, or method of an object, while it lives.

    A notebook's autoreload edits a function by giving it new code, which gets a new name.
    """
    token, owner = secrets.token_hex(16), getattr(function, "__self__", function)
    version = getattr(function, "__func__", None), getattr(function, "__code__", None)
    try:
        return _tokens.setdefault(owner, {}).setdefault(version, token)
    except TypeError:  # it cannot be hashed, or weakly held
        return token


def read_key(variable: str) -> str:
    """The key that an environment variable holds; empty if it is not set."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise CoinsError(f"{variable} holds a character that no key has: copy it again.")
    return key


def without_keys(text: str, *more_keys: str | None) -> str:
    """Servers do quote keys back. Short ones are placeholders, and too like ordinary words."""
    for key in (*map(os.environ.get, _KEY_VARIABLES), *more_keys):
        if key and len(key.strip()) >= 8:
            text = text.replace(key.strip(), "[key]")
    return text
