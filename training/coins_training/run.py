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
from coins_training import checkpoint, curves
from coins_training.evaluation import FIRST_SEED, Results, baseline_mean, evaluate
from coins_training.learner import Learner, new_learner, one_thread
from coins_training.recipe import Recipe, check_same, read_recipe
from coins_training.surroundings import Surroundings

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


class Summary(TypedDict):
    """`coins.training.v1`"""

    format: str
    steps: int
    first_seed: str  # as text: it is too large for JavaScript's numbers
    seeds: int
    baseline_mean: float
    results: Results
    curve: list[curves.Point]


def recipe_in(folder: Path) -> Recipe:
    if not (folder / RECIPE).is_file():
        raise CoinsError(f"There is no run to resume in {folder}: it has no {RECIPE}.")
    return read_recipe(folder / RECIPE)


def summary_in(folder: Path) -> Summary | None:
    """The results of the run in this folder, if it has finished."""
    if not ((folder / RESULTS).exists() and (folder / POLICY).exists()):
        return None
    try:
        summary: Summary = read_json(folder / RESULTS, "results", 2**24)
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
    surroundings: Surroundings | None = None,
) -> Results:
    """Train to the end, calling `watch` after each round, and return the last evaluation.

    A finished run is left as it is.
    """
    if resume:
        check_same(recipe_in(folder), recipe, folder)
    # Now, so that a bad opponent leaves no folder behind. A finished run needs no opponents.
    learner = None if resume else new_learner(recipe, surroundings)
    with locked(folder, "training run"), writing_in(folder), one_thread():
        if not resume:
            check_free(folder)
            write_text(folder / RECIPE, tomli_w.dumps(recipe.model_dump()))
        state = (folder / CHECKPOINT).exists() and checkpoint.read(folder / CHECKPOINT, recipe)
        summary = summary_in(folder)
        if summary and summary["steps"] == recipe.rounds * recipe.round_steps:
            if not (folder / CURVES).exists():
                curves.draw(summary["curve"], folder / CURVES)
            return summary["results"]
        if not state and (kept := [name for name in (POLICY, MODEL) if (folder / name).exists()]):
            raise CoinsError(
                f"{folder} has no {CHECKPOINT}, so the run would start over and replace its "
                f"weights. If you want that, move {' and '.join(kept)} away first."
            )
        learner = learner or new_learner(recipe, surroundings)
        curve = checkpoint.restore(learner, state) if state else []
        (folder / RESULTS).unlink(missing_ok=True)  # they would pass early weights off as final
        _learn(learner, curve, folder, watch)
        return _finish(learner, curve, folder)


def _learn(learner: Learner, curve: list[curves.Point], folder: Path, watch: Watcher) -> None:
    saved_at, board = time.monotonic(), curves.TensorBoard(folder / TENSORBOARD)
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
        watch(learner, curve)


def _finish(learner: Learner, curve: list[curves.Point], folder: Path) -> Results:
    recipe, policy = learner.recipe, learner.policy()
    learned.save(policy, folder / POLICY)  # a kill may have come just before the last
    results = evaluate(policy, recipe.game, recipe.evaluation_seeds)
    learner.save_model(folder / MODEL)
    curves.draw(curve, folder / CURVES)
    summary = Summary(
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
    """Files are replaced whole or not at all, so a full disk costs only the work since the last."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CoinsError(
            f"Cannot write in {folder}: {error.strerror}. Make room, and continue with --resume."
        ) from error
