"""`coins review`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from coins_benchmarks.cli import tables
from coins_benchmarks.workflows.review import review_replay, reviewed_seats
from coins_benchmarks.workflows.studies import open_folder
from coins_env import CoinsError, read_replay, write_replay
from coins_env.drawing.page import replay_page
from coins_env.support.files import check_writable, write_text
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable

app = typer.Typer()


@app.command()
def review(
    source: Annotated[
        Path, typer.Argument(metavar="REPLAY|DIR", help="A replay, or a tournament's folder.")
    ],
    first: Annotated[str | None, typer.Argument(metavar="[A]", help="The name in seat 0.")] = None,
    second: Annotated[str | None, typer.Argument(metavar="[B]", help="The name in seat 1.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of a folder's game.")] = None,
    opponent: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Who played the other seat.")
    ] = None,
    seat: Annotated[int | None, typer.Option(help="The seat to review: 0 or 1.")] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="POLICY",
            help="Who plays on from each move.",
            show_default="the best of five scripts",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the reviewed game as a .html page or a .json replay."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the figures.")] = False,
) -> None:
    """Show what each intent was worth in each beat of a game, and how much of it was luck.

    A folder knows the opponent, except for Python code, which it never runs unasked. The seat is by
    default the one that faced the opponent. In a folder it is the model's, or else both.
    """
    source = source.expanduser()
    if out:
        out = out.expanduser()
        check_writable(out)
        if out.suffix.lower() not in (".html", ".htm", ".json"):
            raise CoinsError(f"Cannot write {out}: its name must end in .html or .json.")
    if source.is_dir():
        if first is None or second is None or seed is None:
            raise CoinsError("Name one of the folder's games: coins review DIR A B --seed N.")
        folder = open_folder(source)
        replay = folder.replay(first, second, seed)
        faced = reviewed_seats(folder, (first, second), seat, opponent)
    else:
        replay = read_replay(source)
        if first is not None or seed is not None or opponent is None:
            raise CoinsError(
                "Say who played the other seat: coins review REPLAY --opponent POLICY."
            )
        faced = [(seat, opponent)]
    reviews = [review_replay(replay, other, seat=own, reference=reference) for own, other in faced]
    if as_json:
        print(json.dumps(reviews))
    else:
        for each in reviews:
            tables.show_review(each, replay["policyNames"][each["seat"]])
    if out:
        replay["review"] = reviews
        if out.suffix.lower() == ".json":
            write_replay(replay, out)
        else:
            write_text(out, replay_page({" against ".join(replay["policyNames"]): replay}))
        (error_console if as_json else console).print(f"Wrote {printable(str(out))}")
