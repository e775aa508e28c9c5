"""Reading users' files within a limit, and writing files whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from coins_env.support.errors import CoinsError

AnyPath: TypeAlias = str | os.PathLike[str]


def read_bytes(path: AnyPath, what: str, limit: int) -> bytes:
    """The contents of the `what` at `path`, which may hold at most `limit` bytes."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise CoinsError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise CoinsError(f"The {what} {path} is too large: the limit is {limit:,} bytes.")
    return data


def read_text(path: AnyPath, what: str, limit: int) -> str:
    """Like `read_bytes`, as UTF-8 with or without a byte-order mark."""
    try:
        return read_bytes(path, what, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CoinsError(f"The {what} {path} is not UTF-8 text: save it as UTF-8.") from None


def check_writable(path: AnyPath) -> None:
    """Refuse a place that a file cannot go, before any work is spent on its contents."""
    place = Path(path).expanduser()
    if place.exists() and not place.is_file():
        raise CoinsError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.access(place.parent, os.W_OK):
        raise CoinsError(f"Cannot write {path}: its folder is missing or read-only.")


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` if the block succeeds."""
    check_writable(path)
    place = Path(path).expanduser()
    draft = place.with_name(f".{secrets.token_hex(4)}.draft{place.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path, rival: str) -> Iterator[None]:
    """Make `folder` if need be, and keep other runs out. The lock ends with its process."""
    import filelock  # it loads asyncio, which a training worker has no use for

    if folder.is_file():
        raise CoinsError(f"{folder} is a file: give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise CoinsError(f"Another {rival} is running in {folder}.") from None
    with lock:
        yield


def write_text(path: AnyPath, text: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(text.encode())
