"""How fast the trainers learn, and how fast what they learned decides."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.timing import Work, race, show
from coins_env import BatchEnv, parallel_env


def learner_work(name: str, rounds: int, env: Any = None, **changes: Any) -> Work:
    from coins_training.recipe import make_recipe, read_recipe
    from coins_training.trainers import new_learner

    learner: Any = new_learner(make_recipe(read_recipe(name).model_dump() | changes))
    if env is not None:
        learner.model.set_env(env)

    def work() -> int:
        for _ in range(rounds):
            learner.learn_round()
        return rounds * learner.recipe.round_steps

    return work


def native() -> None:
    from benchmarks.speed.jax_ppo import jax_ppo_work
    from coins_training.learner import has_bfloat16

    kind = "bfloat16" if has_bfloat16() else "which uses float32 on this processor"
    contenders = {
        f"The aligned recipe, {kind}": learner_work("aligned", 7),
        "The same in float32": learner_work("aligned", 7, bfloat16=False),
        "PPO wholly in JAX, on JaxMARL coin_game": jax_ppo_work(7),
    }
    show(race(contenders), "samples")


def sb3() -> None:
    import supersuit

    seats = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
    wrapped = supersuit.concat_vec_envs_v1(seats, 512, base_class="stable_baselines3")
    contenders = {
        "SB3's PPO on CoinsVecEnv, against the baselines": learner_work("default", 1),
        "The same in self-play": learner_work("default", 1, opponents="self"),
        "The same on parallel_env through SuperSuit": learner_work("default", 1, wrapped),
    }
    show(race(contenders, rounds=9), "samples")


def recipes() -> None:
    """The whole command, from launch to the last file."""

    def train(*flags: str) -> tuple[float, float]:
        def used() -> float:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        with tempfile.TemporaryDirectory() as out:
            start, code = used(), "from coins_env.cli import main; main()"
            command = [sys.executable, "-c", code, "train", "--out", out, *flags]
            subprocess.run(command, check=True, capture_output=True)
            results = json.loads(Path(out, "results.json").read_text())
            return used() - start, results["baseline_mean"]

    train("--recipe", "fast", "--steps", "1")  # the engine compiles on first use
    runs = {name: train("--recipe", name) for name in ("fast", "default")}
    for name, (seconds, score) in runs.items():
        print(f"coins train --recipe {name}: {score:.2f} against the baselines in {seconds:.1f} s")
    print(f"fast takes {runs['fast'][0] / runs['default'][0]:.2f} of the time\n")


def policies() -> None:
    from coins_agents import learned

    batch, random = BatchEnv(1024), np.random.default_rng(0)
    batch.reset(seed=0)
    for _ in range(40):  # until the rooms are at all stages of their games
        batch.step(random.integers(0, 5, (1024, 2)))
    view = batch.view(0)

    def work(decide: Any) -> Work:
        return lambda: sum(len(decide()) for _ in range(10))

    for name in learned.SHIPPED:
        network = learned.shipped(name)
        contenders = {
            f"{name}, 1024 rooms": work(lambda n=network: n(view).intents),
            "The same by a NumPy product for each room": work(
                lambda n=network: n.preferences(view.flat()).argmax(axis=1)
            ),
        }
        show(race(contenders), "decisions")
