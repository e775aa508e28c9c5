"""A seat at a hosted game: who may take it, and the policy that its player has entered."""

import hmac
from concurrent import futures
from functools import partial
from typing import Any

from coins_agents import background
from coins_agents.hosting.link import Link, encode
from coins_agents.hosting.logs import client_log, log
from coins_agents.hosting.model import Model
from coins_agents.hosting.protocol import STAND_IN, Entry, baseline_named
from coins_agents.llm import PromptPolicy
from coins_env import CoinsError, Orders, Policy, View
from coins_env.arena import ALIASES
from coins_env.baselines import BUILT_IN, reciprocator
from coins_env.support.text import well_formed

SETUP_SECONDS = 30.0  # for finding credentials, which no request's time limit covers


class Seat(Policy):
    """The event loop changes `link` and `entry`. A decision reads them once, on its own thread."""

    waits = True

    def __init__(self, slot: int, token: str, given_name: str, model: Model) -> None:
        self.slot, self.alias = slot, ALIASES[slot]
        self.link: Link | None = None
        self.entry: Entry | None = None  # it has either a baseline's true name or a prompt
        self._token, self._given_name, self._model = token.encode(), given_name, model
        self._prompted: PromptPolicy | None = None
        self._hurried: futures.Future[Any] = futures.Future()

    @property
    def label(self) -> str:
        """What the config or the player calls this policy, if either does."""
        return self._given_name or (self.entry.label if self.entry else "")

    @property
    def title(self) -> str:
        """Its name in the results."""
        return self.label or ((self.entry.scripted or "prompt") if self.entry else STAND_IN)

    @property
    def in_force(self) -> Entry:
        return (self.entry if self.link else None) or Entry(scripted=STAND_IN)

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(well_formed(token).encode(), self._token)

    def send(self, message: dict[str, Any]) -> None:
        if self.link:
            self.link.send(encode(message))

    def hear(self, frame: str | bytes) -> None:
        try:
            entry = Entry.from_frame(frame)
        except CoinsError as error:
            client_log.warning("Ignored a frame from %s: %s.", self.alias, error)
            return
        if entry.scripted or not entry.prompt:
            entry = Entry(scripted=self._baseline(entry.scripted or STAND_IN), label=entry.label)
        if entry != self.entry:
            policy = entry.scripted or f"a prompt of {len(entry.prompt)} characters"
            label = f", labelled {entry.label!r}" if entry.label else ""
            client_log.info("%s entered %s%s.", self.alias, policy, label)
        self.entry = entry

    def hurry(self) -> None:
        """Wait for the model no longer, now or later."""
        if not self._hurried.done():
            self._hurried.set_result(None)

    def __call__(self, view: View) -> Orders:
        entry = self.in_force
        if entry.scripted:
            return BUILT_IN[entry.scripted](view)
        if not self._hurried.done():
            answer = background.start(partial(self._ask_model, entry.prompt, view))
            # Each of two attempts may wait for its turn as long as for its reply.
            limit = SETUP_SECONDS + 4 * self._model.options.request_timeout
            futures.wait([answer, self._hurried], limit, futures.FIRST_COMPLETED)
            if answer.done():
                if error := answer.exception():
                    return self._fall_back(view, f"asking the model raised {type(error).__name__}")
                return answer.result()
        stopping = self._hurried.done()
        return self._fall_back(view, "the host is stopping" if stopping else "the setup stalled")

    def _fall_back(self, view: View, cause: str) -> Orders:
        log.warning("%s fell back in beat %d: %s.", self.alias, view.beats_played[0] + 1, cause)
        return Orders(reciprocator(view), "fallback")

    def _ask_model(self, prompt: str, view: View) -> Orders:
        # One policy for the whole game, whatever its prompt, since one is slow to make.
        self._prompted = self._prompted or self._model.policy(prompt, self.slot)
        self._prompted.strategy = prompt
        return self._prompted(view)

    def _baseline(self, name: str) -> str:
        try:
            return baseline_named(name)
        except CoinsError as error:
            client_log.warning("%s plays %s. %s", self.alias, STAND_IN, error)
            return STAND_IN
