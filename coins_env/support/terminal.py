"""What all commands share: the consoles, the options that choose a game, and how errors end."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer
from rich.console import Console

from coins_env.config import FIELDS, VARIANTS, Config
from coins_env.support.errors import CoinsError, check_keys
from coins_env.support.text import printable

# Markup is off so that names and says stay text. Style things with rich.text.Text.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
error_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

Variant = Annotated[str, typer.Option(help=f"One of {', '.join(VARIANTS)}.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=N", help="Change a config field. May be repeated."),
]


def changed_fields(changes: list[str] | None) -> dict[str, int]:
    """The config fields that `--set` names."""
    fields = {}
    for change in changes or ():
        name, _, number = change.partition("=")
        try:
            fields[name.strip()] = int(number)
        except ValueError:
            raise CoinsError(f"--set takes FIELD=N with a whole number, not {change!r}.") from None
    check_keys("config field", fields, FIELDS)
    return fields


def config_from(variant: str, changes: list[str] | None) -> Config:
    """The config that `--variant` and `--set` describe."""
    return Config(variant, **changed_fields(changes))


def run(command: Callable[[], object]) -> None:
    """Run a command so that bad input ends in one line and exit code 1, not in a traceback."""
    try:
        command()
    except (CoinsError, OSError) as error:
        error_console.print(f"Error: {printable(str(error))}", style="red")
        sys.exit(1)
