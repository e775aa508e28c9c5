"""The peer of our native trainer: self-play PPO on JaxMARL's coin_game, compiled whole by JAX.

It has the `aligned` recipe's sizes: one 64 × 64 network with both heads, 512 games of 8 steps a
round, and one epoch in minibatches of 2,048.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jaxmarl
import optax

from benchmarks.speed.timing import Work

GAMES = 512
ROLLOUT = 8
MINIBATCH = 2048
HIDDEN = (64, 64)
GAMMA = 0.96
LAMBDA = 0.8
CLIP = 0.2
ENTROPY = 0.01
MOVES = 5
SAMPLES = 2 * GAMES * ROLLOUT

GAME = jaxmarl.make("coin_game")
OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(3e-3))


class Training(NamedTuple):
    key: Any
    layers: Any
    optimizer: Any
    games: Any
    observations: Any  # (2 × GAMES, inputs): all of the first seats, then all of the second


class Samples(NamedTuple):
    observations: Any
    moves: Any
    log_probabilities: Any
    advantages: Any
    returns: Any


def by_seat(by_agent: Any) -> Any:
    return jnp.concatenate([by_agent[agent] for agent in GAME.agents]).astype(jnp.float32)


def policy_and_value(layers: Any, x: Any) -> tuple[Any, Any]:
    for number, layer in enumerate(layers):
        x = jnp.dot(jnp.maximum(x, 0) if number else x, layer["weight"]) + layer["bias"]
    return jax.nn.log_softmax(x[:, :MOVES]), x[:, MOVES]


def pick(log_probabilities: Any, moves: Any) -> Any:
    return jnp.take_along_axis(log_probabilities, moves[:, None], axis=1).squeeze(1)


def collect(now: Training, key: Any) -> tuple[Training, Samples]:
    def play(playing: Any, key: Any) -> Any:
        games, observations = playing
        log_probabilities, values = policy_and_value(now.layers, observations)
        moves = jax.random.categorical(key, log_probabilities)
        by_agent = dict(zip(GAME.agents, moves.reshape(2, GAMES), strict=True))
        following, games, rewards, *_ = jax.vmap(GAME.step)(
            jax.random.split(key, GAMES), games, by_agent
        )
        row = observations, moves, pick(log_probabilities, moves), values, by_seat(rewards)
        return (games, by_seat(following).reshape(observations.shape)), row

    start = now.games, now.observations
    keys = jax.random.split(key, ROLLOUT)
    (games, observations), (*played, values, rewards) = jax.lax.scan(play, start, keys)
    # The last value stands in for the next one, and no game is cut at its end. Both spare it work.
    errors = rewards + GAMMA * jnp.concatenate([values[1:], values[-1:]]) - values

    def accumulate(later: Any, error: Any) -> Any:
        return (error + GAMMA * LAMBDA * later,) * 2

    _, advantages = jax.lax.scan(accumulate, jnp.zeros(2 * GAMES), errors, reverse=True)
    samples = Samples(*played, advantages, advantages + values)
    flat = jax.tree.map(lambda column: column.reshape(SAMPLES, *column.shape[2:]), samples)
    return now._replace(games=games, observations=observations), flat


def objective(layers: Any, batch: Samples) -> Any:
    log_probabilities, values = policy_and_value(layers, batch.observations)
    ratios = jnp.exp(pick(log_probabilities, batch.moves) - batch.log_probabilities)
    clipped = jnp.clip(ratios, 1 - CLIP, 1 + CLIP)
    gains = jnp.minimum(ratios * batch.advantages, clipped * batch.advantages)
    entropies = -jnp.sum(jnp.exp(log_probabilities) * log_probabilities, axis=1)
    return jnp.mean(jnp.square(values - batch.returns) - gains - ENTROPY * entropies)


@jax.jit
def learn_round(now: Training) -> Training:
    key, for_playing, for_shuffling = jax.random.split(now.key, 3)
    now, samples = collect(now, for_playing)

    def optimizer_step(learning: Any, rows: Any) -> Any:
        layers, optimizer = learning
        gradients = jax.grad(objective)(layers, jax.tree.map(lambda column: column[rows], samples))
        updates, optimizer = OPTIMIZER.update(gradients, optimizer)
        return (optax.apply_updates(layers, updates), optimizer), None

    batches = jax.random.permutation(for_shuffling, SAMPLES).reshape(-1, MINIBATCH)
    (layers, optimizer), _ = jax.lax.scan(optimizer_step, (now.layers, now.optimizer), batches)
    return now._replace(key=key, layers=layers, optimizer=optimizer)


def jax_ppo_work(rounds: int) -> Work:
    """Return work that trains for this many rounds."""
    key = jax.random.PRNGKey(0)
    initialize = jax.nn.initializers.lecun_normal()
    first, games = jax.vmap(GAME.reset)(jax.random.split(key, GAMES))
    observations = by_seat(first).reshape(2 * GAMES, -1)
    layers = [
        {"weight": initialize(key, shape), "bias": jnp.zeros(shape[1])}
        for shape in pairwise([observations.shape[1], *HIDDEN, MOVES + 1])
    ]
    now = Training(key, layers, OPTIMIZER.init(layers), games, observations)

    def work() -> int:
        nonlocal now
        for _ in range(rounds):
            now = learn_round(now)
        jax.block_until_ready(now)
        return rounds * SAMPLES

    return work
