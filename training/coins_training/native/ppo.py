"""PPO on the batch engine: play some beats, work out advantages, and learn from them.

With `alignment` above 0 it is Advantage Alignment (Duque et al., ICLR 2025). Arrays are
(beats, seats) unless they say otherwise.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from coins_agents.learned import Network
from coins_env.support.arrays import Floats
from coins_training.learner import RECENT_GAMES, Learner, has_bfloat16
from coins_training.native.network import ActorCritic
from coins_training.opponents import LoadedOpponents
from coins_training.recipe import NativeRecipe
from coins_training.seats import Seats

CLIP = 0.2


class Rollout(NamedTuple):
    seen: Tensor  # (beats, seats, inputs)
    intents: Tensor
    log_probabilities: Tensor  # of those intents, when they were chosen
    values: Floats  # with one more row, for what follows the last beat
    rewards: Floats
    going_on: Floats  # 0 where the beat ended a game, and 1 elsewhere


class NativeLearner(Learner):
    recipe: NativeRecipe

    def __init__(self, recipe: NativeRecipe, opponents: LoadedOpponents) -> None:
        super().__init__(recipe, opponents, Seats)
        self.seats.seed(recipe.seed)
        self.seats.reset()
        self.dtype = torch.bfloat16 if recipe.bfloat16 and has_bfloat16() else torch.float32
        self.network = ActorCritic(recipe, self.dtype)
        self.random = np.random.default_rng(recipe.seed)
        self.recent_scores: deque[float] = deque(maxlen=RECENT_GAMES)
        # Advantage Alignment's two running sums, for the seats that play each other.
        self.past = np.zeros(self.seats.paired, np.float32)
        self.reach = np.ones(self.seats.paired, np.float32)
        # Once it has freed a block this large, glibc stops handing each minibatch's memory back to
        # the system and faulting it in again, which took a fifth of the time.
        np.empty(2**24, np.uint8)

    def update(self) -> None:
        rollout = self.play()
        surprises, advantages = self.advantages(rollout)
        returns, spread = advantages + rollout.values[:-1], float(advantages.std()) + 1e-6
        advantages = (advantages - advantages.mean()) / spread
        if self.recipe.alignment:
            self.align(advantages, (surprises - surprises.mean()) / spread, rollout.going_on)
        self.learn(rollout, advantages, returns, spread)

    @torch.no_grad()
    def play(self) -> Rollout:
        recipe, shape = self.recipe, (self.recipe.rollout, self.recipe.envs)
        seen = torch.empty((shape[0] + 1, shape[1], recipe.inputs), dtype=self.dtype)
        intents, log_probabilities = np.empty(shape, np.int64), np.empty(shape, np.float32)
        values = np.empty(seen.shape[:2], np.float32)
        rewards, going_on = np.empty(shape, np.float32), np.empty(shape, np.float32)
        luck, each_seat = self.random.random(shape, np.float32), np.arange(recipe.envs)
        for beat in range(recipe.rollout + 1):
            observations = torch.from_numpy(self.seats.observe(recipe.inputs))
            now = seen[beat].copy_(self.network.prepare(observations))
            logs, values[beat] = (out.detach().numpy() for out in self.network(now))
            if beat == recipe.rollout:
                break
            intents[beat] = _draw(np.exp(logs), luck[beat])
            log_probabilities[beat] = logs[intents[beat], each_seat]
            rewards[beat], ended = self.seats.play_beat(intents[beat])
            going_on[beat] = ~ended
            self.recent_scores.extend(self.seats.start_again(ended).tolist())
        chosen = torch.from_numpy(intents), torch.from_numpy(log_probabilities)
        return Rollout(seen[:-1], *chosen, values, rewards, going_on)

    def advantages(self, rollout: Rollout) -> tuple[Floats, Floats]:
        """Each beat's temporal-difference error, and the generalised advantage that sums them."""
        discounts = self.recipe.gamma * rollout.going_on
        surprises = rollout.rewards + discounts * rollout.values[1:] - rollout.values[:-1]
        advantages = surprises.copy()
        for beat in reversed(range(len(advantages) - 1)):
            advantages[beat] += self.recipe.gae_lambda * discounts[beat] * advantages[beat + 1]
        return surprises, advantages

    def align(self, advantages: Floats, surprises: Floats, going_on: Floats) -> None:
        """Favour what helps the other seat if this game has gone well so far, and else what hurts.

        A(t) gains β · W(t) · B(t), where B is the other seat's advantage, and W(t) is the sum
        over the game's earlier beats k of d^(t − k) · A(k). Each A(k) is cut off before t, so W is
        a sum of past surprises, and `reach` is how many advantages the newest one is part of.
        """
        recipe, paired = self.recipe, self.seats.paired
        theirs = advantages[:, np.arange(paired) ^ 1]  # seats 2n and 2n + 1 share a room
        for beat, decay in enumerate(recipe.alignment_decay * going_on[:, :paired]):
            advantages[beat, :paired] += recipe.alignment * self.past * theirs[beat]
            self.past = decay * (self.past + self.reach * surprises[beat, :paired])
            self.reach = 1 + decay * recipe.gamma * recipe.gae_lambda * self.reach

    def learn(self, rollout: Rollout, advantages: Floats, returns: Floats, spread: float) -> None:
        recipe = self.recipe
        learning_rate, entropy_weight = self.now(recipe.learning_rate), self.now(recipe.entropy)
        value_weight = recipe.value_weight / spread  # so that the rewards' scale matters little
        columns = *rollout[:3], torch.from_numpy(advantages), torch.from_numpy(returns)
        samples = [column.flatten(0, 1) for column in columns]
        for _ in range(recipe.epochs):
            order = torch.from_numpy(self.random.permutation(recipe.round_steps))
            for rows in order.view(-1, recipe.minibatch):
                seen, intent, before, advantage, target = (s.index_select(0, rows) for s in samples)
                logs, value = self.network(seen)
                ratio = (logs.gather(0, intent[None]) - before).exp()
                # PPO's clip: nothing is gained by moving a probability further than CLIP.
                gain = (ratio * advantage).clamp(max=advantage.add(advantage.abs(), alpha=CLIP))
                negative_entropy = (logs.exp() * logs).sum(dim=0)
                miss = torch.nn.functional.mse_loss(value, target, reduction="none")
                loss = value_weight * miss + entropy_weight * negative_entropy - gain
                self.network.descend(loss.mean(), learning_rate)
        self.figures["train/value_loss"] = miss.mean().item()
        self.figures["train/entropy_loss"] = negative_entropy.mean().item()

    # What a run asks of any learner

    def network_now(self) -> Network:
        return self.network.policy()

    def scores(self) -> list[float]:
        return list(self.recent_scores)

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state(),
            "stream": self.random.bit_generator.state,
            "recent_scores": self.scores(),
            "sums": (torch.from_numpy(self.past), torch.from_numpy(self.reach)),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.restore(*state["network"])
        self.random.bit_generator.state = state["stream"]
        self.recent_scores.extend(state["recent_scores"])
        self.past, self.reach = (tensor.numpy() for tensor in state["sums"])


def _draw(probabilities: Floats, luck: Floats) -> Any:
    """An intent for each column. Row by row, this is several times faster than `cumsum`."""
    for intent in range(1, len(probabilities) - 1):
        probabilities[intent] += probabilities[intent - 1]
    return (probabilities[:-1] <= luck).sum(axis=0)
