"""One client's WebSocket. Sending never waits, so no client can hold up the game or another."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import WebSocketError, WSCloseCode, WSMsgType, web

from coins_agents.hosting.logs import client_log

MOST_FRAME_BYTES = 2**22
HEARTBEAT_SECONDS = 15.0  # of silence before a ping; half as long again without a pong drops it
STALL_SECONDS = 10.0  # that one frame may wait for a client to read
CLOSE_SECONDS = 1.0
MOST_UNSENT = 100  # frames, past which a client is sent only what the game needs


def encode(message: Mapping[str, Any]) -> str:
    return json.dumps(message, separators=(",", ":"))


def disconnect(transport: asyncio.Transport | None) -> None:
    """End a connection now. With bytes unsent, closing would wait for the client to read them."""
    if transport and transport.get_write_buffer_size():
        transport.abort()
    elif transport:
        transport.close()


class Connection:
    def __init__(self, request: web.Request, who: str) -> None:
        self._request, self._who = request, who
        self._outbox: asyncio.Queue[str | None] = asyncio.Queue()
        self._socket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_SECONDS, max_msg_size=MOST_FRAME_BYTES, compress=False
        )
        if not self._socket.can_prepare(request):
            raise web.HTTPBadRequest(text="This route is a WebSocket.\n")

    @property
    def is_behind(self) -> bool:
        return self._outbox.qsize() > MOST_UNSENT

    def send(self, text: str) -> None:
        self._outbox.put_nowait(text)

    def close(self) -> None:
        """Hang up after the frames that are waiting."""
        self._outbox.put_nowait(None)

    async def run(self, hear: Callable[[str | bytes], None]) -> web.StreamResponse:
        """Upgrade, and pass frames both ways until either side is done."""
        transport = self._request.transport
        await self._socket.prepare(self._request)
        tasks = asyncio.create_task(self._read(hear)), asyncio.create_task(self._write())
        try:
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in pending:
                task.cancel()
            await asyncio.wait(tasks)
            done.pop().result()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), CLOSE_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            disconnect(transport)
        return self._socket

    async def _read(self, hear: Callable[[str | bytes], None]) -> None:
        with contextlib.suppress(ConnectionError):  # from a pong to a client that has gone
            async for message in self._socket:
                if message.type is not WSMsgType.ERROR:
                    hear(message.data)
                else:
                    client_log.warning("Dropped %s: %s.", self._who, _fault(message.data))
                await asyncio.sleep(0)  # frames that have already arrived would never yield

    async def _write(self) -> None:
        try:
            while (text := await self._outbox.get()) is not None:
                async with asyncio.timeout(STALL_SECONDS):
                    await self._socket.send_str(text)
        except TimeoutError:
            client_log.warning("Dropped %s: it does not read.", self._who)
        except ConnectionError:
            pass


def _fault(error: BaseException) -> str:
    if not isinstance(error, WebSocketError):
        return "it stopped answering"
    if error.code == WSCloseCode.MESSAGE_TOO_BIG:
        return f"a frame was past the limit of {MOST_FRAME_BYTES:,} bytes"
    return "it broke the WebSocket protocol"
