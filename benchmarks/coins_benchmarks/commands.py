"""The subcommands that judge policies."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from coins_agents.llm.flags import with_model_flags
from coins_benchmarks.dilemma import check_dilemma
from coins_benchmarks.profile.run import profile_policy
from coins_benchmarks.reports import terminal
from coins_benchmarks.tournament.entrants import PANELS
from coins_benchmarks.tournament.folder import tournament_replay
from coins_benchmarks.tournament.plan import DEFAULT_EPISODES, DEFAULT_PAID_EPISODES
from coins_benchmarks.tournament.run import BUILT_IN_FIELD, run_tournament
from coins_benchmarks.tournament.toml_file import load_spec, read_tournament
from coins_env import CoinsError, write_replay
from coins_env.config import VARIANTS
from coins_env.support.terminal import Changes, Variant, changed_fields, config_from, console

app = typer.Typer()

_EPISODES = f"{DEFAULT_EPISODES}, or {DEFAULT_PAID_EPISODES} with a model"
Episodes = Annotated[
    int | None, typer.Option(help="Seeds for each ordered pairing.", show_default=_EPISODES)
]
Seed = Annotated[int, typer.Option(help="The first seed; the rest count up from it.")]
MaxRequests = Annotated[
    int | None, typer.Option(metavar="N", help="Make at most this many model requests, then stop.")
]


@app.command()
@with_model_flags
def tournament(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or one to continue.")],
    policies: Annotated[
        list[str] | None,
        typer.Argument(metavar="[POLICY]...", help="Or one TOML file. Default: the built-in ones."),
    ] = None,
    episodes: Episodes = None,
    seed: Annotated[int | None, typer.Option(help="The first seed.", show_default="0")] = None,
    variant: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(VARIANTS)}.", show_default="standard")
    ] = None,
    changes: Changes = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POLICY",
            help=f"Play only these: {' or '.join(PANELS)}, or policies. Repeat it, or use commas.",
        ),
    ] = None,
    max_requests: MaxRequests = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Play on this Ray cluster.")
    ] = None,
    **model_options: Any,
) -> None:
    """Rank policies by mean score, with intervals, and write a report."""
    specs = policies or list(BUILT_IN_FIELD)
    if not any(spec.lower().endswith(".toml") for spec in specs):
        chosen = {"policies": [load_spec(spec, model_options) for spec in specs]}
    elif len(specs) == 1:
        chosen = read_tournament(specs[0], model_options)
    else:
        raise CoinsError("Give either one TOML file or a list of policies.")
    panel = [load_spec(spec, model_options) for text in against or () for spec in text.split(",")]
    flags = {"episodes": episodes, "seed": seed, "variant": variant, "against": panel or None}
    given = {name: value for name, value in flags.items() if value is not None}
    arguments: dict[str, Any] = chosen | given | changed_fields(changes)
    if summary := run_tournament(out=out, max_requests=max_requests, ray=ray, **arguments):
        terminal.show_tournament(summary)
        console.print(f"\nThe report is {out / 'report.html'}")


@app.command()
def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A tournament's folder.")],
    first: Annotated[str, typer.Argument(metavar="A", help="The name in seat 0.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The name in seat 1.")],
    seed: Annotated[int, typer.Option(help="The game's seed.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the replay.")],
) -> None:
    """Save the replay of one of a tournament's games."""
    write_replay(tournament_replay(folder, first, second, seed), out)
    console.print(f"Wrote {out}")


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
    best_response: Annotated[
        bool, typer.Option("--best-response", help="Also train a PPO learner against it.")
    ] = False,
    max_requests: MaxRequests = None,
    **model_options: Any,
) -> None:
    """Show how a policy behaves: does it steal first, retaliate, forgive, turn at the end?"""
    figures = profile_policy(
        load_spec(policy, model_options),
        out=out,
        episodes=episodes,
        seed=seed,
        best_response=best_response,
        max_requests=max_requests,
        config=config_from(variant, changes),
    )
    if figures:
        terminal.show_profile(figures)
        console.print(f"\nThe page is {Path(figures['folder'], 'profile.html')}")


@app.command()
def dilemma(
    variant: Variant = "standard",
    changes: Changes = None,
    episodes: Annotated[int, typer.Option(help="How many seeds.")] = 5000,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the figures.")] = False,
) -> None:
    """Measure a config's four payoffs, and say whether it is a prisoner's dilemma."""
    figures = check_dilemma(episodes=episodes, seed=seed, config=config_from(variant, changes))
    if as_json:
        print(json.dumps(figures))
    else:
        terminal.show_dilemma(figures)
