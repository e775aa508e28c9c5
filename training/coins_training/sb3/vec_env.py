"""The batch engine as a Stable-Baselines3 `VecEnv`."""

from typing import Any, Unpack

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from coins_env import CoinsError, Intent
from coins_env.baselines import BASELINES
from coins_env.config import Config, ConfigFields, configure
from coins_env.faces.settings import Setting
from coins_env.faces.vector import info_columns
from coins_env.intents import check_actions
from coins_env.observations import flat
from coins_env.support.arrays import Ints
from coins_env.support.errors import one_of
from coins_training.pool import Opponents, Pool
from coins_training.rewards import Reward, check_reward, pay
from coins_training.seats import SELF_PLAY, CoinsSeats


def _check_no_rendering(mode: object) -> None:
    if mode is not None:
        raise CoinsError("A CoinsVecEnv does not render. Watch a game with coins play.")


def _check_prosocial(prosocial: object) -> float:
    """Return the weight of the other cog's reward, if it is a finite number."""
    if not isinstance(prosocial, int | float) or not np.isfinite(prosocial):
        raise CoinsError(f"prosocial must be a finite number, not {prosocial!r}.")
    return prosocial


class CoinsVecEnv(CoinsSeats, VecEnv):
    """`num_envs` seats for one learner. Takes `variant=` or `config=`, and any config field.

    Each episode draws the learner's seat and its opponent. `opponents` is one policy, a list of
    them, or a dict from policies to weights. Two more names may stand among them: with "self",
    that share of the seats play each other in pairs; "league" draws from `add_to_league`.

    A reward is the learner's own plus `prosocial` times the other cog's, or else what
    `reward(mine, theirs)` makes of the two, each an array with a number for every seat.

    Only an episode's last step has an info. It has the keys of `parallel_env`'s, and `seed`,
    `seat`, `opponent`, `terminal_observation` and SB3's `episode`. The last holds the game's own
    score, so no `VecMonitor` is needed. `seed(n)` hashes n, so runs seeded 0 and 1 share no games.
    """

    render_mode: Any = Setting(_check_no_rendering)
    prosocial = Setting(_check_prosocial)
    reward = Setting(check_reward)

    def __init__(
        self,
        num_envs: int,
        opponents: Opponents | Pool = BASELINES,
        *,
        prosocial: float = 0.0,
        reward: Reward | None = None,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        super().__init__(num_envs, opponents, configure(variant=variant, config=config, **fields))
        self.prosocial = prosocial
        self.reward = reward
        if reward is not None and prosocial:
            raise CoinsError("Give either prosocial or a reward of your own, not both.")
        self.render_mode = None
        VecEnv.__init__(self, self.num_envs, flat.observation_space(), Discrete(len(Intent)))

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = check_actions(actions, (self.num_envs,))

    def step_wait(self) -> VecEnvStepReturn:
        """Play a beat, and return the observations, rewards, dones and infos."""
        beat = self.play_beat(self._actions)
        dones = beat.dones
        rewards = beat.rewards + self.prosocial * beat.other_rewards
        if self.reward:
            rewards = pay(self.reward, rewards, beat.other_rewards)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if len(ended := np.flatnonzero(dones)):
            for env, info in zip(ended.tolist(), self._last_infos(ended), strict=True):
                infos[env] = info
            self.start_again(dones)
        return self.observe(), rewards, dones, infos

    def _last_infos(self, envs: Ints) -> list[dict[str, Any]]:
        """Return the infos of these seats' ended games, made by column for speed."""
        final = self._started().copy(self._room[envs])
        seat = self._place[envs] & 1
        mine = np.arange(len(envs)), seat
        names = {number: policy.name for number, policy in self.pool.policies.items()}
        names[SELF_PLAY] = "self"
        met = np.array([names[number] for number in self._opponent[envs].tolist()], object)
        columns = info_columns(final, seat) | {"seed": final.seeds, "seat": seat, "opponent": met}
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        infos = [dict(zip(columns, row, strict=True)) for row in rows]
        for info, observation in zip(infos, final.observe()[mine], strict=True):
            info["terminal_observation"] = observation
            info["episode"] = {"r": info["score"], "l": info["beats"]}  # what SB3 logs
        return infos

    # SB3 asks these of the environments inside a VecEnv. Here one object stands for them all.

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set `config`, `prosocial` or `reward` for all seats."""
        if indices is not None:
            raise CoinsError("The seats of a CoinsVecEnv share their attributes: give no indices.")
        setattr(
            self, one_of("attribute to set", attr_name, ["config", "prosocial", "reward"]), value
        )

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        # Its infos hold what a Monitor would add, and evaluate_policy asks in order to use them.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def close(self) -> None:
        pass
