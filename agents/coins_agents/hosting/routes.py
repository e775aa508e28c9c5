"""The routes of a hosted game, and those of replay mode."""

from collections.abc import Callable, Iterable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from coins_agents.hosting.connection import Connection, encode
from coins_agents.hosting.episode import Episode
from coins_agents.hosting.logs import client_log
from coins_env.drawing.page import live_page, replay_page
from coins_env.replays.replay import Replay

MOST_SPECTATORS = 256


def game_app(episode: Episode) -> web.Application:
    seats = {str(seat.slot): seat for seat in episode.seats}
    spectators = episode.spectators.connections

    async def player(request: web.Request) -> web.StreamResponse:
        seat = seats.get(request.query.get("slot", ""))
        if not seat or not seat.admits(request.query.get("token", "")):
            client_log.warning("Refused a player with a wrong slot or token.")
            raise web.HTTPForbidden(text="Wrong slot or token.\n")
        if seat.connection:
            client_log.warning("Refused a second player for %s.", seat.alias)
            raise web.HTTPConflict(text="That slot is taken.\n")
        connection = Connection(request, seat.alias)
        with episode.seating(seat, connection):  # before any await, so that a rival finds it taken
            return await connection.run(seat.hear)

    def greet(connection: Connection) -> None:
        episode.spectators.greet(connection, episode.public_names)

    # A player is a program, with nothing to click. Its page is the spectators'.
    page = _page(live_page("../global"))
    routes = {
        "/player": player,
        "/global": _stream(spectators, greet, episode.spectators.hear),
        "/client/global": page,
        "/client/player": page,
    }
    return _app(
        routes, "client/global", lambda: [*spectators, *(s.connection for s in seats.values())]
    )


def replay_app(replay: Replay) -> web.Application:
    connections: set[Connection] = set()
    message = encode(replay | {"type": "replay"})
    routes = {
        "/replay": _stream(connections, lambda connection: connection.send(message)),
        "/client/replay": _page(replay_page({"replay": replay}, loop=True)),
    }
    return _app(routes, "client/replay", lambda: connections)


def _app(
    routes: dict[str, Handler], home: str, connections: Callable[[], Iterable[Connection | None]]
) -> web.Application:
    async def healthy(_: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    async def go_home(_: web.Request) -> web.Response:
        raise web.HTTPFound(home)  # relative, so that it works behind a proxy's prefix

    async def hang_up(_: web.Application) -> None:
        for connection in filter(None, connections()):
            connection.close()

    app = web.Application()
    app.on_shutdown.append(hang_up)
    for path, handler in {"/": go_home, "/healthz": healthy, **routes}.items():
        app.router.add_get(path, handler)
    return app


def _page(html: str) -> Handler:
    async def handler(_: web.Request) -> web.Response:
        headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
        return web.Response(text=html, content_type="text/html", headers=headers)

    return handler


def _stream(
    connections: set[Connection],
    greet: Callable[[Connection], None],
    hear: Callable[[Connection, str | bytes], None] = lambda *_: None,
) -> Handler:
    """A WebSocket that stays open after the end: the platform may ping it then."""

    async def handler(request: web.Request) -> web.StreamResponse:
        if len(connections) >= MOST_SPECTATORS:
            raise web.HTTPServiceUnavailable(text=f"There are {MOST_SPECTATORS} spectators.\n")
        connection = Connection(request, "a spectator")
        greet(connection)
        connections.add(connection)
        try:
            return await connection.run(partial(hear, connection))
        finally:
            connections.remove(connection)

    return handler
