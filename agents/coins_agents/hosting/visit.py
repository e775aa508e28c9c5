"""A player's side of the protocol: connect, enter, listen, and come back if the line drops."""

import asyncio
import contextlib
from typing import Any

import aiohttp
from yarl import URL

from coins_agents.hosting.link import HEARTBEAT_SECONDS
from coins_agents.hosting.protocol import Entry
from coins_env import CoinsError
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable

PATIENCE_SECONDS = 30.0  # longer than a host takes to notice a dead line and free the slot
_RETRY_SECONDS = 0.25
_REFUSALS = {403: "the slot or token is wrong", 409: "that slot is taken"}


async def visit(address: str, entry: Entry) -> None:
    """Returns after `final`. No message quotes the address's query, which holds the token."""
    url = _checked(address)
    async with aiohttp.ClientSession() as session:
        returning = False
        while True:
            async with await _connect(session, url, returning) as socket:
                if await _listen(socket, entry):
                    return
            error_console.print("The connection was lost. Coming back.")
            returning = True
            await asyncio.sleep(_RETRY_SECONDS)


def _checked(address: str) -> URL:
    with contextlib.suppress(ValueError):
        url = URL(address)
        if url.scheme in ("ws", "wss", "http", "https") and url.host:
            return url
    raise CoinsError("The host's address must look like ws://HOST:PORT/player?slot=N&token=T.")


async def _connect(
    session: aiohttp.ClientSession, url: URL, returning: bool
) -> aiohttp.ClientWebSocketResponse:
    told = returning
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                try:
                    return await session.ws_connect(url, heartbeat=4 * HEARTBEAT_SECONDS)
                except aiohttp.ClientResponseError as error:
                    # On a return, the slot may still be held by our own dead connection.
                    if error.status < 500 and not (returning and error.status == 409):
                        cause = _REFUSALS.get(error.status, f"it answered {error.status}")
                        raise CoinsError(f"{url.origin()} refused this player: {cause}.") from None
                except aiohttp.ClientError:
                    pass
                if not told:
                    error_console.print(f"Waiting for a host at {url.origin()}.")
                    told = True
                await asyncio.sleep(_RETRY_SECONDS)
    raise CoinsError(f"Could not join {url.origin()} in {PATIENCE_SECONDS:g} s of trying.")


async def _listen(socket: aiohttp.ClientWebSocketResponse, entry: Entry) -> bool:
    """Whether the game's end was heard."""

    async def enter() -> None:
        with contextlib.suppress(ConnectionError):  # `final` may still be waiting to be read
            await socket.send_json(entry.to_frame())

    await enter()
    async for message in socket:
        try:
            frame = message.json()
        except (TypeError, ValueError, RecursionError):
            continue
        if line := _told(frame):
            console.print(printable(line))
        match frame:
            case {"type": "welcome"}:
                await enter()
            case {"type": "final"}:
                return True
    return False


def _told(frame: Any) -> str:
    match frame:
        case {"type": "welcome", "alias": alias, "opponent": opponent}:
            return f"Seated as {alias}, against {opponent}."
        case {"beatLog": [*_, {"beat": beat, "you": {"intent": intent}, "score": [mine, theirs]}]}:
            return f"Beat {beat}: played {intent}. You have {mine}, they have {theirs}."
        case {"type": "final", "names": [a, b], "scores": [float(x), float(y)], "reason": reason}:
            return f"Over ({reason}): {a} {x:g}, {b} {y:g}."
    return ""
