"""A trained network as a policy, run in NumPy."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from coins_agents.learned.gru import GRU
from coins_agents.learned.layer import Layer
from coins_env import OBSERVATION_VERSION, CoinsError, Intent, Orders, Policy, View
from coins_env.observations import flat
from coins_env.support.arrays import Floats, Ints

FORMAT = "coins.policy.v1"
RECURRENT_FORMAT = "coins.policy.v2"  # version 1 and a GRU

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


class TrainedPolicy(ABC):
    """What the trained policies of both games have in common. Subclasses are dataclasses."""

    name: str
    sampled: bool
    action_values: bool = False
    hears = False

    if TYPE_CHECKING:

        @property
        def inputs(self) -> int:
            """How many of the observation's first numbers it reads."""

    @abstractmethod
    def forward(self, observations: Floats, state: Floats) -> tuple[Floats, Floats | None]:
        """Return the logits or action values, (rooms, actions), and the next state if any."""

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """Return what its weights file holds."""

    def with_sampling(self, sampled: bool) -> Self:
        """Return the same weights, playing their distribution or else their best action."""
        return cast(Self, replace(cast(Any, self), sampled=sampled))


def state_in(view: View, size: int) -> Floats:
    """Return a recurrent network's state, (rooms, size), which its caller must have kept."""
    if size and view.memory.shape[1] != size:
        raise CoinsError(
            f"This network keeps {size} floats in view.memory, and this view has "
            f"{view.memory.shape[1]}. Ask it through `consult`, `Agent` or `play`."
        )
    return view.memory


def sample_actions(logits: Floats, luck: NDArray[Any]) -> Ints:
    """Return a draw from the softmax of each column of `logits`, by that column's `luck`."""
    cumulative = np.exp(logits - logits.max(axis=0))
    for action in range(1, len(cumulative)):  # several times faster than `cumsum`
        cumulative[action] += cumulative[action - 1]
    passed = cumulative[:-1] <= luck * cumulative[-1]
    actions: Ints = passed.view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.int64)
    return actions


@dataclass(frozen=True, eq=False)
class LayerStack(TrainedPolicy):
    """Dense layers from an observation to a number for each action.

    A `gru` reads the first layer's outputs, and the second layer then reads those outputs and the
    GRU's state, which is the policy's memory.

    It is frozen and copies its arrays, so that `identity` describes its play. Do not write into
    those copies: to change anything, make another with `dataclasses.replace`.
    """

    weights: Sequence[Floats] = field(repr=False)  # (outputs, inputs) each, as torch has them
    biases: Sequence[Floats] = field(repr=False)
    activation: str  # after each layer but the last
    name: str = "policy"
    sampled: bool = False
    action_values: bool = False  # the numbers are expected scores, as DQN's are, and not logits
    gru: GRU | None = field(default=None, repr=False)
    identity: str = field(init=False, repr=False)

    @cached_property
    def inputs(self) -> int:
        """How many of the observation's first numbers it reads. The rest have weights of zero."""
        return int(np.flatnonzero(self.weights[0].any(axis=0)).max(initial=0)) + 1

    def forward(self, observations: Floats, state: Floats) -> tuple[Floats, Floats | None]:
        """Return the logits or action values, (rooms, actions), and the GRU's next state if any."""
        values = self._layers[0](observations)
        following = None
        for number, layer in enumerate(self._layers[1:]):
            if self.activation != "relu":  # a layer does its own ReLU, at no cost
                values = ACTIVATIONS[self.activation](values)
            if self.gru and number == 0:
                following = self.gru(values, state)
                values = np.hstack([values, following])
            values = layer(values)
        return values, following

    def _check_and_copy(self, inputs: int, actions: int, ends: str) -> None:
        """Check the layers, copy them, and compute the identity from all that decides the play."""
        if self.activation not in ACTIVATIONS:
            known = ", ".join(ACTIVATIONS)
            raise CoinsError(f"Its activation, {self.activation[:40]!r}, is none of {known}.")
        sizes = [inputs, *(bias.size for bias in self.biases)]
        shapes = [(w.shape, b.shape) for w, b in zip(self.weights, self.biases, strict=True)]
        fitting = [((after, before), (after,)) for before, after in pairwise(sizes)]
        if self.gru:
            if len(sizes) < 3:
                raise CoinsError("Its GRU needs a dense layer before it and one after it.")
            self.gru.check_shapes(sizes[1])
            fitting[1] = ((sizes[2], sizes[1] + self.gru.size), (sizes[2],))
            object.__setattr__(self, "memory_size", self.gru.size)
        if shapes != fitting or sizes[-1] != actions:
            raise CoinsError(f"Its layers do not lead from {ends}.")
        if self.sampled and self.action_values:
            raise CoinsError("It gives action values, not a distribution: play it with learned:.")
        object.__setattr__(self, "weights", tuple(np.array(weight) for weight in self.weights))
        object.__setattr__(self, "biases", tuple(np.array(bias) for bias in self.biases))
        digest = hashlib.sha256(repr((sizes, self.activation, self.sampled)).encode())
        recurrent = self.gru.arrays() if self.gru else {}
        for array in (*self.weights, *self.biases, *recurrent.values()):
            if not np.isfinite(array).all():
                raise CoinsError("Some of its weights are not finite numbers.")
            digest.update(array.tobytes())
        object.__setattr__(self, "identity", f"network-{digest.hexdigest()[:16]}")

    def _layer_arrays(self) -> dict[str, Any]:
        """Return what its weights file holds, apart from the versions."""
        arrays: dict[str, Any] = {
            "activation": self.activation,
            **{f"weight_{layer}": weight for layer, weight in enumerate(self.weights)},
            **{f"bias_{layer}": bias for layer, bias in enumerate(self.biases)},
        }
        if self.action_values:
            arrays["action_values"] = True
        if self.gru:
            arrays |= {f"gru_{name}": array for name, array in self.gru.arrays().items()}
        return arrays

    @cached_property
    def _layers(self) -> list[Layer]:
        """The compiled layers, built on first use."""
        weights = [self.weights[0][:, : self.inputs], *self.weights[1:]]
        relus = [self.activation == "relu"] * (len(weights) - 1) + [False]
        return [Layer(*each) for each in zip(weights, self.biases, relus, strict=True)]


