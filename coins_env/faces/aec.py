"""PettingZoo's turn-based API. The beat is played when the second agent has chosen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from pettingzoo import AECEnv

from coins_env.faces.parallel import FIRST, SECOND, CoinsParallelEnv, seat_of
from coins_env.intents import Intent, check_action
from coins_env.policy import Policy
from coins_env.replays.replay import Replay
from coins_env.support.arrays import Floats
from coins_env.view import View


class CoinsEnv(AECEnv[str, Floats, Any]):  # type: ignore[misc]
    """Takes the arguments of `parallel_env`, and has its methods."""

    def __init__(self, **settings: Any) -> None:
        self._inner = inner = CoinsParallelEnv(**settings)
        self.config, self.metadata, self.render_mode = (
            inner.config,
            inner.metadata,
            inner.render_mode,
        )
        self.observation_spaces, self.action_spaces = inner.observation_spaces, inner.action_spaces
        self.possible_agents, self.state_space = inner.possible_agents, inner.state_space
        self.agents: list[str] = []
        self._first_action = 0

    @property
    def max_cycles(self) -> int | None:
        return self._inner.max_cycles

    @max_cycles.setter
    def max_cycles(self, beats: int | None) -> None:
        self._inner.max_cycles = beats

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        _, self.infos = self._inner.reset(seed)
        self.agents, self.agent_selection = [FIRST, SECOND], FIRST
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict(self.terminations)

    def step(self, action: Any) -> None:
        if not self.agents:
            raise RuntimeError("No episode is running: call reset() to begin one.")
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
        elif agent == FIRST:
            self._first_action = check_action(action, FIRST)
            self.rewards = dict.fromkeys(self.agents, 0.0)
            self._cumulative_rewards[FIRST] = 0.0
            self.agent_selection = SECOND
        else:
            step = self._inner.step({FIRST: self._first_action, SECOND: action})
            _, self.rewards, self.terminations, self.truncations, self.infos = step
            self._cumulative_rewards = dict(self.rewards)
            self.agent_selection = FIRST

    def observe(self, agent: str) -> Floats:
        observation: Floats = self.state().reshape(2, -1)[seat_of(agent)]
        return observation

    def observation_space(self, agent: str) -> Box:
        return self._inner.observation_space(agent)

    def action_space(self, agent: str) -> "Discrete[Any]":
        return self._inner.action_space(agent)

    def state(self) -> Floats:
        return self._inner.state()

    def view(self, agent: str) -> View:
        return self._inner.view(agent)

    def json_observation(self, agent: str) -> dict[str, Any]:
        return self._inner.json_observation(agent)

    def consult(self, agent: str, policy: Policy) -> Intent:
        return self._inner.consult(agent, policy)

    def replay(self) -> Replay:
        return self._inner.replay()

    def render(self, mode: str | None = None) -> str | NDArray[np.uint8] | None:
        return self._inner.render(mode)

    def close(self) -> None:
        self._inner.close()
