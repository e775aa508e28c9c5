"""The host's life: listen, play, deliver the files, linger, and leave."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from coins_agents.hosting.connection import disconnect
from coins_agents.hosting.delivery import Delivery
from coins_agents.hosting.episode import Episode
from coins_agents.hosting.logs import log
from coins_agents.hosting.model import Model
from coins_agents.hosting.routes import game_app, replay_app
from coins_agents.hosting.settings import Settings
from coins_agents.hosting.stand_ins import who_played
from coins_env import CoinsError
from coins_env.replays.replay import Replay

GOODBYE_SECONDS = 1.0  # for the last frames; aiohttp waits up to twice this long
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listener:
    """Where to listen, and whom to tell the address once it answers."""

    host: str
    port: int
    on_open: Callable[[URL], None]

    @contextlib.asynccontextmanager
    async def serving(self, app: web.Application) -> AsyncIterator[None]:
        # The access log would print each query, and so each token.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=GOODBYE_SECONDS)
        await runner.setup()
        try:
            self.on_open(await self._listen(runner))
            yield
        finally:
            transports = (
                [each.transport for each in runner.server.connections] if runner.server else []
            )
            await runner.cleanup()
            for transport in transports:
                disconnect(transport)

    async def _listen(self, runner: web.AppRunner) -> URL:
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
    """Done at the first SIGTERM or Ctrl-C."""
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
    settings: Settings,
    model: Model,
    delivery: Delivery,
    stop: asyncio.Future[None],
) -> bool:
    """Whether its files were delivered."""
    episode = Episode(settings, model)
    stop.add_done_callback(lambda _: episode.stop())
    async with listener.serving(game_app(episode)):
        log.info("Prompts will be played by %s.", model.options.model)
        if settings.prompt_variant != "canonical":
            log.warning("This host has one wording of the prompt, so promptVariant is ignored.")
        log.info("Waiting up to %g s for players.", settings.player_connect_timeout_seconds)
        replay = await episode.play()
        results = replay["results"]
        log.info(
            "Over after beat %d (%s): %g to %g.",
            results["beats"],
            results["reason"],
            *results["scores"],
        )
        for line in who_played(replay):
            log.info("%s", line)
        delivered = await delivery.deliver(replay, stop)
        episode.announce(replay)
        if not stop.done():
            log.info("Closing in %g s.", settings.shutdown_grace_seconds)
            await asyncio.wait([stop], timeout=settings.shutdown_grace_seconds)
    return delivered


async def host_replay(listener: Listener, replay: Replay, stop: asyncio.Future[None]) -> None:
    async with listener.serving(replay_app(replay)):
        await stop
