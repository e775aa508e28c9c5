"""`coins export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coins_agents import load_policy
from coins_agents.llm.flags import with_model_flags
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.strategy import read_strategy
from coins_agents.specs import FORMS, NAMES, parse_spec
from coins_benchmarks.cli.flags import MaxCost, MaxRequests
from coins_benchmarks.workflows.export import MAX_SEEDS, export_teacher, export_tournament
from coins_benchmarks.workflows.export_files import TEST_EVERY
from coins_env import CoinsError
from coins_env.flags import Changes, Talk, config_from
from coins_env.support.errors import check_int
from coins_env.support.terminal import console
from coins_env.support.text import printable

app = typer.Typer()

_TEACHER = "For a teacher"


def _repeatable_option(flag: str, metavar: str, meaning: str, panel: str | None = None) -> Any:
    help_text = f"{meaning} May be repeated."
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel=panel)


@app.command()
@with_model_flags
def export(
    source: Annotated[
        str, typer.Argument(help=f"A tournament's folder, or a teacher: a built-in name, {FORMS}.")
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For train.jsonl and test.jsonl.")],
    strategies: Annotated[
        list[str] | None,
        _repeatable_option("--strategy", "FILE", "The instruction that the rows give."),
    ] = None,
    entrants: Annotated[
        list[str] | None,
        _repeatable_option(
            "--entrant", "NAME", "Whose moves in a tournament; by default the prompts'."
        ),
    ] = None,
    test_every: Annotated[
        int, typer.Option(metavar="N", help="One seed in N is for the test. 0 for none.")
    ] = TEST_EVERY,
    intents_only: Annotated[
        bool, typer.Option("--intents-only", help="Leave out says and notes.")
    ] = False,
    against: Annotated[
        list[str] | None,
        _repeatable_option(
            "--against", "A,B", "Opponents or panels; by default baselines.", _TEACHER
        ),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(help="How many seeds; 20 by default.", rich_help_panel=_TEACHER)
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The first seed; 0 by default.", rich_help_panel=_TEACHER)
    ] = None,
    variant: Annotated[
        str | None, typer.Option(help="standard by default.", rich_help_panel=_TEACHER)
    ] = None,
    changes: Changes = None,
    talk: Talk = False,
    max_requests: MaxRequests = None,
    max_cost: MaxCost = None,
    **model_options: Any,
) -> None:
    """Write games as chat-format JSON Lines, to fine-tune a model on.

    The games take turns with the strategies. With none, the instruction is a prompt's own, or "Play
    like NAME." An earlier export in the folder is replaced.

    A teacher plays each opponent from both seats. A model's replies are saved as they arrive. If a
    limit or a failure stops it, no rows are written, and the same command goes on.
    """
    shared: dict[str, Any] = {
        "strategies": [read_strategy(file)[1] for file in strategies or ()],
        "framing": model_options.get("framing", "standard"),
        "test_every": test_every,
        "intents_only": intents_only,
    }
    for_teacher: dict[str, Any] = {"against": against, "episodes": episodes, "seed": seed}
    for_teacher |= {"variant": variant, "set": changes, **model_options, "framing": None}
    for_teacher |= {"max_requests": max_requests, "max_cost": max_cost, "talk": talk or None}
    if _is_folder(source):
        for flag in (flag for flag, given in for_teacher.items() if given is not None):
            raise CoinsError(f"--{flag.replace('_', '-')} is for a teacher, not for a folder.")
        counts = export_tournament(source, out, entrants=entrants or (), **shared)
    elif entrants:
        raise CoinsError(f"--entrant is for a tournament, and there is no folder {source}.")
    else:
        count = check_int("--episodes", 20 if episodes is None else episodes, 1, MAX_SEEDS)
        opponents = [
            load_policy(spec, **model_options) if parse_spec(spec).kind else spec
            for spec in ",".join(against or ["baselines"]).split(",")
        ]
        counts = export_teacher(
            load_policy(source, **model_options),
            out,
            opponents=opponents,
            seeds=range(seed or 0, (seed or 0) + count),
            max_requests=max_requests,
            max_cost=max_cost,
            config=config_from(variant or "standard", changes, talk),
            **shared,
        )
    if not counts["train"] + counts["test"]:  # a limit stopped it, and has said so
        return
    told = f"{counts['train']:,} training and {counts['test']:,} test rows"
    framing = read_framing(shared["framing"]).name
    console.print(printable(f"Wrote {told} to {out}, under the framing {framing}."))
    if counts["fallbacks"]:
        console.print(f"Fallbacks left out: {counts['fallbacks']:,}.")


def _is_folder(source: str) -> bool:
    """Return whether the source is a folder. A policy's name wins over a folder's."""
    if source.strip().lower() in NAMES:
        return False
    return Path(source).expanduser().exists() or ("/" in source and ":" not in source)
