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


def trainer_work(name: str, rounds: int, env: Any = None, **changes: Any) -> Work:
    """Return work that trains for this many rounds, by a shipped recipe with these keys changed."""
    from coins_training.factory import new_trainer
    from coins_training.loading import LoadedRecipe
    from coins_training.recipe import read_recipe

    recipe = read_recipe(name).changed({"steps": 10**9, **changes})
    trainer: Any = new_trainer(LoadedRecipe.load(recipe))
    if env is not None:
        trainer.model.set_env(env)

    def work() -> int:
        for _ in range(rounds):
            trainer.learn_round()
        return rounds * recipe.round_steps * len(recipe.learners)

    return work


def native() -> None:
    """Print the speed of the native trainer beside that of a trainer wholly in JAX."""
    from benchmarks.speed.jax_ppo import jax_ppo_work
    from coins_training.trainer import has_bfloat16

    def in_float32(rounds: int = 4, **changes: Any) -> Work:
        return trainer_work("aligned", rounds, bfloat16=False, **changes)

    subclass = "py:benchmarks.speed.own_algorithm:OwnLoss"
    contenders = {
        "The aligned recipe in float32": in_float32(),
        "The same with shuffle = false": in_float32(shuffle=False),
        "A subclass with a loss of its own": in_float32(algorithm=subclass),
        "That subclass with compile = true": in_float32(algorithm=subclass, compile=True),
        "The same settings on the classic game": in_float32(game="classic"),
        "Two learners": in_float32(2, partner={}),
        "The GRU": in_float32(1, network="gru"),
    }
    if has_bfloat16():
        contenders["The aligned recipe in bfloat16"] = trainer_work("aligned", 4)
    contenders["PPO wholly in JAX, on JaxMARL coin_game"] = jax_ppo_work(7)
    show(race(contenders), "samples")


def sb3() -> None:
    """Print the speed of SB3 on CoinsVecEnv beside its speed through SuperSuit."""
    import supersuit

    seats = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
    wrapped = supersuit.concat_vec_envs_v1(seats, 512, base_class="stable_baselines3")
    contenders = {
        "SB3's PPO on CoinsVecEnv, against the baselines": trainer_work("default", 1),
        "The same in self-play": trainer_work("default", 1, opponents="self"),
        "The same on parallel_env through SuperSuit": trainer_work("default", 1, wrapped),
    }
    show(race(contenders, rounds=9), "samples")


def recipes() -> None:
    """Print the time of the whole command, from launch to the last file."""

    def train(*flags: str) -> tuple[float, float]:
        def used() -> float:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        with tempfile.TemporaryDirectory() as out:
            start = used()
            code = "from coins_env.cli import main; main()"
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
    """Print how many decisions a second each shipped agent makes."""
    from coins_agents import learned

    batch = BatchEnv(1024)
    random = np.random.default_rng(0)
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
