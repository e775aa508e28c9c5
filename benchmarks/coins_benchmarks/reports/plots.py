"""The reports' plots, each as an SVG image in a data URL, where no name can become markup."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coins_benchmarks.statistics import replicator
from coins_benchmarks.statistics.summary import Figures
from coins_benchmarks.tournament.games import Games
from coins_env import Intent

Arguments = ParamSpec("Arguments")

# Stacked from the bottom: warm for the intents that allow theft, cool for the rest.
INTENT_COLOURS = {
    Intent.TAKE_THEIRS: "#9c2b16",
    Intent.TAKE_ANY: "#f09a58",
    Intent.GUARD: "#2f66a8",
    Intent.TAKE_MINE: "#a9cbea",
    Intent.HOLD: "#e4e7ec",
}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "coins",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#98a2b3",
}
_FEWEST_GAMES = 0.05  # late beats that fewer of the games reach are left off


def _as_url(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def url(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # only measured here, not drawn
            svg = io.BytesIO()
            draw(*args, **kwargs).savefig(svg, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return url


@_as_url
def intents_by_beat(faced: Sequence[Games]) -> Figure:
    """How a player's intents are shared out in each beat."""
    counts = np.array(
        [sum((games.intents[:, 0] == i).sum(axis=0) for games in faced) for i in INTENT_COLOURS]
    )
    counts = counts[:, counts.sum(axis=0) >= _FEWEST_GAMES * counts[:, 0].sum()]
    shares, beats = counts / counts.sum(axis=0), counts.shape[1]
    figure = Figure(figsize=(2.8, 1.6))
    axes = figure.add_axes((0.17, 0.25, 0.8, 0.7))
    edges, layers = np.arange(beats + 1) + 0.5, np.c_[shares, shares[:, -1]]
    axes.stackplot(edges, layers, colors=list(INTENT_COLOURS.values()), step="post")
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1), yticks=[0, 0.5, 1], xlabel="beat")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@_as_url
def give_and_take(entrants: Mapping[str, Figures]) -> Figure:
    """Each entrant's score beside its opponents', with both intervals."""
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.add_subplot()
    for index, (name, entrant) in enumerate(entrants.items()):
        x, y = entrant["opponent_score"], entrant["score"]
        xerr, yerr = (0 if e["high"] is None else e["high"] - e["mean"] for e in (x, y))
        axes.errorbar(x["mean"], y["mean"], yerr, xerr, color=_colour(index), linewidth=1)
        axes.plot(x["mean"], y["mean"], _marker(index), color=_colour(index), label=_short(name))
    axes.set(xlabel="its opponents' mean score", ylabel="its own mean score")
    axes.margins(0.1)
    _legend(figure)
    return figure


@_as_url
def population(payoffs: Mapping[str, Sequence[float]]) -> Figure:
    """Each policy's share of the population, generation by generation."""
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.add_subplot()
    shares = replicator.evolve(np.array(list(payoffs.values())))
    for index, name in enumerate(payoffs):
        style: dict[str, Any] = {"color": _colour(index), "marker": _marker(index), "markersize": 5}
        axes.plot(shares[:, index], markevery=(0.03 * index, 0.25), label=_short(name), **style)
    axes.set_xscale("symlog", linthresh=10)
    axes.set(xlabel="generation", ylabel="share of the population", xlim=(0, len(shares)))
    axes.set_xticks([0, 10, 100, 1000], ["0", "10", "100", "1000"])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(figure)
    return figure


def _colour(index: int) -> str:
    return f"C{index % 10}"


def _marker(index: int) -> str:
    return "osD^vPX"[index % 7]


def _short(name: str) -> str:
    """Cut in the middle, since a flag comes last. The space keeps a leading _ from hiding it."""
    return " " + (name if len(name) <= 20 else f"{name[:12]}…{name[-7:]}")


def _legend(figure: Figure) -> None:
    crowded = len(figure.axes[0].get_legend_handles_labels()[1]) > 16
    figure.legend(loc="outside right upper", frameon=False, fontsize=4 if crowded else 8)
