"""Reading users' files within a limit, and writing files whole or not at all."""

import contextlib
import errno
import json
import os
import re
import secrets
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from coins_env.support.errors import CoinsError

AnyPath: TypeAlias = str | os.PathLike[str]

# A small file can still be ruinous to parse. tomllib's memory grows with the square of a dotted
# key's length, and Python cannot even print a very long number.
_KEY_PART = r"""[ \t]*(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*"""
_COSTLY_TOML = {
    "a key of more than 16 dotted parts": re.compile(rf"(?:\.{_KEY_PART}){{16}}"),
    "a number of more than 100 digits": re.compile(r"[=,\[]\s*+[+-]?\d[\da-fA-Fxo_]{100}"),
}
# The longest and busiest replay has at most about half as many of each.
_MOST_JSON_MARKS = {"[": 2_000_000, "{": 2_000_000, '"': 20_000_000, ",": 40_000_000}
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)


def read_bytes(path: AnyPath, what: str, limit: int) -> bytes:
    """Return a file's bytes, or raise CoinsError if it is unreadable or over `limit` bytes.

    `what` names the kind of file in messages, such as "replay".
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise CoinsError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise CoinsError(f"The {what} {path} is too large: the limit is {limit:,} bytes.")
    return data


def read_text(path: AnyPath, what: str, limit: int) -> str:
    """Return a UTF-8 file's text, without any byte-order mark. It fails like `read_bytes`."""
    try:
        return read_bytes(path, what, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CoinsError(f"The {what} {path} is not UTF-8 text: save it as UTF-8.") from None


def read_toml(path: AnyPath, what: str, limit: int) -> dict[str, Any]:
    """Return a TOML file's contents, or raise CoinsError if it is too large or invalid."""
    text = read_text(path, what, limit)
    for problem, pattern in _COSTLY_TOML.items():
        if pattern.search(text):
            raise CoinsError(f"The {what} {path} has {problem}.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise CoinsError(f"The {what} {path} is not valid TOML: {_parse_failure(error)}.") from None


def read_json(path: AnyPath, what: str, limit: int) -> Any:
    """Return a JSON file's contents, or raise CoinsError if it is too large or invalid."""
    return parse_json(read_text(path, what, limit), f"The {what} {path}")


def parse_json(text: str, origin: str) -> Any:
    """Return the value in JSON text, or raise CoinsError whose message starts with `origin`."""
    if any(text.count(mark) > most for mark, most in _MOST_JSON_MARKS.items()):
        raise CoinsError(f"{origin} holds far more values than any file of Coins does.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CoinsError(f"{origin} is damaged: bad JSON ({_parse_failure(error)}).") from None


def _parse_failure(error: Exception) -> str:
    """Return a short reason, fit for a user, why a parser raised this error."""
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]


def check_writable(path: AnyPath) -> None:
    """Raise CoinsError if no file can be written at `path`. Call it before any long work."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise CoinsError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.access(target.parent, os.W_OK):
        raise CoinsError(f"Cannot write {path}: its folder is missing or read-only.")


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block succeeds."""
    check_writable(path)
    target = Path(path).expanduser()
    draft = target.with_name(f".{secrets.token_hex(4)}.draft{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path, rival: str) -> Iterator[None]:
    """Create `folder` if need be, and hold a lock on it for the length of the block.

    If another process has the lock, raises CoinsError. `rival` names that kind of work in the
    message, such as "tournament". The lock ends with its process.
    """
    import filelock  # it loads asyncio, which a training worker has no use for

    if folder.is_file():
        raise CoinsError(f"{folder} is a file: give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise CoinsError(f"Another {rival} is running in {folder}.") from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        raise CoinsError(
            f"The file system of {folder} has no file locks, as on some network drives. Two runs "
            "could then spoil each other's files: choose a folder on a local disk."
        ) from None
    with lock:
        yield


def write_text(path: AnyPath, text: str) -> None:
    """Write text to a file as UTF-8, whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode())
