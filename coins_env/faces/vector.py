"""Gymnasium's VectorEnv over the batch engine. It equals SyncVectorEnv over `Coins-v0`."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from coins_env.baselines import opponent_policy
from coins_env.config import Config, ConfigFields, configure
from coins_env.engine.rooms import Rooms
from coins_env.faces.settings import MAX_ROOMS, BatchFace, Setting
from coins_env.intents import Intent, check_actions
from coins_env.observations import flat
from coins_env.policy import Policy
from coins_env.seeds import seeds_for
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import CoinsError, check_flag, check_int, unknown


def _check_autoreset_mode(mode: object) -> AutoresetMode:
    """Return the AutoresetMode that `mode` is or names, or raise CoinsError."""
    modes = [each.value for each in AutoresetMode]
    if not isinstance(mode, AutoresetMode) and mode not in modes:
        raise unknown("autoreset mode", mode, modes)
    return AutoresetMode(mode)


def _check_no_rendering(mode: object) -> None:
    """Raise CoinsError for any render mode but None, since this environment cannot render."""
    if mode is not None:
        raise CoinsError("To render many rooms, pass vectorization_mode='sync' to make_vec.")


class CoinsVectorEnv(BatchFace, VectorEnv[Floats, Any, NDArray[Any]]):
    """Gymnasium's vector environment: one seat in each of `num_envs` rooms, against a policy.

    It takes the arguments of `Coins-v0`, and an `autoreset_mode`. It does not render.
    """

    num_envs: Any = Setting(lambda count: check_int("num_envs", count, 1, MAX_ROOMS), fixed=True)
    autoreset_mode = Setting(_check_autoreset_mode, fixed=True)
    render_mode: Any = Setting(_check_no_rendering)
    opponent = Setting(opponent_policy)
    seat = Setting(lambda seat: check_int("seat", seat, 0, 1))
    numeric_infos = Setting(lambda flag: check_flag("numeric_infos", flag))

    def __init__(
        self,
        num_envs: int,
        *,
        opponent: str | Policy = "reciprocator",
        seat: int = 0,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
        numeric_infos: bool = False,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        self.render_mode = render_mode
        self.num_envs = num_envs
        self.autoreset_mode = autoreset_mode
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.config = configure(variant=variant, config=config, **fields)
        self.opponent = opponent
        self.seat = seat
        self.numeric_infos = numeric_infos
        self.single_observation_space = flat.observation_space()
        self.single_action_space = Discrete(len(Intent))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Floats, dict[str, Any]]:
        """Start every room, or those in `options["reset_mask"]`. Room i plays `seed + i`."""
        seeds = self._reset_seeds(seed)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise CoinsError(f"reset_mask must be {self.num_envs} booleans.")
        rooms = self._begin(seeds, mask)
        infos = self._infos(rooms, mask) if self.numeric_infos else {}
        return self._observe(rooms), infos

    def step(self, actions: ArrayLike) -> tuple[Floats, NDArray[Any], Flags, Flags, dict[str, Any]]:
        """Play a beat in every room, and restart rooms as the autoreset mode says."""
        rooms = self._started()
        mode = self.autoreset_mode
        ended_before = rooms.ended
        if mode == AutoresetMode.DISABLED and ended_before.any():
            raise RuntimeError("A room has no episode running: call reset() first.")
        intents = np.zeros((self.num_envs, 2), np.uint8)
        intents[:, self.seat] = check_actions(actions, (self.num_envs,))
        playing = np.flatnonzero(~ended_before)
        if len(playing):
            orders = rooms.consult(self.opponent, 1 - self.seat, playing)
            intents[playing, 1 - self.seat] = orders.intents
        rewards = rooms.play_beat(intents)
        rooms.start(np.flatnonzero(ended_before))
        ended = rooms.ended
        infos = {}
        if ended.any() and mode == AutoresetMode.SAME_STEP:
            which = np.flatnonzero(ended)
            last = np.full(self.num_envs, None, object)
            for room, observation in zip(which, self._observe(rooms.copy(which)), strict=True):
                last[room] = observation
            infos = _with_masks({"final_obs": last, "final_info": self._infos(rooms, ended)}, ended)
            rooms.start(which)
        with_info = np.ones(self.num_envs, bool) if self.numeric_infos else rooms.ended
        if with_info.any():
            infos |= self._infos(rooms, with_info)
        truncated = np.zeros(self.num_envs, bool)
        return self._observe(rooms), rewards[:, self.seat].astype(float), ended, truncated, infos

    def _reset_seeds(self, seed: int | Sequence[int | None] | None) -> Ints:
        """Return each room's seed for `reset(seed)`. None stands for the seed after its last."""
        following = self._next_seeds(self.num_envs)
        if isinstance(seed, list | tuple | np.ndarray) and np.iterable(seed):
            if len(seed) != self.num_envs:
                raise CoinsError(f"A list of seeds needs {self.num_envs}, not {len(seed)}.")
            pairs = zip(following, seed, strict=True)
            seed = [default if given is None else given for default, given in pairs]
        return following if seed is None else seeds_for(seed, self.num_envs)

    def _observe(self, rooms: Rooms) -> Floats:
        """Return the agent's observation in each of these rooms: (rooms, size)."""
        return np.ascontiguousarray(rooms.observe()[:, self.seat])

    def _infos(self, rooms: Rooms, mask: Flags) -> dict[str, Any]:
        """Return the agent's totals in the rooms of `mask`, as Gymnasium's vector infos."""
        infos = {}
        for key, column in info_columns(rooms.copy(np.flatnonzero(mask)), self.seat).items():
            infos[key] = np.full(self.num_envs, None if key == "reason" else 0, column.dtype)
            infos[key][mask] = column
        if self.numeric_infos:
            del infos["reason"]
        return _with_masks(infos, mask)


def info_columns(rooms: Rooms, seat: int | Ints) -> dict[str, NDArray[Any]]:
    """Return a seat's totals and the end reason in each room, as arrays under the info keys."""
    games = rooms.outcomes()
    rows = np.arange(len(rooms))
    return {
        "score": games.scores[rows, seat],
        "pickups": games.pickups[rows, seat],
        "thefts": games.thefts[rows, seat],
        "stolen_from": games.thefts[rows, 1 - seat],
        "beats": games.beats,
        "reason": games.reasons,
    }


def _with_masks(infos: dict[str, Any], mask: Flags) -> dict[str, Any]:
    """Return the infos with Gymnasium's `_key` entries, which mark the rooms that have them."""
    return infos | {f"_{key}": mask.copy() for key in infos}
