"""The subcommands that need only a replay."""

from pathlib import Path
from typing import Annotated

import typer

from coins_env.replays.replay_file import read_replay, verify_replay
from coins_env.support import files
from coins_env.support.errors import CoinsError
from coins_env.support.terminal import console
from coins_env.support.text import printable

app = typer.Typer()

ReplayFile = Annotated[Path, typer.Argument(metavar="REPLAY", help="A coins.replay.v1 file.")]


@app.command()
def verify(file: ReplayFile) -> None:
    """Play a replay's orders again, and name the first tick that differs.

    It cannot vouch for what the rules do not decide: names, says, notes, sources, latencies and the
    variant's label. Fields, kinds of event and sources that it does not know are ignored.
    """
    replay = read_replay(file)
    verify_replay(replay)
    console.print(f"OK: all {replay['ticksPlayed']} ticks follow from the seed and the orders.")


@app.command()
def watch(
    file: ReplayFile,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .html or .gif file. By default, REPLAY's name with .html."
        ),
    ] = None,
) -> None:
    """Make a replay into one self-contained web page, or into a GIF."""
    from coins_env.drawing import gif, page  # Pillow and Jinja load slowly

    replay = read_replay(file)
    out = (out or file.with_suffix(".html")).expanduser()
    files.check_writable(out)
    if out.exists() and out.samefile(file.expanduser()):
        raise CoinsError(f"{out} is the replay itself: choose another file with --out.")
    kind = out.suffix.lower()
    if kind not in (".html", ".htm", ".gif"):
        raise CoinsError(f"Cannot write {out}: its name must end in .html or .gif.")
    if kind == ".gif":
        gif.check_length(replay)
    verify_replay(replay)  # so whatever is drawn is whole, and true
    if kind == ".gif":
        gif.write_gif(replay, out)
    else:
        files.write_text(out, page.replay_page({file.stem: replay}))
    console.print(f"Wrote {printable(str(out))}. Open {out.resolve().as_uri()}")
