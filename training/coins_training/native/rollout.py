"""Playing the games that a round learns from. Nothing here knows which game that is."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from coins_agents.learned.network import sample_actions
from coins_env.support.arrays import Floats, Ints
from coins_training.native.network import state_size_of, step
from coins_training.seats import Beat, Seats
from coins_training.trainer import RECENT_GAMES


@dataclass
class Batch:
    """A minibatch of a rollout. Tensors have a row for each sample.

    For a recurrent network it holds whole columns, so that `view(-1, len(state))` is (time, seats).
    """

    observations: Tensor  # (samples, inputs)
    actions: Tensor
    log_probs: Tensor  # of those actions, when they were chosen
    values: Tensor  # likewise
    advantages: Tensor  # from `PPO.advantages`
    returns: Tensor
    dones: Tensor
    extras: dict[str, Tensor]  # from `rollout.extras`
    state: Tensor  # (seats, state_size), before the first step
    gae_std: Tensor  # a scalar, of the whole rollout


@dataclass
class Rollout:
    """What one learner's seats did in a round, in order of time. Tensors are (time, seats).

    A game goes on from one rollout to the next, in the same column.
    """

    observations: Tensor  # (time, seats, inputs), as the network got them
    actions: Tensor
    log_probs: Tensor  # of those actions, when they were chosen
    values: Tensor
    next_values: Tensor  # of the observation that followed, or 0 if the rules ended the game
    rewards: Tensor
    dones: Tensor  # whether the step ended a game
    other_actions: Tensor  # of the other seat in the same game
    other_rewards: Tensor  # by the game's own scoring
    state: Tensor  # (seats, state_size): a recurrent network's, before the first step

    # `PPO.estimate` adds these, after `PPO.rewards` and before `PPO.advantages`.
    td_errors: Tensor = field(init=False)
    returns: Tensor = field(init=False)  # what the values learn to predict
    gae: Tensor = field(init=False)  # standardised over the rollout
    gae_std: Tensor = field(init=False)  # a scalar: what that divided by
    other_gae: Tensor = field(init=False)  # by that seat's own critic, or 0 if it is no learner

    # Columns of your own, each (time, seats, ...). They reach `PPO.loss` as `batch.extras`.
    extras: dict[str, Tensor] = field(default_factory=dict)

    def select(self, advantages: Tensor, rows: Tensor | slice, state: Tensor) -> Batch:
        """Return the batch of these samples, which are numbered by time and then by seat."""

        def take(column: Tensor) -> Tensor:
            samples = column.flatten(0, 1)
            return samples[rows] if isinstance(rows, slice) else samples.index_select(0, rows)

        return Batch(
            observations=take(self.observations),
            actions=take(self.actions),
            log_probs=take(self.log_probs),
            values=take(self.values),
            advantages=take(advantages),
            returns=take(self.returns),
            dones=take(self.dones),
            extras={name: take(column) for name, column in self.extras.items()},
            state=state,
            gae_std=self.gae_std,
        )


@dataclass(frozen=True)
class InputScale:
    """The mean and the spread of each input, by which observations are standardised."""

    mean: Floats
    std: Floats


class Actor:
    """Plays one learner's seats with its network, and records what happens."""

    def __init__(
        self,
        network: nn.Module,
        seats: Ints,
        inputs: int,
        scale: InputScale | None,
        random: np.random.Generator,
    ) -> None:
        self.network = network
        self.seats = seats  # its places among all the learners' seats
        self.inputs = inputs
        self.scale = scale
        self.random = random
        self.state = torch.zeros(len(seats), state_size_of(network))
        self.recent_scores: deque[float] = deque(maxlen=RECENT_GAMES)

    def begin(self, length: int) -> None:
        """Make room for a rollout of this many steps, and for the observation after it."""
        count = len(self.seats)
        self.network.eval()
        self._first_state = self.state
        self._luck = self.random.random((length, count), np.float32)
        self._observations = np.empty((length + 1, count, self.inputs), np.float32)
        self._values = torch.empty(length + 1, count)
        self._final_values = torch.zeros(length, count)  # of where ended games had got to
        self._logits: list[Floats] = []
        self._actions: list[Ints] = []
        self._beats: list[Beat] = []

    def act(self, games: Seats) -> Ints:
        """Return an action for each of its seats."""
        logits, self.state = self._predict(games)
        self._logits.append(np.ascontiguousarray(logits.numpy().T))
        self._actions.append(sample_actions(self._logits[-1], self._luck[len(self._beats)]))
        return self._actions[-1]

    def record(self, games: Seats, beat: Beat) -> None:
        """Note what came of its last actions, given what came of those of all seats.

        A game that a time limit cut off is valued as if it went on.
        """
        if len(beat.dones) > len(self.seats):
            beat = Beat._make(column[self.seats] for column in beat)
        self._beats.append(beat)
        self.recent_scores.extend(beat.scores[beat.dones].tolist())
        if games.cut_off and beat.dones.any():
            self._predict(games)
            self._final_values[len(self._beats) - 1] = self._values[len(self._beats)]
        if state_size_of(self.network):
            self.state = self.state * torch.from_numpy(~beat.dones)[:, None]

    def finish(self, games: Seats) -> Rollout:
        """Return the rollout, once the values of what follows its last step are known."""
        self._predict(games)
        actions = _stack(self._actions)
        dones = _stack([beat.dones for beat in self._beats])
        log_probs = _stack(self._logits).log_softmax(dim=1).gather(1, actions[:, None])
        return Rollout(
            observations=torch.from_numpy(self._observations[:-1]),
            actions=actions,
            log_probs=log_probs[:, 0],
            values=self._values[:-1],
            next_values=torch.where(dones, self._final_values, self._values[1:]),
            rewards=_stack([beat.rewards for beat in self._beats]),
            dones=dones,
            other_actions=_stack([beat.other_actions for beat in self._beats]).long(),
            other_rewards=_stack([beat.other_rewards for beat in self._beats]),
            state=self._first_state,
        )

    def _predict(self, games: Seats) -> tuple[Tensor, Tensor]:
        """Record its seats' observations and values. Return their logits and next state."""
        time = len(self._beats)
        games.observe_into(self._observations[time], self.seats)
        inputs = torch.from_numpy(self._observations[time])
        if self.scale:
            inputs.sub_(torch.from_numpy(self.scale.mean)).div_(torch.from_numpy(self.scale.std))
        logits, self._values[time], state = step(self.network, inputs, self.state)
        return logits.detach(), state


@torch.no_grad()
def collect(games: Seats, actors: Sequence[Actor], length: int) -> list[Rollout]:
    """Play `length` steps in every seat, and return each actor's rollout."""
    actions = np.empty(games.num_envs, np.int64)
    for actor in actors:
        actor.begin(length)
    for _ in range(length):
        for actor in actors:
            actions[actor.seats] = actor.act(games)
        beat = games.play_beat(actions)
        for actor in actors:
            actor.record(games, beat)
        games.start_again(beat.dones)
    return [actor.finish(games) for actor in actors]


def _stack(rows: Sequence[Any]) -> Tensor:
    return torch.from_numpy(np.stack(rows))
