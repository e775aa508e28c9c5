"""All of a run's state between two rounds, so that it goes on as if it had never stopped.

The file holds tensors and plain values only, and is read without running a pickle.
"""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from coins_agents.learned import Network
from coins_agents.specs import parse_spec
from coins_env import OBSERVATION_VERSION, CoinsError
from coins_env.engine.saved import from_checkpoint_v1
from coins_env.support.files import replacing
from coins_training.curves import Point
from coins_training.learner import Learner
from coins_training.opponents import changed_error, check_unchanged
from coins_training.recipe import Recipe, make_recipe

FORMAT = f"coins.checkpoint.v2, observation {OBSERVATION_VERSION}"
FORMAT_V1 = "coins.checkpoint.v1, observation 0"


def save(learner: Learner, curve: list[Point], path: Path) -> None:
    league = cast(dict[int, Network], learner.seats.pool.league)
    shared = {
        "games": learner.seats.save(),
        "league": {n: (tuple(past.weights), tuple(past.biases)) for n, past in league.items()},
    }
    state = {
        "format": FORMAT,
        "recipe": learner.recipe.model_dump(),
        "identities": learner.identities,
        "rounds": learner.rounds,
        "curve": curve,
        **_convert(shared, np.ndarray, torch.from_numpy),
        **learner.state(),
    }
    torch.save(state, packed := io.BytesIO())  # torch would garble the error of a full disk
    with replacing(path) as draft:
        draft.write_bytes(packed.getbuffer())


def read(path: Path, recipe: Recipe) -> dict[str, Any]:
    """Return what a checkpoint of this recipe holds, in the current format."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile
        state: dict[str, Any] = torch.load(path, weights_only=True)
        found = state["format"]
    except Exception as error:  # zipfile and torch each fail in many ways
        raise CoinsError(
            f"The checkpoint {path} is damaged. Delete it. If the run had not finished, move its "
            "policy.npz away too, and --resume starts over."
        ) from error
    if found not in (FORMAT, FORMAT_V1):
        raise CoinsError(f"The checkpoint {path} is {found!r}; this release reads {FORMAT!r}.")
    if make_recipe(state["recipe"]).model_dump_json() != recipe.model_dump_json():
        raise CoinsError(f"The checkpoint {path} is of another recipe than the one beside it.")
    return state if found == FORMAT else _from_v1(state, recipe)


def restore(learner: Learner, state: dict[str, Any]) -> list[Point]:
    """Bring a new learner to where the checkpoint was made. Returns the curve up to there."""
    recipe = learner.recipe
    seats = learner.seats
    check_unchanged(state.get("identities", {}), learner.identities)
    learner.restore(state)
    learner.rounds = state["rounds"]
    seats.restore(*_convert(state["games"], torch.Tensor, torch.Tensor.numpy))
    for number, layers in _convert(state["league"], torch.Tensor, torch.Tensor.numpy).items():
        weights, biases = map(list, layers)
        past = Network(weights, biases, recipe.activation, "league", recipe.sampled)
        seats.pool.admit(number, past)
    if "identities" not in state:  # version 1 had none, but its games show how a file played
        for number, spec in enumerate(seats.pool.named):
            if parse_spec(spec).file and not seats.would_play_as_it_did(number):
                raise changed_error(spec)
    return list(state["curve"])


def _from_v1(state: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    records, log, seat, opponent, *arrays = state["arrays"]
    rooms = from_checkpoint_v1(records.numpy(), log.numpy(), state["notes"])
    return state | {
        "games": (rooms, seat, opponent),
        "arrays": arrays,
        "rounds": state["counters"]["num_timesteps"] // recipe.round_steps,
        "league": {n: tuple(map(tuple, layers)) for n, layers in enumerate(state["league"], 1)},
    }


def _convert(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Return `value` with all that is of `kind` converted, however deep in dicts and tuples."""
    if isinstance(value, dict):
        return {key: _convert(item, kind, convert) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_convert(item, kind, convert) for item in value)
    return convert(value) if isinstance(value, kind) else value
