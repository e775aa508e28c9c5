"""PettingZoo's parallel API: one step is one beat."""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from coins_env.arena import ALIASES
from coins_env.faces.episodes import METADATA, Episodes
from coins_env.intents import Intent, check_action
from coins_env.observations import flat
from coins_env.policy import Order, Policy, ask
from coins_env.support.arrays import Floats
from coins_env.support.errors import CoinsError, unknown, whole
from coins_env.view import View

AGENTS = FIRST, SECOND = ("player_0", "player_1")
Infos = dict[str, dict[str, Any]]


def seat_of(agent: str) -> int:
    if agent not in AGENTS:
        raise unknown("agent", agent, AGENTS)
    return AGENTS.index(agent)


class CoinsParallelEnv(Episodes, ParallelEnv[str, Floats, Any]):  # type: ignore[misc]
    """Both seats of one room. Takes `variant=` or `config=`, and any config field.

    `max_cycles` truncates an episode after that many beats, with the reason `deadline`.
    """

    def __init__(
        self, *, render_mode: str | None = None, max_cycles: int | None = None, **settings: Any
    ) -> None:
        super().__init__(render_mode, settings)
        self.metadata = {**METADATA, "name": "coins_v0", "is_parallelizable": True}
        self.max_cycles = max_cycles
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.observation_spaces = {agent: flat.observation_space() for agent in AGENTS}
        self.action_spaces: dict[str, Discrete[Any]] = {a: Discrete(len(Intent)) for a in AGENTS}
        self.state_space = flat.observation_space(seats=2)
        self._proposed: dict[int, tuple[Order, str]] = {}  # by seat, with the policy's name

    @property
    def max_cycles(self) -> int | None:
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, beats: int | None) -> None:
        self._max_cycles = None if beats is None else whole("max_cycles", beats, 1, 2**63)

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[AGENTS[seat_of(agent)]]

    def action_space(self, agent: str) -> "Discrete[Any]":
        return self.action_spaces[AGENTS[seat_of(agent)]]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Floats], Infos]:
        seen = self._begin(seed).observe()
        self.agents, self._names = list(AGENTS), list(ALIASES)
        self._proposed.clear()
        return {FIRST: seen[0], SECOND: seen[1]}, {FIRST: {}, SECOND: {}}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        game = self._running()
        first, second = _both_actions(actions)
        if self._proposed:
            rewards = game.play([self._order(0, first), self._order(1, second)])
        else:
            rewards = game.step(first, second)
        terminated, limit = game.over, self._max_cycles
        truncated = not terminated and limit is not None and game.beats >= limit
        infos: Infos = {FIRST: {}, SECOND: {}}
        if terminated or truncated:
            game.stop("deadline")
            self.agents = []
            infos = {FIRST: game.rooms.last_info(0, 0), SECOND: game.rooms.last_info(0, 1)}
        if self.render_mode == "human":
            self.render()
        seen = game.observe()
        return (
            {FIRST: seen[0], SECOND: seen[1]},
            {FIRST: rewards[0], SECOND: rewards[1]},
            {FIRST: terminated, SECOND: terminated},
            {FIRST: truncated, SECOND: truncated},
            infos,
        )

    def state(self) -> Floats:
        """Both seats' observations, end to end."""
        return self._started().rooms.observe().ravel()

    def view(self, agent: str) -> View:
        return self._started().view(seat_of(agent))

    def json_observation(self, agent: str) -> dict[str, Any]:
        """What `agent` sees, as `coins.player.v1`."""
        return self.view(agent).to_json()

    def consult(self, agent: str, policy: Policy) -> Intent:
        """The action that `policy` would take for `agent` now.

        If the next step plays it, the policy's name and the order's source, say and notes go into
        the replay, and the notes come back in the seat's next view.
        """
        if not isinstance(policy, Policy):
            raise CoinsError("consult takes a Policy, such as coins_agents.load_policy returns.")
        seat = seat_of(agent)
        order = ask(policy, self._running().view(seat))[0]
        self._proposed[seat] = order, policy.name
        return order.intent

    def _order(self, seat: int, action: int) -> Order:
        order, name = self._proposed.pop(seat, (None, ""))
        if order is None or order.intent != action:
            return Order(Intent(action))
        self._names[seat] = name
        return order


def _both_actions(actions: Mapping[str, Any]) -> tuple[int, int]:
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
