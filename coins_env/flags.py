"""The command-line flags that choose a game's config."""

from typing import Annotated

import typer

from coins_env.config import FIELDS, VARIANTS, Config
from coins_env.support.errors import CoinsError, check_keys

Variant = Annotated[str, typer.Option(help=f"One of {', '.join(VARIANTS)}.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=N", help="Change a config field. May be repeated."),
]
Talk = Annotated[bool, typer.Option("--talk", help="Let each seat hear what the other says.")]


def changed_fields(changes: list[str] | None) -> dict[str, int]:
    """Parse the `FIELD=N` values of `--set` into a dict of config fields."""
    fields = {}
    for change in changes or ():
        name, _, number = change.partition("=")
        try:
            fields[name.strip()] = int(number)
        except ValueError:
            raise CoinsError(f"--set takes FIELD=N with a whole number, not {change!r}.") from None
    check_keys("config field", fields, FIELDS)
    return fields


def config_from(variant: str, changes: list[str] | None, talk: bool = False) -> Config:
    """Return the config that `--variant`, `--set` and `--talk` describe."""
    return Config.from_fields(variant, {**changed_fields(changes), "talk": talk})
