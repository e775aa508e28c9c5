"""The weights file, `coins.policy.v1`: plain arrays in an `.npz`, with no pickle in it."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coins_agents.learned.archive import LIMIT, open_archive
from coins_agents.learned.network import Network
from coins_agents.learned.sb3 import from_sb3_zip
from coins_env import OBSERVATION_VERSION, CoinsError
from coins_env.support.files import AnyPath, read_bytes, replacing

FORMAT = "coins.policy.v1"
SHIPPED = ("champion", "diplomat", "aligned")


def save(network: Network, path: AnyPath) -> None:
    """Write a weights file. Whether it is sampled is for whoever loads it to say."""
    arrays: dict[str, Any] = {
        "format": FORMAT,
        "observation_version": OBSERVATION_VERSION,
        "activation": network.activation,
        **{f"weight_{layer}": weight for layer, weight in enumerate(network.weights)},
        **{f"bias_{layer}": bias for layer, bias in enumerate(network.biases)},
    }
    if network.action_values:
        arrays["action_values"] = True
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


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
    data = read_bytes(path, "weights file", LIMIT)
    name = _policy_name(Path(path))
    try:
        archive = open_archive(data)
        is_model = "policy.pth" in archive.namelist()
        network = from_sb3_zip(archive, name) if is_model else _from_npz(data, name)
        return replace(network, name=f"{name}-sampled", sampled=True) if sampled else network
    except CoinsError as error:
        raise CoinsError(f"Cannot use the weights file {path}. {error}") from None
    except Exception as error:  # zipfile, zlib, NumPy and torch each fail in many ways
        raise CoinsError(
            f"The weights file {path} is damaged, or is neither a policy.npz nor an SB3 zip."
        ) from error


def shipped_file(name: str) -> Path:
    """Return the path of the weights file of a shipped agent."""
    return Path(__file__).with_name(f"{name}.npz")


def _policy_name(path: Path) -> str:
    """Return the name for the policy in a weights file: the file's stem.

    Every run calls its weights policy.npz, so those go by the name of the run's folder.
    """
    if path.stem == "policy":
        return path.absolute().parent.name or path.stem
    return path.stem


def _from_npz(data: bytes, name: str) -> Network:
    """Return the network in the bytes of a weights file, after checking its versions."""
    # A number too large for float32 becomes infinite, which Network refuses.
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays, np.errstate(over="ignore"):
        found = str(arrays["format"])
        if found != FORMAT:
            raise CoinsError(f"Its format is {found[:40]!r}, and this release reads {FORMAT!r}.")
        version = int(arrays["observation_version"])
        if version != OBSERVATION_VERSION:
            raise CoinsError(
                f"It was trained on observation version {version}, "
                f"and this release has version {OBSERVATION_VERSION}."
            )
        layers = range(sum(key.startswith("weight_") for key in arrays))
        weights, biases = (
            [arrays[f"{kind}_{layer}"].astype(np.float32, casting="same_kind") for layer in layers]
            for kind in ("weight", "bias")
        )
        activation = str(arrays["activation"])
        values = bool(arrays.get("action_values", False))
        return Network(weights, biases, activation, name, action_values=values)
