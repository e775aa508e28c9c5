"""Our speed beside the peers', in one run. `make speed` installs the peers and runs this.

Contenders take turns in short rounds, and a ratio is the median of the rounds' ratios, so that a
busy machine slows both sides alike. Actions are random and drawn beforehand, for everyone.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pettingzoo

from benchmarks.speed.training import training
from coins_env import BatchEnv, Config, parallel_env

Work = Callable[[], int]  # does a round's work and returns how many steps that was

ROUNDS = 31
TICKS = Config().ticks_per_beat
CORES = sorted(os.sched_getaffinity(0))


def race(*contenders: Work) -> list[list[float]]:
    """Each contender's steps per second in each round, after a round to warm up."""
    rates: list[list[float]] = [[] for _ in contenders]
    for _ in range(1 + ROUNDS):
        for work, own in zip(contenders, rates, strict=True):
            start = time.perf_counter()
            steps = work()
            own.append(steps / (time.perf_counter() - start))
    return [own[1:] for own in rates]


def compare(ours: str, peer: str, target: float, *contenders: Work) -> None:
    fast, slow = race(*contenders)
    low, ratio, high = statistics.quantiles(np.divide(fast, slow), n=4)
    beats = statistics.median(fast)
    print(f"{ours}: {beats:,.0f} beats/s, {beats * TICKS:,.0f} ticks/s")
    print(f"{peer}: {statistics.median(slow):,.0f} steps/s")
    verdict = "met" if ratio >= target else "MISSED"
    print(f"  {ratio:.2f}x (quartiles {low:.2f} to {high:.2f}); target {target}x {verdict}\n")


def batch_work(rooms: int, steps: int, threads: int = 1) -> Work:
    batch = BatchEnv(rooms, threads=threads)
    batch.reset(seed=0)
    actions = np.random.default_rng(0).integers(0, 5, (steps, rooms, 2))

    def work() -> int:
        for intents in actions:
            batch.step(intents)
        return steps * rooms

    return work


def jaxmarl_work(envs: int, steps: int) -> Work:
    import jax
    import jaxmarl

    game = jaxmarl.make("coin_game")
    actions = jax.numpy.array(np.random.default_rng(0).integers(0, 5, (steps, 2, envs)))

    def step(carry: Any, pair: Any) -> Any:
        key, this = jax.random.split(carry[0])
        moves = dict(zip(game.agents, pair, strict=True))
        seen, state, rewards, ended, _ = jax.vmap(game.step)(
            jax.random.split(this, envs), carry[1], moves
        )
        return (key, state), (seen, rewards, ended)  # returned, or XLA would not compute them

    key = jax.random.PRNGKey(0)
    _, state = jax.vmap(game.reset)(jax.random.split(key, envs))
    rollout = jax.jit(lambda carry, actions: jax.lax.scan(step, carry, actions))

    def work() -> int:
        jax.block_until_ready(rollout((key, state), actions))
        return steps * envs

    return work


def pettingzoo_work(game: Any, steps: int) -> Work:
    game.reset(seed=0)
    choices = game.action_space("player_0").n
    pairs = np.random.default_rng(0).integers(0, choices, (steps, 2)).tolist()

    def work() -> int:
        for first, second in pairs:
            game.step({"player_0": first, "player_1": second})
            if not game.agents:
                game.reset()
        return steps

    return work


def batch() -> None:
    contenders = batch_work(1024, 400), jaxmarl_work(1024, 100)
    compare("BatchEnv, 1024 rooms", "JaxMARL coin_game, 1024 envs", 3, *contenders)


def single() -> None:
    peer = pettingzoo.make("parallel", "classic/rps-v2")
    contenders = pettingzoo_work(parallel_env(), 20_000), pettingzoo_work(peer, 1000)
    compare("parallel_env", "PettingZoo rps_v2", 20, *contenders)


def threads() -> None:
    os.sched_setaffinity(0, CORES[:2])
    contenders = batch_work(16384, 25, threads=2), batch_work(16384, 25)
    compare("BatchEnv, 16384 rooms, 2 threads", "The same on 1 thread", 1.6, *contenders)


def scaling() -> None:
    sizes = (1000, 10_000, 100_000)
    rates = race(*(batch_work(rooms, 2_000_000 // rooms) for rooms in sizes))
    for rooms, own in zip(sizes, rates, strict=True):
        print(f"{rooms:,} rooms: {1e9 / statistics.median(own):.0f} ns per room and beat")
    tracemalloc.start()
    env = BatchEnv(100_000)
    env.reset(seed=0)
    print(f"A room takes {tracemalloc.get_traced_memory()[0] / env.rooms:.0f} bytes\n")
    tracemalloc.stop()


def startup() -> None:
    code = "import coins_env; b = coins_env.BatchEnv(1); b.reset(); b.step([[0, 0]])"
    with tempfile.TemporaryDirectory() as cache:
        for label in ("First use, which compiles", "Afterwards"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            print(f"{label}: {time.perf_counter() - start:.1f} s from launch to the first step")
    print()


SECTIONS = {run.__name__: run for run in (batch, single, threads, scaling, startup, training)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SECTIONS)
    if only := parser.parse_args().only:
        os.sched_setaffinity(0, CORES[:1])
        SECTIONS[only]()
    else:  # a process each, so that no section runs beside the threads and memory of another's peer
        for name in SECTIONS:
            subprocess.run([sys.executable, "-m", __package__, "--only", name], check=True)
