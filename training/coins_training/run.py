"""A training run and its folder.

A run's folder holds these files:

- `recipe.toml` (`version = 1`) is the recipe with every key filled in, so it repeats the run.
- `policy.npz` has the weights as of the last checkpoint, and `partner.npz` a second learner's.
- `checkpoint.pt` (`coins.checkpoint.v3`) is replaced atomically after each stage, and every 10
  seconds. It has each learner's network, optimizer and attributes, the league, the identities of
  opponents and code, and the games under way. It loads with `weights_only=True`.
- `tensorboard/` has scores, thefts and losses.
- `results.json` (`coins.training.v1`) holds a `RunSummary`, and `curves.png` plots its curve. A
  point of the curve is 100 game seeds.
- `model.zip` is the model of a Stable-Baselines3 run, for `PPO.load`.

`results.json`, `curves.png` and `model.zip` are written at the end. `Results` go by opponent, and
have `score`, `standard_error`, `their_score`, `thefts` and `their_thefts`. Two learners also have
the opponent `partner`.
"""

import contextlib
import errno
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NotRequired, TypedDict

import numpy as np
import tomli_w

from coins_agents import learned
from coins_agents.learned.network import TrainedPolicy
from coins_agents.learned.weights import policy_name, reading
from coins_env import CoinsError
from coins_env.support.files import locked, read_json, write_text
from coins_env.support.observer import tracking
from coins_training import checkpoint, curves
from coins_training.curves import Curve, Point
from coins_training.evaluation import FIRST_SEED, Results, baseline_mean, evaluate_learners
from coins_training.factory import new_trainer
from coins_training.games import game_of
from coins_training.loading import LoadedRecipe
from coins_training.native.policy import policy_from_arrays
from coins_training.recipe import Recipe, check_same, read_recipe
from coins_training.trainer import Trainer, one_thread
from coins_training.user_code import import_code, is_code

# In the order in which a run first writes them, so that the results come last.
RECIPE, TENSORBOARD, CHECKPOINT, POLICY, PARTNER, MODEL, CURVES, RESULTS = CONTENTS = (
    "recipe.toml",
    "tensorboard",
    "checkpoint.pt",
    "policy.npz",
    "partner.npz",
    "model.zip",
    "curves.png",
    "results.json",
)
WEIGHTS = (POLICY, PARTNER)  # by learner
SWEEP = "sweep.json"
CHECKPOINT_SECONDS = 10
CURVE_SEEDS = 100

Callback = Callable[[dict[str, float]], object]


class LearnerSummary(TypedDict):
    """One learner's last evaluation, and its curve."""

    baseline_mean: float
    results: Results
    curve: Curve


class RunSummary(LearnerSummary):
    """What `results.json` holds, in the format `coins.training.v1`."""

    format: str
    steps: int
    first_seed: str  # as text: it is too large for JavaScript's numbers
    seeds: int
    partner: NotRequired[LearnerSummary]


@dataclass(frozen=True)
class Run:
    """A finished run. Its policies play as its recipe says: sampled, or their best intent.

    `results` has the last evaluation's figures by opponent, and `curve` a point for each stage.
    The last three fields are the second learner's, and None if there was only one.
    """

    folder: Path
    recipe: Recipe = field(repr=False)
    policy: Any  # a `Policy`, or a `classic.Policy` if that was the game
    results: Results = field(repr=False)
    curve: Curve = field(repr=False)
    partner: Any = None
    partner_results: Results | None = field(default=None, repr=False)
    partner_curve: Curve | None = field(default=None, repr=False)


def by_learner(summary: RunSummary) -> list[LearnerSummary]:
    """Return each learner's part of a run's summary."""
    return [summary, summary["partner"]] if "partner" in summary else [summary]


def read_stored_recipe(folder: Path) -> Recipe:
    """Return the recipe of the run in this folder."""
    if not (folder / RECIPE).is_file():
        raise CoinsError(f"There is no run to resume in {folder}: it has no {RECIPE}.")
    return read_recipe(folder / RECIPE)


def read_summary(folder: Path) -> RunSummary | None:
    """Return the results of the run in this folder, if it has finished."""
    if not ((folder / RESULTS).exists() and (folder / POLICY).exists()):
        return None
    try:
        summary: RunSummary = read_json(folder / RESULTS, "results", 2**26)
        for learner in by_learner(summary):
            baseline_mean(learner["results"])
            baseline_mean(learner["curve"][-1]["results"])
        int(summary["steps"])
    except (ValueError, LookupError, TypeError):
        raise CoinsError(f"{folder / RESULTS} is damaged. Delete it, and use --resume.") from None
    if "partner" in summary and not (folder / PARTNER).exists():
        return None
    return summary


def read_run(folder: Path, passed: Mapping[str, Any]) -> Run:
    """Return the finished run in this folder. `passed` has the objects that came from Python."""
    summary = read_summary(folder)
    if not summary or not (folder / RECIPE).is_file():
        raise CoinsError(f"There is no finished run in {folder}.")
    recipe = read_stored_recipe(folder)
    parts: list[Any] = []
    for name, learner, figures in zip(WEIGHTS, recipe.learners, by_learner(summary), strict=False):
        parts += [
            _read_policy(folder / name, learner, passed),
            figures["results"],
            figures["curve"],
        ]
    return Run(folder, recipe, *parts)


def _read_policy(path: Path, recipe: Recipe, passed: Mapping[str, Any]) -> TrainedPolicy:
    """Return the policy in one of a run's weights files, with a user's network if it needs one."""
    spec = getattr(recipe, "network", "")
    code = {}
    if is_code(spec):
        code[spec] = passed[spec] if spec in passed else import_code(spec)
    name = policy_name(path, recipe.sampled)
    with reading(path) as (data, _), np.load(data, allow_pickle=False) as arrays:
        return policy_from_arrays(arrays, game_of(recipe), code, name).with_sampling(recipe.sampled)


