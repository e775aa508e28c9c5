"""`coins serve`. What needs aiohttp, which is an extra, is imported only when the command runs."""

import asyncio
import contextlib
import os
import secrets
import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coins_agents.hosting.config import MAX_CONFIG_BYTES, HostConfig, HostLimits
from coins_agents.hosting.logs import public_log
from coins_agents.hosting.model import choose_model
from coins_agents.llm.flags import with_model_flags
from coins_env import CoinsError
from coins_env.config import VARIANTS
from coins_env.replays import replay_file
from coins_env.support.errors import require_extra
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable

if TYPE_CHECKING:
    from yarl import URL

_EXAMPLES = ("PLAYER_SCRIPTED=tit-for-tat", "PLAYER_SCRIPTED=greedy")

app = typer.Typer()


def _file_flag(variable: str, meaning: str) -> Any:
    """Return a flag that names a file by path or URI, and that `variable` can also set."""
    return typer.Option(envvar=variable, metavar="FILE|URI", help=meaning)


@app.command()
@with_model_flags
def serve(
    config: Annotated[
        str | None, _file_flag("COGAME_CONFIG_URI", "JSON. With no tokens, two are made and shown.")
    ] = None,
    host: Annotated[
        str, typer.Option(envvar="COGAME_HOST", metavar="ADDRESS", help="Where to listen.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(envvar="COGAME_PORT", min=0, max=65535, metavar="N", help="0 for any free."),
    ] = 8080,
    seed: Annotated[int | None, typer.Option(help="In place of the config's.")] = None,
    variant: Annotated[
        str | None, typer.Option(help=f"In place of the config's: {', '.join(VARIANTS)}.")
    ] = None,
    player_protocol: Annotated[
        str | None,
        typer.Option(
            envvar="COINS_PLAYER_PROTOCOL",
            metavar="NAME",
            help="What `welcome` says: coins.player.v1, the default, or coins.player.v2.",
        ),
    ] = None,
    results: Annotated[
        str | None, _file_flag("COGAME_RESULTS_URI", "Where the results go; else under runs/.")
    ] = None,
    replay: Annotated[
        str | None, _file_flag("COGAME_SAVE_REPLAY_URI", "Where the replay goes; else under runs/.")
    ] = None,
    load_replay: Annotated[
        str | None, _file_flag("COGAME_LOAD_REPLAY_URI", "Show this replay, and host no game.")
    ] = None,
    **model_options: Any,
) -> None:
    """Host one game for two remote players, and show it live to spectators.

    Each file is a path, a file:// URI or an HTTP URL. Uploads use PUT, unless COGAME_RESULTS_METHOD
    or COGAME_SAVE_REPLAY_METHOD is POST. The results are written last. A file that cannot be
    delivered is kept in runs/.

    It exits with 0 if both files were delivered, however the game ended. It exits with 1 if one was
    not, or if it could not listen, and with 2 for a bad config, flag or replay.

    After SIGTERM or Ctrl-C it falls back rather than wait for a decision, writes both files and
    exits. While it is still starting, it writes nothing.
    """
    require_extra("host", "aiohttp")
    from coins_agents.hosting.server import Listener, host_game, host_replay, stop_signal
    from coins_agents.hosting.storage import HostFile, OutputFiles, locate

    limits = HostLimits()

    def destination(what: str, where: str | None, method_variable: str) -> HostFile | None:
        """Return the file that an output flag names, or None if the flag was not given."""
        method = os.environ.get(method_variable) or "PUT"
        return locate(what, where, limits, method) if where else None

    async def serve_replay(where: str) -> None:
        """Read the replay at `where`, check it, and show it until the host is stopped."""
        with _exit_2_on_bad_input():
            file = locate("replay", where, limits)
            loaded = replay_file.parse_replay(await file.read(replay_file.MAX_BYTES), str(file))
            replay_file.verify_replay(loaded)  # so whatever is drawn is whole, and true
        listener = Listener(host, port, lambda url: console.print(f"Watch at {url}/client/replay"))
        await host_replay(listener, loaded, limits, stop_signal())

    async def serve_game() -> bool:
        """Read the config and host its game. Return whether the game's files were delivered."""
        with _exit_2_on_bad_input():
            text = await locate("config", config, limits).read(MAX_CONFIG_BYTES) if config else "{}"
            parsed = HostConfig.parse(
                text, seed=seed, variant=variant, player_protocol=player_protocol
            )
            made_tokens = [] if parsed.tokens else _make_tokens()
            parsed = parsed.model_copy(update={"tokens": parsed.tokens or made_tokens})
            model = choose_model(parsed, model_options)
            replay_to = destination("replay", replay, "COGAME_SAVE_REPLAY_METHOD")
            results_to = destination("results", results, "COGAME_RESULTS_METHOD")
            outputs = OutputFiles(replay_to, results_to, limits)
        listener = Listener(host, port, partial(_print_invitation, made_tokens))
        return await host_game(listener, parsed, model, outputs, limits, stop_signal())

    with public_log(sys.stderr):
        if load_replay:
            asyncio.run(serve_replay(load_replay))
        elif not asyncio.run(serve_game()):
            raise typer.Exit(1)


@contextlib.contextmanager
def _exit_2_on_bad_input() -> Iterator[None]:
    """Turn a CoinsError into one line and exit code 2, which tells the platform it is no crash."""
    try:
        yield
    except CoinsError as error:
        error_console.print(f"Error: {printable(str(error))}", style="red")
        raise typer.Exit(2) from None


def _make_tokens() -> list[str]:
    """Return a new token for each seat. On the platform, which would publish them, refuse."""
    if os.environ.get("COGAME_CONFIG_URI"):
        raise CoinsError("The config has no tokens: give two, one for each slot.")
    return [secrets.token_urlsafe(16) for _ in range(2)]


def _print_invitation(made_tokens: Sequence[str], address: "URL") -> None:
    """Print where to watch the game and, if the host made the tokens itself, how to join it."""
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
