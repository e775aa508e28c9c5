"""Gymnasium's `Coins-v0`: one seat, against a policy."""

from typing import Any, Unpack

import gymnasium
from gymnasium.spaces import Discrete

from coins_env.baselines import opponent_policy
from coins_env.config import Config, ConfigFields, configure
from coins_env.faces.episodes import METADATA, Episodes
from coins_env.faces.settings import Setting
from coins_env.intents import Intent, check_action
from coins_env.observations import flat
from coins_env.observations.json_observation import Observation
from coins_env.policy import Policy
from coins_env.seeds import check_seed
from coins_env.support.arrays import Floats
from coins_env.support.errors import check_int
from coins_env.view import View


class CoinsGymEnv(Episodes, gymnasium.Env[Any, Any]):
    """Gymnasium's `Coins-v0`: the agent has `seat`, and `opponent` has the other.

    `opponent` is a baseline's name or any Policy. `numeric_infos` is as for `parallel_env`.
    """

    metadata = METADATA
    opponent = Setting(opponent_policy)
    seat = Setting(lambda seat: check_int("seat", seat, 0, 1))

    def __init__(
        self,
        *,
        opponent: str | Policy = "reciprocator",
        seat: int = 0,
        render_mode: str | None = None,
        numeric_infos: bool = False,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        config = configure(variant=variant, config=config, **fields)
        super().__init__(config, render_mode, numeric_infos)
        self.metadata = dict(METADATA)  # SyncVectorEnv writes into it
        self.opponent = opponent
        self.seat = seat
        self.observation_space = flat.observation_space()
        self.action_space = Discrete(len(Intent))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode: on `seed`, or else on the seed that follows from the last."""
        super().reset(seed=None if seed is None else check_seed(seed))
        game = self._begin(seed)
        game.names[1 - self.seat] = self.opponent.name
        if self.render_mode == "human":
            self.render()
        return game.observe()[0, self.seat], self._info(game, self.seat)

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Play a beat. Returns the observation, reward, termination, truncation and info."""
        game = self._running()
        seat = self.seat
        mine = check_action(action, "the agent")
        theirs = game.consult(self.opponent, 1 - seat).intents.item()
        rewards, observations = game.step(theirs, mine) if seat else game.step(mine, theirs)
        if self.render_mode == "human":
            self.render()
        return observations[0, seat], rewards[seat], game.over, False, self._info(game, seat)

    def view(self) -> View:
        """Return what the agent sees, as a policy would get it."""
        return self._started().view(self.seat)

    def json_observation(self) -> Observation:
        """Return what the agent sees, as a `coins.player.v1` observation."""
        return self.view().to_json()
