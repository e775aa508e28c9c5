"""From what `coins serve` was given to a running host."""

import contextlib
import os
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import typer
from yarl import URL

from coins_agents.hosting import settings as config_file
from coins_agents.hosting.delivery import Delivery
from coins_agents.hosting.model import choose_model
from coins_agents.hosting.places import Place, place_of
from coins_agents.hosting.server import Listener, host_game, host_replay, stop_signal
from coins_agents.hosting.settings import Settings
from coins_env import CoinsError
from coins_env.replays import replay_file
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable

_EXAMPLES = ("PLAYER_SCRIPTED=tit-for-tat", "PLAYER_SCRIPTED=greedy")


async def launch_game(
    host: str,
    port: int,
    config: str | None,
    overrides: Mapping[str, Any],
    replay: str | None,
    results: str | None,
    model_flags: Mapping[str, Any],
) -> bool:
    """Whether the game's files were delivered."""
    made_tokens: list[str] = []
    with _exit_2_if_bad():
        text = await place_of("config", config).read(config_file.MOST_BYTES) if config else "{}"
        settings = Settings.parse(text, **overrides)
        if not settings.tokens:
            if os.environ.get("COGAME_CONFIG_URI"):  # the platform publishes all that is printed
                raise CoinsError("The config has no tokens: give two, one for each slot.")
            made_tokens = [secrets.token_urlsafe(16) for _ in range(2)]
            settings = settings.model_copy(update={"tokens": made_tokens})
        model = choose_model(settings, model_flags)
        delivery = Delivery(
            _target("replay", replay, "COGAME_SAVE_REPLAY_METHOD"),
            _target("results", results, "COGAME_RESULTS_METHOD"),
        )
    listener = Listener(host, port, partial(_print_invitation, made_tokens))
    return await host_game(listener, settings, model, delivery, stop_signal())


async def launch_replay(host: str, port: int, where: str) -> None:
    with _exit_2_if_bad():
        place = place_of("replay", where)
        replay = replay_file.parse_replay(await place.read(replay_file.MAX_BYTES), str(place))
        replay_file.verify_replay(replay)  # so whatever is drawn is whole, and true
    listener = Listener(
        host, port, lambda address: console.print(f"Watch at {address}/client/replay")
    )
    await host_replay(listener, replay, stop_signal())


@contextlib.contextmanager
def _exit_2_if_bad() -> Iterator[None]:
    """The platform tells a bad config from a crash by the exit code."""
    try:
        yield
    except CoinsError as error:
        error_console.print(f"Error: {printable(str(error))}", style="red")
        raise typer.Exit(2) from None


def _target(what: str, where: str | None, method_variable: str) -> Place | None:
    return place_of(what, where, os.environ.get(method_variable) or "PUT") if where else None


def _print_invitation(made_tokens: Sequence[str], address: URL) -> None:
    """Tokens that came in a config are never shown: their owner has them."""
    console.print(f"Watch at {address}/client/global")
    if not made_tokens:
        return
    console.print("Join from two other terminals:\n")
    for slot, (token, policy) in enumerate(zip(made_tokens, _EXAMPLES, strict=True)):
        url = address.with_scheme("ws").with_path("/player").with_query(slot=slot, token=token)
        console.print(f"  COWORLD_PLAYER_WS_URL={shlex.quote(str(url))} {policy} coins-player")
    console.print(
        "\nIn place of PLAYER_SCRIPTED, set PLAYER_POLICY=champion or any other policy spec,\n"
        "or PLAYER_PROMPT='your strategy' for this host's model to play.\n"
    )
