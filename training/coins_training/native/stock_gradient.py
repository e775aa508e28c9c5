"""A faster way to the gradient of the stock loss through the stock network.

`PPO.loss` under autograd is the definition, and a test holds this to it. Written out, the gradient
saves a tenth of a round. It is never used for a user's class or network, or after an edit to ours.
"""

import functools
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from coins_env.kernels.jit import kernel
from coins_env.support.arrays import Floats, Ints
from coins_training.native.network import MLP, Head, unroll
from coins_training.native.rollout import Batch
from coins_training.user_code import source_digest

# The digests of the source of `definition`, from which `backward` was derived.
DERIVED_FROM = (
    "2ac71f9eed3a0221",
    "68b11b138c153e35",
    "a28e4a2bec72203c",
    "9ea1e277fdb84b85",
    "e6825c32f7b6b81d",
)


def definition(algorithm: Any) -> tuple[str | None, ...]:
    """Return a digest of the source of each function that decides an algorithm's gradient."""
    functions = algorithm.loss, algorithm.predict, unroll, MLP.forward, Head.logits_and_values
    return tuple(_digest(getattr(function, "__code__", None)) for function in functions)


def applies(algorithm: Any) -> bool:
    """Return whether the algorithm and the network are ours, and are as they were."""
    return (
        type(algorithm).__module__.startswith("coins_training.")
        and type(algorithm.network) is MLP
        and algorithm.network.activation is torch.relu_
        and definition(algorithm) == DERIVED_FROM
    )


@torch.no_grad()
def backward(algorithm: Any, batch: Batch) -> None:
    """Do what `algorithm.loss(batch).backward()` does to weights without a gradient."""
    network: MLP = algorithm.network
    inputs = [batch.observations.to(network.dtype), *network.outputs]  # of each layer
    logits, values = network(inputs[0])
    gradient = _output_gradient(algorithm, batch, logits, values).to(network.dtype).T
    layers: list[Any] = [*network.layers, network.head]
    for number, layer in reversed(list(enumerate(layers))):
        layer.weight.grad = (gradient.T @ inputs[number]).float()
        layer.bias.grad = gradient.sum(dim=0).float()
        if number:
            gradient = gradient @ layer.weight.to(network.dtype)
            torch.ops.aten.threshold_backward(gradient, inputs[number], 0, grad_input=gradient)


def _output_gradient(algorithm: Any, batch: Batch, logits: Tensor, values: Tensor) -> Tensor:
    """Return the gradient at the logits and then the values, (actions + 1, samples)."""
    count = len(values)
    log_probs = logits.T.log_softmax(dim=0)
    gradient = torch.empty(len(log_probs) + 1, count)
    entropy = np.zeros(count, np.float32)
    _replace_by_gradient(
        torch.exp(log_probs, out=gradient[:-1]).numpy(),
        log_probs.numpy(),
        batch.actions.numpy(),
        batch.advantages.numpy(),
        batch.advantages.numpy() / np.exp(batch.log_probs.numpy()),
        entropy,
        np.zeros(count, np.float32),
        np.float32(algorithm.recipe.clip),
        np.float32(algorithm.entropy_weight.item()),
    )
    errors = values.numpy() - batch.returns.numpy()
    value_weight = algorithm.recipe.value_weight / batch.gae_std.item()
    gradient.numpy()[-1] = errors * (2 * value_weight / count)
    algorithm.metrics["value_loss"] = float(np.square(errors).sum()) / count
    algorithm.metrics["entropy_loss"] = -float(entropy.sum()) / count
    return gradient


@kernel
def _replace_by_gradient(
    probs: Floats,
    log_probs: Floats,
    actions: Ints,
    advantages: Floats,
    weights: Floats,
    entropy: Floats,
    surrogate: Floats,
    clip: np.float32,
    entropy_weight: np.float32,
) -> None:
    """Overwrite `probs`, (actions, samples), with the gradient at the logits.

    `weights` are the advantages over the old probabilities. `entropy` and `surrogate` come as
    zeros, and are filled in. Each inner loop is over the samples, so that it is vectorised.
    """
    choices, count = probs.shape
    zero = np.float32(0)
    share = np.float32(1 / count)
    for action in range(choices):
        for n in range(count):
            entropy[n] -= probs[action, n] * log_probs[action, n]
        for n in range(count):
            surrogate[n] += probs[action, n] * weights[n] * np.float32(actions[n] == action)
    for n in range(count):
        clipped = surrogate[n] > advantages[n] + clip * abs(advantages[n])
        surrogate[n] = zero if clipped else surrogate[n]
    for action in range(choices):
        for n in range(count):
            pull = surrogate[n] + entropy_weight * (log_probs[action, n] + entropy[n])
            own = surrogate[n] * np.float32(actions[n] == action)
            probs[action, n] = share * (probs[action, n] * pull - own)


@functools.cache
def _digest(code: CodeType | None) -> str | None:
    return source_digest(code)
