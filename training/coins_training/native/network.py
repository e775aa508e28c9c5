"""The built-in networks, and what the trainer asks of any other.

A plain network maps observations, (samples, inputs), to logits, (samples, actions), and values,
(samples,).

A recurrent network has a `state_size`. It maps observations, (time, seats, inputs), and a state,
(seats, state_size), to logits, values and the last state. No game ends within one call, and a
game starts from a state of zeros.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from coins_env import CoinsError
from coins_env.policy import MEMORY_LIMIT
from coins_env.support.errors import check_int

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_}


class MLP(nn.Module):
    """Dense layers that the policy and the value share. Its products are in `dtype`."""

    def __init__(
        self,
        inputs: int,
        actions: int,
        hidden: Sequence[int],
        activation: str,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        sizes = [inputs, *hidden]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.head = Head(sizes[-1], actions)
        self.activation = ACTIVATIONS[activation]
        self.dtype = dtype
        # Without autograd, each layer's outputs go to the same memory, which stays in the cache.
        self.outputs = [torch.empty(0, dtype=dtype) for _ in hidden]

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the values."""
        if observations.dim() != 2:  # such as a whole rollout's
            leading = observations.shape[:-1]
            logits, values = self(observations.reshape(-1, observations.shape[-1]))
            return logits.view(*leading, -1), values.view(leading)
        features = observations.to(self.dtype)
        for layer, buffer in zip(self.layers, self.outputs, strict=True):
            weight, bias = _cast(layer, self.dtype)
            out = None if torch.is_grad_enabled() else buffer.resize_(len(features), len(bias))
            features = self.activation(torch.addmm(bias, features, weight.T, out=out))
        return self.head.logits_and_values(features)


class RecurrentMLP(nn.Module):
    """Dense layers with a GRU beside them.

    The GRU reads the first layer's outputs. The next layer reads both those and the GRU's state,
    so that a small GRU will do: what needs no memory does not pass through it.
    """

    def __init__(
        self, inputs: int, actions: int, hidden: Sequence[int], activation: str, state_size: int
    ) -> None:
        super().__init__()
        sizes = [hidden[0] + state_size, *hidden[1:]]
        later = [nn.Linear(*pair) for pair in pairwise(sizes)]
        self.layers = nn.ModuleList([nn.Linear(inputs, hidden[0]), *later])
        self.gru = nn.GRU(hidden[0], state_size)
        self.head = Head(sizes[-1], actions)
        self.activation = ACTIVATIONS[activation]
        self.state_size = state_size

    def forward(self, observations: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, the values and the last state."""
        time_and_seats = observations.shape[:2]
        first, *later = self.layers
        features = self.activation(first(observations.flatten(0, 1)))
        states, _ = self.gru(features.view(*time_and_seats, -1), state[None])
        features = torch.cat([features, states.flatten(0, 1)], dim=1)
        for layer in later:
            features = self.activation(layer(features))
        logits, values = self.head.logits_and_values(features)
        return logits.view(*time_and_seats, -1), values.view(time_and_seats), states[-1]


class Head(nn.Linear):
    """The last layer, with an output for each action and then one for the value."""

    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__(inputs, actions + 1)

    def logits_and_values(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits, (samples, actions), and values, (samples,), in float32.

        The product is made transposed, which is faster for so few outputs.
        """
        weight, bias = _cast(self, features.dtype)
        outputs = torch.addmm(bias[:, None], weight, features.T).float()
        logits, values = outputs.split([self.out_features - 1, 1])  # type: ignore[no-untyped-call]
        return logits.T, values.squeeze(0)


def _cast(layer: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return a dense layer's weight and bias in this type."""
    return layer.weight.to(dtype), layer.bias.to(dtype)


@torch.no_grad()
def initialize(network: MLP | RecurrentMLP, seed: int) -> None:
    """Give the dense layers orthogonal weights, under which all actions are about as likely."""
    generator = torch.Generator().manual_seed(seed)
    for layer in network.layers:
        weight, bias = layer.parameters()
        nn.init.orthogonal_(weight, 2**0.5, generator)
        bias.zero_()
    nn.init.orthogonal_(network.head.weight, 1, generator)
    network.head.weight[:-1] *= 0.01
    network.head.bias.zero_()


def state_size_of(network: nn.Module) -> int:
    """Return how many floats a network keeps for each seat, which is 0 for a plain one."""
    return getattr(network, "state_size", 0)


def step(network: nn.Module, observations: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Run any network for one step. Return logits, values and the next state, a row to a seat."""
    if not state_size_of(network):
        logits, values = network(observations)
        return logits, values.flatten(), state
    logits, values, state = network(observations[None], state)
    return logits[0], values.flatten(), state


def unroll(
    network: nn.Module, observations: Tensor, state: Tensor, dones: Tensor
) -> tuple[Tensor, Tensor]:
    """Run any network over samples in order of time. Return logits and values, a row to a sample.

    `state` is each seat's before the first step. It starts again from zeros after `dones`.
    """
    if not state_size_of(network):
        logits, values = network(observations)
        return logits, values.flatten()
    observations = observations.view(-1, len(state), observations.shape[1])
    dones = dones.view(-1, len(state))
    starts = dones[:-1].any(dim=1).nonzero().flatten() + 1
    all_logits = []
    all_values = []
    for start, stop in pairwise([0, *starts.tolist(), len(dones)]):
        logits, values, state = network(observations[start:stop], state)
        state = state * ~dones[stop - 1, :, None]
        all_logits.append(logits.flatten(0, 1))
        all_values.append(values.flatten())
    return torch.cat(all_logits), torch.cat(all_values)


@torch.no_grad()
def check_network(network: object, name: str, inputs: int, actions: int) -> nn.Module:
    """Return a user's network, after a trial call has shown that its shapes are right."""
    if not isinstance(network, nn.Module):
        raise CoinsError(f"The network {name} is a {type(network).__name__}, not a torch module.")
    size = check_int(f"The state_size of {name}", state_size_of(network), 0, MEMORY_LIMIT)
    rows = (2, 7) if size else (7,)
    given = {"observations": (*rows, inputs)}
    wanted = {"logits": (*rows, actions), "values": rows}
    if size:
        given["state"] = wanted["state"] = (rows[-1], size)
    rule = f"The network {name} must map {_describe(given)} to {_describe(wanted)}."
    try:
        outputs = network.eval()(*map(torch.zeros, given.values()))
    except Exception as error:
        raise CoinsError(f"{rule} It raised {type(error).__name__}: {error}") from error
    several = isinstance(outputs, tuple | list)
    found = [
        tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        for output in (outputs if several else [outputs])
    ]
    with_value_column = wanted | {"values": (*rows, 1)}
    if found not in (list(wanted.values()), list(with_value_column.values())):
        raise CoinsError(f"{rule} It gave {', '.join(map(str, found))}.")
    return network


def _describe(shapes: dict[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in shapes.items())
