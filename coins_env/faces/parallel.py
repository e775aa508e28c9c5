"""PettingZoo's parallel API: one step is one beat."""

from collections.abc import Mapping
from typing import Any, Unpack

from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from coins_env.config import Config, ConfigFields, configure
from coins_env.faces.episodes import METADATA, Episodes
from coins_env.faces.settings import Setting
from coins_env.intents import Intent, check_action
from coins_env.observations import flat
from coins_env.observations.json_observation import Observation
from coins_env.policy import Policy
from coins_env.support.arrays import Floats
from coins_env.support.errors import CoinsError, check_int, unknown
from coins_env.view import View

AGENTS = FIRST, SECOND = ("player_0", "player_1")
Infos = dict[str, dict[str, Any]]


def seat_of(agent: str) -> int:
    """Return the seat, 0 or 1, of the PettingZoo agent with this name."""
    if agent not in AGENTS:
        raise unknown("agent", agent, AGENTS)
    return AGENTS.index(agent)


class CoinsParallelEnv(Episodes, ParallelEnv[str, Floats, Any]):  # type: ignore[misc]
    """PettingZoo's parallel environment: both seats of one room, `player_0` and `player_1`.

    `max_cycles` truncates an episode after that many beats, with the reason `deadline`.

    Infos are empty until the last step, which has `score`, `pickups`, `thefts`, `stolen_from`,
    `beats` and `reason`. With `numeric_infos` they always hold the five numbers so far, and no
    text. Tianshou needs that.

    A copy or a pickle goes on exactly as the original would. `pettingzoo.make` knows the game as
    `coins/coins-v0`.
    """

    max_cycles = Setting(
        lambda beats: None if beats is None else check_int("max_cycles", beats, 1, 2**63)
    )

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
        config = configure(variant=variant, config=config, **fields)
        super().__init__(config, render_mode, numeric_infos)
        self.metadata = {**METADATA, "name": "coins_v0", "is_parallelizable": True}
        self.max_cycles = max_cycles
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.observation_spaces = {agent: flat.observation_space() for agent in AGENTS}
        self.action_spaces: dict[str, Discrete[Any]] = {a: Discrete(len(Intent)) for a in AGENTS}
        self.state_space = flat.observation_space(seats=2)

    def observation_space(self, agent: str) -> Box:
        """Return the bounds of the flat observation, which are the same for every config."""
        return self.observation_spaces[AGENTS[seat_of(agent)]]

    def action_space(self, agent: str) -> "Discrete[Any]":
        """Return the space of the five intents."""
        return self.action_spaces[AGENTS[seat_of(agent)]]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Floats], Infos]:
        """Start an episode: on `seed`, or else on the seed that follows from the last."""
        game = self._begin(seed)
        self.agents = list(AGENTS)
        if self.render_mode == "human":
            self.render()
        observations = game.observe()[0]
        infos = {FIRST: self._info(game, 0), SECOND: self._info(game, 1)}
        return {FIRST: observations[0], SECOND: observations[1]}, infos

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play a beat. Returns observations, rewards, terminations, truncations and infos."""
        game = self._running()
        first, second = _check_both_actions(actions)
        rewards, observations = game.step(first, second)
        terminated = game.over
        limit = self.max_cycles
        truncated = not terminated and limit is not None and game.beats >= limit
        infos: Infos = {FIRST: {}, SECOND: {}}
        if terminated or truncated:
            game.stop("deadline")
            self.agents = []
        if game.over or self.numeric_infos:
            infos = {FIRST: self._info(game, 0), SECOND: self._info(game, 1)}
        if self.render_mode == "human":
            self.render()
        return (
            {FIRST: observations[0, 0], SECOND: observations[0, 1]},
            {FIRST: rewards[0], SECOND: rewards[1]},
            {FIRST: terminated, SECOND: terminated},
            {FIRST: truncated, SECOND: truncated},
            infos,
        )

    def state(self) -> Floats:
        """Return both seats' observations, end to end."""
        return self._started().observe().ravel()

    def view(self, agent: str) -> View:
        """Return what `agent` sees, as a policy would get it."""
        return self._started().view(seat_of(agent))

    def json_observation(self, agent: str) -> Observation:
        """Return what `agent` sees, as a `coins.player.v1` observation."""
        return self.view(agent).to_json()

    def consult(self, agent: str, policy: Policy) -> Intent:
        """Return the action that `policy` would take for `agent` now.

        If the next step plays it, the policy's name and the order's source, say and notes go into
        the replay, and the notes come back in the seat's next view. Its memory comes back whatever
        is played.
        """
        return self._running().consult(policy, seat_of(agent))[0].intent


def _check_both_actions(actions: Mapping[str, Any]) -> tuple[int, int]:
    """Return the two agents' actions as ints, or raise CoinsError if one is missing or bad."""
    try:
        first, second = actions[FIRST], actions[SECOND]
        complete = len(actions) == 2
    except (KeyError, TypeError, IndexError):
        complete = False
    if not complete:
        if not isinstance(actions, Mapping):
            raise CoinsError(f"Actions must be a dict with the keys {FIRST!r} and {SECOND!r}.")
        given = [seat_of(agent) for agent in actions]
        raise CoinsError(f"There is no action for {SECOND if 0 in given else FIRST}.")
    if type(first) is type(second) is int and 0 <= first < 5 and 0 <= second < 5:
        return first, second  # the usual case, without two more calls
    return check_action(first, FIRST), check_action(second, SECOND)
