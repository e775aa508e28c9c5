"""The weights file: plain arrays in an `.npz`, with no pickle in it.

A weights file is an `.npz` of up to 64 MiB, with these arrays:

- `format` is `coins.policy.v1`, or `coins.policy.v2` for a network with a GRU.
- `observation_version` is 0, as in `Coins-v0`. Weights for another version are refused.
- `activation` is `tanh`, `relu`, `leakyrelu`, `elu` or `silu`. It follows each layer but the last.
- `weight_0`, `bias_0`, `weight_1` and so on are float32. A weight is (outputs, inputs). `weight_0`
  has 213 inputs, with zeros for those that the network does not read.
- `action_values` is present and true if the outputs are DQN's. Without it they count as logits.
- `gru_weight_ih`, `gru_weight_hh`, `gru_bias_ih` and `gru_bias_hh` are one layer of `torch.nn.GRU`,
  in version 2. It reads layer 0's outputs. Layer 1 reads those, and then the GRU's new state.

An agent of the classic game is `coins.classic-policy.v1`. That has the same arrays, from 4 × size²
inputs to 4 moves. Its `observation_version` is `classic.VERSION`.

A network of your own is `coins.module.v1`. That has `format`, `observation_version`, the recipe's
`network` and `inputs`, and `module.KEY` for each key of the module's `state_dict`. Under
`standardize` it also has `input_mean` and `input_std`.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from coins_agents.learned.archive import LIMIT, open_archive
from coins_agents.learned.gru import GRU
from coins_agents.learned.network import FORMAT, RECURRENT_FORMAT, Network, TrainedPolicy
from coins_agents.learned.sb3 import from_sb3_zip
from coins_env import OBSERVATION_VERSION, CoinsError
from coins_env.support.arrays import Floats
from coins_env.support.files import AnyPath, read_bytes, replacing

CLASSIC_FORMAT = "coins.classic-policy.v1"
MODULE_FORMAT = "coins.module.v1"  # which coins_training writes and reads
SHIPPED = ("champion", "diplomat", "aligned")

# What to say of a format that this release reads, but not where it was given.
_ELSEWHERE = {
    FORMAT: "It is an agent of Coins, and cannot play the classic game.",
    RECURRENT_FORMAT: "It is an agent of Coins, and cannot play the classic game.",
    CLASSIC_FORMAT: "It is an agent of the classic game, and cannot play Coins.",
    MODULE_FORMAT: "It holds the weights of a user's own torch module, which need its code: "
    "play coins_training.load_run(FOLDER).policy.",
}


def save(policy: TrainedPolicy, path: AnyPath) -> None:
    """Write a weights file. Whether it is sampled is for whoever loads it to say."""
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **policy.arrays())


def load(path: AnyPath, sampled: bool = False) -> Network:
    """Return the network in a weights file or an SB3 zip, or the shipped one of that name.

    It plays its best intent or, if `sampled`, its distribution; its name then ends in `-sampled`.
    """
    plain = str(path).strip().lower()
    if not plain:
        kind = "sampled" if sampled else "learned"
        raise CoinsError(f"{kind}: needs a file, as in {kind}:runs/first/policy.npz.")
    if plain in SHIPPED and not Path(path).is_file():
        path = shipped_file(plain)
    name = policy_name(Path(path), sampled)
    with reading(path) as (data, archive):
        if "policy.pth" in archive.namelist():
            network = from_sb3_zip(archive, name)
        else:
            with np.load(data, allow_pickle=False) as arrays:
                network = from_arrays(arrays, name)
        return network.with_sampling(True) if sampled else network


@contextmanager
def reading(path: AnyPath) -> Iterator[tuple[io.BytesIO, ZipFile]]:
    """Give a weights file's bytes and its archive. Any error in the block names the file."""
    data = read_bytes(path, "weights file", LIMIT)
    try:
        yield io.BytesIO(data), open_archive(data)
    except CoinsError as error:
        raise CoinsError(f"Cannot use the weights file {path}. {error}") from None
    except Exception as error:  # zipfile, zlib, NumPy and torch each fail in many ways
        raise CoinsError(
            f"The weights file {path} is damaged, or is neither a policy.npz nor an SB3 zip."
        ) from error


def shipped_file(name: str) -> Path:
    """Return the path of the weights file of a shipped agent."""
    return Path(__file__).with_name(f"{name}.npz")


def policy_name(path: Path, sampled: bool) -> str:
    """Return the name for the policy in a weights file: the file's stem, and `-sampled` if it is.

    Every run calls its weights policy.npz, so those go by the name of the run's folder. A second
    learner's partner.npz goes by that name and `-partner`.
    """
    name = path.stem
    folder = path.absolute().parent.name
    if name == "policy":
        name = folder or name
    elif name == "partner" and path.with_name("recipe.toml").exists():
        name = f"{folder}-partner"
    return f"{name}-sampled" if sampled else name


def from_arrays(arrays: Mapping[str, Any], name: str) -> Network:
    """Return the network that the arrays of a weights file describe, if their versions fit."""
    check_format(arrays, [FORMAT, RECURRENT_FORMAT], OBSERVATION_VERSION)
    if str(arrays["format"]) == RECURRENT_FORMAT and "gru_weight_ih" not in arrays:
        raise CoinsError(f"Its format is {RECURRENT_FORMAT!r}, but it holds no GRU.")
    return Network(**layers_in(arrays), name=name)


def check_format(arrays: Mapping[str, Any], formats: list[str], observation_version: int) -> None:
    """Refuse weights in any other format than these, or for another observation."""
    found = str(arrays["format"])
    if found not in formats:
        known = " and ".join(map(repr, formats))
        unknown = f"Its format is {found[:40]!r}, and this release reads {known}."
        raise CoinsError(_ELSEWHERE.get(found, unknown))
    version = int(arrays["observation_version"])
    if version != observation_version:
        raise CoinsError(
            f"It was trained on observation version {version}, "
            f"and this release has version {observation_version}."
        )


def layers_in(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `LayerStack` that the arrays of a weights file hold."""

    def floats(key: str) -> Floats:
        # A number too large for float32 becomes infinite, which LayerStack refuses.
        with np.errstate(over="ignore"):
            return np.asarray(arrays[key]).astype(np.float32, casting="same_kind")

    layers = range(sum(key.startswith("weight_") for key in arrays))
    gru = None
    if "gru_weight_ih" in arrays:
        gru = GRU(*(floats(f"gru_{field.name}") for field in fields(GRU)))
    return {
        "weights": [floats(f"weight_{layer}") for layer in layers],
        "biases": [floats(f"bias_{layer}") for layer in layers],
        "activation": str(arrays["activation"]),
        "action_values": bool(arrays.get("action_values", False)),
        "gru": gru,
    }
