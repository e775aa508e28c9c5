"""`coins serve`."""

from typing import Annotated, Any

import typer

from coins_agents.llm.flags import with_model_flags
from coins_env.config import VARIANTS
from coins_env.support.errors import require_extra

app = typer.Typer()


def _place(variable: str, meaning: str) -> Any:
    return typer.Option(envvar=variable, metavar="FILE|URI", help=meaning)


@app.command()
@with_model_flags
def serve(
    config: Annotated[
        str | None, _place("COGAME_CONFIG_URI", "JSON. With no tokens, two are made and shown.")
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
        str | None, _place("COGAME_RESULTS_URI", "Where the results go; else under runs/.")
    ] = None,
    replay: Annotated[
        str | None, _place("COGAME_SAVE_REPLAY_URI", "Where the replay goes; else under runs/.")
    ] = None,
    load_replay: Annotated[
        str | None, _place("COGAME_LOAD_REPLAY_URI", "Show this replay, and host no game.")
    ] = None,
    **model_options: Any,
) -> None:
    """Host one game for two remote players, and show it live to spectators."""
    require_extra("host", "aiohttp")
    import asyncio

    from coins_agents.hosting.launch import launch_game, launch_replay
    from coins_agents.hosting.logs import public_log

    overrides = {"seed": seed, "variant": variant, "player_protocol": player_protocol}
    with public_log():
        if load_replay:
            asyncio.run(launch_replay(host, port, load_replay))
        elif not asyncio.run(
            launch_game(host, port, config, overrides, replay, results, model_options)
        ):
            raise typer.Exit(1)
