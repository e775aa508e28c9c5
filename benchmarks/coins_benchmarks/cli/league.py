"""`coins league`."""

from pathlib import Path
from typing import Annotated

import typer

from coins_benchmarks.cli import tables
from coins_benchmarks.cli.flags import Seed
from coins_benchmarks.workflows.league import PICTURE, TABLE, run_league
from coins_env.support.terminal import console
from coins_env.support.text import printable

app = typer.Typer()


@app.command()
def league(
    entrants: Annotated[
        list[str],
        typer.Argument(
            metavar="ENTRANT...",
            help="A built-in name, sampled:FILE, py:module:name, or a run's or sweep's folder.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help=f"For {TABLE} and {PICTURE}.")],
    games: Annotated[int, typer.Option(help="For each pair of agents.")] = 2000,
    seed: Seed = 0,
    size: Annotated[
        int | None, typer.Option(help="The board's side.", show_default="the agents', or 3")
    ] = None,
) -> None:
    """Play the papers' league on the classic Coin Game, among scripts, runs and sweeps.

    It takes up to 20 methods, and needs the train extra. A folder of runs is one method. Agents
    play as their recipe says, and a network of your own is imported from where that names it.
    """
    tables.show_league(run_league(entrants, out=out, games=games, seed=seed, size=size))
    console.print(printable(f"Wrote {out / TABLE} and {out / PICTURE}"))
