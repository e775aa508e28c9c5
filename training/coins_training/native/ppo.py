"""Proximal Policy Optimization (Schulman et al., 2017), in plain torch."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from coins_env import CoinsError
from coins_training.native import stock_gradient
from coins_training.native.adam import FusedAdam
from coins_training.native.network import state_size_of, unroll
from coins_training.native.rollout import Batch, Rollout
from coins_training.recipe import NativeRecipe, interpolate


class Prediction(NamedTuple):
    """What the network makes of a batch now, with gradients. Tensors have a row for each sample."""

    logits: Tensor  # (samples, actions)
    log_probs: Tensor  # of the batch's actions
    entropy: Tensor
    values: Tensor


class PPO:
    """One learner's algorithm. Subclass it, and override `rewards`, `advantages` or `loss`.

    A recipe's `settings` replace the class attributes of the same names. A method may use these:

    - `network` is the module, and `recipe` has the keys as attributes. `recipe.input_size` and
      `recipe.action_count` are the sizes of an observation and of the logits, in either game.
    - `optimizer` is Adam. In `__init__`, call its `add_param_group`, or replace it. Each round sets
      every group's `lr` from the recipe.
    - `progress` is the share of the run that is done, and `entropy_weight` the `entropy` by now.
    - `random` is a NumPy generator. The global generators are seeded for each round too.
    - `metrics` is a dict of numbers. After each stage, each goes to TensorBoard as `train/NAME`.

    A checkpoint holds its attributes: tensors, arrays, plain values, generators, whatever has a
    `state_dict`, and containers of those. Any other gets a warning.

    A run is not resumed if the class's file has changed. For a class in a script, only its own
    source is compared. Give the class an `identity = "v1"` to be compared by that alone.
    """

    def __init__(self, recipe: NativeRecipe, network: nn.Module) -> None:
        self.recipe = recipe
        self.network = network
        self.optimizer: Any = FusedAdam(network.parameters(), betas=(0.9, 0.99), eps=1e-5)
        self.random = np.random.default_rng(recipe.seed)
        self.progress = 0.0  # the share of the run that is done
        self.entropy_weight = torch.tensor(recipe.entropy[0])
        self.metrics: dict[str, Tensor | float] = {}  # logged after each stage, as train/NAME
        vars(self).update(recipe.settings)

    def rewards(self, rollout: Rollout) -> Tensor:
        """Return the rewards to learn from, (time, seats)."""
        return rollout.rewards

    def advantages(self, rollout: Rollout) -> Tensor:
        """Return the advantages for the loss, (time, seats). The default is standardised GAE."""
        return rollout.gae

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar to minimise. The default is the clipped loss of PPO."""
        now = self.predict(batch)
        ratio = (now.log_probs - batch.log_probs).exp()
        clipped = ratio.clamp(1 - self.recipe.clip, 1 + self.recipe.clip)
        policy_loss = -torch.min(ratio * batch.advantages, clipped * batch.advantages).mean()
        value_loss = nn.functional.mse_loss(now.values, batch.returns)
        entropy_loss = -now.entropy.mean()
        self.metrics["value_loss"] = value_loss.detach()
        self.metrics["entropy_loss"] = entropy_loss.detach()
        value_weight = self.recipe.value_weight / batch.gae_std  # whatever the rewards' scale
        return policy_loss + value_weight * value_loss + self.entropy_weight * entropy_loss

    def predict(self, batch: Batch) -> Prediction:
        """Run the network on a batch."""
        logits, values = unroll(self.network, batch.observations, batch.state, batch.dones)
        log_probs = logits.T.log_softmax(dim=0)  # many times faster with the samples last
        entropy = -(log_probs.exp() * log_probs).sum(dim=0)
        chosen = log_probs.gather(0, batch.actions[None]).squeeze(0)
        return Prediction(logits, chosen, entropy, values)

    def estimate(self, rollout: Rollout) -> None:
        """Add TD errors, generalised advantage estimates (GAE) and returns to a rollout."""
        rollout.rewards = self._checked("rewards", self.rewards(rollout), rollout.dones.shape)
        gamma = self.recipe.gamma
        rollout.td_errors = rollout.rewards + gamma * rollout.next_values - rollout.values
        gae = rollout.td_errors.clone()
        decays = self.recipe.gae_lambda * gamma * ~rollout.dones
        for time in reversed(range(len(gae) - 1)):
            gae[time].addcmul_(decays[time], gae[time + 1])
        rollout.returns = gae + rollout.values
        rollout.gae_std = gae.std(correction=0) + 1e-6
        rollout.gae = (gae - gae.mean()) / rollout.gae_std

    def update(self, rollout: Rollout) -> None:
        """Learn from a rollout: one step of the optimizer for each minibatch of each epoch."""
        recipe = self.recipe
        advantages = self._checked("advantages", self.advantages(rollout), rollout.dones.shape)
        self.entropy_weight = torch.tensor(interpolate(recipe.entropy, self.progress))
        for group in self.optimizer.param_groups:
            group["lr"] = interpolate(recipe.learning_rate, self.progress)
        self.network.train()
        for _ in range(recipe.epochs):
            for batch in self.minibatches(rollout, advantages.detach()):
                self.optimizer.zero_grad()
                self._backward(batch)
                if recipe.max_grad_norm:
                    nn.utils.clip_grad_norm_(self.network.parameters(), recipe.max_grad_norm)
                self.optimizer.step()

    def minibatches(self, rollout: Rollout, advantages: Tensor) -> Iterator[Batch]:
        """Yield each sample once. A recurrent network gets whole columns, in order of time."""
        time, seats = rollout.dones.shape
        if state_size_of(self.network):
            first_of_each_step = seats * torch.arange(time)[:, None]
            for columns in self._order(seats).view(-1, self.recipe.minibatch // time):
                rows = (first_of_each_step + columns).flatten()
                yield rollout.select(advantages, rows, rollout.state[columns])
        elif self.recipe.shuffle:
            for rows in self._order(time * seats).view(-1, self.recipe.minibatch):
                yield rollout.select(advantages, rows, rollout.state)
        else:
            for start in range(0, time * seats, self.recipe.minibatch):
                span = slice(start, start + self.recipe.minibatch)
                yield rollout.select(advantages, span, rollout.state)

    def _backward(self, batch: Batch) -> None:
        """Give the weights the gradient of the loss."""
        if stock_gradient.applies(self) and not self.recipe.compile:
            stock_gradient.backward(self, batch)
            return
        compute_loss = self._compiled_loss if self.recipe.compile else self.loss
        loss = self._checked("loss", compute_loss(batch), ())
        if not loss.requires_grad:
            raise CoinsError(f"{type(self).__name__}.loss does not depend on the weights.")
        loss.backward()  # type: ignore[no-untyped-call]

    def _compiled_loss(self, batch: Batch) -> Tensor:
        """Return the loss through `torch.compile`, which keeps what it has compiled."""
        try:
            return torch.compile(self.loss)(batch)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            cause = str(error).strip().splitlines()[0]
            raise CoinsError(f"compile = true failed, so train without it. {cause}") from error

    def _order(self, count: int) -> Tensor:
        """Return the numbers below `count`, shuffled if the recipe says so."""
        if self.recipe.shuffle:
            return torch.from_numpy(self.random.permutation(count))
        return torch.arange(count)

    def _checked(self, method: str, result: object, shape: tuple[int, ...]) -> Tensor:
        """Return what a method gave, unless it is no tensor of this shape or is not finite."""
        name = f"{type(self).__name__}.{method}"
        if not isinstance(result, Tensor) or result.shape != shape:
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise CoinsError(f"{name} must return a tensor of shape {tuple(shape)}, not {found}.")
        if not np.isfinite(result.detach().float().numpy()).all():
            raise CoinsError(f"{name} is not finite, {self.progress:.0%} into the run.")
        return result
