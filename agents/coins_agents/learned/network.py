"""A trained network as a policy, run in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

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


@dataclass(frozen=True, eq=False)
class Network(Policy):
    """Dense layers from the flat observation to a number for each intent. It plays the highest."""

    weights: list[Floats] = field(repr=False)  # (outputs, inputs) each, as torch has them
    biases: list[Floats] = field(repr=False)
    activation: str  # after each layer but the last
    name: str

    def __post_init__(self) -> None:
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
        if not all(np.isfinite(array).all() for array in (*self.weights, *self.biases)):
            raise CoinsError("Some of its weights are not finite numbers.")

    def __call__(self, view: View) -> Orders:
        return Orders(self.preferences(view.flat()).argmax(axis=1))  # ties: the lowest

    def preferences(self, observations: Floats) -> Floats:
        """(rooms, intents): logits or action values."""
        # A stack of one-row products. In a single matrix product, BLAS would round a row
        # differently in batches of different sizes, and a near tie could fall either way.
        values = observations[:, None, :]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            values = ACTIVATIONS[self.activation](values @ weight.T + bias)
        return (values @ self.weights[-1].T + self.biases[-1])[:, 0]
