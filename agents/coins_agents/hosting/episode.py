"""One hosted game: the wait for players, the beats, and what each client is sent."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from coins_agents import background
from coins_agents.games import deadline_for, play, play_beats
from coins_agents.hosting import protocol
from coins_agents.hosting.audience import Audience
from coins_agents.hosting.link import Link
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import Model
from coins_agents.hosting.seat import Seat
from coins_agents.hosting.settings import Settings
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay

ENTRY_SECONDS = 3.0  # how long the first beat waits for a connected player's `prompt` frame
SETTLE_SECONDS = 0.25  # and then for the one that follows `welcome`, which may differ
_POLL_SECONDS = 0.02


class Episode:
    def __init__(self, settings: Settings, model: Model) -> None:
        self._settings = settings
        self._deadline = deadline_for(settings.episode_timeout_seconds)
        self._stopping = False
        self._results: dict[str, Any] | None = None  # once announced
        # Compiling the engine in the first beat would leave the platform's pings unanswered.
        play(protocol.STAND_IN, protocol.STAND_IN, min_beats=1, max_beats=1)
        self._game = Game(settings.game, settings.seed)
        names = [player.name for player in settings.players] or ["", ""]
        self.seats = [Seat(slot, settings.tokens[slot], names[slot], model) for slot in (0, 1)]
        self.audience = Audience(self._game.chronicle())

    @property
    def public_names(self) -> list[str]:
        """Until the end, a baseline's name would give away all its coming intents."""
        return [seat.label or "unnamed" for seat in self.seats]

    @contextlib.contextmanager
    def seating(self, seat: Seat, link: Link) -> Iterator[None]:
        seat.link = link
        client_log.info("%s connected.", seat.alias)
        seat.send(protocol.welcome(seat.slot, self._game.config))
        if self._results:
            seat.send(protocol.final(seat.slot, self._results))
        try:
            yield
        finally:
            seat.link = None
            if not self._results:
                client_log.warning("%s left; %s stands in.", seat.alias, protocol.STAND_IN)

    def stop(self) -> None:
        """Make every clock run out now. A beat under way closes, on fallbacks if it must."""
        self._stopping = True
        for seat in self.seats:
            seat.hurry()

    async def play(self) -> Replay:
        await self._wait_for_players()
        absent = [seat for seat in self.seats if not seat.link]
        if len(absent) == 2:
            self._game.stop("forfeit")
        elif absent:
            log.warning("Starting without %s; %s stands in.", absent[0].alias, protocol.STAND_IN)
        await self._play_beats()
        return self._game.replay([seat.title for seat in self.seats])

    def announce(self, replay: Replay) -> None:
        self._results = replay["results"]
        for seat in self.seats:
            seat.send(protocol.final(seat.slot, replay["results"]))
        self.audience.tell_end(replay)

    async def _wait_for_players(self) -> None:
        seats, patience = self.seats, self._settings.player_connect_timeout_seconds
        await self._wait(patience, until=lambda: all(seat.link for seat in seats))
        await self._wait(ENTRY_SECONDS, until=lambda: all(s.entry for s in seats if s.link))
        await self._wait(SETTLE_SECONDS)

    async def _play_beats(self) -> None:
        game, last_call = self._game, -math.inf
        beats = play_beats(game, self.seats, self._deadline)
        while not game.over:
            if any(seat.in_force.prompt for seat in self.seats):
                await self._wait(last_call + self._settings.min_beat_seconds - time.monotonic())
            if self._stopping and game.beats:
                game.stop("deadline")
                return
            started = time.monotonic()
            # Nothing else touches the game until this thread is done.
            both = await asyncio.wrap_future(background.start(lambda: next(beats)))
            orders = [each[0] for each in both]
            if any(order.source != "scripted" for order in orders):
                last_call = started
            for seat in self.seats:
                seat.send(game.view(seat.slot).to_json())
            self.audience.tell_beat(game.chronicle(), self.public_names)
            sources = ", ".join(order.source for order in orders)
            log.info("Beat %d: %d to %d (%s).", game.beats, *game.view(0).scores[0], sources)

    async def _wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """No wait outlasts the deadline or a stop."""
        limit = min(time.monotonic() + seconds, self._deadline)
        while not (until() or self._stopping) and (left := limit - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))
