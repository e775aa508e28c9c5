"""Reading and writing the host's files, each named by a path, a file:// URI or an HTTP URL."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import aiohttp
from yarl import URL

from coins_agents.hosting.config import HostLimits
from coins_agents.hosting.logs import log
from coins_agents.hosting.protocol import encode
from coins_env import CoinsError
from coins_env.replays.replay import Replay
from coins_env.support import files
from coins_env.support.errors import one_of


@dataclass
class LocalFile:
    """A file on this disk. `what` names it in messages, as "config" or "replay" does."""

    what: str
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def prepare(self) -> None:
        """Make the file's folder, and raise CoinsError if the file could not be written."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CoinsError(f"Cannot write the {self.what} {self}: {error.strerror}.") from None
        files.check_writable(self.path)

    async def read(self, limit: int) -> str:
        """Return the file's text, or raise CoinsError if it has more than `limit` bytes."""
        return files.read_text(self.path, self.what, limit)

    async def write(self, text: str) -> None:
        self.prepare()
        files.write_text(self.path, text)


@dataclass
class HttpFile:
    """A file behind an HTTP URL. `what` names it in messages, as "config" or "replay" does."""

    what: str
    url: URL = field(repr=False)
    write_method: str
    limits: HostLimits

    def __str__(self) -> str:
        return str(self.url.origin())  # the rest may hold a signature

    async def read(self, limit: int) -> str:
        """Download the file's text, or raise CoinsError if it has more than `limit` bytes."""
        data = await self._request("GET", None, limit)
        if len(data) > limit:
            raise CoinsError(f"The {self.what} at {self} is over the limit of {limit:,} bytes.")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise CoinsError(f"The {self.what} at {self} is not UTF-8 text.") from None

    async def write(self, text: str) -> None:
        body = aiohttp.StringPayload(text, content_type="application/json")
        await self._request(self.write_method, body, 0)

    async def _request(self, method: str, body: aiohttp.Payload | None, limit: int) -> bytes:
        """Send a request, with retries, and return at most `limit` + 1 bytes of the answer."""
        seconds = self.limits.http_seconds
        for pause in (0, *self.limits.http_retry_pauses):
            await asyncio.sleep(pause)
            # Following a redirect would turn a POST into a GET, which would seem to work.
            request = aiohttp.request(method, self.url, data=body, allow_redirects=not body)
            try:
                async with asyncio.timeout(seconds), request as answer:
                    if answer.status < 300:
                        return await answer.content.readexactly(limit + 1)
                    cause = f"it answered {answer.status}"
                    if answer.status < 500 and answer.status != 429:
                        break
            except asyncio.IncompleteReadError as end:  # the body is within the limit
                return end.partial
            except TimeoutError:
                cause = f"no answer came within {seconds:g} s"
            except aiohttp.ClientError as error:  # whose own text has the whole URL
                cause = f"the connection failed ({type(error).__name__})"
        raise CoinsError(f"Cannot {method} the {self.what} at {self}: {cause}.")


HostFile = LocalFile | HttpFile


def locate(what: str, where: str, limits: HostLimits, method: str = "PUT") -> HostFile:
    """Return the file that the path or URL `where` names. `method` is for writing over HTTP.

    No error quotes `where`, which may hold a secret.
    """
    where = where.strip()
    method = one_of(f"method for the {what}", method, ("put", "post")).upper()
    try:
        parts = urlsplit(where)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            url = URL(where, encoded=True)  # quoting it again would break a signature
            return HttpFile(what, url, method, limits)
        if parts.scheme == "file" and parts.netloc in ("", "localhost"):
            return LocalFile(what, Path(url2pathname(parts.path)))
        # One letter is a drive. A brace opens the config itself, tokens and all.
        if len(parts.scheme) < 2 and not where.startswith("{"):
            return LocalFile(what, Path(where).expanduser())
    except ValueError:
        pass
    raise CoinsError(f"Name the {what} by a path, a file:///PATH URI or an http(s) URL.")


class OutputFiles:
    """Where a game's replay and results go.

    One that has no destination, or cannot reach it, is kept in a new folder under runs/.
    """

    def __init__(
        self, replay_to: HostFile | None, results_to: HostFile | None, limits: HostLimits
    ) -> None:
        # The platform takes the results as the sign that all is done, so they go last.
        self._destinations = {"replay": replay_to, "results": results_to}
        self._limits = limits
        self._folder = Path("runs", time.strftime(f"hosted-%Y%m%d-%H%M%S-{secrets.token_hex(2)}"))
        local = [file for file in (replay_to, results_to) if isinstance(file, LocalFile)]
        if len({file.path.resolve() for file in local}) < len(local):
            raise CoinsError("The replay and the results need a file each.")
        for file in local:
            file.prepare()

    async def write(self, replay: Replay, stop: asyncio.Future[None]) -> bool:
        """Write the replay and then its results. Return whether both went where they should."""
        both_arrived = True
        for what, destination in self._destinations.items():
            text = encode(replay if what == "replay" else replay["results"]) + "\n"
            backup = LocalFile(what, self._folder / f"{what}.json")
            if not await self._try_write(destination or backup, text, stop):
                both_arrived = False
                if destination:
                    await self._try_write(backup, text, stop)
        return both_arrived

    async def _try_write(self, file: HostFile, text: str, stop: asyncio.Future[None]) -> bool:
        """Write one file, log how it went, and return whether it did. `stop` shortens the wait."""
        writing = asyncio.create_task(file.write(text))
        await asyncio.wait([writing, stop], return_when=asyncio.FIRST_COMPLETED)
        try:
            await asyncio.wait_for(writing, self._limits.upload_seconds_after_stop)
        except TimeoutError:
            log.error("Gave up sending the %s to %s: the host is stopping.", file.what, file)
        except (CoinsError, OSError) as error:
            log.error("The %s did not arrive. %s", file.what, error)
        else:
            log.info("Wrote the %s to %s", file.what, file)
            return True
        return False
