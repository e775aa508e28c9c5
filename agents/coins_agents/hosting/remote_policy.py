"""A policy on the player's side of a hosted game: from `observation` frames to `action` frames."""

from dataclasses import replace
from typing import Any

import numpy as np

from coins_agents.hosting import protocol
from coins_env import CoinsError, Config, Policy, View
from coins_env.observations.json_observation import PROTOCOL
from coins_env.policy import ask, memory_size_of
from coins_env.seeds import check_seed, fresh_seed, luck_of


class RemotePolicy:
    """It supplies the two parts of a View that a host does not send: memory and luck.

    The host's seed would give away every coin to come, so luck has a `seed` of its own.
    """

    def __init__(self, policy: Policy, seed: int | None = None) -> None:
        self._policy = policy
        self._seeds = np.array([fresh_seed() if seed is None else check_seed(seed)])
        self._memory = self._next_memory = np.zeros((1, memory_size_of(policy)), np.float32)
        self._beat = 0  # the last one asked about; a host may ask again after a drop

    def answer(self, frame: dict[str, Any]) -> dict[str, Any]:
        """The `action` frame for an `observation` frame."""
        seen, changes = frame.get("observation"), frame.get("config", {})
        if not isinstance(seen, dict) or not isinstance(changes, dict):
            raise CoinsError("The host sent an observation that is not a JSON object.")
        # A host may label the observation with its own version; the fields are the same.
        view = View.from_json(seen | {"protocol": PROTOCOL}, Config.from_json(changes))
        if (beat := view.beats_played.item()) != self._beat:
            self._beat, self._memory = beat, self._next_memory
        luck = luck_of(self._seeds, view.seat, view.beats_played)
        orders = ask(self._policy, replace(view, luck=luck, memory=self._memory.copy()))
        self._next_memory = self._memory if orders.memory is None else orders.memory
        return protocol.action(frame.get("id"), orders[0])
