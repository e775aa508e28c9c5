"""The subcommand that trains."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from coins_env import CoinsError
from coins_env.config import VARIANTS
from coins_env.support.errors import check_int, require_extra
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable
from coins_training.recipe import SHIPPED, Recipe, make_recipe, read_recipe

app = typer.Typer()

RECIPES = f"A TOML file, or one of {', '.join(SHIPPED)}. The options below change it."
RECIPES += " With --seeds, it may be repeated."
REWARD = "What it learns from, as a function of both seats' rewards."
SEEDS = "A sweep: train on each of these seeds, as in 0-9 or 1,5, and compare the runs."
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
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in DIR.")] = False,
) -> None:
    """Train an agent, and export it for learned:DIR/policy.npz."""
    require_extra("train", "torch", "tensorboard", "tomli_w")
    from coins_training import run

    out = out.expanduser()
    sources = recipe or []
    options = {"opponents": opponents and _weights(opponents), "reward": reward, "steps": steps}
    options |= {"seed": seed, "variant": variant}
    changes = {key: value for key, value in options.items() if value is not None}
    with _saying_how_to_continue(out, ray):
        for_sweep = len(sources) > 1 or workers is not None or ray is not None
        if seeds is not None or (resume and (for_sweep or (out / run.SWEEP).exists())):
            _sweep(out, sources, changes, seeds, workers, ray, resume)
        elif for_sweep:
            raise CoinsError("Several recipes, --workers and --ray are for a sweep: give --seeds.")
        else:
            kept = resume and run.read_stored_recipe(out)
            base = kept if kept and not sources else read_recipe([*sources, "default"][0])
            _run(out, make_recipe(base.model_dump() | changes), resume)


def _run(out: Path, recipe: Recipe, resume: bool) -> None:
    from coins_training import display, run

    display.show_results(run.train(recipe, out, resume=resume), recipe)
    spec = shlex.quote(f"{'sampled' if recipe.sampled else 'learned'}:{out / run.POLICY}")
    console.print(printable(f"Curves: {out / run.CURVES}"))
    console.print(printable(f"Try it: coins play {spec} reciprocator"))


def _sweep(
    out: Path,
    sources: list[str],
    changes: dict[str, Any],
    seeds: str | None,
    workers: int | None,
    ray: str | None,
    resume: bool,
) -> None:
    from coins_training import display, run, sweep

    if "seed" in changes or (workers is not None and ray is not None):
        raise CoinsError("A sweep takes --seeds in place of --seed, and --workers or else --ray.")
    processes = _cores() if workers is None else check_int("--workers", workers, 1, 1024)
    kept = (
        sweep.read_plan(out) if resume else sweep.SweepPlan({"default": read_recipe("default")}, [])
    )
    named = {Path(source.strip()).stem.lower(): read_recipe(source) for source in sources}
    if len(named) < len(sources):
        raise CoinsError("Two of the recipes have the same name: each needs one of its own.")
    recipes = {n: make_recipe(r.model_dump() | changes) for n, r in (named or kept.recipes).items()}
    more = [] if seeds is None else sweep.parse_seeds(seeds)
    plan = sweep.SweepPlan(recipes, sorted({*kept.seeds, *more}))
    display.show_comparison(sweep.train(plan, out, resume=resume, processes=processes, ray=ray))
    files = ", ".join([run.CURVES, sweep.CROSS_PLAY, run.SWEEP])
    console.print(printable(f"In {out}: {files}, and a folder for each run."))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def _saying_how_to_continue(out: Path, ray: str | None) -> Iterator[None]:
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
    weights: dict[str, float] = {}
    for item in filter(str.strip, ",".join(opponents).split(",")):
        spec, weight = item.rsplit("=", 1) if "=" in item else (item, "1")
        try:
            weights[spec.strip()] = weights.get(spec.strip(), 0) + float(weight)
        except ValueError:
            raise CoinsError(f"--opponents takes NAME or NAME=WEIGHT, not {item!r}.") from None
    return weights
