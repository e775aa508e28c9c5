"""`coins-player`: field a prompt, a baseline or any policy in one seat of a hosted game."""

from typing import Annotated, Any

import typer

from coins_agents.games import play
from coins_agents.hosting.protocol import STAND_IN, Entry, baseline_named
from coins_agents.hosting.remote_policy import RemotePolicy
from coins_agents.llm.flags import with_model_flags
from coins_agents.llm.text.strategy import STRATEGY_LIMIT, read_strategy
from coins_agents.loading import load_policy
from coins_agents.specs import FORMS, parse_spec
from coins_env import CoinsError, Policy
from coins_env.support import terminal
from coins_env.support.errors import require_extra

DEFAULT_STRATEGY = "neighbour"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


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

    With no prompt, baseline or policy, it enters a cooperative prompt.
    """
    if policy.strip():
        own = _warmed_up(policy, model_options)
        entry = Entry.of("", "", name.strip() or own.name, external=True)
        remote = RemotePolicy(own, seed)
    elif model_options:
        raise CoinsError(
            "A model's flags need --policy llm:FILE. A --prompt uses the host's model."
        )
    else:
        entry, remote = _entry(prompt, scripted, name), None
    if not url.strip():
        raise CoinsError("Set COWORLD_PLAYER_WS_URL to the address that the host gave you.")
    require_extra("host", "aiohttp")
    import asyncio

    from coins_agents.hosting.client import Client

    asyncio.run(Client(url.strip(), entry, remote).play())


def _warmed_up(spec: str, model_options: dict[str, Any]) -> Policy:
    """A first decision may have to compile the engine, which takes longer than a host waits."""
    policy = load_policy(spec, **model_options)
    costs_or_counts = parse_spec(spec).kind in ("llm", "py")  # these get no beat but the game's
    play(STAND_IN if costs_or_counts else policy, STAND_IN, min_beats=1, max_beats=1)
    return policy


def _entry(prompt: str, scripted: str, label: str) -> Entry:
    if scripted.strip():
        return Entry.of("", baseline_named(scripted), label)
    if (length := len(prompt.strip())) > STRATEGY_LIMIT:
        terminal.error_console.print(
            f"The prompt has {length} characters: only the first {STRATEGY_LIMIT} are played."
        )
    return Entry.of(prompt.strip() or read_strategy(DEFAULT_STRATEGY)[1], "", label)


def main() -> None:
    terminal.run(app)
