"""The flags that several of the commands share."""

from typing import Annotated

import typer

from coins_benchmarks.study.plan import DEFAULT_EPISODES, DEFAULT_PAID_EPISODES

_EPISODES = f"{DEFAULT_EPISODES}, or {DEFAULT_PAID_EPISODES} with a model"
Episodes = Annotated[
    int | None, typer.Option(help="Seeds for each ordered pairing.", show_default=_EPISODES)
]
Seed = Annotated[int, typer.Option(help="The first seed; the rest count up from it.")]
MaxRequests = Annotated[
    int | None, typer.Option(metavar="N", help="Make at most this many model requests, then stop.")
]
MaxCost = Annotated[
    float | None, typer.Option(metavar="DOLLARS", help="Spend at most this much, then stop.")
]
Adjusted = Annotated[
    bool | None,
    typer.Option(
        "--adjusted/--no-adjusted",
        help="Also give scores with the luck taken out.",
        show_default="if an entrant asks a model",
    ),
]
RepairOutages = Annotated[
    bool,
    typer.Option(
        "--repair-outages", help="Buy again the moves that version 0.1.0 lost to an outage."
    ),
]
