"""The batch engine as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from coins_agents.specs import PolicyLike
from coins_env import CoinsError, Intent
from coins_env.baselines import BASELINES
from coins_env.config import Config, ConfigFields, configure
from coins_env.engine.rooms import Rooms
from coins_env.engine.saved import SavedRooms
from coins_env.faces.settings import MAX_ROOMS, BatchFace
from coins_env.faces.vector import info_columns
from coins_env.intents import check_actions
from coins_env.observations import flat
from coins_env.seeds import check_seed, fresh_seed, luck_of, next_seeds
from coins_env.support.arrays import Floats, Ints
from coins_env.support.errors import check_int, one_of
from coins_training.pool import Opponents, Pool

SELF_PLAY = -1  # in place of an index into the pool
SEAT_DRAW, OPPONENT_DRAW = 0, 1


class CoinsVecEnv(BatchFace, VecEnv):
    """`num_envs` seats for one learner. Takes `variant=` or `config=`, and any config field.

    Each episode draws the learner's seat and its opponent. `opponents` is one policy, a list of
    them, or a dict from policies to weights. Two more names may stand among them: with "self",
    that share of the seats play each other in pairs; "league" draws from `add_to_league`.

    A reward is the learner's own plus `prosocial` times the other cog's.
    """

    render_mode = None

    def __init__(
        self,
        num_envs: int,
        opponents: Opponents = BASELINES,
        *,
        prosocial: float = 0.0,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        num_envs = check_int("num_envs", num_envs, 1, MAX_ROOMS)
        self.config = configure(variant=variant, config=config, **fields)
        self.pool = Pool(opponents)
        if not isinstance(prosocial, int | float) or not np.isfinite(prosocial):
            raise CoinsError(f"prosocial must be a finite number, not {prosocial!r}.")
        self.prosocial = prosocial
        # The first rooms hold a pair of the learner's seats each; the rest hold one.
        self._pairs = self.pool.pairs_among(num_envs)
        self._room = np.r_[np.arange(self._pairs).repeat(2), self._pairs : num_envs - self._pairs]
        self._seat = np.arange(num_envs) % 2
        self._opponent = np.full(num_envs, SELF_PLAY)
        self._seed: int | None = None
        super().__init__(num_envs, flat.observation_space(), Discrete(len(Intent)))

    def add_to_league(self, policy: PolicyLike) -> None:
        """Add a policy, or a model as it is now. Games under way keep their opponents."""
        self.pool.add_to_league(policy)

    def seed(self, seed: int | None = None) -> Sequence[int]:
        """Choose the games of the next reset. The seed is hashed, so 0 and 1 share none."""
        self._seed = fresh_seed() if seed is None else check_seed(seed)
        return self._first_seeds(self._seed)[self._room].tolist()  # type: ignore[no-any-return]

    def reset(self) -> Floats:
        if self._seed is None and self._rooms is not None:
            self._begin(next_seeds(self._rooms.seeds))
        else:
            self._begin(self._first_seeds(fresh_seed() if self._seed is None else self._seed))
        self._seed = None
        self._draw(np.arange(self.num_envs))
        return self.observe()

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = check_actions(actions, (self.num_envs,))

    def step_wait(self) -> VecEnvStepReturn:
        rooms, room, seat = self._started(), self._room, self._seat
        intents = np.empty((len(rooms), 2), np.uint8)
        intents[room, seat] = self._actions
        for index, policy in enumerate(self.pool.policies):
            if len(envs := np.flatnonzero(self._opponent == index)):
                where, other = room[envs], 1 - seat[envs]
                intents[where, other] = rooms.consult(policy, other, where).intents
        earned = rooms.play_beat(intents)
        rewards = earned[room, seat] + self.prosocial * earned[room, 1 - seat]
        over = rooms.ended
        dones = over[room]
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if len(ended := np.flatnonzero(dones)):
            for env, info in zip(ended.tolist(), self._last_infos(ended), strict=True):
                infos[env] = info
            rooms.start(np.flatnonzero(over))
            self._draw(ended)
        return self.observe(), rewards, dones, infos

    def observe(self) -> Floats:
        return self._started().observe()[self._room, self._seat]

    def save(self) -> tuple[SavedRooms, Ints, Ints]:
        """The games under way, and each seat's place and opponent in them."""
        return self._started().save(), self._seat, self._opponent

    def restore(self, rooms: SavedRooms, seat: Ints, opponent: Ints) -> None:
        self._rooms, self._seat, self._opponent = Rooms.restore(self.config, rooms), seat, opponent

    def _first_seeds(self, seed: int) -> Ints:
        return next_seeds(next_seeds(np.array([seed])) + np.arange(self.num_envs - self._pairs))

    def _draw(self, envs: Ints) -> None:
        """Choose seats and opponents for new episodes, by the luck of a beat before the first."""
        envs = envs[envs >= 2 * self._pairs]
        seeds, before = self._started().seeds[self._room[envs]], np.full(len(envs), -1)
        self._seat[envs] = luck_of(seeds, np.full(len(envs), SEAT_DRAW), before) < 0.5
        luck = luck_of(seeds, np.full(len(envs), OPPONENT_DRAW), before)
        self._opponent[envs] = self.pool.draw(luck)

    def _last_infos(self, envs: Ints) -> list[dict[str, Any]]:
        """They are made a column at a time, which is several times faster."""
        final, seat = self._started().copy(self._room[envs]), self._seat[envs]
        mine = np.arange(len(envs)), seat
        names = np.array([*(policy.name for policy in self.pool.policies), "self"], object)
        columns = info_columns(final, seat)
        columns |= {"seed": final.seeds, "seat": seat, "opponent": names[self._opponent[envs]]}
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
        if indices is not None:
            raise CoinsError("The seats of a CoinsVecEnv share their attributes: give no indices.")
        setattr(self, one_of("attribute to set", attr_name, ["config", "prosocial"]), value)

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
