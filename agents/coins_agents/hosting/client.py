"""A player's side of the protocol: connect, enter, answer, and come back if the line drops."""

import asyncio
import contextlib
import errno
import time
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from coins_agents import background
from coins_agents.hosting.connection import HEARTBEAT_SECONDS
from coins_agents.hosting.protocol import STAND_IN, Entry
from coins_agents.hosting.remote_policy import RemotePolicy
from coins_env import CoinsError
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable

PATIENCE_SECONDS = 30.0  # longer than a host takes to notice a dead line and free the slot
GONE_SECONDS = 3.0  # after a host has hung up on purpose, in case it will have us back
_RETRY_SECONDS = 0.25
_POLL_SECONDS = 0.005
_BRIEF_SECONDS = 1.0  # a connection that ends sooner was only a hang-up
_FRAMES = (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY)
_COME_BACK = (aiohttp.WSCloseCode.SERVICE_RESTART, aiohttp.WSCloseCode.TRY_AGAIN_LATER)
_REFUSALS = {403: "the slot or token is wrong", 409: "that slot is taken"}


class Client:
    """No message of its own quotes the address's query, which holds the token."""

    def __init__(self, address: str, entry: Entry, policy: RemotePolicy | None = None) -> None:
        self._url, self._entry, self._policy = _checked(address), entry, policy
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._requests: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._was_asked = False
        self._dismissed = False  # the host closed the last connection itself; a dead one cannot

    async def play(self) -> None:
        """Returns when the host has ended the episode, with a result or without."""
        # Decisions go on beside the listening, so that a slow one leaves no ping unanswered.
        tasks = asyncio.create_task(self._stay_connected()), asyncio.create_task(self._decide())
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.wait(tasks)
        done.pop().result()

    async def _stay_connected(self) -> None:
        async with aiohttp.ClientSession() as session:
            lost_at: float | None = None
            while socket := await self._connect(session, returning=lost_at is not None):
                opened, self._socket = time.monotonic(), socket
                async with socket:
                    if await self._listen(socket):
                        return
                now = time.monotonic()
                if lost_at is None or now - opened > _BRIEF_SECONDS:
                    error_console.print("The connection was lost. Coming back.")
                    lost_at = now
                elif self._dismissed and now - lost_at > GONE_SECONDS:
                    break
                elif now - lost_at > PATIENCE_SECONDS:
                    raise self._gave_up()
                await asyncio.sleep(_RETRY_SECONDS)
        error_console.print("The host ended the episode without a result.")

    async def _connect(
        self, session: aiohttp.ClientSession, returning: bool
    ) -> aiohttp.ClientWebSocketResponse | None:
        """None if the host hung up on purpose, and has gone."""
        host, told, started = self._url.origin(), returning, time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while True:
                    try:
                        return await session.ws_connect(self._url, heartbeat=4 * HEARTBEAT_SECONDS)
                    except aiohttp.ClientResponseError as error:
                        # On a return, the slot may still be held by our own dead connection.
                        if error.status < 500 and not (returning and error.status == 409):
                            cause = _REFUSALS.get(error.status, f"it answered {error.status}")
                            raise CoinsError(f"{host} refused this player: {cause}.") from None
                    except aiohttp.ClientOSError as error:
                        closed = self._dismissed and error.errno == errno.ECONNREFUSED
                        if closed and time.monotonic() - started > GONE_SECONDS:
                            return None
                    except aiohttp.ClientError:
                        pass
                    if not told:
                        error_console.print(f"Waiting for a host at {host}.")
                        told = True
                    await asyncio.sleep(_RETRY_SECONDS)
        raise self._gave_up()

    def _gave_up(self) -> CoinsError:
        host = self._url.origin()
        return CoinsError(f"Could not join {host} in {PATIENCE_SECONDS:g} s of trying.")

    async def _listen(self, socket: aiohttp.ClientWebSocketResponse) -> bool:
        """Whether the episode's end was heard."""
        await self._send(self._entry.to_frame())
        while (message := await socket.receive()).type in _FRAMES:
            try:
                frame = message.json()
            except (ValueError, RecursionError):
                continue
            if line := _in_words(frame):
                console.print(printable(line[:500]))
            match frame:
                case {"type": "welcome"}:
                    await self._send(self._entry.to_frame())
                case {"type": "observation"}:
                    self._was_asked = True
                    self._requests.put_nowait(frame)
                case {"type": "final"} | {"done": True}:
                    if self._policy and frame.get("beats") and not self._was_asked:
                        error_console.print(f"The host asked for no move: {STAND_IN} stood in.")
                    return True
        self._dismissed = message.type is aiohttp.WSMsgType.CLOSE and message.data not in _COME_BACK
        return False

    async def _decide(self) -> None:
        while True:
            request = await self._requests.get()
            if self._policy and self._requests.empty():  # or its time has already run out
                with background.scope():
                    answer = background.start(partial(self._policy.answer, request))
                    while not answer.done():  # polled, as the thread may outlive this loop
                        await asyncio.sleep(_POLL_SECONDS)
                await self._send(answer.result())

    async def _send(self, frame: dict[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):  # `final` may still be waiting to be read
            if self._socket:
                await self._socket.send_json(frame)


def _checked(address: str) -> URL:
    with contextlib.suppress(ValueError):
        url = URL(address)
        if url.scheme in ("ws", "wss", "http", "https") and url.host:
            return url
    raise CoinsError("The host's address must look like ws://HOST:PORT/player?slot=N&token=T.")


def _in_words(frame: Any) -> str:
    match frame:
        case {"type": "welcome", "alias": alias, "opponent": opponent}:
            return f"Seated as {alias}, against {opponent}."
        case {"beatLog": [*_, {"beat": beat, "you": {"intent": intent}, "score": [mine, theirs]}]}:
            return f"Beat {beat}: played {intent}. You have {mine}, they have {theirs}."
        case {"type": "rejected"}:
            return f"The host rejected a frame: {frame.get('error', 'it gave no reason')}"
        case {"error": str(error)} if error:
            return f"The host reports an error: {error}"
        case {
            "type": "final",
            "names": [a, b],
            "scores": [int(x) | float(x), int(y) | float(y)],
            "reason": reason,
        }:
            return f"Over ({reason}): {a} {x:.0f}, {b} {y:.0f}."
        case {"type": "final"}:
            return f"Over ({frame.get('reason', 'no reason given')}), with no scores."
    return ""
