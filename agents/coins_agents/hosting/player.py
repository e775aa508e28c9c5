"""`coins-player`: enter a prompt or a baseline for one seat of a hosted game."""

from typing import Annotated

import typer

from coins_agents.hosting.protocol import Entry, baseline_named
from coins_agents.llm.strategy import STRATEGY_LIMIT, read_strategy
from coins_env import CoinsError
from coins_env.support import terminal
from coins_env.support.errors import require_extra

DEFAULT_STRATEGY = "neighbour"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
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
    name: Annotated[
        str,
        typer.Option(envvar=["COWORLD_POLICY_NAME", "PLAYER_NAME"], help="A label for the policy."),
    ] = "",
) -> None:
    """Take a seat at a hosted game of Coins, and stay until it ends.

    With neither a prompt nor a baseline, it enters a cooperative prompt.
    """
    entry = _entry(prompt, scripted, name)
    if not url.strip():
        raise CoinsError("Set COWORLD_PLAYER_WS_URL to the address that the host gave you.")
    require_extra("host", "aiohttp")
    import asyncio

    from coins_agents.hosting.visit import visit

    asyncio.run(visit(url.strip(), entry))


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
