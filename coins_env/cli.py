"""The `coins` command. Each package brings its own subcommands, as entry points."""

import io
import sys
from importlib.metadata import entry_points
from typing import Annotated

import typer

from coins_env import __version__
from coins_env.support.terminal import run


def _show_version(is_asked: bool) -> None:
    """Print the package's version and stop, if `--version` was given."""
    if is_asked:
        print(f"coins-env {__version__}")
        raise typer.Exit


def _take_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that come before any subcommand."""


def build_app() -> typer.Typer:
    """Return the `coins` command, with the subcommands of every installed package."""
    app = typer.Typer(
        help="Coins: two cogs, one room, and a reason to steal.",
        callback=_take_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",  # which wraps a docstring's lines to the terminal
    )
    for entry in sorted(entry_points(group="coins.commands"), key=lambda entry: entry.name):
        app.add_typer(entry.load().app)
    return app


def main() -> None:
    """Run the `coins` command on this process's arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # it may not be UTF-8
        sys.stdout.reconfigure(errors="replace")
    run(build_app())
