"""PettingZoo's parallel API for the classic game: one step is one move of each player."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from coins_env.arena import FPS
from coins_env.classic import rules
from coins_env.classic.batch import BatchEnv
from coins_env.classic.policy import Policy
from coins_env.intents import Intent
from coins_env.seeds import check_seed
from coins_env.support.arrays import Floats
from coins_env.support.errors import CoinsError, check_int, check_keys, one_of

AGENTS = ("player_0", "player_1")
RENDER_MODES = ("ansi", "rgb_array", "human")
RENDER_FPS = 4
Infos = dict[str, dict[str, Any]]


class ClassicParallelEnv(ParallelEnv[str, Floats, Any]):  # type: ignore[misc]
    """PettingZoo's parallel environment for one classic game: `player_0` is red, `player_1` blue.

    The 50th step terminates an episode, and `max_cycles` truncates it sooner. Infos are empty until
    the last step, which has `score`, `pickups`, `thefts`, `stolen_from` and `steps`.

    `render_mode` is `ansi`, `rgb_array` or `human`. `pettingzoo.make` knows the game as
    `coins/classic-v0`. For the turn-based API, wrap it in `pettingzoo.utils.parallel_to_aec`.
    """

    def __init__(
        self, *, size: int = 3, render_mode: str | None = None, max_cycles: int | None = None
    ) -> None:
        self._batch = BatchEnv(1, size=size, autoreset=False)
        self._window_open = False
        self.render_mode = _check_render_mode(render_mode)
        self.max_cycles = max_cycles
        self.metadata = {
            "name": f"classic_v{rules.VERSION}",
            "render_modes": list(RENDER_MODES),
            "render_fps": RENDER_FPS,
            "is_parallelizable": True,
        }
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.observation_spaces = {agent: rules.observation_space(self.size) for agent in AGENTS}
        self.action_spaces: dict[str, Discrete[Any]] = {
            agent: Discrete(len(rules.MOVES)) for agent in AGENTS
        }
        self.state_space = rules.observation_space(self.size, seats=2)

    @property
    def size(self) -> int:
        """How many cells there are along a side of the board."""
        return self._batch.size

    @property
    def max_cycles(self) -> int | None:
        """After how many steps an episode is truncated, or None. It may be assigned."""
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, steps: int | None) -> None:
        self._max_cycles = None if steps is None else check_int("max_cycles", steps, 1, 2**63)

    def observation_space(self, agent: str) -> Box:
        """Return the bounds of the four planes, flattened."""
        return self.observation_spaces[AGENTS[_seat_of(agent)]]

    def action_space(self, agent: str) -> "Discrete[Any]":
        """Return the space of the four moves: left, right, up and down."""
        return self.action_spaces[AGENTS[_seat_of(agent)]]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Floats], Infos]:
        """Start an episode: on `seed`, or else on the seed that follows from the last."""
        observations = self._batch.reset(None if seed is None else check_seed(seed))
        self.agents = list(AGENTS)
        if self.render_mode == "human":
            self.render()
        return dict(zip(AGENTS, observations[0], strict=True)), {agent: {} for agent in AGENTS}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play a step. Returns observations, rewards, terminations, truncations and infos."""
        if not self.agents:
            raise RuntimeError("No episode is running: call reset() to begin one.")
        step = self._batch.step([[_action_of(agent, actions) for agent in AGENTS]])
        terminated = bool(step.ended[0])
        limit = self.max_cycles
        truncated = not terminated and limit is not None and self._batch.steps >= limit
        infos: Infos = {agent: {} for agent in AGENTS}
        if terminated or truncated:
            self.agents = []
            infos = {agent: self._totals(seat) for seat, agent in enumerate(AGENTS)}
        if self.render_mode == "human":
            self.render()
        return (
            dict(zip(AGENTS, step.observations[0], strict=True)),
            dict(zip(AGENTS, step.rewards[0].tolist(), strict=True)),
            dict.fromkeys(AGENTS, terminated),
            dict.fromkeys(AGENTS, truncated),
            infos,
        )

    def state(self) -> Floats:
        """Return both seats' observations, end to end."""
        return self._batch.observe().ravel()

    def consult(self, agent: str, policy: Policy | str) -> int:
        """Return the action that a policy, or the script with this name, takes for `agent` now."""
        return int(self._batch.consult(_seat_of(agent), policy)[0])

    def render(self, mode: str | None = None) -> str | NDArray[np.uint8] | None:
        """Return the board as text or as an image, or show it in a window."""
        mode = _check_render_mode(mode or self.render_mode)
        if mode is None:
            return None
        from coins_env.classic import drawing  # Pillow loads slowly
        from coins_env.drawing import window

        if mode == "ansi":
            return drawing.text(self._batch)
        image = drawing.picture(self._batch)
        if mode == "rgb_array":
            return np.array(image)
        window.show([image] * (FPS // RENDER_FPS))
        self._window_open = True
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window_open:
            from coins_env.drawing import window

            window.close()
            self._window_open = False

    def __copy__(self) -> Self:
        """Return a deep copy, so that two environments never share a game."""
        return copy.deepcopy(self)

    def _totals(self, seat: int) -> dict[str, int]:
        """Return a seat's info for the last step."""
        outcomes = self._batch.outcomes()
        return {
            "score": int(outcomes.scores[0, seat]),
            "pickups": int(outcomes.pickups[0, seat]),
            "thefts": int(outcomes.thefts[0, seat]),
            "stolen_from": int(outcomes.thefts[0, 1 - seat]),
            "steps": self._batch.steps,
        }


def _check_render_mode(mode: object) -> str | None:
    """Return a render mode's name, or None for none. Raises CoinsError for an unknown one."""
    return one_of("render mode", mode, RENDER_MODES) if mode else None


def _seat_of(agent: str) -> int:
    """Return the seat, 0 or 1, of the PettingZoo agent with this name."""
    check_keys("agent", [agent], AGENTS)
    return AGENTS.index(agent)


def _action_of(agent: str, actions: Mapping[str, Any]) -> int:
    """Return an agent's action as an int. Raises CoinsError if it, or the dict, is a bad one."""
    if not isinstance(actions, Mapping):
        raise CoinsError(f"Actions must be a dict with the keys {AGENTS[0]!r} and {AGENTS[1]!r}.")
    check_keys("agent", actions, AGENTS)
    if agent not in actions:
        raise CoinsError(f"There is no action for {agent}.")
    if isinstance(actions[agent], Intent):
        raise CoinsError(f"{agent} gave an intent of Coins, but the classic game takes a move.")
    return check_int(f"The action of {agent}", actions[agent], 0, len(rules.MOVES) - 1)
