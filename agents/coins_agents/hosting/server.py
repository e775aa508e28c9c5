"""The host's web server: its routes, and its life from listening to leaving.

A host serves these routes:

- `/healthz` answers 200 once the host is ready.
- `/player?slot=N&token=T` is a player's WebSocket. A wrong slot or token gets 403, and a taken slot
  409. Tokens are compared in constant time.
- `/global` is the spectators' WebSocket, and needs no token.
- `/client/global` and `/client/player` are the live page, and `/` leads to it. It warns and offers
  to reconnect if the host is silent for 16 seconds. Behind a proxy, `?address=URL` names the
  WebSocket to follow. Given a player's, it follows `/global` beside that, and never takes the seat.
- With `--load-replay`, `/client/replay` plays the replay in a loop. The WebSocket `/replay` sends
  it, with `"type": "replay"` added.

Every frame is a JSON object, sent as text, with a `type`.
"""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from coins_agents.hosting.config import HostConfig, HostLimits
from coins_agents.hosting.connection import Connection, ReadThrottle, disconnect
from coins_agents.hosting.episode import HostedGame
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import HostModel
from coins_agents.hosting.protocol import encode
from coins_agents.hosting.storage import OutputFiles
from coins_env import CoinsError
from coins_env.drawing.page import live_page, replay_page
from coins_env.replays.replay import Replay

SHUTDOWN_SECONDS = 1.0  # for the last frames; aiohttp waits up to twice this long
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listener:
    """Where to listen, and a function that is called with the address once it answers."""

    host: str
    port: int
    on_open: Callable[[URL], None]

    @contextlib.asynccontextmanager
    async def serving(self, app: web.Application) -> AsyncIterator[None]:
        """Serve `app` for this block, and then disconnect every client."""
        # The access log would print each query, and so each token.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            self.on_open(await self._listen(runner))
            yield
        finally:
            handlers = runner.server.connections if runner.server else []
            transports = [handler.transport for handler in handlers]
            await runner.cleanup()
            for transport in transports:
                disconnect(transport)

    async def _listen(self, runner: web.AppRunner) -> URL:
        """Open the port, and return the address at which this machine reaches it."""
        try:
            await web.TCPSite(runner, self.host, self.port).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0  # below 0 for a name that is unknown
            cause = os.strerror(number) if number > 0 else "there is no such address"
            raise CoinsError(
                f"Cannot listen on {self.host}:{self.port}: {cause}. Change --host or --port."
            ) from None
        host, port = runner.addresses[0][:2]
        return URL.build(scheme="http", host=_LOOPBACK_FOR.get(host, host), port=port)


def stop_signal() -> asyncio.Future[None]:
    """Return a future that is done at the first SIGTERM or Ctrl-C."""
    loop = asyncio.get_running_loop()
    stop = loop.create_future()

    def on_signal() -> None:
        if not stop.done():
            log.warning("Told to stop.")
            stop.set_result(None)

    for number in (signal.SIGTERM, signal.SIGINT):
        with contextlib.suppress(NotImplementedError):  # on Windows
            loop.add_signal_handler(number, on_signal)
    return stop


async def host_game(
    listener: Listener,
    config: HostConfig,
    model: HostModel,
    outputs: OutputFiles,
    limits: HostLimits,
    stop: asyncio.Future[None],
) -> bool:
    """Host one game, write its files, and return whether both went where they should."""
    game = HostedGame(config, model, limits)
    stop.add_done_callback(lambda _: game.stop())
    async with listener.serving(_game_app(game)):
        log.info("Prompts will be played by %s.", model.options.model)
        if config.prompt_variant != "canonical":
            log.warning("This host has one wording of the prompt, so promptVariant is ignored.")
        replay = await game.play()
        delivered = await outputs.write(replay, stop)
        game.announce_results(replay)
        if not stop.done():
            log.info("Closing in %g s.", config.shutdown_grace_seconds)
            await asyncio.wait([stop], timeout=config.shutdown_grace_seconds)
    return delivered


