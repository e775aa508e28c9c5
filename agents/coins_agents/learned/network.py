"""A trained network as a policy, run in NumPy."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from coins_agents.learned.layer import Layer
from coins_env import CoinsError, Intent, Orders, Policy, View
from coins_env.observations import flat
from coins_env.support.arrays import Floats

# By torch's class names in lower case, with torch's default settings.
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leakyrelu": lambda x: np.maximum(x, x / 100),
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}
NEAR_TIE = 2**-14  # eight times the most that rounding does to the shipped agents' logits
_COUNT_AND_SUM = np.array([[1] * len(Intent), range(len(Intent))], np.float32)


@dataclass(frozen=True, eq=False)
class Network(Policy):
    """Dense layers from the flat observation to a number for each intent.

    It plays the highest. If `sampled`, it draws from their softmax instead, by `view.luck`.
    It is frozen and copies its arrays, so that `identity` describes its play. Do not write into
    those copies: to change anything, make another network with `dataclasses.replace`.
    """

    weights: Sequence[Floats] = field(repr=False)  # (outputs, inputs) each, as torch has them
    biases: Sequence[Floats] = field(repr=False)
    activation: str  # after each layer but the last
    name: str
    sampled: bool = False
    action_values: bool = False  # the numbers are expected scores, as DQN's are, and not logits
    identity: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """Check the layers, copy them, and compute the identity from all that decides the play."""
        if self.activation not in ACTIVATIONS:
            known = ", ".join(ACTIVATIONS)
            raise CoinsError(f"Its activation, {self.activation[:40]!r}, is none of {known}.")
        sizes = [flat.SIZE, *(bias.size for bias in self.biases)]
        shapes = [(w.shape, b.shape) for w, b in zip(self.weights, self.biases, strict=True)]
        fitting = [((outputs, inputs), (outputs,)) for inputs, outputs in pairwise(sizes)]
        if shapes != fitting or sizes[-1] != len(Intent):
            raise CoinsError(
                f"Its layers do not lead from the {flat.SIZE} numbers of a Coins observation "
                f"to the {len(Intent)} intents."
            )
        if self.sampled and self.action_values:
            raise CoinsError("It gives action values, not a distribution: play it with learned:.")
        object.__setattr__(self, "weights", tuple(np.array(weight) for weight in self.weights))
        object.__setattr__(self, "biases", tuple(np.array(bias) for bias in self.biases))
        digest = hashlib.sha256(repr((sizes, self.activation, self.sampled)).encode())
        for array in (*self.weights, *self.biases):
            if not np.isfinite(array).all():
                raise CoinsError("Some of its weights are not finite numbers.")
            digest.update(array.tobytes())
        object.__setattr__(self, "identity", f"network-{digest.hexdigest()[:16]}")

    @classmethod
    def padded(
        cls, weights: list[Floats], biases: list[Floats], activation: str, name: str
    ) -> Self:
        """Return a network from layers that read only the start of the observation.

        The first layer is widened with zeros to the observation's full size.
        """
        first = np.pad(weights[0], ((0, 0), (0, flat.SIZE - weights[0].shape[1])))
        return cls([first, *weights[1:]], biases, activation, name)

    @cached_property
    def inputs(self) -> int:
        """How many of the observation's first numbers it reads. The rest have weights of zero."""
        return int(np.flatnonzero(self.weights[0].any(axis=0)).max(initial=0)) + 1

    def __call__(self, view: View) -> Orders:
        """Return each room's best-rated intent or, if `sampled`, one drawn from the softmax."""
        observations = view.flat(self.inputs)
        values = self._layers[0](observations)
        activate = ACTIVATIONS[self.activation]
        for layer in self._layers[1:]:
            # A layer does its own ReLU, at no cost.
            values = layer(values if self.activation == "relu" else activate(values))
        ratings = np.ascontiguousarray(values.T)  # (intents, rooms) is the quicker way round
        gaps = ratings.max(axis=0) - ratings
        if self.sampled:
            cumulative = np.exp(-gaps)
            for intent in range(1, len(cumulative)):
                cumulative[intent] += cumulative[intent - 1]
            return Orders((cumulative[:-1] <= view.luck * cumulative[-1]).sum(axis=0))
        # How many are near the top, and the sum of their numbers: quicker than an argmax.
        counts, sums = _COUNT_AND_SUM @ (gaps < NEAR_TIE)
        intents = sums.astype(np.int64)
        tied = np.flatnonzero(counts != 1)
        if len(tied):
            intents[tied] = self.preferences(observations[tied]).argmax(axis=1)  # the lowest wins
        return Orders(intents)

    def preferences(self, observations: Floats) -> Floats:
        """Return the logits or action values, (rooms, intents), by a NumPy product per room.

        This is slow, and settles near ties only, so that stored games do not depend on `Layer`.
        """
        values = observations[:, None, : self.inputs] @ self.weights[0][:, : self.inputs].T
        for weight, bias in zip(self.weights[1:], self.biases, strict=False):
            values = ACTIVATIONS[self.activation](values + bias) @ weight.T
        return (values + self.biases[-1])[:, 0]

    @cached_property
    def _layers(self) -> list[Layer]:
        """The compiled layers, built on first use."""
        weights = [self.weights[0][:, : self.inputs], *self.weights[1:]]
        relus = [self.activation == "relu"] * (len(weights) - 1) + [False]
        return [Layer(*each) for each in zip(weights, self.biases, relus, strict=True)]
