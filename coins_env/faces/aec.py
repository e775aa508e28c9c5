"""PettingZoo's turn-based API. The beat is played when the second agent has chosen."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from pettingzoo import AECEnv

from coins_env.config import Config, ConfigFields, configure
from coins_env.faces.parallel import FIRST, SECOND, CoinsParallelEnv, seat_of
from coins_env.faces.settings import Face, refuse_config_fields
from coins_env.intents import Intent, check_action
from coins_env.observations.json_observation import Observation
from coins_env.policy import Policy
from coins_env.replays.replay import Replay
from coins_env.support.arrays import Floats
from coins_env.view import View


def _forwarded(name: str) -> Any:
    """Return a property that reads and assigns this attribute of the parallel environment."""
    return property(
        lambda self: getattr(self._inner, name),
        lambda self, new: setattr(self._inner, name, new),
        doc=f"The environment's `{name}`.",
    )


class CoinsEnv(AECEnv[str, Floats, Any]):  # type: ignore[misc]
    """PettingZoo's turn-based environment. Its arguments and methods are `parallel_env`'s."""

    config = _forwarded("config")
    render_mode = _forwarded("render_mode")
    max_cycles = _forwarded("max_cycles")
    numeric_infos = _forwarded("numeric_infos")
    __copy__ = Face.__copy__

    def __init__(
        self,
        *,
        render_mode: str | None = None,
        max_cycles: int | None = None,
        numeric_infos: bool = False,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        inner = self._inner = CoinsParallelEnv(
            render_mode=render_mode,
            max_cycles=max_cycles,
            numeric_infos=numeric_infos,
            config=configure(variant=variant, config=config, **fields),
        )
        self.metadata = inner.metadata
        self.observation_spaces = inner.observation_spaces
        self.action_spaces = inner.action_spaces
        self.possible_agents = inner.possible_agents
        self.state_space = inner.state_space
        self.agents: list[str] = []
        self._first_action = 0

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        """Start an episode: on `seed`, or else on the seed that follows from the last."""
        _, self.infos = self._inner.reset(seed)
        self.agents = [FIRST, SECOND]
        self.agent_selection = FIRST
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict(self.terminations)

    def step(self, action: Any) -> None:
        """Take the selected agent's action. The second agent's plays the beat."""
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
        """Return that agent's flat observation."""
        observation: Floats = self.state().reshape(2, -1)[seat_of(agent)]
        return observation

    def observation_space(self, agent: str) -> Box:
        """Return the bounds of the flat observation."""
        return self._inner.observation_space(agent)

    def action_space(self, agent: str) -> "Discrete[Any]":
        """Return the space of the five intents."""
        return self._inner.action_space(agent)

    def state(self) -> Floats:
        """Return both seats' observations, end to end."""
        return self._inner.state()

    def view(self, agent: str) -> View:
        """Return what `agent` sees, as a policy would get it."""
        return self._inner.view(agent)

    def json_observation(self, agent: str) -> Observation:
        """Return what `agent` sees, as a `coins.player.v1` observation."""
        return self._inner.json_observation(agent)

    def consult(self, agent: str, policy: Policy) -> Intent:
        """Return the action that `policy` would take for `agent`; see `parallel_env.consult`."""
        return self._inner.consult(agent, policy)

    def replay(self) -> Replay:
        """Return the finished episode, as a `coins.replay.v1` replay."""
        return self._inner.replay()

    def render(self, mode: str | None = None) -> str | NDArray[np.uint8] | None:
        """Return the room as text or as an image, or show it in a window."""
        return self._inner.render(mode)

    def close(self) -> None:
        """Close the window, if one is open."""
        self._inner.close()


refuse_config_fields(CoinsEnv)
