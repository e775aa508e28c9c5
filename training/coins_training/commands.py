"""The subcommand that trains."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coins_env import CoinsError
from coins_env.config import VARIANTS
from coins_env.support.errors import require_extra
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable
from coins_training.recipe import SHIPPED
from coins_training.user_code import is_code

if TYPE_CHECKING:
    from coins_training.run import Run
    from coins_training.sweep import Sweep

app = typer.Typer()

RECIPES = f"A TOML file, or one of {', '.join(SHIPPED)}. The options below change it."
RECIPES += " With --seeds, it may be repeated."
REWARD = "What it learns from, as a function of both seats' rewards."
SEEDS = "A sweep: train on each of these seeds, as in 0-9 or 1,5, and compare the runs."
RESUME = "Continue the run or the sweep in DIR. If there is none, start what the options describe."
OPPONENTS = (
    "Policies, each with a weight if you like, as in greedy=2,reciprocator. "
    "'self' is self-play and 'league' the learner's past selves. May be repeated."
)


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    recipe: Annotated[list[str] | None, typer.Option(metavar="NAME|FILE", help=RECIPES)] = None,
    opponents: Annotated[list[str] | None, typer.Option(metavar="A,B", help=OPPONENTS)] = None,
    reward: Annotated[str | None, typer.Option(metavar="py:MODULE:NAME", help=REWARD)] = None,
    steps: Annotated[int | None, typer.Option(help="How many beats to learn from.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same weights.")] = None,
    variant: Annotated[str | None, typer.Option(help=f"One of {', '.join(VARIANTS)}.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="A-B", help=SEEDS)] = None,
    workers: Annotated[
        int | None, typer.Option(help="A sweep's processes. By default, one for each core.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run a sweep on this Ray cluster.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help=RESUME)] = False,
) -> None:
    """Train an agent, and export it for learned:DIR/policy.npz.

    The progress bar's score is the mean of the last 2,000 training games. Its baselines is the mean
    over those four at the last evaluation, which is usually higher, since a learner explores.

    A sweep may have up to 100 runs, all of one game. With --ray, each node needs the extras train
    and cluster, but no shared disk. A run's files come home every two minutes.
    """
    require_extra("train", "torch", "tensorboard", "tomli_w")
    from coins_training import api

    out = out.expanduser()
    sources = recipe or []
    options: dict[str, Any] = {"reward": reward, "steps": steps, "seed": seed, "variant": variant}
    if opponents:
        options["opponents"] = _weights(opponents)
    if api.is_sweep(out, sources, resume, seeds, workers, ray):
        default_workers = None if ray else _cores()
        options |= {"seeds": seeds, "ray": ray}
        options["workers"] = default_workers if workers is None else workers
    given = {key: value for key, value in options.items() if value is not None}
    with _saying_how_to_continue(out, ray):
        _show(api.train(sources, out=out, resume=resume, **given))


def _show(finished: "Run | Sweep") -> None:
    """Print the results, and what to do with them."""
    from coins_training import display, run, sweep

    out = finished.folder
    if isinstance(finished, sweep.Sweep):
        display.show_sweep(finished)
        files = ", ".join([run.CURVES, sweep.CROSS_PLAY_PICTURE, sweep.CROSS_PLAY_TABLE, run.SWEEP])
        console.print(printable(f"In {out}: {files}, and a folder for each run."))
        return
    display.show_run(finished)
    console.print(printable(f"Curves: {out / run.CURVES}"))
    learners = finished.recipe.learners
    own_network = any(is_code(getattr(learner, "network", "")) for learner in learners)
    if own_network or finished.recipe.game == "classic":
        console.print(printable(f"Try it: coins_training.load_run({str(out)!r}).policy"))
        return
    specs = [
        f"{'sampled' if learner.sampled else 'learned'}:{out / file}"
        for learner, file in zip(learners, run.WEIGHTS, strict=False)
    ]
    players = [*specs, "reciprocator"][:2]
    recipe = finished.recipe
    rules = [] if recipe.variant == "standard" else ["--variant", recipe.variant]
    for name, value in recipe.config.items():
        rules += ["--set", f"{name}={value}"]
    console.print(printable(f"Try it: coins play {shlex.join([*players, *rules])}"))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def _saying_how_to_continue(out: Path, ray: str | None) -> Iterator[None]:
    """After Ctrl-C, print the command that continues the run."""
    from coins_training import run

    try:
        yield
    except KeyboardInterrupt:
        if (out / run.RECIPE).exists() or (out / run.SWEEP).exists():
            again = ["coins", "train", "--out", str(out), "--resume"]
            if ray:
                again += ["--ray", ray]
            error_console.print(printable(f"Stopped. To continue: {shlex.join(again)}"))
        raise


def _weights(opponents: list[str]) -> dict[str, float]:
    """Return the weight of each opponent in the values of `--opponents`."""
    weights: dict[str, float] = {}
    for item in filter(str.strip, ",".join(opponents).split(",")):
        spec, weight = item.rsplit("=", 1) if "=" in item else (item, "1")
        try:
            weights[spec.strip()] = weights.get(spec.strip(), 0) + float(weight)
        except ValueError:
            raise CoinsError(f"--opponents takes NAME or NAME=WEIGHT, not {item!r}.") from None
    return weights
