"""One client's WebSocket. Sending never waits, so no client can hold up the game or another."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable, Coroutine
from typing import Any

from aiohttp import WebSocketError, WSCloseCode, WSMsgType, web

from coins_agents.hosting.config import HostLimits
from coins_agents.hosting.logs import client_log

CLOSE_SECONDS = 1.0  # that a client has to answer the closing handshake
RECEIVE_BUFFER_BYTES = 2**16
BURST_SECONDS = 1.0  # a client that was quiet may send at once what this long allows


async def race(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run the coroutines until one ends, and cancel the rest. Its error, if any, is raised."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    await asyncio.wait(tasks)
    done.pop().result()


def disconnect(transport: asyncio.Transport | None) -> None:
    """End a connection now. With bytes unsent, closing would wait for the client to read them."""
    if transport and transport.get_write_buffer_size():
        transport.abort()
    elif transport:
        transport.close()


class ReadThrottle:
    """Limits the size and the rate of the frames that the host reads from some clients.

    Every frame is handled on the event loop, which the game needs too. A throttle outlives a
    connection, so that a client gains nothing by connecting again.
    """

    def __init__(self, frame_bytes: int, limits: HostLimits) -> None:
        self.frame_bytes = frame_bytes
        self._limits = limits
        self._next_turn = 0.0  # on the monotonic clock

    def book(self, size: int, now: float) -> float:
        """Count a frame of `size` bytes, and return the seconds that it must wait for its turn."""
        turn = max(self._next_turn, now - BURST_SECONDS)
        seconds = 1 / self._limits.frames_per_second + size / self._limits.bytes_per_second
        self._next_turn = turn + seconds
        return max(turn - now, 0)


class Connection:
    """The host's end of a player's or a spectator's WebSocket. The log calls the client `who`."""

    def __init__(
        self, request: web.Request, who: str, limits: HostLimits, throttle: ReadThrottle
    ) -> None:
        self._request = request
        self._who = who
        self._limits = limits
        self._throttle = throttle
        self._outbox: asyncio.Queue[str | None] = asyncio.Queue()
        self._socket = web.WebSocketResponse(
            heartbeat=limits.heartbeat_seconds,
            max_msg_size=throttle.frame_bytes,
            compress=False,
            autoping=False,  # or pings would pass the throttle
        )
        if not self._socket.can_prepare(request):
            raise web.HTTPBadRequest(text="This route is a WebSocket.\n")

    @property
    def is_behind(self) -> bool:
        """Whether so many frames wait for the client that it should get no optional ones."""
        return self._outbox.qsize() > self._limits.unsent_frames

    def send(self, text: str) -> None:
        """Queue a frame for the client."""
        self._outbox.put_nowait(text)

    def close(self) -> None:
        """Close the socket once the queued frames have been sent."""
        self._outbox.put_nowait(None)

    async def run(self, on_frame: Callable[[str | bytes], None]) -> web.StreamResponse:
        """Accept the WebSocket, and pass frames both ways until either side closes it."""
        transport = self._request.transport
        if transport and not transport.is_closing():
            # The pieces of an unfinished frame pass the throttle. This bounds how many of them
            # aiohttp is handed before the game has its turn again.
            size = min(self._throttle.frame_bytes, RECEIVE_BUFFER_BYTES)
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
        await self._socket.prepare(self._request)
        try:
            await race(self._read(on_frame), self._write())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), CLOSE_SECONDS)
        finally:
            disconnect(transport)
        return self._socket

    async def _read(self, on_frame: Callable[[str | bytes], None]) -> None:
        """Call `on_frame` with each frame that the client sends, until the socket closes."""
        with contextlib.suppress(ConnectionError):  # from a pong to a client that has gone
            async for message in self._socket:
                if message.type is WSMsgType.ERROR:
                    client_log.warning("Dropped %s: %s.", self._who, self._explain(message.data))
                    return
                data = message.data
                size = len(data.encode() if isinstance(data, str) else data)
                # Even a sleep of 0 is needed: frames that have already arrived would never yield.
                await asyncio.sleep(self._throttle.book(size, time.monotonic()))
                if message.type is WSMsgType.PING:
                    await self._socket.pong(data)
                elif message.type is not WSMsgType.PONG:
                    on_frame(data)

    async def _write(self) -> None:
        """Send the queued frames, until `close` is called or the client stops reading."""
        try:
            while (text := await self._outbox.get()) is not None:
                async with asyncio.timeout(self._limits.send_seconds):
                    await self._socket.send_str(text)
        except TimeoutError:
            client_log.warning("Dropped %s: it does not read.", self._who)
        except ConnectionError:
            pass

    def _explain(self, error: BaseException) -> str:
        """Return why the socket failed, in words that quote nothing that the client sent."""
        if not isinstance(error, WebSocketError):
            return "it stopped answering"
        if error.code == WSCloseCode.MESSAGE_TOO_BIG:
            return f"a frame was past the limit of {self._throttle.frame_bytes:,} bytes"
        return "it broke the WebSocket protocol"