@dataclass(frozen=True, eq=False)
class Network(LayerStack, Policy):
    """A stack of layers from the flat observation of Coins to a number for each intent.

    It plays the highest. If `sampled`, it draws from their softmax instead, by `view.luck`.
    """

    def __post_init__(self) -> None:
        ends = f"the {flat.SIZE} numbers of a Coins observation to the {len(Intent)} intents"
        self._check_and_copy(flat.SIZE, len(Intent), ends)

    @classmethod
    def padded(
        cls,
        weights: list[Floats],
        biases: list[Floats],
        activation: str,
        name: str,
        gru: GRU | None = None,
    ) -> Self:
        """Return a network from layers that read only the start of the observation.

        The first layer is widened with zeros to the observation's full size.
        """
        first = np.pad(weights[0], ((0, 0), (0, flat.SIZE - weights[0].shape[1])))
        return cls([first, *weights[1:]], biases, activation, name, gru=gru)

    def arrays(self) -> dict[str, Any]:
        """Return what its weights file holds. Without a GRU, that is version 1 of the format."""
        kind = RECURRENT_FORMAT if self.gru else FORMAT
        return {"format": kind, "observation_version": OBSERVATION_VERSION, **self._layer_arrays()}

    def __call__(self, view: View) -> Orders:
        """Return each room's best-rated intent or, if `sampled`, one drawn from the softmax."""
        observations = view.flat(self.inputs)
        values, state = self.forward(observations, state_in(view, self.memory_size))
        ratings = np.ascontiguousarray(values.T)  # (intents, rooms) is the quicker way round
        if self.sampled:
            return Orders(sample_actions(ratings, view.luck), memory=state)
        if self.gru:
            return Orders(ratings.argmax(axis=0), memory=state)
        gaps = ratings.max(axis=0) - ratings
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
        It is for networks without a GRU.
        """
        values = observations[:, None, : self.inputs] @ self.weights[0][:, : self.inputs].T
        for weight, bias in zip(self.weights[1:], self.biases, strict=False):
            values = ACTIVATIONS[self.activation](values + bias) @ weight.T
        return (values + self.biases[-1])[:, 0]
