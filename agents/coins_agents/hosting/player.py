"""`coins-player`: field a prompt, a baseline or any policy in one seat of a hosted game."""

import asyncio
import re
from typing import Annotated, Any

import typer

from coins_agents.games import play
from coins_agents.hosting.model import platform_model_for_player
from coins_agents.hosting.protocol import STAND_IN, SeatEntry, baseline_named
from coins_agents.llm.flags import with_model_flags
from coins_agents.llm.text.strategy import STRATEGY_LIMIT, read_strategy
from coins_agents.loading import load_policy
from coins_agents.specs import FORMS, parse_spec
from coins_env import CoinsError, Policy
from coins_env.support import terminal
from coins_env.support.errors import require_extra
from coins_env.support.text import printable

DEFAULT_STRATEGY = "neighbour"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")


@app.command()
@with_model_flags
def player(
    url: Annotated[
        str,
        typer.Option(envvar="COWORLD_PLAYER_WS_URL", help="ws://HOST:PORT/player?slot=N&token=T"),
    ] = "",
    prompt: Annotated[
        str, typer.Option(envvar="PLAYER_PROMPT", help="A strategy, for the host's model to play.")
    ] = "",
    scripted: Annotated[
        str,
        typer.Option(
            envvar="PLAYER_SCRIPTED",
            help="honest, greedy, reciprocator or tit-for-tat. It wins over a prompt.",
        ),
    ] = "",
    policy: Annotated[
        str,
        typer.Option(
            envvar="PLAYER_POLICY",
            metavar="SPEC",
            help=f"Decide here, by a built-in name, {FORMS}. It wins over both of the above.",
        ),
    ] = "",
    seed: Annotated[
        int | None,
        typer.Option(envvar="PLAYER_SEED", help="For that policy's own luck. Random if left out."),
    ] = None,
    name: Annotated[
        str,
        typer.Option(envvar=["COWORLD_POLICY_NAME", "PLAYER_NAME"], help="A label for the policy."),
    ] = "",
    **model_options: Any,
) -> None:
    """Take a seat at a hosted game of Coins, and stay until it ends.

    With no prompt, baseline or policy, it enters the strategy neighbour. A policy that misses its
    time limit is next asked about the latest beat. It keeps its memory, and loses its notes.

    It tries for 30 seconds to reach the host, at first and after a drop. It exits with 0 when the
    host ends the episode. It exits with 1 if it is refused, if it gives up, or if its policy raises
    an error.
    """
    own_policy = None
    if policy.strip():
        own_policy = _load_and_warm_up(policy, url, model_options)
        entry = SeatEntry.tidied(label=name.strip() or own_policy.name, external=True)
    elif model_options:
        raise CoinsError(
            "A model's flags need --policy llm:FILE. A --prompt uses the host's model."
        )
    else:
        entry = _entry_for_host(prompt, scripted, name)
    if not url.strip():
        raise CoinsError("Set COWORLD_PLAYER_WS_URL to the address that the host gave you.")
    require_extra("host", "aiohttp")
    from coins_agents.hosting.client import HostClient, PolicyRunner

    runner = None if own_policy is None else PolicyRunner(own_policy, seed)
    asyncio.run(HostClient(url.strip(), entry, runner, _print_frame).play())


def _load_and_warm_up(spec: str, url: str, model_options: dict[str, Any]) -> Policy:
    """Load a policy, and play a beat so that no compiling delays its first real decision.

    A prompt costs money and a user's function may count its calls, so a script plays for those.
    """
    kind, target = parse_spec(spec)
    model = platform_model_for_player(model_options) if kind == "llm" else None
    policy: Policy
    if model:
        name, strategy = read_strategy(target)
        policy = model.make_policy(strategy, slot=1 if re.search(r"[?&]slot=1\b", url) else 0)
        policy.name = name
    else:
        policy = load_policy(spec, **model_options)
    play(STAND_IN if kind in ("llm", "py") else policy, STAND_IN, min_beats=1, max_beats=1)
    return policy


def _entry_for_host(prompt: str, scripted: str, label: str) -> SeatEntry:
    """Return an entry for the host to play: the baseline, else the prompt, else a default one."""
    if scripted.strip():
        return SeatEntry.tidied(scripted=baseline_named(scripted), label=label)
    prompt = prompt.strip()
    if len(prompt) > STRATEGY_LIMIT:
        terminal.error_console.print(
            f"The prompt has {len(prompt)} characters: only the first {STRATEGY_LIMIT} are played."
        )
    return SeatEntry.tidied(prompt or read_strategy(DEFAULT_STRATEGY)[1], label=label)


def _print_frame(frame: Any) -> None:
    """Print a line about a frame from the host, if it is of a kind that a person cares about."""
    match frame:
        case {"type": "welcome", "alias": alias, "opponent": opponent}:
            line = f"Seated as {alias}, against {opponent}."
        case {"beatLog": [*_, {"beat": beat, "you": {"intent": intent}, "score": [mine, theirs]}]}:
            line = f"Beat {beat}: played {intent}. You have {mine}, they have {theirs}."
        case {"type": "rejected"}:
            line = f"The host rejected a frame: {frame.get('error', 'it gave no reason')}"
        case {"error": str(error)} if error:
            line = f"The host reports an error: {error}"
        case {
            "type": "final",
            "names": [first, second],
            "scores": [int() | float() as first_score, int() | float() as second_score],
            "reason": reason,
        }:
            line = f"Over ({reason}): {first} {first_score:.0f}, {second} {second_score:.0f}."
        case {"type": "final"}:
            line = f"Over ({frame.get('reason', 'no reason given')}), with no scores."
        case _:
            return
    terminal.console.print(printable(line[:500]))


def main() -> None:
    """Run the `coins-player` command."""
    terminal.run(app)
