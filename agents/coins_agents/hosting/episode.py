"""One hosted game: the wait for players, the beats, and what each client is sent."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from coins_agents import background
from coins_agents.games import deadline_for, play, play_beats
from coins_agents.hosting import protocol
from coins_agents.hosting.config import HostConfig, HostLimits
from coins_agents.hosting.connection import Connection
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import HostModel
from coins_agents.hosting.protocol import STAND_IN
from coins_agents.hosting.seat import HostedSeat
from coins_agents.hosting.spectators import Spectators
from coins_agents.terminal.commentary import model_summaries
from coins_env.arena import ALIASES
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay, Results

_POLL_SECONDS = 0.02
_SEATS_SECONDS = 0.1  # between looks at who has joined, so that no player can flood spectators


class HostedGame:
    """One game at a host, with its two seats and its spectators."""

    def __init__(self, config: HostConfig, model: HostModel, limits: HostLimits) -> None:
        self.config = config
        self.limits = limits
        self._deadline = deadline_for(config.episode_timeout_seconds)
        self._stopping = False
        self._results: Results | None = None  # once announced
        # Compiling the engine in the first beat would leave the platform's pings unanswered.
        play(STAND_IN, STAND_IN, min_beats=1, max_beats=1)
        self._game = Game(config.game, config.seed)
        self.seats = [HostedSeat(slot, config, model, limits) for slot in (0, 1)]
        self.spectators = Spectators(self._game.chronicle())

    @property
    def public_names(self) -> list[str]:
        """The policies' names for spectators: labels only, as a baseline's name tells its moves."""
        return [seat.label or "unnamed" for seat in self.seats]

    @contextlib.contextmanager
    def player_connected(self, seat: HostedSeat, connection: Connection) -> Iterator[None]:
        """Give `seat` to a player's connection for this block, and welcome the player."""
        seat.set_connection(connection)
        client_log.info("%s connected.", seat.alias)
        seat.send(protocol.welcome_frame(seat.slot, self.config.game, self.config.player_protocol))
        if self._results:
            seat.send(protocol.final_frame(seat.slot, self._results))
        try:
            yield
        finally:
            seat.set_connection(None)
            if not self._results:
                client_log.warning("%s left; %s stands in.", seat.alias, STAND_IN)

    def stop(self) -> None:
        """End every wait now. A beat under way closes, on fallbacks if it must, and is the last."""
        self._stopping = True
        for seat in self.seats:
            seat.stop_waiting()

    async def play(self) -> Replay:
        """Wait for the players, play the game to its end, and return its replay."""
        updates = asyncio.create_task(self._keep_sending_seats())
        await self._wait_for_players()
        absent = [seat for seat in self.seats if not seat.connection]
        if len(absent) == 2:
            self._game.stop("forfeit")
        elif absent:
            log.warning("Starting without %s; %s stands in.", absent[0].alias, STAND_IN)
        await self._play_beats()
        updates.cancel()
        replay = self._game.replay([seat.name_in_results for seat in self.seats])
        _add_stand_in_counts(replay)
        _log_ending(replay)
        return replay

    def announce_results(self, replay: Replay) -> None:
        """Send the results to the players and spectators, and to any who connect later."""
        self._results = replay["results"]
        for seat in self.seats:
            seat.send(protocol.final_frame(seat.slot, replay["results"]))
        self.spectators.send_end(replay)

    async def _keep_sending_seats(self) -> None:
        """Keep the spectators told which players are connected, until cancelled."""
        while True:
            joined = [seat.connection is not None for seat in self.seats]
            self.spectators.send_seats(self.public_names, joined)
            await asyncio.sleep(_SEATS_SECONDS)

    async def _wait_for_players(self) -> None:
        """Wait, for a limited time, until both players have connected and entered a policy."""
        seconds = self.config.player_connect_timeout_seconds
        log.info("Waiting up to %g s for players.", seconds)
        await self._wait(seconds, until=lambda: all(seat.connection for seat in self.seats))
        await self._wait(
            self.limits.entry_seconds,
            until=lambda: all(seat.entry for seat in self.seats if seat.connection),
        )
        await self._wait(self.limits.second_entry_seconds)

    async def _play_beats(self) -> None:
        """Play the beats at the config's pace, and send each to the players and spectators."""
        game = self._game
        beats = play_beats(game, self.seats, self._deadline)
        next_paced_beat = -math.inf
        while not game.over:
            if any(seat.is_paced for seat in self.seats):
                await self._wait(next_paced_beat - time.monotonic())
            if self._stopping and game.beats:
                game.stop("deadline")
                return
            started = time.monotonic()
            for seat in self.seats:
                seat.open_beat(game.view(seat.slot))
            # Nothing else touches the game until this thread is done.
            by_seat = await asyncio.wrap_future(background.start(lambda: next(beats)))
            orders = [seat_orders[0] for seat_orders in by_seat]
            if any(order.source != "scripted" for order in orders):
                next_paced_beat = started + self.config.min_beat_seconds
            for seat in self.seats:
                seat.send(game.view(seat.slot).to_json())
            self.spectators.send_beat(game.chronicle(), self.public_names)
            sources = ", ".join("stand-in" if "standIn" in o.extra else o.source for o in orders)
            log.info("Beat %d: %d to %d (%s).", game.beats, *game.view(0).scores[0], sources)

    async def _wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """Sleep for `seconds`, or until the condition holds, the deadline comes or a stop does."""
        end = min(time.monotonic() + seconds, self._deadline)
        while not (until() or self._stopping) and (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))


def _add_stand_in_counts(replay: Replay) -> None:
    """Add to the results each seat's counts of stand-in moves and fallbacks, if there were any."""
    beats = [0, 0]
    stolen = [0, 0]
    fallbacks = [0, 0]
    for order in (event for event in replay["events"] if event["k"] == "order"):
        seat = order["seat"]
        if "standIn" in order:
            _, *thefts = replay["series"]["beatThefts"][order["beat"] - 1]
            beats[seat] += 1
            stolen[seat] += thefts[seat]
        if order["source"] == "fallback":
            fallbacks[seat] += 1
    if any(beats + fallbacks):
        replay["results"].update(
            {"standInBeats": beats, "standInThefts": stolen, "fallbackBeats": fallbacks}
        )


def _log_ending(replay: Replay) -> None:
    """Log a finished game's scores, and how many moves the players and models really made."""
    results = replay["results"]
    beats = results["beats"]
    log.info("Over after beat %d (%s): %g to %g.", beats, results["reason"], *results["scores"])
    for seat, alias in enumerate(ALIASES):
        away = results.get("standInBeats", [0, 0])[seat]
        fell_back = results.get("fallbackBeats", [0, 0])[seat]
        if away or fell_back:
            log.info(
                f"{STAND_IN} played {away + fell_back} of {alias}'s {beats} beats: "
                f"{away} as a stand-in, and {fell_back} as fallbacks."
            )
    # An order with a `failure` is an external player's fallback, which no model was asked for.
    events = [event for event in replay["events"] if "failure" not in event]
    for summary in model_summaries(replay | {"events": events}):
        log.info("%s", " ".join(summary.plain.split()))
