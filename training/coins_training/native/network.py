"""One small network with both heads, and Adam for it.

Autograd takes a loss back to the network's outputs, so any loss will do. The dense layers' own
gradients are written out here: at this size autograd's bookkeeping costs half as much again as the
products, and `torch.optim` takes two seconds to import.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from coins_agents.learned import Network
from coins_env import BatchEnv, Intent
from coins_training.recipe import NativeRecipe

INTENTS = len(Intent)
BETAS, EPSILON = (0.9, 0.99), 1e-5  # Adam's
ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_}
# These turn a gradient after the activation into the one before it, in place, given its output.
SLOPES = {
    "relu": lambda grad, out: torch.ops.aten.threshold_backward(grad, out, 0, grad_input=grad),
    "tanh": lambda grad, out: torch.ops.aten.tanh_backward(grad, out, grad_input=grad),
}


class ActorCritic:
    """Dense layers from an observation to a logit for each intent, and then its value.

    The products are in `dtype`, and the parameters themselves in float32.
    """

    def __init__(self, recipe: NativeRecipe, dtype: torch.dtype) -> None:
        self.activation, sizes = recipe.activation, [recipe.inputs, *recipe.hidden, INTENTS + 1]
        self._shapes = [(n, width) for inputs, n in pairwise(sizes) for width in (inputs, 1)]
        self.parameters = torch.zeros(sum(rows * width for rows, width in self._shapes))
        stream = torch.Generator().manual_seed(recipe.seed)
        *hidden, (head, _) = self.layers(self.parameters)
        for weight, _ in hidden:
            torch.nn.init.orthogonal_(weight, 2**0.5, stream)
        torch.nn.init.orthogonal_(head, 1, stream)[:INTENTS] *= 0.01  # every intent as likely
        self.mean, self.square, self.updates = 0 * self.parameters, 0 * self.parameters, 0
        self._cast, self._gradient = self.parameters.to(dtype), self.mean.to(dtype, copy=True)
        self._layers, self._gradients = self.layers(self._cast), self.layers(self._gradient)
        self._scratch: dict[int, list[Tensor]] = {}  # used again and again, so it stays in cache
        self._typical = _typical_inputs(recipe) if recipe.standardize else None

    def layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Views of each layer's weight, (outputs, inputs), and bias, (outputs, 1)."""
        parts = flat.split_with_sizes([rows * width for rows, width in self._shapes])
        views = [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def prepare(self, observations: Tensor) -> Tensor:
        """What it takes in place of these observations, apart from their type."""
        if not self._typical:
            return observations
        return (observations - self._typical[0]).div_(self._typical[1])

    def __call__(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """From (samples, inputs) to log-probabilities, (intents, samples), and values, (samples,).

        Samples go on the last axis, where a softmax over five intents is many times faster.
        """
        *hidden, (head, head_bias) = self._layers
        if (samples := len(observations)) not in self._scratch:
            self._scratch[samples] = [bias.new_empty(len(bias), samples) for _, bias in hidden]
        self._inputs = [observations.T, *self._scratch[samples]]  # of each layer
        for (weight, bias), (x, out) in zip(hidden, pairwise(self._inputs), strict=True):
            ACTIVATIONS[self.activation](torch.addmm(bias, weight, x, out=out))
        outputs = torch.addmm(head_bias, head, self._inputs[-1]).float()
        self._outputs = outputs[:INTENTS].requires_grad_(), outputs[INTENTS].requires_grad_()
        return self._outputs[0].log_softmax(dim=0), self._outputs[1]

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        """Take a step of Adam against a loss on what the last call returned."""
        gradient = torch.vstack(torch.autograd.grad(loss, self._outputs)).to(self._cast.dtype)
        for layer, (for_weight, for_bias) in reversed(list(enumerate(self._gradients))):
            torch.mm(gradient, self._inputs[layer].T, out=for_weight)
            torch.sum(gradient, dim=1, keepdim=True, out=for_bias)
            if layer:
                gradient = self._layers[layer][0].T @ gradient
                SLOPES[self.activation](gradient, self._inputs[layer])
        gradient, self.updates = self._gradient.float(), self.updates + 1
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(gradient * gradient, 1 - BETAS[1])
        first, second = (1 - beta**self.updates for beta in BETAS)  # both began at zero
        spread = (self.square / second).sqrt_().add_(EPSILON)
        self._cast.copy_(self.parameters.addcdiv_(self.mean, spread, value=-learning_rate / first))

    def state(self) -> tuple[Tensor, Tensor, Tensor, int]:
        return self.parameters, self.mean, self.square, self.updates

    def restore(self, parameters: Tensor, mean: Tensor, square: Tensor, updates: int) -> None:
        self._cast.copy_(self.parameters.copy_(parameters))
        self.mean, self.square, self.updates = mean, square, updates

    def policy(self) -> Network:
        """A copy without the value head, which plays without torch."""
        layers = self.layers(self.parameters.clone())
        if self._typical:  # the first layer takes over what `prepare` does
            (weight, bias), (centre, spread) = layers[0], self._typical
            bias -= weight.div_(spread) @ centre[:, None]
        weights, biases = [w.numpy() for w, _ in layers], [b.numpy()[:, 0] for _, b in layers]
        weights[-1], biases[-1] = weights[-1][:INTENTS], biases[-1][:INTENTS]
        return Network.padded(weights, biases, self.activation, "ppo")


def _typical_inputs(recipe: NativeRecipe) -> tuple[Tensor, Tensor]:
    """Each input's mean and spread between cogs that steal half of the time."""
    batch = BatchEnv(256, config=recipe.game, observation_size=recipe.inputs)
    batch.reset(seed=0)
    shape = (min(2 * recipe.game.max_beats, 200), 256, 2)
    intents = np.random.default_rng(0).choice([Intent.TAKE_MINE, Intent.TAKE_ANY], shape)
    seen = torch.from_numpy(np.array([batch.step(each).observations for each in intents]))
    return seen.mean(dim=(0, 1, 2)), seen.std(dim=(0, 1, 2)) + 0.15  # some never vary
