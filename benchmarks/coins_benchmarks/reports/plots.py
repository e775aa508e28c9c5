"""The shapes of the plots, as SVG paths in a 100 by 100 box. Their text is all in the HTML."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from coins_benchmarks.analysis.figures import Summary
from coins_benchmarks.statistics import replicator
from coins_benchmarks.statistics.intervals import Estimate
from coins_benchmarks.study.results import Games
from coins_env import Intent

# Stacked from the bottom: warm for the intents that allow theft, cool for the rest.
INTENT_COLOURS = {
    Intent.TAKE_THEIRS: "#9c2b16",
    Intent.TAKE_ANY: "#f09a58",
    Intent.GUARD: "#2f66a8",
    Intent.TAKE_MINE: "#a9cbea",
    Intent.HOLD: "#d5d9e0",
}
_FEWEST_GAMES = 0.05  # late beats that fewer of the games reach are left off


class IntentPlot(NamedTuple):
    """A stacked plot of the share of each intent in each beat."""

    beats: int
    layers: dict[str, str]  # a path for each colour, in the order of painting
    description: str  # for those who cannot see it


def intents_by_beat(faced: Sequence[Games]) -> IntentPlot:
    """Plot the share of each of the first player's intents, beat by beat, in these games."""
    intents = np.concatenate([games.intents[:, 0] for games in faced])
    counts = np.array([(intents == intent).sum(axis=0) for intent in INTENT_COLOURS])
    counts = counts[:, counts.sum(axis=0) >= _FEWEST_GAMES * len(intents)]
    tops = 100 - 100 * counts.cumsum(axis=0) / counts.sum(axis=0)
    edges = np.linspace(0, 100, counts.shape[1] + 1)[1:]
    steps = ("".join(f"V{y:.1f}H{x:.1f}" for x, y in zip(edges, top, strict=True)) for top in tops)
    layers = zip(INTENT_COLOURS.values(), (f"M0 100{each}V100" for each in steps), strict=True)
    shares = zip(INTENT_COLOURS, counts.sum(axis=1) / counts.sum(), strict=True)
    return IntentPlot(
        counts.shape[1],
        dict(reversed(list(layers))),
        ", ".join(f"{intent.name.lower()} {share:.0%}" for intent, share in shares),
    )


def population_paths(summary: Summary) -> dict[str, str]:
    """Return an SVG path of each entrant's population share, over generations on a log axis."""
    names = [each["name"] for each in summary["population"]]
    if not names:
        return {}
    payoffs = np.array([[summary["payoffs"][a][b]["mean"] for b in names] for a in names])
    generations = np.geomspace(1, replicator.GENERATIONS, 51).round().astype(int)
    heights = 100 - 100 * np.array([*replicator.generations(payoffs)])[generations].T
    return {
        name: "M0 100" + "".join(f"L{2 * n} {y:.1f}" for n, y in enumerate(line)) + "V100"
        for name, line in zip(names, heights, strict=True)
    }


def axis_range(estimates: Iterable[Estimate]) -> tuple[float, float]:
    """Return the ends of an axis for bars, which holds zero and every interval."""
    ends = [0.0, *(end for e in estimates for end in (e["mean"], e["low"], e["high"]) if end)]
    return min(ends), max(max(ends), min(ends) + 1e-9)
