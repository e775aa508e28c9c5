"""A small network that imitates a player, fitted in NumPy to the decisions in its games."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coins_agents.learned import Network
from coins_env import Config, Intent, Outcomes
from coins_env.engine.rooms import Rooms
from coins_env.support.arrays import Floats, Ints

INPUTS = 74  # the clock, both cogs and the last six beats; not the board
HIDDEN = 32
STEPS = 800
LEARNING_RATE = 0.02
L1_PENALTY = 14  # on the first layer, in nats: few inputs matter to a strategy
L2_PENALTY = 1  # on the second, without which the first could just shrink


class Demonstrations(NamedTuple):
    """What a player saw and played, with a row for each decision."""

    observations: Floats
    intents: Ints
    seeds: Ints


def decisions_in(played: Iterable[tuple[Outcomes, int]], config: Config) -> Demonstrations:
    """Replay each set of games, and collect the decisions of the seat that is given with it.

    A decision that several games on one seed share counts once.
    """
    rows = []
    for games, seat in played:
        rooms = Rooms(config, games.seeds)
        for beat in rooms.follow(games.intents):
            columns = rooms.observe(INPUTS)[:, seat], games.intents[:, seat, beat - 1], games.seeds
            rows.append([column[games.beats >= beat] for column in columns])
    observations, intents, seeds = map(np.concatenate, zip(*rows, strict=True))
    _, kept = np.unique(np.column_stack([observations, intents, seeds]), axis=0, return_index=True)
    return Demonstrations(observations[kept], intents[kept].astype(np.int64), seeds[kept])


def fit_clone(data: Demonstrations, name: str) -> Network:
    """Fit a network to a player's decisions, and return it as a policy.

    It samples its intents, and so deviates from the player's rule about as often as the player.
    """
    centre = data.observations.mean(axis=0)
    spread = data.observations.std(axis=0)
    scale = np.where(spread > 1e-4, 1 / spread.clip(1e-4), 0)  # the config's fields never vary
    targets = np.eye(len(Intent), dtype=np.float32)[data.intents]
    first, first_bias, second, second_bias = _train((data.observations - centre) * scale, targets)
    first = first * scale  # so that the network takes observations as they come
    biases = [first_bias - first @ centre, second_bias]
    return replace(Network.padded([first, second], biases, "relu", name), sampled=True)


def _train(inputs: Floats, targets: Floats) -> list[Floats]:
    """Train a two-layer classifier by full-batch Adam, and return its weights and biases."""
    rng = np.random.default_rng(0)
    shapes = [(HIDDEN, INPUTS), (HIDDEN,), (len(Intent), HIDDEN), (len(Intent),)]
    weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    first, first_bias, second, second_bias = weights
    means = [np.zeros_like(each) for each in weights]
    squares = [np.zeros_like(each) for each in weights]
    for step in range(1, STEPS + 1):
        hidden = np.maximum(inputs @ first.T + first_bias, 0)
        logits = hidden @ second.T + second_bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        logit_gradients = odds / odds.sum(axis=1, keepdims=True) - targets
        hidden_gradients = logit_gradients @ second * (hidden > 0)
        gradients = (
            hidden_gradients.T @ inputs + L1_PENALTY * np.sign(first),
            hidden_gradients.sum(axis=0),
            logit_gradients.T @ hidden + L2_PENALTY * second,
            logit_gradients.sum(axis=0),
        )
        rate = LEARNING_RATE * (1 - step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient / len(inputs) - mean)
            square += 0.01 * ((gradient / len(inputs)) ** 2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights
