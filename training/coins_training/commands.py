"""The subcommand that trains."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from coins_env import CoinsError
from coins_env.config import VARIANTS
from coins_env.support.errors import require_extra
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable
from coins_training.recipe import SHIPPED, make_recipe, read_recipe

app = typer.Typer()

RECIPES = f"A TOML file, or one of {', '.join(SHIPPED)}. The options below change it."
OPPONENTS = (
    "Policies, each with a weight if you like, as in greedy=2,reciprocator. "
    "'self' is self-play and 'league' the learner's past selves. May be repeated."
)


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    recipe: Annotated[str | None, typer.Option(metavar="NAME|FILE", help=RECIPES)] = None,
    opponents: Annotated[list[str] | None, typer.Option(metavar="A,B", help=OPPONENTS)] = None,
    steps: Annotated[int | None, typer.Option(help="How many beats to learn from.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same weights.")] = None,
    variant: Annotated[str | None, typer.Option(help=f"One of {', '.join(VARIANTS)}.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in DIR.")] = False,
) -> None:
    """Train an agent with Stable-Baselines3, and export it for learned:DIR/policy.npz."""
    require_extra("train", "stable_baselines3", "tensorboard", "tomli_w")
    from coins_training import display, run

    out = out.expanduser()
    kept = run.recipe_in(out) if resume else None
    base = kept if kept and recipe is None else read_recipe(recipe or "default")
    changes: dict[str, Any] = {
        "opponents": opponents and _weights(opponents),
        "steps": steps,
        "seed": seed,
        "variant": variant,
    }
    chosen = make_recipe(base.model_dump() | {k: v for k, v in changes.items() if v is not None})
    try:
        with display.progress(chosen) as watch:
            results = run.train(chosen, out, resume=resume, watch=watch)
    except KeyboardInterrupt:
        if (out / run.RECIPE).exists():
            again = printable(f"coins train --out {shlex.quote(str(out))} --resume")
            error_console.print(f"Stopped. To continue: {again}")
        raise
    display.show_results(results, chosen)
    spec = shlex.quote(f"learned:{out / run.POLICY}")
    console.print(printable(f"Curves: {out / run.CURVES}"))
    console.print(printable(f"Try it: coins play {spec} reciprocator"))


def _weights(opponents: list[str]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for item in filter(str.strip, ",".join(opponents).split(",")):
        spec, weight = item.rsplit("=", 1) if "=" in item else (item, "1")
        try:
            weights[spec.strip()] = weights.get(spec.strip(), 0) + float(weight)
        except ValueError:
            raise CoinsError(f"--opponents takes NAME or NAME=WEIGHT, not {item!r}.") from None
    return weights
