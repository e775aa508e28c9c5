"""All of a run's state between two rounds, so that it goes on as if it had never stopped.

The file holds tensors and plain values only, and is read without running a pickle.
"""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import DQN

from coins_agents.learned import Network
from coins_env import OBSERVATION_VERSION, CoinsError
from coins_env.engine.saved import from_checkpoint_v1
from coins_env.support.files import replacing
from coins_training.curves import Point
from coins_training.recipe import make_recipe
from coins_training.sb3.learner import Learner

FORMAT = f"coins.checkpoint.v2, observation {OBSERVATION_VERSION}"
FORMAT_V1 = "coins.checkpoint.v1, observation 0"
COUNTERS = ("num_timesteps", "_n_updates", "_n_calls")  # the last is DQN's alone


def save(learner: Learner, curve: list[Point], path: Path) -> None:
    model = learner.model
    kind, key, *rest = np.random.get_state()
    league = [member for member in learner.env.pool.snapshots if isinstance(member, Network)]
    state = {
        "format": FORMAT,
        "recipe": learner.recipe.model_dump(),
        "curve": curve,
        "parameters": model.get_parameters(),
        "counters": {name: getattr(model, name) for name in COUNTERS if hasattr(model, name)},
        "recent_games": list(model.ep_info_buffer or ()),
        "arrays": _tensors(_arrays(learner)),
        "games": _convert(learner.env.save(), np.ndarray, torch.from_numpy),
        "league": [(_tensors(member.weights), _tensors(member.biases)) for member in league],
        "torch_stream": torch.get_rng_state(),
        "numpy_stream": (kind, np.asarray(key).tolist(), *rest),
        "action_stream": model.action_space.np_random.bit_generator.state,
    }
    with replacing(path) as draft:
        torch.save(state, draft)


def restore(learner: Learner, path: Path) -> list[Point]:
    """Bring a new learner to where the checkpoint was made. Returns the curve up to there."""
    model, state = learner.model, _read(path)
    if make_recipe(state["recipe"]).model_dump_json() != learner.recipe.model_dump_json():
        raise CoinsError(f"The checkpoint {path} is of another recipe than the one beside it.")
    model.learn(0, reset_num_timesteps=False)  # makes the buffers that are filled in below
    model.set_parameters(state["parameters"])
    vars(model).update(state["counters"])
    assert model.ep_info_buffer is not None
    model.ep_info_buffer.extend(state["recent_games"])
    for array, saved in zip(_arrays(learner), state["arrays"], strict=True):
        array[...] = saved.numpy()
    learner.env.restore(*_convert(state["games"], torch.Tensor, torch.Tensor.numpy))
    for layers in state["league"]:
        weights, biases = ([tensor.numpy() for tensor in part] for part in layers)
        learner.env.add_to_league(Network(weights, biases, learner.recipe.activation, "league"))
    if isinstance(model, DQN) and (memory := model.replay_buffer):
        laps, memory.pos = divmod(model.num_timesteps // model.n_envs, memory.buffer_size)
        memory.full = laps > 0
    torch.set_rng_state(state["torch_stream"])
    np.random.set_state(state["numpy_stream"])
    model.action_space.np_random.bit_generator.state = state["action_stream"]
    return list(state["curve"])


def _read(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile
        state: dict[str, Any] = torch.load(path, weights_only=True)
        found = state["format"]
    except Exception as error:  # zipfile and torch each fail in many ways
        raise CoinsError(
            f"The checkpoint {path} is damaged. Delete it, and --resume starts the run over."
        ) from error
    if found == FORMAT_V1:  # its first four arrays were the games under way
        records, log, seat, opponent, *arrays = state["arrays"]
        rooms = from_checkpoint_v1(records.numpy(), log.numpy(), state["notes"])
        return state | {"games": (rooms, seat, opponent), "arrays": arrays}
    if found != FORMAT:
        raise CoinsError(f"The checkpoint {path} is {found!r}; this release reads {FORMAT!r}.")
    return state


def _arrays(learner: Learner) -> list[NDArray[Any]]:
    """Every array that carries over from one round to the next."""
    model = learner.model
    held = [model._last_obs, model._last_episode_starts]
    if isinstance(model, DQN):
        held += vars(model.replay_buffer).values()
    return [item for item in held if isinstance(item, np.ndarray)]


def _tensors(arrays: list[NDArray[Any]]) -> list[torch.Tensor]:
    return [torch.from_numpy(array) for array in arrays]


def _convert(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """`value` with everything of that kind in it converted, however deep in dicts and tuples."""
    if isinstance(value, dict):
        return {key: _convert(item, kind, convert) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_convert(item, kind, convert) for item in value)
    return convert(value) if isinstance(value, kind) else value
