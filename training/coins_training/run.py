"""A training run and its folder."""

import contextlib
import errno
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

import tomli_w

from coins_agents import learned
from coins_env import CoinsError
from coins_env.support.files import locked, read_json, write_text
from coins_env.support.observer import observer, tracking
from coins_training import checkpoint, curves
from coins_training.evaluation import FIRST_SEED, Results, baseline_mean, evaluate
from coins_training.learner import Learner, one_thread
from coins_training.opponents import LoadedOpponents
from coins_training.recipe import Recipe, check_same, read_recipe
from coins_training.trainers import new_learner

# In the order in which a run first writes them, so that the results come last.
RECIPE, TENSORBOARD, CHECKPOINT, POLICY, MODEL, CURVES, RESULTS = CONTENTS = (
    "recipe.toml",
    "tensorboard",
    "checkpoint.pt",
    "policy.npz",
    "model.zip",
    "curves.png",
    "results.json",
)
SWEEP = "sweep.json"
CHECKPOINT_SECONDS = 10
CURVE_SEEDS = 100

Watcher = Callable[[Learner, list[curves.Point]], None]


class RunSummary(TypedDict):
    """What `results.json` holds, in the format `coins.training.v1`."""

    format: str
    steps: int
    first_seed: str  # as text: it is too large for JavaScript's numbers
    seeds: int
    baseline_mean: float
    results: Results
    curve: list[curves.Point]


def read_stored_recipe(folder: Path) -> Recipe:
    if not (folder / RECIPE).is_file():
        raise CoinsError(f"There is no run to resume in {folder}: it has no {RECIPE}.")
    return read_recipe(folder / RECIPE)


def read_summary(folder: Path) -> RunSummary | None:
    """Return the results of the run in this folder, if it has finished."""
    if not ((folder / RESULTS).exists() and (folder / POLICY).exists()):
        return None
    try:
        summary: RunSummary = read_json(folder / RESULTS, "results", 2**24)
        baseline_mean(summary["results"]), summary["curve"][-1], summary["steps"]
    except (ValueError, LookupError, TypeError):
        raise CoinsError(f"{folder / RESULTS} is damaged. Delete it, and use --resume.") from None
    return summary


def train(
    recipe: Recipe,
    folder: Path,
    *,
    resume: bool = False,
    watch: Watcher = lambda *_: None,
    opponents: LoadedOpponents | None = None,
) -> Results:
    """Train to the end, calling `watch` after each round, and return the last evaluation.

    A finished run is left as it is.
    """
    if resume:
        check_same(read_stored_recipe(folder), recipe, folder)
    # Now, so that a bad opponent leaves no folder behind. A finished run needs no opponents.
    learner = None if resume else new_learner(recipe, opponents)
    with locked(folder, "training run"), writing_in(folder), one_thread():
        if not resume:
            check_free(folder)
            write_text(folder / RECIPE, tomli_w.dumps(recipe.model_dump()))
        state = (folder / CHECKPOINT).exists() and checkpoint.read(folder / CHECKPOINT, recipe)
        summary = read_summary(folder)
        if summary and summary["steps"] == recipe.rounds * recipe.round_steps:
            if not (folder / CURVES).exists():
                curves.draw(summary["curve"], folder / CURVES)
            return summary["results"]
        if not state and (kept := [name for name in (POLICY, MODEL) if (folder / name).exists()]):
            raise CoinsError(
                f"{folder} has no {CHECKPOINT}, so the run would start over and replace its "
                f"weights. If you want that, move {' and '.join(kept)} away first."
            )
        learner = learner or new_learner(recipe, opponents)
        curve = checkpoint.restore(learner, state) if state else []
        (folder / RESULTS).unlink(missing_ok=True)  # they would pass early weights off as final
        minutes = learner.seats.pool.microseconds * recipe.steps / 60e6
        if minutes > 3:
            observer().message(f"These opponents are slow: expect {minutes:,.0f} minutes a run.")
        with tracking(f"Training {folder.name}", recipe.rounds) as report:
            for _ in _learn(learner, curve, folder):
                report(learner.rounds, _status(learner, curve))
                watch(learner, curve)
        return _finish(learner, curve, folder)


def _learn(learner: Learner, curve: list[curves.Point], folder: Path) -> Iterator[None]:
    """Train to the end, evaluating and saving on the way, and yield after each round."""
    saved_at = time.monotonic()
    board = curves.TensorBoard(folder / TENSORBOARD)
    recipe = learner.recipe
    while not learner.finished:
        stage = learner.stage
        learner.learn_round()
        if staged := learner.stage > stage:
            seeds = min(recipe.evaluation_seeds, CURVE_SEEDS)
            results, score = evaluate(learner.policy(), recipe.game, seeds), learner.recent_score
            curve.append({"steps": learner.steps, "training_score": score, "results": results})
            board.add(curve[-1], learner.figures)
        if staged or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            checkpoint.save(learner, curve, folder / CHECKPOINT)
            learned.save(learner.policy(), folder / POLICY)
            saved_at = time.monotonic()
        yield


def _status(learner: Learner, curve: list[curves.Point]) -> str:
    status = f"{learner.steps:,} steps"
    if (score := learner.recent_score) is not None:
        status += f", score {score:.1f}"
    if curve:
        status += f", baselines {baseline_mean(curve[-1]['results']):.1f}"
    return status


def _finish(learner: Learner, curve: list[curves.Point], folder: Path) -> Results:
    recipe = learner.recipe
    policy = learner.policy()
    learned.save(policy, folder / POLICY)  # a kill may have come just before the last
    results = evaluate(policy, recipe.game, recipe.evaluation_seeds)
    learner.save_model(folder / MODEL)
    curves.draw(curve, folder / CURVES)
    summary = RunSummary(
        format="coins.training.v1",
        steps=learner.steps,
        first_seed=str(FIRST_SEED),
        seeds=recipe.evaluation_seeds,
        baseline_mean=baseline_mean(results),
        results=results,
        curve=curve,
    )
    write_text(folder / RESULTS, json.dumps(summary, indent=1) + "\n")
    return results


def check_free(folder: Path) -> None:
    if taken := [name for name in (SWEEP, *CONTENTS) if (folder / name).exists()]:
        raise CoinsError(
            f"{folder} holds another run (it has {taken[0]}). "
            "Continue that one with --resume, or choose a new folder."
        )


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Turn the error of a full disk into a message that says how to continue."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CoinsError(
            f"Cannot write in {folder}: {error.strerror}. Make room, and continue with --resume."
        ) from error
