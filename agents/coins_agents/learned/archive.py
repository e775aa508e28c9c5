"""Read the zip archives that hold weights, within a size limit, since they may be untrusted."""

import io
import zipfile

from coins_env import CoinsError

LIMIT = 64 * 2**20  # bytes, packed or unpacked


def open_archive(data: bytes) -> zipfile.ZipFile:
    """Open these bytes as a zip archive, and refuse one that could unpack past `LIMIT`."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(sum(member.file_size for member in archive.infolist()))
    # zipfile bounds the memory that a member takes to unpack under these two methods only.
    methods = {member.compress_type for member in archive.infolist()}
    if not methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise CoinsError("It is compressed by a method other than deflate.")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return the unpacked bytes of one file in an archive, up to `LIMIT` of them."""
    with archive.open(name) as member:
        return member.read(LIMIT)  # with no size, it would unpack more than the member declares


def check_size(size: int) -> None:
    """Raise CoinsError if `size`, in bytes, is more than weights may unpack to."""
    if size > LIMIT:
        raise CoinsError(f"It unpacks to more than the limit of {LIMIT:,} bytes.")
