"""Gymnasium's VectorEnv over the batch engine. It equals SyncVectorEnv over `Coins-v0`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from coins_env.baselines import opponent_policy
from coins_env.config import configure
from coins_env.engine.rooms import Rooms
from coins_env.faces.batch import MAX_ROOMS
from coins_env.intents import Intent, check_actions
from coins_env.observations import flat
from coins_env.policy import Policy
from coins_env.seeds import check_seed, fresh_seed, next_seeds, seed_range
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import CoinsError, unknown, whole


class CoinsVectorEnv(VectorEnv[Floats, Any, NDArray[Any]]):
    """Takes the arguments of `Coins-v0`, and an `autoreset_mode`. It does not render."""

    def __init__(
        self,
        num_envs: int,
        *,
        opponent: str | Policy = "reciprocator",
        seat: int = 0,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        if render_mode is not None:
            raise CoinsError("To render many rooms, pass vectorization_mode='sync' to make_vec.")
        modes = [mode.value for mode in AutoresetMode]
        if not isinstance(autoreset_mode, AutoresetMode) and autoreset_mode not in modes:
            raise unknown("autoreset mode", autoreset_mode, modes)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.num_envs = whole("num_envs", num_envs, 1, MAX_ROOMS)
        self.config = configure(**settings)
        self.opponent, self.seat = opponent_policy(opponent), whole("seat", seat, 0, 1)
        self.single_observation_space = flat.observation_space()
        self.single_action_space = Discrete(len(Intent))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._rooms: Rooms | None = None

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Floats, dict[str, Any]]:
        seeds = self._seeds(seed)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise CoinsError(f"reset_mask must be {self.num_envs} booleans.")
        if self._rooms is None:
            self._rooms = Rooms.open(self.config, seeds)
        self._rooms.start(np.flatnonzero(mask), seeds[mask])
        return self._observe(self._rooms), {}

    def step(self, actions: ArrayLike) -> tuple[Floats, NDArray[Any], Flags, Flags, dict[str, Any]]:
        rooms, mode = self._rooms, self.autoreset_mode
        if rooms is None or (mode == AutoresetMode.DISABLED and rooms.over.any()):
            raise RuntimeError("A room has no episode running: call reset() first.")
        intents = np.zeros((self.num_envs, 2), np.uint8)
        intents[:, self.seat] = check_actions(actions, (self.num_envs,))
        waiting = rooms.over  # only under next-step autoreset
        if len(playing := np.flatnonzero(~waiting)):
            orders = rooms.consult(self.opponent, 1 - self.seat, playing)
            intents[playing, 1 - self.seat] = orders.intents
        rewards = rooms.play(intents)
        rooms.start(np.flatnonzero(waiting))
        ended = rooms.over
        infos = self._infos(rooms, ended) if ended.any() else {}
        if infos and mode == AutoresetMode.SAME_STEP:
            which, last = np.flatnonzero(ended), np.full(self.num_envs, None, object)
            for room, observation in zip(which, self._observe(rooms.copy(which)), strict=True):
                last[room] = observation
            infos = _masked({"final_obs": last, "final_info": infos}, ended)
            rooms.start(which)
        truncated = np.zeros(self.num_envs, bool)
        return self._observe(rooms), rewards[:, self.seat].astype(float), ended, truncated, infos

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Ints:
        if seed is not None and np.ndim(np.asarray(seed, object)) == 0:
            return seed_range(seed, self.num_envs)
        if self._rooms is None:
            seeds = seed_range(fresh_seed(), self.num_envs)
        else:
            seeds = next_seeds(self._rooms.records["seed"].copy())
        if seed is not None:
            if len(listed := np.asarray(seed, object)) != self.num_envs:
                raise CoinsError(f"A list of seeds needs {self.num_envs}, not {len(listed)}.")
            seeds[:] = [
                s if one is None else check_seed(one) for s, one in zip(seeds, listed, strict=True)
            ]
        return seeds

    def _observe(self, rooms: Rooms) -> Floats:
        return np.ascontiguousarray(rooms.observe()[:, self.seat])

    def _infos(self, rooms: Rooms, ended: Flags) -> dict[str, Any]:
        records, seat = rooms.records, self.seat
        infos = {
            "score": rooms.scores[:, seat] * ended,
            "pickups": records["pickups"][:, seat] * ended,
            "thefts": records["thefts"][:, seat] * ended,
            "stolen_from": records["thefts"][:, 1 - seat] * ended,
            "beats": records["beats"] * ended,
            "reason": np.where(ended, rooms.reasons, np.array(None)),
        }
        return _masked(infos, ended)


def _masked(infos: dict[str, Any], mask: Flags) -> dict[str, Any]:
    return infos | {f"_{key}": mask.copy() for key in infos}