async def host_replay(
    listener: Listener, replay: Replay, limits: HostLimits, stop: asyncio.Future[None]
) -> None:
    """Serve a finished game's replay and its viewer, until `stop` is done."""
    connections: set[Connection] = set()
    frame = encode(replay | {"type": "replay"})
    routes = {
        "/replay": _spectator_route(connections, limits, lambda new: new.send(frame)),
        "/client/replay": _page_route(replay_page({"replay": replay}, loop=True)),
    }
    async with listener.serving(_make_app(routes, "client/replay", lambda: connections)):
        await stop


def _game_app(game: HostedGame) -> web.Application:
    """Return the web application through which players and spectators reach `game`."""
    seats = {str(seat.slot): seat for seat in game.seats}
    throttles = [ReadThrottle(game.limits.player_frame_bytes, game.limits) for _ in game.seats]
    spectators = game.spectators

    async def serve_player(request: web.Request) -> web.StreamResponse:
        seat = seats.get(request.query.get("slot", ""))
        if not seat or not seat.accepts_token(request.query.get("token", "")):
            client_log.warning("Refused a player with a wrong slot or token.")
            raise web.HTTPForbidden(text="Wrong slot or token.\n")
        if seat.connection:
            client_log.warning("Refused a second player for %s.", seat.alias)
            raise web.HTTPConflict(text="That slot is taken.\n")
        connection = Connection(request, seat.alias, game.limits, throttles[seat.slot])
        # The seat is taken before any await, so that a second request finds it taken.
        with game.player_connected(seat, connection):
            return await connection.run(seat.receive)

    def greet(connection: Connection) -> None:
        spectators.send_snapshot(connection, game.public_names)

    def all_connections() -> list[Connection]:
        return [*spectators.connections, *(s.connection for s in game.seats if s.connection)]

    page = _page_route(live_page("../global"))
    routes = {
        "/player": serve_player,
        "/global": _spectator_route(spectators.connections, game.limits, greet, spectators.receive),
        "/client/global": page,
        "/client/player": page,  # a player is a program, with nothing to click
    }
    return _make_app(routes, "client/global", all_connections)


def _make_app(
    routes: dict[str, Handler], home: str, connections: Callable[[], Iterable[Connection]]
) -> web.Application:
    """Return an application with these routes, /healthz, and a redirect from / to `home`.

    When it shuts down, it closes whatever `connections` then returns.
    """

    async def report_health(_: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    async def redirect_home(_: web.Request) -> web.Response:
        raise web.HTTPFound(home)  # relative, so that it works behind a proxy's prefix

    async def close_connections(_: web.Application) -> None:
        for connection in connections():
            connection.close()

    app = web.Application()
    app.on_shutdown.append(close_connections)
    for path, handler in {"/": redirect_home, "/healthz": report_health, **routes}.items():
        app.router.add_get(path, handler)
    return app


def _page_route(html: str) -> Handler:
    """Return a handler that serves this page, uncached."""

    async def serve_page(_: web.Request) -> web.Response:
        headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
        return web.Response(text=html, content_type="text/html", headers=headers)

    return serve_page


def _spectator_route(
    connections: set[Connection],
    limits: HostLimits,
    on_connect: Callable[[Connection], None],
    on_frame: Callable[[Connection, str | bytes], None] = lambda *_: None,
) -> Handler:
    """Return a handler for spectators' WebSockets, which keeps the open ones in `connections`.

    A socket stays open after the game's end, since the platform may ping it then.
    """
    throttle = ReadThrottle(limits.spectator_frame_bytes, limits)

    async def serve_spectator(request: web.Request) -> web.StreamResponse:
        if len(connections) >= limits.spectators:
            raise web.HTTPServiceUnavailable(text=f"There are {limits.spectators} spectators.\n")
        connection = Connection(request, "a spectator", limits, throttle)
        on_connect(connection)
        connections.add(connection)
        try:
            return await connection.run(partial(on_frame, connection))
        finally:
            connections.remove(connection)

    return serve_spectator
