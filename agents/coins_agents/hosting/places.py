"""Where the host's files come from and go: a path, a file:// URI, or HTTP."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import aiohttp
from yarl import URL

from coins_env import CoinsError
from coins_env.support import files
from coins_env.support.errors import one_of

REQUEST_SECONDS = 10.0
RETRY_PAUSES = (0.5, 2.0)


@dataclass
class File:
    what: str
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def prepare(self) -> None:
        """Make its folder, and refuse now what could not be written later."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CoinsError(f"Cannot write the {self.what} {self}: {error.strerror}.") from None
        files.check_writable(self.path)

    async def read(self, limit: int) -> str:
        return files.read_text(self.path, self.what, limit)

    async def write(self, text: str) -> None:
        self.prepare()
        files.write_text(self.path, text)


@dataclass
class Remote:
    what: str
    url: URL = field(repr=False)
    method: str  # of writing

    def __str__(self) -> str:
        return str(self.url.origin())  # the rest may hold a signature

    async def read(self, limit: int) -> str:
        data = await self._request("GET", None, limit)
        if len(data) > limit:
            raise CoinsError(f"The {self.what} at {self} is over the limit of {limit:,} bytes.")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise CoinsError(f"The {self.what} at {self} is not UTF-8 text.") from None

    async def write(self, text: str) -> None:
        await self._request(
            self.method, aiohttp.StringPayload(text, content_type="application/json"), 0
        )

    async def _request(self, method: str, body: aiohttp.Payload | None, limit: int) -> bytes:
        """The answer's body, read no further than just past `limit`."""
        for pause in (0, *RETRY_PAUSES):
            await asyncio.sleep(pause)
            try:
                async with (
                    asyncio.timeout(REQUEST_SECONDS),
                    # Following a redirect would turn a POST into a GET, which would seem to work.
                    aiohttp.request(
                        method, self.url, data=body, allow_redirects=not body
                    ) as answer,
                ):
                    if answer.status < 300:
                        return await _read_past(answer.content, limit)
                    cause = f"it answered {answer.status}"
                    if answer.status < 500 and answer.status != 429:
                        break
            except TimeoutError:
                cause = f"no answer came within {REQUEST_SECONDS:g} s"
            except aiohttp.ClientError as error:  # whose own text has the whole URL
                cause = f"the connection failed ({type(error).__name__})"
        raise CoinsError(f"Cannot {method} the {self.what} at {self}: {cause}.")


async def _read_past(stream: aiohttp.StreamReader, limit: int) -> bytes:
    try:
        return await stream.readexactly(limit + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial


Place = File | Remote


def place_of(what: str, where: str, method: str = "PUT") -> Place:
    """The place that a flag or variable names. No refusal quotes it."""
    where = where.strip()
    method = one_of(f"method for the {what}", method, ("put", "post")).upper()
    try:
        parts = urlsplit(where)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return Remote(what, URL(where, encoded=True), method)  # requoting breaks signatures
        if parts.scheme == "file" and parts.netloc in ("", "localhost"):
            return File(what, Path(url2pathname(parts.path)))
        # One letter is a drive. A brace opens the config itself, tokens and all.
        if len(parts.scheme) < 2 and not where.startswith("{"):
            return File(what, Path(where).expanduser())
    except ValueError:
        pass
    raise CoinsError(f"Name the {what} by a path, a file:///PATH URI or an http(s) URL.")
