"""One hosted game: the wait for players, the beats, and what each client is sent."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from coins_agents import background
from coins_agents.games import deadline_for, play, play_beats
from coins_agents.hosting import protocol
from coins_agents.hosting.connection import Connection
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import Model
from coins_agents.hosting.seat import Seat
from coins_agents.hosting.settings import Settings
from coins_agents.hosting.spectators import Spectators
from coins_agents.hosting.stand_ins import add_stand_in_counts
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay, Results

ENTRY_SECONDS = 3.0  # how long the first beat waits for a connected player's entry
SETTLE_SECONDS = 0.25  # and then for the one that follows `welcome`, which may differ
_POLL_SECONDS = 0.02
_SEATS_SECONDS = 0.1  # between looks at who has joined, so that no player can flood spectators


class Episode:
    def __init__(self, settings: Settings, model: Model) -> None:
        self._settings = settings
        self._deadline = deadline_for(settings.episode_timeout_seconds)
        self._stopping = False
        self._results: Results | None = None  # once announced
        # Compiling the engine in the first beat would leave the platform's pings unanswered.
        play(protocol.STAND_IN, protocol.STAND_IN, min_beats=1, max_beats=1)
        self._game = Game(settings.game, settings.seed)
        names = [player.name for player in settings.players] or ["", ""]
        self.seats = [
            Seat(slot, settings.tokens[slot], names[slot], model, settings.player_protocol)
            for slot in (0, 1)
        ]
        self.spectators = Spectators(self._game.chronicle())

    @property
    def public_names(self) -> list[str]:
        """Until the end, a baseline's name would give away all its coming intents."""
        return [seat.label or "unnamed" for seat in self.seats]

    @contextlib.contextmanager
    def seating(self, seat: Seat, connection: Connection) -> Iterator[None]:
        seat.attach(connection)
        client_log.info("%s connected.", seat.alias)
        seat.send(protocol.welcome(seat.slot, self._game.config, self._settings.player_protocol))
        if self._results:
            seat.send(protocol.final(seat.slot, self._results))
        try:
            yield
        finally:
            seat.attach(None)
            if not self._results:
                client_log.warning("%s left; %s stands in.", seat.alias, protocol.STAND_IN)

    def stop(self) -> None:
        """Make every clock run out now. A beat under way closes, on fallbacks if it must."""
        self._stopping = True
        for seat in self.seats:
            seat.stop_waiting()

    async def play(self) -> Replay:
        telling = asyncio.create_task(self._tell_who_has_joined())
        await self._wait_for_players()
        absent = [seat for seat in self.seats if not seat.connection]
        if len(absent) == 2:
            self._game.stop("forfeit")
        elif absent:
            log.warning("Starting without %s; %s stands in.", absent[0].alias, protocol.STAND_IN)
        await self._play_beats()
        telling.cancel()
        replay = self._game.replay([seat.title for seat in self.seats])
        add_stand_in_counts(replay)
        return replay

    def announce(self, replay: Replay) -> None:
        self._results = replay["results"]
        for seat in self.seats:
            seat.send(protocol.final(seat.slot, replay["results"]))
        self.spectators.tell_end(replay)

    async def _tell_who_has_joined(self) -> None:
        while True:
            joined = [seat.connection is not None for seat in self.seats]
            self.spectators.tell_seats(self.public_names, joined)
            await asyncio.sleep(_SEATS_SECONDS)

    async def _wait_for_players(self) -> None:
        seats, patience = self.seats, self._settings.player_connect_timeout_seconds
        await self._wait(patience, until=lambda: all(seat.connection for seat in seats))
        await self._wait(ENTRY_SECONDS, until=lambda: all(s.entry for s in seats if s.connection))
        await self._wait(SETTLE_SECONDS)

    async def _play_beats(self) -> None:
        game, last_call = self._game, -math.inf
        beats = play_beats(game, self.seats, self._deadline)
        while not game.over:
            if any(seat.is_paced for seat in self.seats):
                await self._wait(last_call + self._settings.min_beat_seconds - time.monotonic())
            if self._stopping and game.beats:
                game.stop("deadline")
                return
            started = time.monotonic()
            for seat in self.seats:
                seat.open_beat(game.view(seat.slot))
            # Nothing else touches the game until this thread is done.
            both = await asyncio.wrap_future(background.start(lambda: next(beats)))
            orders = [each[0] for each in both]
            if any(order.source != "scripted" for order in orders):
                last_call = started
            for seat in self.seats:
                seat.send(game.view(seat.slot).to_json())
            self.spectators.tell_beat(game.chronicle(), self.public_names)
            sources = ", ".join("stand-in" if "standIn" in o.extra else o.source for o in orders)
            log.info("Beat %d: %d to %d (%s).", game.beats, *game.view(0).scores[0], sources)

    async def _wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """No wait outlasts the deadline or a stop."""
        limit = min(time.monotonic() + seconds, self._deadline)
        while not (until() or self._stopping) and (left := limit - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))
