"""What all commands share: the consoles, and how an error ends a command."""

import sys
from collections.abc import Callable

from rich.console import Console

from coins_env.support.errors import CoinsError
from coins_env.support.text import printable

# Markup is off so that names and says stay text. Style things with rich.text.Text.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
error_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def run(command: Callable[[], object]) -> None:
    """Run a command so that bad input ends in one line and exit code 1, not in a traceback."""
    try:
        command()
    except (CoinsError, OSError) as error:
        error_console.print(f"Error: {printable(str(error))}", style="red")
        sys.exit(1)
