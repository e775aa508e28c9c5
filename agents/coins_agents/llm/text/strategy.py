"""The strategy: the short text that tells a model how to play."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from coins_env.support.errors import CoinsError
from coins_env.support.files import read_text
from coins_env.support.text import printable

STRATEGY_LIMIT = 4000
DEFAULT_STRATEGY = "Score as many points as you can."
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("strategies").glob("*.txt"))}
_MAX_BYTES = 2**20


def find_file(target: str, what: str, shipped: Mapping[str, Path]) -> Path:
    """Return the shipped file of that name, or else the user's file at that path."""
    given = target.strip()
    path = shipped.get(given.lower(), Path(given))
    # Path.exists raises if a whole text is given in place of its file's name.
    if not given or not os.path.exists(path.expanduser()):  # noqa: PTH110
        raise CoinsError(
            f"There is no {what} file {given[:200]!r}. The built-in ones are {', '.join(shipped)}."
        )
    return path


def read_strategy(target: str) -> tuple[str, str]:
    """Return the name and the text of the strategy that follows `llm:` in a spec."""
    path = find_file(target, "strategy", SHIPPED)
    text = read_text(path, "strategy file", _MAX_BYTES)
    if "\0" in text:  # UTF-16 with no byte-order mark decodes without complaint
        raise CoinsError(f"The strategy file {path} is not UTF-8 text: save it as UTF-8.")
    return path.stem, tidy_strategy(text, f"The strategy file {path}")


def tidy_strategy(text: str, what: str = "The strategy") -> str:
    """Return a strategy as the model will get it. Raises CoinsError if it is empty or too long."""
    if not isinstance(text, str):
        raise CoinsError(f"{what} must be text, not {type(text).__name__}.")
    text = "\n".join(text.strip().splitlines())
    # With no control codes but tabs and line ends, `coins prompt` can print it as it is.
    text = re.sub("[^\t\n]+", lambda run: printable(run[0]), text)
    if not text:
        raise CoinsError(f"{what} is empty: write in it how the cog should play.")
    if len(text) > STRATEGY_LIMIT:
        raise CoinsError(f"{what} has {len(text)} characters: the limit is {STRATEGY_LIMIT}.")
    return text
