"""A gated recurrent unit, run in NumPy."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from coins_agents.learned.layer import Layer
from coins_env import CoinsError
from coins_env.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class GRU:
    """One layer of `torch.nn.GRU`, with its names and its order of gates: reset, update, new."""

    weight_ih: Floats  # (3 × size, inputs)
    weight_hh: Floats  # (3 × size, size)
    bias_ih: Floats  # (3 × size,)
    bias_hh: Floats

    def __post_init__(self) -> None:
        """Copy the arrays, so that training does not change them."""
        for name, array in self.arrays().items():
            object.__setattr__(self, name, np.array(array))

    @property
    def size(self) -> int:
        """How many floats its state has."""
        return self.bias_hh.size // 3

    def arrays(self) -> dict[str, Floats]:
        """Return the weights and biases by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check_shapes(self, inputs: int) -> None:
        """Refuse arrays that are not those of a GRU with this many inputs."""
        gates = 3 * self.size
        fitting = [(gates, inputs), (gates, self.size), (gates,), (gates,)]
        if not gates or [array.shape for array in self.arrays().values()] != fitting:
            raise CoinsError("The shapes of its GRU do not fit its first layer.")

    def __call__(self, features: Floats, state: Floats) -> Floats:
        """Return the next state, (rooms, size)."""
        from_input = self._layers[0](features)
        from_state = self._layers[1](state)
        split = 2 * self.size
        gates = _sigmoid(from_input[:, :split] + from_state[:, :split])
        reset, update = np.split(gates, 2, axis=1)
        new = np.tanh(from_input[:, split:] + reset * from_state[:, split:])
        following: Floats = new + update * (state - new)
        return following

    @cached_property
    def _layers(self) -> tuple[Layer, Layer]:
        """The compiled products with the input and with the state, built on first use."""
        return Layer(self.weight_ih, self.bias_ih), Layer(self.weight_hh, self.bias_hh)


def _sigmoid(values: Floats) -> Floats:
    """Return the logistic function, by a formula that cannot overflow."""
    squashed: Floats = (1 + np.tanh(values / 2)) / 2
    return squashed
