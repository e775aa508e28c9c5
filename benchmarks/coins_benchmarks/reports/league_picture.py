"""The picture of a league, as the papers draw it. It needs matplotlib."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from coins_benchmarks.analysis.figures import League
from coins_benchmarks.reports.wording import with_margin
from coins_env.support.files import replacing

_LONGEST_LABEL = 24


def draw_league(league: League, path: Path) -> None:
    """Write a grid of each method's reward per step against each other, with its 95% margin."""
    means = np.array([[cell["mean"] for cell in row.values()] for row in league.values()])
    largest = max(abs(means).max(), 0.1)
    side = 2.4 + 0.8 * len(league)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(means, cmap="RdBu", vmin=-largest, vmax=largest)
    labels = [
        name if len(name) <= _LONGEST_LABEL else f"{name[:11]}…{name[-12:]}" for name in league
    ]
    axes.set_xticks(range(len(league)), labels, rotation=40, ha="right", parse_math=False)
    axes.set_yticks(range(len(league)), labels, parse_math=False)
    axes.set(xlabel="opponent", ylabel="entrant", title="The entrant's reward per step")
    for row, cells in enumerate(league.values()):
        for column, cell in enumerate(cells.values()):
            text = with_margin(cell, 3).replace(" ±", "\n±").replace("-", "−")
            ink = "white" if abs(cell["mean"]) > 0.6 * largest else "black"
            axes.text(column, row, text, ha="center", va="center", color=ink, size=9)
    figure.colorbar(image, shrink=0.7)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
