"""`coins play`, `coins prompt` and `coins framing`."""

import contextlib
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from coins_agents.games import deadline_for, play_beats
from coins_agents.llm.flags import with_model_flags
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.strategy import read_strategy
from coins_agents.loading import load_policy
from coins_agents.specs import FORMS, parse_spec
from coins_agents.terminal import commentary
from coins_agents.terminal.human import Human
from coins_env import CoinsError, Intent, Order, Policy, write_replay
from coins_env.flags import Changes, Talk, Variant, config_from
from coins_env.replays.game import Game
from coins_env.support.files import check_writable
from coins_env.support.observer import Observer, observer, observing
from coins_env.support.terminal import console, error_console

app = typer.Typer()

_FRAMINGS = "How the game is told: standard, neutral, compact, or a file of your own."
_SPECS = f"A built-in name, {FORMS}."


@app.command()
@with_model_flags
def play(
    first: Annotated[
        str, typer.Argument(metavar="A", help=f"Copper's policy. {_SPECS} Or human, for yourself.")
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="Cobalt's policy.")],
    seed: Annotated[int | None, typer.Option(help="Drawn at random if left out.")] = None,
    variant: Variant = "standard",
    changes: Changes = None,
    talk: Talk = False,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="End at the first beat close past 60% of this."),
    ] = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the replay.")] = None,
    transcript: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save every prompt and raw reply, as JSON Lines."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the results.")] = False,
    **model_options: Any,
) -> None:
    """Play one game, and show it beat by beat.

    Ctrl-C ends the game at the last beat's close, and still saves the replay.

    As human, type an intent or its number. Enter repeats the last, and q leaves. The seed and the
    other seat's intents appear when the game is over.
    """
    game = Game(config_from(variant, changes, talk), seed)
    # Under --json, whatever a person is shown or a function prints stays out of the results.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        policies = _load_policies([first, second], transcript=transcript, **model_options)
        deadline = deadline_for(timeout)
        _check_outputs([path for path in (replay, transcript) if path], [first, second])
        if transcript:
            transcript.write_bytes(b"")
        exit_code = _play_and_print(game, policies, deadline, quiet=as_json)
    if not game.beats:
        raise typer.Exit(exit_code)
    record = game.replay([policy.name for policy in policies])
    if replay:
        write_replay(record, replay)
    if as_json:
        print(json.dumps(record["results"]))
    else:
        console.print(commentary.describe_ending(record, left_early=bool(exit_code)))
    for line in (*commentary.model_summaries(record), *commentary.advice_on_fallbacks(record)):
        (error_console if as_json else console).print(line)
    raise typer.Exit(exit_code)


def _load_policies(specs: Sequence[str], **options: Any) -> list[Policy]:
    """Return the policy for each spec, of which one may be "human"."""
    people = [str(parse_spec(spec)) == Human.name for spec in specs]
    if all(people):
        raise CoinsError("Only one seat can be human: at one terminal, intents are no secret.")
    return [
        Human() if person else load_policy(spec, **options)
        for spec, person in zip(specs, people, strict=True)
    ]


def _check_outputs(paths: Sequence[Path], specs: Sequence[str]) -> None:
    """Refuse output paths that are equal, cannot be written, or hold one of the policies."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise CoinsError("--replay and --transcript need a file each.")
    inputs = {spec.file.resolve() for spec in map(parse_spec, specs) if spec.file}
    for path in paths:
        check_writable(path)
        if path.resolve() in inputs:
            raise CoinsError(f"{path} holds one of the policies: write to another file.")


def _play_and_print(game: Game, policies: Sequence[Policy], deadline: float, quiet: bool) -> int:
    """Play the game, print each beat, and return an exit code: not 0 if the user left early."""
    # A person in a seat is told nothing of the other's orders until the end, not even a fallback.
    secret = any(isinstance(policy, Human) for policy in policies)
    held_back: list[Text] = []
    show: Callable[[Text], None] = held_back.append if secret or quiet else console.print
    exit_code = 0
    names = [policy.name for policy in policies]
    try:
        show(commentary.heading(game, names))
        with observing(Observer() if secret else observer()):
            for orders in play_beats(game, policies, deadline):
                show(commentary.describe_beat(game, [each[0] for each in orders]))
    except (EOFError, KeyboardInterrupt) as reason:
        exit_code = 1 if isinstance(reason, EOFError) else 130
        game.stop("deadline")
    except CoinsError:  # such as a key that expires: the beats already shown need their account
        game.stop("deadline")
        for line in commentary.model_summaries(game.replay(names)):
            error_console.print(line)
        raise
    if secret and game.beats and not quiet:
        console.print("", *held_back, sep="\n")
    return exit_code


@app.command()
def prompt(
    strategy: Annotated[
        str, typer.Argument(metavar="FILE", help="A strategy file, or a built-in one's name.")
    ],
    framing: Annotated[str, typer.Option(metavar="NAME|FILE", help=_FRAMINGS)] = "standard",
    variant: Variant = "standard",
    changes: Changes = None,
    talk: Talk = False,
) -> None:
    """Print what a model would get, with this strategy, in a sample position."""
    _, text = read_strategy(strategy.removeprefix("llm:"))
    game = Game(config_from(variant, changes, talk), seed=7)
    for _ in range(min(3, game.config.min_beats - 1)):
        own = Order(Intent.TAKE_MINE, say="Please keep to your colour.", notes="Keeping the peace.")
        game.play([own, Order(Intent.TAKE_ANY, say="Of course.")])
    wording = read_framing(framing)
    wording.warn_if_given_away(text)
    system, user = wording.prompt(game.view(0).to_json(), text)
    print(f"--- system ---\n{system}\n--- user ---\n{user}")


@app.command()
def framing(name: Annotated[str, typer.Argument(metavar="NAME|FILE", help=_FRAMINGS)]) -> None:
    """Print a framing's file, to copy and edit. One of your own is checked first."""
    print(read_framing(name).source, end="")
