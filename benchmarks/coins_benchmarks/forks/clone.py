"""A small network that imitates a player, fitted in NumPy to the decisions in its games."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coins_agents.learned import Network
from coins_env import Config, Intent, Outcomes
from coins_env.engine.rooms import Rooms
from coins_env.support.arrays import Floats, Ints

INPUTS = 74  # the clock, both cogs and the last six beats; not the board
HIDDEN = 32
STEPS, RATE = 800, 0.02
SPARSITY = 14  # the L1 penalty on the first layer, in nats: few inputs matter to a strategy
DECAY = 1  # the L2 penalty on the second, without which the first could just shrink


class Decisions(NamedTuple):
    """Arrays with a row for each decision."""

    observations: Floats
    intents: Ints
    seeds: Ints


def decisions_in(played: Iterable[tuple[Outcomes, int]], config: Config) -> Decisions:
    """Those of one seat in each set of games. One that games on a seed share counts once."""
    rows = []
    for games, seat in played:
        rooms = Rooms(config, games.seeds)
        for beat in rooms.follow(games.intents):
            seen, intents = rooms.observe(INPUTS)[:, seat], games.intents[:, seat, beat - 1]
            rows.append([part[games.beats >= beat] for part in (seen, intents, games.seeds)])
    seen, intents, seeds = map(np.concatenate, zip(*rows, strict=True))
    first = np.unique(np.column_stack([seen, intents, seeds]), axis=0, return_index=True)[1]
    return Decisions(seen[first], intents[first].astype(np.int64), seeds[first])


def fit_clone(data: Decisions, name: str) -> Network:
    """It samples its intents, and so slips about as often as the player did."""
    centre, spread = data.observations.mean(axis=0), data.observations.std(axis=0)
    scale = np.where(spread > 1e-4, 1 / spread.clip(1e-4), 0)  # the config's fields never vary
    inputs, wanted = (data.observations - centre) * scale, np.eye(len(Intent))[data.intents]
    first, first_bias, second, second_bias = _descend(inputs, wanted.astype(np.float32))
    first = first * scale
    biases = [first_bias - first @ centre, second_bias]
    return replace(Network.padded([first, second], biases, "relu", name), sampled=True)


def _descend(inputs: Floats, wanted: Floats) -> Sequence[Floats]:
    """Adam on the cross-entropy of all the decisions at once."""
    dice, count = np.random.default_rng(0), len(inputs)
    shapes = [(HIDDEN, INPUTS), (HIDDEN,), (len(Intent), HIDDEN), (len(Intent),)]
    weights = [dice.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    first, first_bias, second, second_bias = weights
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    for step in range(1, STEPS + 1):
        hidden = np.maximum(inputs @ first.T + first_bias, 0)
        logits = hidden @ second.T + second_bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        wrong = odds / odds.sum(axis=1, keepdims=True) - wanted
        blame = wrong @ second * (hidden > 0)
        slopes = (
            blame.T @ inputs + SPARSITY * np.sign(first),
            blame.sum(axis=0),
            wrong.T @ hidden + DECAY * second,
            wrong.sum(axis=0),
        )
        rate = RATE * (1 - step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for weight, slope, mean, square in zip(weights, slopes, means, squares, strict=True):
            mean += 0.1 * (slope / count - mean)
            square += 0.01 * ((slope / count) ** 2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights
