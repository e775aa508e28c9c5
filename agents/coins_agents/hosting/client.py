"""A player's side of the protocol: connect, enter a policy, answer, and reconnect after a drop."""

import asyncio
import contextlib
import errno
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import aiohttp
import numpy as np
from yarl import URL

from coins_agents import background
from coins_agents.hosting.connection import race
from coins_agents.hosting.protocol import STAND_IN, SeatEntry, action_frame
from coins_env import CoinsError, Config, Policy, View
from coins_env.observations.json_observation import PROTOCOL
from coins_env.policy import ask, memory_size_of
from coins_env.seeds import check_seed, fresh_seed, luck_of
from coins_env.support.observer import observer

_HEARTBEAT_SECONDS = 60.0  # far longer than a host's, so that the host's pings come first
_RETRY_SECONDS = 0.25
_POLL_SECONDS = 0.005
_BRIEF_SECONDS = 1.0  # a connection that ends sooner does not count as a return
_DATA_FRAMES = (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY)
_RETRY_CODES = (aiohttp.WSCloseCode.SERVICE_RESTART, aiohttp.WSCloseCode.TRY_AGAIN_LATER)
_REFUSALS = {403: "the slot or token is wrong", 409: "that slot is taken"}


class PolicyRunner:
    """Answers a host's `observation` frames with the moves of a policy on this machine.

    It supplies the two parts of a View that a host does not send: memory and luck. The host's seed
    would give away every coin to come, so luck has a `seed` of its own.
    """

    def __init__(self, policy: Policy, seed: int | None = None) -> None:
        self._policy = policy
        self._seeds = np.array([fresh_seed() if seed is None else check_seed(seed)])
        self._memory = np.zeros((1, memory_size_of(policy)), np.float32)
        self._next_memory = self._memory
        self._beat = 0  # the last one asked about; a host may ask again after a drop

    def answer(self, frame: dict[str, Any]) -> dict[str, Any]:
        """Return the `action` frame for an `observation` frame."""
        observation = frame.get("observation")
        changes = frame.get("config", {})
        if not isinstance(observation, dict) or not isinstance(changes, dict):
            raise CoinsError("The host sent an observation that is not a JSON object.")
        # A host may label the observation with its own version; the fields are the same.
        view = View.from_json(observation | {"protocol": PROTOCOL}, Config.from_json(changes))
        if view.beats_played.item() != self._beat:
            self._beat = view.beats_played.item()
            self._memory = self._next_memory
        luck = luck_of(self._seeds, view.seat, view.beats_played)
        orders = ask(self._policy, replace(view, luck=luck, memory=self._memory.copy()))
        self._next_memory = self._memory if orders.memory is None else orders.memory
        return action_frame(frame.get("id"), orders[0])


