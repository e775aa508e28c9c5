"""Trained networks as policies of the classic game."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coins_agents.learned.network import LayerStack, TrainedPolicy, sample_actions
from coins_agents.learned.weights import (
    CLASSIC_FORMAT,
    check_format,
    layers_in,
    policy_name,
    reading,
    shipped_file,
)
from coins_env import CoinsError, classic
from coins_env.classic import rules
from coins_env.support.arrays import Floats, Ints
from coins_env.support.files import AnyPath

SHIPPED = ("classic-aligned",)


class TrainedClassicPolicy(TrainedPolicy, classic.Policy):
    """Plays the classic game by `forward`: the highest logit or, if `sampled`, their softmax."""

    def act(
        self, observations: Floats, memory: Floats, luck: NDArray[np.float64]
    ) -> tuple[Ints, Floats]:
        """Return an action for each room, and the network's next state."""
        logits, state = self.forward(observations[:, : self.inputs], memory)
        ratings = np.ascontiguousarray(logits.T)
        actions = sample_actions(ratings, luck) if self.sampled else ratings.argmax(axis=0)
        return actions, memory if state is None else state


def board_size(inputs: int) -> int:
    """Return the side of the board whose observation has this many floats."""
    size = math.isqrt(inputs // rules.PLANES)
    if rules.PLANES * size**2 != inputs:
        raise CoinsError(f"No board of the classic game gives an observation of {inputs} floats.")
    return rules.check_size(size)


@dataclass(frozen=True, eq=False)
class ClassicNetwork(LayerStack, TrainedClassicPolicy):
    """Dense layers, and perhaps a GRU, from the classic observation to a logit for each move."""

    def __post_init__(self) -> None:
        inputs = np.shape(self.weights[0])[-1]
        object.__setattr__(self, "size", board_size(inputs))
        self._check_and_copy(inputs, len(rules.MOVES), "the classic observation to its 4 moves")

    def arrays(self) -> dict[str, Any]:
        """Return what its weights file holds."""
        versions = {"format": CLASSIC_FORMAT, "observation_version": classic.VERSION}
        return versions | self._layer_arrays()


def from_arrays(arrays: Mapping[str, Any], name: str) -> ClassicNetwork:
    """Return the network that the arrays of a weights file describe, if their versions fit."""
    check_format(arrays, [CLASSIC_FORMAT], classic.VERSION)
    return ClassicNetwork(**layers_in(arrays), name=name)


def load(path: AnyPath, sampled: bool = False) -> ClassicNetwork:
    """Return the network in a weights file of the classic game, or the shipped one of that name."""
    plain = str(path).strip().lower()
    if plain in SHIPPED and not Path(path).is_file():
        path = shipped_file(plain)
    with reading(path) as (data, _), np.load(data, allow_pickle=False) as arrays:
        return from_arrays(arrays, policy_name(Path(path), sampled)).with_sampling(sampled)
