"""The subcommands that field policies."""

import json
from pathlib import Path
from typing import Annotated

import typer

from coins_agents import commentary
from coins_agents.match import new_game, run_beats
from coins_agents.specs import load_policy
from coins_env import write_replay
from coins_env.cli import Changes, Variant, config_from, console
from coins_env.files import check_writable

app = typer.Typer()

SPECS = "A built-in name, llm:PROMPT_FILE, learned:FILE or py:module:function."


@app.command()
def play(
    first: Annotated[str, typer.Argument(metavar="A", help=f"Copper's policy. {SPECS}")],
    second: Annotated[str, typer.Argument(metavar="B", help="Cobalt's policy.")],
    seed: Annotated[int | None, typer.Option(help="Drawn at random if left out.")] = None,
    variant: Variant = "standard",
    changes: Changes = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the replay.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the results.")] = False,
) -> None:
    """Play one game, and show it beat by beat."""
    game = new_game(config_from(variant, changes), seed)
    policies = [load_policy(first), load_policy(second)]
    names = [policy.name for policy in policies]
    if replay:
        check_writable(replay)
    if not as_json:
        console.print(commentary.opening(game, names))
    for orders in run_beats(game, policies):
        if not as_json:
            console.print(commentary.beat(game, orders))
    record = game.replay(names)
    if replay:
        write_replay(record, replay)
    if as_json:
        print(json.dumps(record["results"]))
    else:
        console.print(commentary.ending(record))