@dataclass
class HostClient:
    """A player's connection to the host at `address`. No message quotes the token in its query."""

    address: str = field(repr=False)
    entry: SeatEntry
    runner: PolicyRunner | None = None  # for an external entry
    on_frame: Callable[[Any], None] = lambda frame: None  # is shown all that the host sends
    connect_seconds: float = 30  # longer than a host takes to notice a drop and free the slot
    after_close_seconds: float = 3  # of trying again when the host has closed on purpose

    def __post_init__(self) -> None:
        self._url = _parse_address(self.address)
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._observations: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._was_asked = False
        self._closed_by_host = False  # the last connection was; a crashed host closes nothing

    async def play(self) -> None:
        """Take the seat, and keep it until the host ends the episode, with a result or without."""
        # Decisions go on beside the listening, so that a slow one leaves no ping unanswered.
        await race(self._stay_connected(), self._answer_observations())

    async def _stay_connected(self) -> None:
        """Listen to the host until the episode ends, connecting again after each drop."""
        async with aiohttp.ClientSession() as session:
            lost_at: float | None = None
            while True:
                socket = self._socket = await self._connect(session, returning=lost_at is not None)
                if socket is None:
                    break
                opened = time.monotonic()
                async with socket:
                    if await self._listen(socket):
                        return
                now = time.monotonic()
                if lost_at is None or now - opened > _BRIEF_SECONDS:
                    observer().message("The connection was lost. Coming back.")
                    lost_at = now
                elif self._closed_by_host and now - lost_at > self.after_close_seconds:
                    break
                elif now - lost_at > self.connect_seconds:
                    raise self._timeout_error()
                await asyncio.sleep(_RETRY_SECONDS)
        observer().message("The host ended the episode without a result.")

    async def _connect(
        self, session: aiohttp.ClientSession, returning: bool
    ) -> aiohttp.ClientWebSocketResponse | None:
        """Open the WebSocket, with retries. Return None if the host closed on purpose and left."""
        host = self._url.origin()
        started = time.monotonic()
        wait_is_reported = returning
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.connect_seconds):
                while True:
                    try:
                        return await session.ws_connect(self._url, heartbeat=_HEARTBEAT_SECONDS)
                    except aiohttp.ClientResponseError as error:
                        # On a return, the slot may still be held by our own dead connection.
                        if error.status < 500 and not (returning and error.status == 409):
                            cause = _REFUSALS.get(error.status, f"it answered {error.status}")
                            raise CoinsError(f"{host} refused this player: {cause}.") from None
                    except aiohttp.ClientOSError as error:
                        has_left = self._closed_by_host and error.errno == errno.ECONNREFUSED
                        if has_left and time.monotonic() - started > self.after_close_seconds:
                            return None
                    except aiohttp.ClientError:
                        pass
                    if not wait_is_reported:
                        observer().message(f"Waiting for a host at {host}.")
                        wait_is_reported = True
                    await asyncio.sleep(_RETRY_SECONDS)
        raise self._timeout_error()

    def _timeout_error(self) -> CoinsError:
        """Return the error for a host that could not be joined in time."""
        host = self._url.origin()
        return CoinsError(f"Could not join {host} in {self.connect_seconds:g} s of trying.")

    async def _listen(self, socket: aiohttp.ClientWebSocketResponse) -> bool:
        """Send the entry and handle the host's frames. Return True at `final`, False at a drop."""
        await self._send(self.entry.to_frame())
        while (message := await socket.receive()).type in _DATA_FRAMES:
            try:
                frame = message.json()
            except (ValueError, RecursionError):
                continue
            self.on_frame(frame)
            match frame:
                case {"type": "welcome"}:
                    await self._send(self.entry.to_frame())
                case {"type": "observation"}:
                    self._was_asked = True
                    self._observations.put_nowait(frame)
                case {"type": "final"} | {"done": True}:
                    if self.runner and frame.get("beats") and not self._was_asked:
                        observer().message(f"The host asked for no move: {STAND_IN} stood in.")
                    return True
        was_closed = message.type is aiohttp.WSMsgType.CLOSE
        self._closed_by_host = was_closed and message.data not in _RETRY_CODES
        return False

    async def _answer_observations(self) -> None:
        """Keep sending the policy's action for the latest observation, and skip older ones."""
        while True:
            observation = await self._observations.get()
            if self.runner and self._observations.empty():
                with background.scope():
                    answer = background.start(partial(self.runner.answer, observation))
                    while not answer.done():  # polled, as the thread may outlive this loop
                        await asyncio.sleep(_POLL_SECONDS)
                await self._send(answer.result())

    async def _send(self, frame: dict[str, Any]) -> None:
        """Send the host a frame, or do nothing if the connection is down."""
        with contextlib.suppress(ConnectionError):  # `final` may still be waiting to be read
            if self._socket:
                await self._socket.send_json(frame)


def _parse_address(address: str) -> URL:
    """Return a host's address as a URL, or raise a CoinsError that does not quote it."""
    with contextlib.suppress(ValueError):
        url = URL(address)
        if url.scheme in ("ws", "wss", "http", "https") and url.host:
            return url
    raise CoinsError("The host's address must look like ws://HOST:PORT/player?slot=N&token=T.")
