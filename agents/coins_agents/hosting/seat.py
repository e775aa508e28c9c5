"""A seat at a hosted game: who may take it, what its player has entered, and who decides."""

import hmac
from collections.abc import Mapping
from concurrent import futures
from functools import partial
from typing import Any

from coins_agents import background
from coins_agents.hosting import protocol
from coins_agents.hosting.connection import Connection, encode
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import Model
from coins_agents.hosting.protocol import STAND_IN, Action, Entry, FrameError
from coins_agents.hosting.turn import Turn
from coins_agents.llm import PromptPolicy
from coins_env import CoinsError, Order, Orders, Policy, View
from coins_env.arena import ALIASES
from coins_env.baselines import BUILT_IN
from coins_env.support.text import well_formed

SETUP_SECONDS = 30.0  # for finding credentials, which no request's time limit covers
_FAILURES = {
    "timeout": "no action came in time",
    "invalid": "no valid action came in time",
    "gave_up": "its player had no decision of its own",
}


class Seat(Policy):
    """The event loop does everything here but the decision, which may wait on another thread."""

    blocks = True

    def __init__(self, slot: int, token: str, given_name: str, model: Model, version: str) -> None:
        self.slot, self.alias = slot, ALIASES[slot]
        self.connection: Connection | None = None
        self.entry: Entry | None = None  # with one at most of a prompt, a baseline and `external`
        self._token, self._given_name, self._model = token.encode(), given_name, model
        self._expects_rejections = version == protocol.V2  # a v1 player has never been sent any
        self._has_connected = False
        self._deciding: Entry | str = "absent"  # in this beat: see `in_force`
        self._turn: Turn | None = None
        self._prompted: PromptPolicy | None = None
        self._stopped: futures.Future[Any] = futures.Future()

    @property
    def label(self) -> str:
        """What the config or the player calls this policy, if either does."""
        return self._given_name or (self.entry.label if self.entry else "")

    @property
    def title(self) -> str:
        """Its name in the results."""
        entry = self.entry or Entry()
        kind = "external" if entry.external else "prompt" if entry.prompt else entry.scripted
        return self.label or kind or STAND_IN

    @property
    def in_force(self) -> Entry | str:
        """The entry that would play now, or else the reason for a stand-in."""
        if not self.connection:
            return "disconnected" if self._has_connected else "absent"
        entry = self.entry or Entry()
        return entry if entry.prompt or entry.scripted or entry.external else "no_policy"

    @property
    def is_paced(self) -> bool:
        """Whether a model or the player itself would decide now."""
        return isinstance(entry := self.in_force, Entry) and not entry.scripted

    # The player

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(well_formed(token).encode(), self._token)

    def attach(self, connection: Connection | None) -> None:
        self.connection, self._has_connected = connection, True
        self._withdraw_turn()

    def send(self, message: Mapping[str, Any]) -> None:
        if self.connection:
            self.connection.send(encode(message))

    def hear(self, data: str | bytes) -> None:
        try:
            frame = protocol.read_frame(data)
        except FrameError as error:
            self._expects_rejections |= error.is_v2
            self._reject(f"Ignored a frame from {self.alias}: {error}.")
            return
        if not isinstance(frame, Action):
            self._enter(frame)
        elif self._turn:
            try:
                self._turn.take(frame)
            except CoinsError as error:
                self._reject(f"Ignored an action from {self.alias}: {error}.", id=frame.id)

    def _enter(self, entry: Entry) -> None:
        self._expects_rejections |= entry.external
        if entry.scripted:
            name, entry = entry.scripted, Entry(label=entry.label)
            try:
                entry = entry._replace(scripted=protocol.baseline_named(name))
            except CoinsError as error:
                self._reject(f"{STAND_IN} stands in for {self.alias}. {error}")
        if entry != self.entry:
            prompt = entry.prompt and f"a prompt of {len(entry.prompt)} characters"
            policy = "to decide for itself" if entry.external else entry.scripted or prompt
            label = f", labelled {entry.label!r}" if entry.label else ""
            client_log.info("%s entered %s%s.", self.alias, policy or "no policy", label)
        self.entry = entry
        if not entry.external:
            self._withdraw_turn()

    def _reject(self, problem: str, **fields: int) -> None:
        client_log.warning("%s", problem, stacklevel=2)  # the log's limit is for each caller
        if self._expects_rejections and self.connection and not self.connection.is_behind:
            self.send({"type": "rejected", "error": problem, **fields})

    # The decision

    def open_beat(self, view: View) -> None:
        """Settle who decides this beat. A player that decides for itself is asked now."""
        self._deciding, self._turn = self.in_force, None
        if isinstance(self._deciding, Entry) and self._deciding.external:
            self.send(request := protocol.observation(view))
            seconds = 0 if self._stopped.done() else self._model.options.request_timeout
            self._turn = Turn(request["id"], seconds)

    def stop_waiting(self) -> None:
        """Fall back rather than wait for a model or a player, now or later."""
        if not self._stopped.done():
            self._stopped.set_result(None)
        if self._turn:
            self._turn.expire()

    def _withdraw_turn(self) -> None:
        if self._turn and not self._turn.outcome.done():
            self._deciding = self.in_force
            self._turn.close(None)

    def __call__(self, view: View) -> Orders:
        answer = self._turn.outcome.result() if self._turn else None
        if isinstance(answer, Order):
            return Orders.of([answer])
        if answer:
            return self._fall_back(view, _FAILURES[answer], failure=answer)
        if isinstance(entry := self._deciding, str):
            return _stand_in(view, "scripted", standIn=entry)
        if entry.scripted:
            return BUILT_IN[entry.scripted](view)
        return self._await_model(entry.prompt, view)

    def _await_model(self, prompt: str, view: View) -> Orders:
        if not self._stopped.done():
            with background.scope():
                answer = background.start(partial(self._ask_model, prompt, view))
                # Each of two attempts may wait for its turn as long as for its reply.
                limit = SETUP_SECONDS + 4 * self._model.options.request_timeout
                futures.wait([answer, self._stopped], limit, futures.FIRST_COMPLETED)
                if answer.done() and (error := answer.exception()):
                    return self._fall_back(view, f"asking the model raised {type(error).__name__}")
                if answer.done():
                    return answer.result()
        stopping = self._stopped.done()
        return self._fall_back(view, "the host is stopping" if stopping else "the setup stalled")

    def _ask_model(self, prompt: str, view: View) -> Orders:
        # One policy for the whole game, whatever its prompt, since one is slow to make.
        self._prompted = self._prompted or self._model.policy(prompt, self.slot)
        self._prompted.strategy = prompt
        return self._prompted(view)

    def _fall_back(self, view: View, cause: str, **marks: str) -> Orders:
        log.warning("%s fell back in beat %d: %s.", self.alias, view.beats_played[0] + 1, cause)
        return _stand_in(view, "fallback", **marks)


def _stand_in(view: View, source: str, **marks: str) -> Orders:
    """The stand-in's move, with these fields added to its `order` event."""
    return Orders.of([Order(BUILT_IN[STAND_IN](view).intents[0], source, extra=marks)])
