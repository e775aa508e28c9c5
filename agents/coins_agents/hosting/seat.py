"""A seat at a hosted game: who may take it, what its player has entered, and who decides."""

import asyncio
import hmac
import time
from collections.abc import Mapping
from concurrent import futures
from dataclasses import replace
from functools import partial
from typing import Any

from coins_agents import background
from coins_agents.hosting import protocol
from coins_agents.hosting.config import HostConfig, HostLimits
from coins_agents.hosting.connection import Connection
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import HostModel
from coins_agents.hosting.protocol import STAND_IN, ActionFrame, FrameError, SeatEntry
from coins_agents.llm import PromptPolicy
from coins_env import CoinsError, Order, Orders, Policy, View
from coins_env.arena import ALIASES
from coins_env.baselines import BUILT_IN
from coins_env.support.text import well_formed

_FAILURES = {
    "timeout": "no action came in time",
    "invalid": "no valid action came in time",
    "gave_up": "its player had no decision of its own",
}


class PendingAction:
    """One beat's wait, of at most `seconds`, for the action of a player that decides for itself.

    It is started and ended on the event loop, so an action is either in time or late.
    """

    def __init__(self, beat: int, seconds: float) -> None:
        self._beat = beat
        self._started = time.monotonic()
        self._failure = "timeout"
        self._timer = asyncio.get_running_loop().call_later(seconds, self.expire)
        # An order; or a key of _FAILURES; or None, if the player has left or handed its seat back.
        self.outcome: futures.Future[Order | str | None] = futures.Future()

    def receive(self, action: ActionFrame) -> None:
        """End the wait with this action, if it is for this beat. Raise CoinsError if invalid."""
        if action.id != self._beat or self.outcome.done():
            return
        try:
            order = action.to_order()
        except CoinsError:
            self._failure = "invalid"
            raise
        waited_ms = round(1000 * (time.monotonic() - self._started))
        self.end("gave_up" if action.fallback is True else replace(order, latency_ms=waited_ms))

    def expire(self) -> None:
        """End the wait as a failure, because no valid action has come."""
        self.end(self._failure)

    def end(self, outcome: Order | str | None) -> None:
        """End the wait with `outcome`, unless it has ended already."""
        self._timer.cancel()
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class HostedSeat(Policy):
    """The policy of one seat at a host: whatever its player has entered, or else a stand-in.

    The event loop does everything here but the decision, which may wait on another thread.
    """

    blocks = True

    def __init__(self, slot: int, config: HostConfig, model: HostModel, limits: HostLimits) -> None:
        self.slot = slot
        self.alias = ALIASES[slot]
        self.connection: Connection | None = None
        self.entry: SeatEntry | None = None  # with one at most of a prompt, a baseline, `external`
        self._config = config
        self._model = model
        self._limits = limits
        self._expects_rejections = config.player_protocol == protocol.V2  # v1 has no such frame
        self._has_connected = False
        self._decider: SeatEntry | str = "absent"  # of the open beat, as `_current_decider` gave it
        self._pending: PendingAction | None = None
        self._prompt_policy: PromptPolicy | None = None
        self._stopped: futures.Future[Any] = futures.Future()

    @property
    def label(self) -> str:
        """What the config or else the player calls this seat's policy; empty if neither does."""
        if self._config.players:
            return self._config.players[self.slot].name
        return self.entry.label if self.entry else ""

    @property
    def name_in_results(self) -> str:
        """The label, or else what kind of policy was entered."""
        entry = self.entry or SeatEntry()
        if entry.external:
            return self.label or "external"
        return self.label or ("prompt" if entry.prompt else entry.scripted) or STAND_IN

    @property
    def is_paced(self) -> bool:
        """Whether `minBeatSeconds` applies now, because a model or the player would decide."""
        decider = self._current_decider()
        return isinstance(decider, SeatEntry) and not decider.scripted

    def _current_decider(self) -> SeatEntry | str:
        """Return the entry that would play now, or else the reason why a stand-in would."""
        if not self.connection:
            return "disconnected" if self._has_connected else "absent"
        entry = self.entry or SeatEntry()
        return entry if entry.prompt or entry.scripted or entry.external else "no_policy"

    # The player

    def accepts_token(self, token: str) -> bool:
        """Return whether `token` is this seat's, comparing them in constant time."""
        expected = self._config.tokens[self.slot]
        return hmac.compare_digest(well_formed(token).encode(), expected.encode())

    def set_connection(self, connection: Connection | None) -> None:
        """Record that the player has connected or, with None, that it has left."""
        self.connection = connection
        self._has_connected = True
        self._cancel_pending_action()

    def send(self, frame: Mapping[str, Any]) -> None:
        """Send the player a frame, if it is connected."""
        if self.connection:
            self.connection.send(protocol.encode(frame))

    def receive(self, data: str | bytes) -> None:
        """Act on a frame from the player: a new entry or an action. Reject any other."""
        try:
            frame = protocol.read_frame(data)
        except FrameError as error:
            self._expects_rejections |= error.is_v2
            self._reject(f"Ignored a frame from {self.alias}: {error}.")
            return
        if isinstance(frame, SeatEntry):
            self._set_entry(frame)
        elif self._pending:
            try:
                self._pending.receive(frame)
            except CoinsError as error:
                self._reject(f"Ignored an action from {self.alias}: {error}.", id=frame.id)

    def _set_entry(self, entry: SeatEntry) -> None:
        """Replace the seat's entry and log the change. A baseline's name wins over a prompt."""
        self._expects_rejections |= entry.external
        if entry.scripted:
            try:
                baseline = protocol.baseline_named(entry.scripted)
            except CoinsError as error:
                baseline = ""
                self._reject(f"{STAND_IN} stands in for {self.alias}. {error}")
            entry = SeatEntry(scripted=baseline, label=entry.label)
        if entry != self.entry:
            policy = "to decide for itself" if entry.external else entry.scripted or "no policy"
            if entry.prompt:
                policy = f"a prompt of {len(entry.prompt)} characters"
            label = f", labelled {entry.label!r}" if entry.label else ""
            client_log.info("%s entered %s%s.", self.alias, policy, label)
        self.entry = entry
        if not entry.external:
            self._cancel_pending_action()

    def _reject(self, problem: str, **fields: int) -> None:
        """Log a problem with a frame, and send it as `rejected` to a player that expects that."""
        client_log.warning("%s", problem, stacklevel=2)  # the log's limit is for each caller
        if self._expects_rejections and self.connection and not self.connection.is_behind:
            self.send({"type": "rejected", "error": problem, **fields})

    # The decision

    def open_beat(self, view: View) -> None:
        """Fix who decides the coming beat. A player that decides for itself is asked now."""
        self._decider = self._current_decider()
        self._pending = None
        if isinstance(self._decider, SeatEntry) and self._decider.external:
            request = protocol.observation_frame(view)
            self.send(request)
            seconds = 0 if self._stopped.done() else self._model.options.request_timeout
            self._pending = PendingAction(request["id"], seconds)

    def stop_waiting(self) -> None:
        """Fall back rather than wait for a model or a player, now and in any later beat."""
        if not self._stopped.done():
            self._stopped.set_result(None)
        if self._pending:
            self._pending.expire()

    def _cancel_pending_action(self) -> None:
        """Stop waiting for the player's action, and give the beat to whoever has the seat now."""
        if self._pending and not self._pending.outcome.done():
            self._decider = self._current_decider()
            self._pending.end(None)

    def __call__(self, view: View) -> Orders:
        outcome = self._pending.outcome.result() if self._pending else None
        if isinstance(outcome, Order):
            return Orders.of([outcome])
        if outcome:
            return self._fall_back(view, _FAILURES[outcome], failure=outcome)
        decider = self._decider
        if isinstance(decider, str):
            return _stand_in_orders(view, "scripted", standIn=decider)
        if decider.scripted:
            return BUILT_IN[decider.scripted](view)
        return self._ask_model_or_fall_back(decider.prompt, view)

    def _ask_model_or_fall_back(self, prompt: str, view: View) -> Orders:
        """Return the model's move, or a fallback if asking crashes or stalls or the host stops."""
        if not self._stopped.done():
            with background.scope():
                answer = background.start(partial(self._ask_model, prompt, view))
                # Each of two attempts may wait for the rate limit as long as for its reply.
                limit = self._limits.model_setup_seconds + 4 * self._model.options.request_timeout
                futures.wait([answer, self._stopped], limit, futures.FIRST_COMPLETED)
                if answer.done():
                    error = answer.exception()
                    if not error:
                        return answer.result()
                    return self._fall_back(view, f"asking the model raised {type(error).__name__}")
        cause = "the host is stopping" if self._stopped.done() else "the setup stalled"
        return self._fall_back(view, cause)

    def _ask_model(self, prompt: str, view: View) -> Orders:
        """Return the move that the host's model makes with `prompt` as its strategy."""
        # One policy serves the whole game, whatever its prompt, since one is slow to make.
        self._prompt_policy = self._prompt_policy or self._model.make_policy(prompt, self.slot)
        self._prompt_policy.strategy = prompt
        return self._prompt_policy(view)

    def _fall_back(self, view: View, cause: str, **marks: str) -> Orders:
        """Log `cause`, and return the stand-in's move marked as a fallback."""
        log.warning("%s fell back in beat %d: %s.", self.alias, view.beats_played[0] + 1, cause)
        return _stand_in_orders(view, "fallback", **marks)


def _stand_in_orders(view: View, source: str, **marks: str) -> Orders:
    """Return the move of the script that stands in, with `marks` added to its `order` event."""
    return Orders.of([Order(BUILT_IN[STAND_IN](view).intents[0], source, extra=marks)])
