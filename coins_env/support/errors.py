"""CoinsError, and the checks that raise it with a one-line message that names the cause."""

import difflib
import importlib.util
import reprlib
from collections.abc import Iterable

import numpy as np
from pydantic import ValidationError


class CoinsError(ValueError):
    """Input that Coins refuses. The message names the cause and is fit to show to a user."""


def unknown(kind: str, name: object, known: Iterable[str]) -> CoinsError:
    """Return the error for a name that is not among `known`, suggesting the nearest that is."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name)[:100].lower(), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return CoinsError(f"Unknown {kind} {reprlib.repr(name)}. {hint}")


def check_keys(kind: str, keys: Iterable[str], known: Iterable[str]) -> None:
    """Raise CoinsError for the first of `keys` that is not among `known`."""
    names = list(known)
    for key in keys:
        if key not in names:
            raise unknown(kind, key, names)


def one_of(kind: str, name: object, known: Iterable[str]) -> str:
    """Return `name` as `known` spells it, ignoring case and outer spaces, or raise CoinsError."""
    names = list(known)
    if isinstance(name, str) and (plain := name.strip().lower()) in names:
        return plain
    raise unknown(kind, name, names)


def check_int(what: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, or raise CoinsError unless it is an integer in `low..high`.

    NumPy integers count. Bools and floats do not.
    """
    number = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(number, int | np.integer) and type(number) is not bool and low <= number <= high:
        return int(number)
    raise CoinsError(f"{what} must be an integer in {low}..{high}, not {reprlib.repr(value)}.")


def check_flag(what: str, value: object) -> bool:
    """Return `value` as a bool, or raise CoinsError unless it is True or False.

    Nothing else is accepted, since the text "False" would count as true.
    """
    if not isinstance(value, bool | np.bool_):
        raise CoinsError(f"{what} must be True or False, not {reprlib.repr(value)}.")
    return bool(value)


def first_problem(error: ValidationError) -> str:
    """Return the first error that pydantic found, as `path.to.field: what is wrong`."""
    problem = error.errors()[0]
    path = ".".join(map(str, problem["loc"]))
    return f"{path}: {problem['msg']}" if path else problem["msg"]


def require_extra(extra: str, *modules: str) -> None:
    """Raise CoinsError that names the `extra` to install, if any of `modules` is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise CoinsError(
                f"This needs {module}, which comes with the '{extra}' extra: "
                f"run pip install '.[{extra}]' in your clone of coins-env."
            )
