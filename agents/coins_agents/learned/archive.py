"""Weights come in zip archives, which a stranger may have packed."""

import io
import zipfile

from coins_env import CoinsError

LIMIT = 64 * 2**20  # bytes, packed or unpacked


def open_archive(data: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(sum(member.file_size for member in archive.infolist()))
    # zipfile bounds the memory that a member takes to unpack under these two methods only.
    if {member.compress_type for member in archive.infolist()} - {0, zipfile.ZIP_DEFLATED}:
        raise CoinsError("It is compressed by a method other than deflate.")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(LIMIT)  # with no size, it would unpack more than the member declares


def check_size(size: int) -> None:
    if size > LIMIT:
        raise CoinsError(f"It unpacks to more than the limit of {LIMIT:,} bytes.")
