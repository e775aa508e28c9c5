"""A training run and its folder."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import tomli_w
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

from coins_agents import learned
from coins_env import CoinsError
from coins_env.support.files import locked, replacing, write_text
from coins_training import checkpoint, curves
from coins_training.evaluation import FIRST_SEED, Results, baseline_mean, evaluate
from coins_training.recipe import Recipe, read_recipe
from coins_training.sb3.learner import Learner

RECIPE, CHECKPOINT, POLICY, MODEL, RESULTS, CURVES, TENSORBOARD = CONTENTS = (
    "recipe.toml",
    "checkpoint.pt",
    "policy.npz",
    "model.zip",
    "results.json",
    "curves.png",
    "tensorboard",
)
CHECKPOINT_SECONDS = 10
CURVE_SEEDS = 100

Watcher = Callable[[Learner, list[curves.Point]], None]


def recipe_in(folder: Path) -> Recipe:
    if not (folder / RECIPE).is_file():
        raise CoinsError(f"There is no run to resume in {folder}: it has no {RECIPE}.")
    return read_recipe(folder / RECIPE)


def train(
    recipe: Recipe, folder: Path, *, resume: bool = False, watch: Watcher = lambda *_: None
) -> Results:
    """Train to the end, calling `watch` after each round, and return the last evaluation."""
    learner = Learner(recipe)  # first, so that a bad opponent leaves no folder behind
    with _claim(folder, recipe, resume):
        saved = folder / CHECKPOINT
        curve = checkpoint.restore(learner, saved) if saved.exists() else []
        board = TensorBoardOutputFormat(str(folder / TENSORBOARD))
        learner.model.set_logger(Logger(None, [board]))
        with contextlib.closing(board):
            _learn(learner, curve, folder, watch)
        results = evaluate(learner.policy(), recipe.game, recipe.evaluation_seeds)
        with replacing(folder / MODEL) as draft:
            learner.model.save(draft)
        curves.draw(curve, folder / CURVES)
        summary = {
            "format": "coins.training.v1",
            "steps": learner.model.num_timesteps,
            "first_seed": str(FIRST_SEED),  # as text: it is too large for JavaScript's numbers
            "seeds": recipe.evaluation_seeds,
            "baseline_mean": baseline_mean(results),
            "results": results,
            "curve": curve,
        }
        write_text(folder / RESULTS, json.dumps(summary, indent=1) + "\n")
    return results


def _learn(learner: Learner, curve: list[curves.Point], folder: Path, watch: Watcher) -> None:
    saved_at = time.monotonic()
    while not learner.finished:
        stage = learner.stage
        learner.learn_round()
        if staged := learner.stage > stage:
            curve.append(_measure(learner))
        if staged or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            checkpoint.save(learner, curve, folder / CHECKPOINT)
            learned.save(learner.policy(), folder / POLICY)
            saved_at = time.monotonic()
        watch(learner, curve)
    learned.save(learner.policy(), folder / POLICY)  # a kill may have come just before the last


def _measure(learner: Learner) -> curves.Point:
    """A quick evaluation, which also goes to TensorBoard with SB3's own figures."""
    recipe, logger, steps = learner.recipe, learner.model.logger, learner.model.num_timesteps
    results = evaluate(learner.policy(), recipe.game, min(recipe.evaluation_seeds, CURVE_SEEDS))
    for name, facts in results.items():
        logger.record(f"score/{name}", facts["score"])
        logger.record(f"thefts/{name}", facts["thefts"])
    logger.record("score/baseline_mean", baseline_mean(results))
    logger.record("score/training", learner.recent_score)
    logger.dump(steps)
    return {"steps": steps, "training_score": learner.recent_score, "results": results}


@contextlib.contextmanager
def _claim(folder: Path, recipe: Recipe, resume: bool) -> Iterator[None]:
    """Hold the folder for this run alone, unless it belongs to another."""
    with locked(folder, "training run"):
        if resume:
            _check_same(recipe_in(folder), recipe, folder)
        elif taken := [name for name in CONTENTS if (folder / name).exists()]:
            raise CoinsError(
                f"{folder} holds another run (it has {taken[0]}). "
                "Continue that one with --resume, or choose a new folder."
            )
        else:
            write_text(folder / RECIPE, tomli_w.dumps(recipe.model_dump()))
        yield


def _check_same(kept: Recipe, asked: Recipe, folder: Path) -> None:
    for (key, was), (_, now) in zip(kept, asked, strict=False):
        if repr(was) != repr(now):  # the order of the opponents counts, as it decides the draws
            raise CoinsError(
                f"{folder} holds another run: its recipe has {key} = {was}, not {now}. "
                "Give only --out and --resume to continue it."
            )
