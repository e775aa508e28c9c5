"""All of a run's state between two rounds, so that it goes on as if it had never stopped.

The file holds tensors and plain values only, and is read without running a pickle.
"""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from coins_agents.learned.network import TrainedPolicy
from coins_agents.specs import parse_spec
from coins_env import OBSERVATION_VERSION, CoinsError
from coins_env.support.files import replacing
from coins_training import legacy
from coins_training.curves import Curve
from coins_training.loading import changed_error, check_unchanged
from coins_training.native.policy import policy_from_arrays
from coins_training.recipe import Recipe, make_recipe
from coins_training.seats import CoinsSeats
from coins_training.trainer import Trainer

FORMAT = f"coins.checkpoint.v3, observation {OBSERVATION_VERSION}"


def save(trainer: Trainer, curves: list[Curve], path: Path) -> None:
    """Write the trainer's state, and each learner's curve so far."""
    league = {}
    for number, member in trainer.seats.pool.league.items():
        assert isinstance(member, TrainedPolicy)
        league[number] = (member.arrays(), member.sampled)
    shared = {"games": trainer.seats.save(), "league": league}
    state = {
        "format": FORMAT,
        "recipe": trainer.recipe.all_keys(),
        "identities": trainer.loaded.identities,
        "rounds": trainer.rounds,
        "curves": curves,
        **_convert(shared, np.ndarray, torch.from_numpy),
        **trainer.state(),
    }
    packed = io.BytesIO()  # torch would garble the error of a full disk
    torch.save(state, packed)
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
    if found not in (FORMAT, *legacy.FORMATS):
        raise CoinsError(f"The checkpoint {path} is {found!r}; this release reads {FORMAT!r}.")
    if make_recipe(state["recipe"]).model_dump_json() != recipe.model_dump_json():
        raise CoinsError(f"The checkpoint {path} is of another recipe than the one beside it.")
    return state if found == FORMAT else legacy.upgrade(state, recipe)


def restore(trainer: Trainer, state: dict[str, Any]) -> list[Curve]:
    """Bring a new trainer to where the checkpoint was made, and return the curves up to there."""
    seats = trainer.seats
    check_unchanged(state.get("identities", {}), trainer.loaded.identities)
    trainer.restore(state)
    trainer.rounds = state["rounds"]
    seats.restore(*_convert(state["games"], torch.Tensor, torch.Tensor.numpy))
    league = _convert(state["league"], torch.Tensor, torch.Tensor.numpy)
    for number, (arrays, sampled) in league.items():
        member = policy_from_arrays(arrays, trainer.game, trainer.loaded.code, "league")
        seats.pool.admit(number, member.with_sampling(sampled))
    if "identities" not in state:  # version 1 had none, but its games show how a file played
        assert isinstance(seats, CoinsSeats)
        for number, spec in enumerate(seats.pool.named):
            if parse_spec(spec).file and not seats.would_play_as_it_did(number):
                raise changed_error(spec)
    return list(state["curves"])


def _convert(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Return `value` with all that is of `kind` converted, however deep in dicts and tuples."""
    if isinstance(value, dict):
        return {key: _convert(item, kind, convert) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_convert(item, kind, convert) for item in value)
    return convert(value) if isinstance(value, kind) else value
