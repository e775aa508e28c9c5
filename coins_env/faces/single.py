"""Gymnasium's `Coins-v0`: one seat, against a policy."""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

from coins_env.baselines import opponent_policy
from coins_env.faces.episodes import METADATA, Episodes
from coins_env.intents import Intent, check_action
from coins_env.observations import flat
from coins_env.policy import Order, Policy, ask
from coins_env.seeds import check_seed
from coins_env.support.arrays import Floats
from coins_env.support.errors import whole
from coins_env.view import View


class CoinsGymEnv(Episodes, gymnasium.Env[Any, Any]):
    """Takes `variant=` or `config=`, and any config field."""

    metadata = METADATA

    def __init__(
        self,
        *,
        opponent: str | Policy = "reciprocator",
        seat: int = 0,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(render_mode, settings)
        self.metadata = dict(METADATA)  # SyncVectorEnv writes into it
        self.opponent, self.seat = opponent_policy(opponent), whole("seat", seat, 0, 1)
        self.observation_space = flat.observation_space()
        self.action_space = Discrete(len(Intent))
        self._names[1 - self.seat] = self.opponent.name

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=None if seed is None else check_seed(seed))
        return self._begin(seed).observe()[self.seat], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        game, seat = self._running(), self.seat
        mine = Order(Intent(check_action(action, "the agent")))
        theirs = ask(self.opponent, game.view(1 - seat))[0]
        rewards = game.play([theirs, mine] if seat else [mine, theirs])
        if self.render_mode == "human":
            self.render()
        info = game.rooms.last_info(0, seat) if game.over else {}
        return game.observe()[seat], rewards[seat], game.over, False, info

    def view(self) -> View:
        return self._started().view(self.seat)

    def json_observation(self) -> dict[str, Any]:
        """What the agent sees, as `coins.player.v1`."""
        return self.view().to_json()