def train(
    recipe: Recipe,
    folder: Path,
    load: Callable[[Recipe], LoadedRecipe] = LoadedRecipe.load,
    *,
    resume: bool = False,
    callback: Callback | None = None,
    after_checkpoint: Callable[[], object] = lambda: None,
) -> None:
    """Train to the end. With `resume`, go on with the run in the folder if there is one.

    A finished run is left as it is, and `load` is not called for it.
    """
    begun = resume and (folder / RECIPE).exists()
    if begun:
        check_same(read_stored_recipe(folder), recipe, folder)
    trainer = None if begun else new_trainer(load(recipe))  # bad input leaves no folder behind
    with locked(folder, "training run"), writing_in(folder), one_thread():
        if not begun:
            check_free(folder)
            write_text(folder / RECIPE, tomli_w.dumps(recipe.all_keys()))
        state = None
        if (folder / CHECKPOINT).exists():
            state = checkpoint.read(folder / CHECKPOINT, recipe)
        summary = read_summary(folder)
        if summary and summary["steps"] == recipe.rounds * recipe.round_steps:
            if not (folder / CURVES).exists():
                stored = [each["curve"] for each in by_learner(summary)]
                curves.draw(stored, game_of(recipe).unit, folder / CURVES)
            return
        kept = [name for name in (*WEIGHTS, MODEL) if (folder / name).exists()]
        if kept and not state:
            raise CoinsError(
                f"{folder} has no {CHECKPOINT}, so the run would start over and replace its "
                f"weights. If you want that, move {' and '.join(kept)} away first."
            )
        trainer = trainer or new_trainer(load(recipe))
        so_far = checkpoint.restore(trainer, state) if state else [[] for _ in recipe.learners]
        (folder / RESULTS).unlink(missing_ok=True)  # they would pass early weights off as final
        _learn(trainer, so_far, folder, callback, after_checkpoint)
        _finish(trainer, so_far, folder)


def _learn(
    trainer: Trainer,
    so_far: list[Curve],
    folder: Path,
    callback: Callback | None,
    after_checkpoint: Callable[[], object],
) -> None:
    """Do the remaining rounds. Evaluate after each stage, and save then and every few seconds."""
    saved_at = time.monotonic()
    board = curves.TensorBoard(folder / TENSORBOARD)
    with tracking(f"Training {folder.name}", trainer.recipe.rounds) as report:
        while not trainer.finished:
            stage = trainer.stage
            trainer.learn_round()
            scalars = _end_stage(trainer, so_far) if trainer.stage > stage else {}
            if scalars:
                board.add(trainer.steps, scalars)
            if scalars or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                checkpoint.save(trainer, so_far, folder / CHECKPOINT)
                _save_weights(trainer, folder)
                saved_at = time.monotonic()
                after_checkpoint()
            if scalars and callback:
                callback({"steps": trainer.steps, **scalars})
            report(trainer.rounds, _status(trainer, so_far))


def _end_stage(trainer: Trainer, so_far: list[Curve]) -> dict[str, float]:
    """Add a point to each learner's curve, and return the stage's scalars."""
    recipe = trainer.recipe
    seeds = min(recipe.evaluation_seeds, CURVE_SEEDS)
    evaluated = evaluate_learners(trainer.policies(), trainer.game, seeds)
    for curve, results, scores in zip(so_far, evaluated, trainer.recent_scores(), strict=True):
        score = fmean(scores) if scores else None
        curve.append(Point(steps=trainer.steps, training_score=score, results=results))
    return curves.scalars([curve[-1] for curve in so_far], trainer.metrics())


def _status(trainer: Trainer, so_far: list[Curve]) -> str:
    """Return the text beside the progress bar."""
    status = f"{trainer.steps:,} steps"
    digits = trainer.game.decimals - 1
    recent = trainer.recent_scores()
    if all(recent):
        status += ", score " + " and ".join(f"{fmean(scores):.{digits}f}" for scores in recent)
    if so_far[0]:
        status += f", baselines {baseline_mean(so_far[0][-1]['results']):.{digits}f}"
    return status


def _save_weights(trainer: Trainer, folder: Path) -> None:
    for name, policy in zip(WEIGHTS, trainer.policies(), strict=False):
        learned.save(policy, folder / name)


def _finish(trainer: Trainer, so_far: list[Curve], folder: Path) -> None:
    """Evaluate the final weights, and write the rest of the run's files."""
    recipe = trainer.recipe
    _save_weights(trainer, folder)  # a kill may have come just before they were last saved
    evaluated = evaluate_learners(trainer.policies(), trainer.game, recipe.evaluation_seeds)
    trainer.save_model(folder / MODEL)
    curves.draw(so_far, trainer.game.unit, folder / CURVES)
    first, *others = (
        LearnerSummary(baseline_mean=baseline_mean(results), results=results, curve=curve)
        for results, curve in zip(evaluated, so_far, strict=True)
    )
    summary = RunSummary(
        format="coins.training.v1",
        steps=trainer.steps,
        first_seed=str(FIRST_SEED),
        seeds=recipe.evaluation_seeds,
        baseline_mean=first["baseline_mean"],
        results=first["results"],
        curve=first["curve"],
    )
    if others:
        summary["partner"] = others[0]
    write_text(folder / RESULTS, json.dumps(summary, indent=1) + "\n")


def check_free(folder: Path) -> None:
    """Refuse a folder that holds any file of a run or a sweep."""
    taken = [name for name in (SWEEP, *CONTENTS) if (folder / name).exists()]
    if taken:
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
