"""The subcommands that need only a replay."""

from pathlib import Path
from typing import Annotated

import typer

from coins_env.cli import console
from coins_env.replay_file import read_replay, verify_replay

app = typer.Typer()

ReplayFile = Annotated[Path, typer.Argument(metavar="REPLAY", help="A coins.replay.v1 file.")]


@app.command()
def verify(file: ReplayFile) -> None:
    """Play a replay's orders again, and name the first tick that differs."""
    replay = read_replay(file)
    verify_replay(replay)
    console.print(f"OK: all {replay['ticksPlayed']} ticks follow from the seed and the orders.")
