"""The subcommands that judge policies."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from coins_agents.llm.flags import with_model_flags
from coins_agents.llm.spending.budget import Budget
from coins_benchmarks.cli import export as export_commands
from coins_benchmarks.cli import league as league_commands
from coins_benchmarks.cli import review as review_commands
from coins_benchmarks.cli import tables
from coins_benchmarks.cli.flags import Adjusted, Episodes, MaxCost, MaxRequests, RepairOutages, Seed
from coins_benchmarks.study.entrants import PANELS
from coins_benchmarks.study.settings import StudySettings, load_spec, read_study_file
from coins_benchmarks.workflows.best_response import CLONE_REQUESTS
from coins_benchmarks.workflows.decisions import write_decisions
from coins_benchmarks.workflows.dilemma import check_dilemma
from coins_benchmarks.workflows.profile import profile_policy
from coins_benchmarks.workflows.studies import open_folder
from coins_benchmarks.workflows.tournament import BUILT_IN_FIELD, hold_tournament
from coins_env import CoinsError, write_replay
from coins_env.config import VARIANTS
from coins_env.flags import Changes, Talk, Variant, changed_fields, config_from
from coins_env.support.files import check_writable, write_text
from coins_env.support.terminal import console, error_console
from coins_env.support.text import counted, printable

app = typer.Typer()
app.add_typer(review_commands.app)
app.add_typer(export_commands.app)
app.add_typer(league_commands.app)


@app.command()
@with_model_flags
def tournament(
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="A new folder, or one to continue. Its report is made anew."
        ),
    ],
    policies: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[POLICY]...", help="Or one TOML file.", show_default=", ".join(BUILT_IN_FIELD)
        ),
    ] = None,
    episodes: Episodes = None,
    seed: Annotated[int | None, typer.Option(help="The first seed.", show_default="0")] = None,
    variant: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(VARIANTS)}.", show_default="standard")
    ] = None,
    changes: Changes = None,
    talk: Talk = False,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POLICY",
            help=f"Play only these: {' or '.join(PANELS)}, or policies. Repeat it, or use commas.",
        ),
    ] = None,
    adjusted: Adjusted = None,
    max_requests: MaxRequests = None,
    max_cost: MaxCost = None,
    repair_outages: RepairOutages = False,
    ray: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Play the games that need no model on this Ray cluster."
        ),
    ] = None,
    **model_options: Any,
) -> None:
    """Rank policies by mean score, with intervals, and write a report.

    It takes up to 200 policies. baselines and panel-v1 stand for their members, and a weights
    file's path may have wildcards. Games times max_beats may be up to 100 million, and the default
    number of seeds shrinks to fit.

    With --ray, each node needs this package, and your own modules are sent along. Games with a
    model stay on this machine, with the keys and the files.
    """
    specs = policies or list(BUILT_IN_FIELD)
    if not any(spec.lower().endswith(".toml") for spec in specs):
        settings = StudySettings([load_spec(spec, model_options) for spec in specs])
    elif len(specs) == 1:
        settings = read_study_file(specs[0], model_options)
    else:
        raise CoinsError("Give either one TOML file or a list of policies.")
    panel = [load_spec(spec, model_options) for text in against or () for spec in text.split(",")]
    fields = changed_fields(changes) | ({"talk": True} if talk else {})
    given = StudySettings(None, panel or None, episodes, seed, adjusted, variant, fields=fields)
    budget = Budget(max_requests, max_cost)
    summary = hold_tournament(settings.overridden_by(given), out, budget, repair_outages, ray)
    if summary:
        tables.show_tournament(summary)
        console.print(f"\nThe report is {out / 'report.html'}")


@app.command()
def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A tournament's folder.")],
    first: Annotated[str, typer.Argument(metavar="A", help="The name in seat 0.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The name in seat 1.")],
    seed: Annotated[int, typer.Option(help="The game's seed.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the replay.")
    ] = None,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save its prompts and raw replies.")
    ] = None,
) -> None:
    """Save the replay or the transcript of one of a tournament's games."""
    if not out and not transcript:
        raise CoinsError("Give --out FILE for the replay, --transcript FILE, or both.")
    game = open_folder(folder).game(first, second, seed)
    if transcript:
        lines = game.transcript()
        if not lines:
            raise CoinsError("No model was asked in this game, so it has no transcript.")
        check_writable(out or transcript)
        write_text(transcript, "".join(f"{json.dumps(line)}\n" for line in lines))
        console.print(f"Wrote {transcript}")
        if lost := sum(line["user"] is None for line in lines):
            error_console.print(
                f"{lost} of its {len(lines)} lines have no prompt or reply: version 0.1.0 kept "
                f"none, or {game.replies} has lost them."
            )
    if out:
        write_replay(game.replay(), out)
        console.print(f"Wrote {out}")


@app.command()
def decisions(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A tournament or a profile.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    everyone: Annotated[
        bool, typer.Option("--everyone", help="Include the players that ask no model.")
    ] = False,
) -> None:
    """Write a table with a row for each decision of a model in a study."""
    rows = write_decisions(folder, out, everyone)
    console.print(printable(f"Wrote {counted(rows, 'decision')} to {out}"))


@app.command()
@with_model_flags
def profile(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="As for coins play.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Its folder.", show_default="one under runs/")
    ] = None,
    episodes: Episodes = None,
    seed: Seed = 0,
    variant: Variant = "standard",
    changes: Changes = None,
    talk: Talk = False,
    best_response: Annotated[
        bool, typer.Option("--best-response", help="Also find out how to beat it.")
    ] = False,
    clone_requests: Annotated[
        int, typer.Option(metavar="N", help="The most that --best-response may ask of a model.")
    ] = CLONE_REQUESTS,
    adjusted: Adjusted = None,
    max_requests: MaxRequests = None,
    max_cost: MaxCost = None,
    repair_outages: RepairOutages = False,
    **model_options: Any,
) -> None:
    """Show how a policy behaves: does it steal first, retaliate, forgive, turn at the end?

    --best-response does not take --talk. --max-requests and --max-cost hold for the whole run, the
    clone's requests included.
    """
    figures = profile_policy(
        load_spec(policy, model_options),
        out=out,
        episodes=episodes,
        seed=seed,
        best_response=best_response,
        clone_requests=clone_requests,
        adjusted=adjusted,
        max_requests=max_requests,
        max_cost=max_cost,
        repair_outages=repair_outages,
        config=config_from(variant, changes, talk),
    )
    if figures:
        tables.show_profile(figures)
        console.print(f"\nThe page is {Path(figures['folder'], 'profile.html')}")
        response = figures["best_response"]
        if response and response["clone"]:
            console.print(
                f"The clone is sampled:{Path(figures['folder'], response['clone']['file'])}"
            )


@app.command()
def dilemma(
    variant: Variant = "standard",
    changes: Changes = None,
    episodes: Annotated[int, typer.Option(help="How many seeds.")] = 5000,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the figures.")] = False,
) -> None:
    """Measure a config's four payoffs, and say whether it is a prisoner's dilemma.

    The verdict is yes if each of T > R, R > P, P > S and 2R > T + S is resolved. It is no if one is
    resolved the other way after Holm's correction, or is a tie on each of 300 seeds or more.
    Otherwise it is unresolved.
    """
    figures = check_dilemma(episodes=episodes, seed=seed, config=config_from(variant, changes))
    if as_json:
        print(json.dumps(figures))
    else:
        tables.show_dilemma(figures)
