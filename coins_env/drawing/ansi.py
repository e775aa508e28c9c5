"""The room in a terminal. It is plain ASCII, and brackets tell the cogs apart without colour."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.text import Text

from coins_env.arena import ALIASES, PAINT, SIDE
from coins_env.support.text import printable

_COGS = ("({})", "[{}]")
_COINS = (" o ", " # ")
_FACINGS = "^>v<?"  # so -1, a facing that the reader may not know, is "?"


def draw(frame: Mapping[str, Any], names: Sequence[str], beats_played: int) -> Text:
    """Return a replay's frame as a text map, with each seat's symbols and score beside it."""
    coins = frame["k"]
    cells = {
        (x, y): (_COINS[colour], PAINT[colour])
        for x, y, colour in zip(coins[::3], coins[1::3], coins[2::3], strict=True)
    }
    margin = [Text(f"After beat {beats_played}" if beats_played else "Before beat 1")]
    for seat, (alias, name) in enumerate(zip(ALIASES, names, strict=True)):
        x, y, facing = frame["c"][3 * seat : 3 * seat + 3]
        cells[x, y] = cog = (_COGS[seat].format(_FACINGS[facing]), f"bold {PAINT[seat]}")
        title = alias if name == alias else f"{alias} ({printable(name)})"
        coin = (_COINS[seat], PAINT[seat])
        margin += [
            Text(),
            Text.assemble(cog, " ", (title, PAINT[seat])),
            Text.assemble(coin, f" score {frame['sc'][seat]}, thefts {frame['th'][seat]}"),
        ]
    edge = Text("+" + "---" * SIDE + "+", "dim")
    wall = ("|", "dim")
    rows = [
        Text.assemble(
            wall, *(cells.get((x, y), (" . ", "dim")) for x in range(1, SIDE + 1)), wall, "  ", note
        )
        for y, note in enumerate(margin, 1)
    ]
    for row in rows:
        row.rstrip()
    return Text("\n").join([edge, *rows, edge])
