"""What the runs of a sweep show together. The unit of every interval is the training seed."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import TypeAlias, TypedDict

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.special import stdtrit

from coins_agents import learned
from coins_env.baselines import BASELINES
from coins_env.support.files import replacing
from coins_training import run
from coins_training.evaluation import SELF, SELF_SAMPLED, Results, match
from coins_training.recipe import Recipe

FACTS = ("score", "their_score", "thefts", "their_thefts")
CROSS_PLAY_SEEDS = 500_000  # for all pairs of agents together, at most
PANELS = {
    "baselines": "against the baselines (mean)",
    "greedy": "against greedy",
    SELF: "against itself, best intent",
    SELF_SAMPLED: "against itself, sampled",
}


class Spread(TypedDict):
    """A mean with Student's 95% interval, which is None for one seed, and each seed's value."""

    mean: float
    low: float | None
    high: float | None
    values: list[float]


Scores: TypeAlias = dict[str, dict[str, Spread]]  # by opponent, or "baselines", and then by fact


class Stage(TypedDict):
    steps: int
    scores: Scores


class CrossPlay(TypedDict):
    agents: list[str]
    recipes: list[str]  # of each agent
    seeds: int
    scores: list[list[float]]  # of the row's agent, against the column's


class Comparison(TypedDict):
    scores: dict[str, Scores]  # by recipe
    curves: dict[str, list[Stage]]
    cross_play: CrossPlay


def compare(
    runs: Mapping[str, tuple[str, Recipe]], summaries: Mapping[str, run.RunSummary], folder: Path
) -> Comparison:
    found = Comparison(scores={}, curves={}, cross_play=_cross_play(runs, folder))
    for name in dict(runs.values()):
        own = [summaries[label] for label in runs if runs[label][0] == name]
        found["scores"][name] = _scores([summary["results"] for summary in own])
        found["curves"][name] = [
            Stage(steps=points[0]["steps"], scores=_scores([p["results"] for p in points]))
            for points in zip(*(summary["curve"] for summary in own), strict=True)
        ]
    return found


def _scores(results: Sequence[Results]) -> Scores:
    groups = {name: [name] for name in results[0]} | {"baselines": list(BASELINES)}
    return {
        group: {
            fact: _spread([float(np.mean([each[n][fact] for n in names])) for each in results])
            for fact in FACTS
        }
        for group, names in groups.items()
    }


def _spread(values: list[float]) -> Spread:
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return Spread(mean=mean, low=None, high=None, values=values)
    margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
    return Spread(mean=mean, low=mean - margin, high=mean + margin, values=values)


def _cross_play(runs: Mapping[str, tuple[str, Recipe]], folder: Path) -> CrossPlay:
    """Play every agent against every other and itself, each as its recipe says."""
    names, recipes = zip(*runs.values(), strict=True)
    agents = [learned.load(folder / n / run.POLICY, runs[n][1].sampled) for n in runs]
    pairs = list(combinations_with_replacement(range(len(agents)), 2))
    seeds = min(CROSS_PLAY_SEEDS // len(pairs), *(recipe.evaluation_seeds for recipe in recipes))
    scores = np.empty((len(agents), len(agents)))
    for one, other in pairs:
        facts = match(agents[one], agents[other], recipes[0].game, seeds)
        scores[one, other], scores[other, one] = facts["score"], facts["their_score"]
    return CrossPlay(agents=list(runs), recipes=list(names), seeds=seeds, scores=scores.tolist())


def draw_curves(found: Comparison, path: Path) -> None:
    figure = Figure(figsize=(12, 5.8), layout="constrained")
    grid = figure.subplots(2, len(PANELS), sharex=True, sharey="row")
    for row, fact in zip(grid, ("score", "thefts"), strict=True):
        row[0].set_ylabel(f"{fact} per game")
        for axes, opponent in zip(row, PANELS, strict=True):
            for colour, curve in enumerate(found["curves"].values()):
                if opponent in curve[0]["scores"]:
                    steps, spreads = zip(
                        *((stage["steps"], stage["scores"][opponent][fact]) for stage in curve),
                        strict=True,
                    )
                    mean, low, high = (
                        np.array([s[key] for s in spreads], float)
                        for key in ("mean", "low", "high")
                    )
                    axes.plot(steps, mean, ".-", color=f"C{colour}", markersize=3)
                    axes.fill_between(steps, low, high, color=f"C{colour}", alpha=0.2, linewidth=0)
            axes.xaxis.set_major_formatter(EngFormatter())
            axes.locator_params("x", nbins=4)
            axes.grid(alpha=0.3)
    for top, title in zip(grid[0], PANELS.values(), strict=True):
        top.set_title(title)
    figure.supxlabel("Training steps. Bands are 95% intervals over training seeds.", size=10)
    names = [_plain(name) for name in found["curves"]]
    figure.legend(grid[0, 0].lines, names, loc="outside upper center", ncols=6, frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def draw_cross_play(cross_play: CrossPlay, path: Path) -> None:
    scores, names = np.array(cross_play["scores"]), [_plain(n) for n in cross_play["agents"]]
    side = max(6, 2.5 + 0.17 * len(names))
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    # From zero, so that small differences look small.
    least, most = min(scores.min(), 0), max(scores.max(), 1)
    image = axes.imshow(scores, vmin=least, vmax=most)
    axes.set_xticks(range(len(names)), names, rotation=90, size=8)
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set_title("Score of the row's agent against the column's")
    figure.colorbar(image, shrink=0.7)
    if len(names) <= 12:
        for (row, column), score in np.ndenumerate(scores):
            ink = "black" if score - least > 0.6 * (most - least) else "white"
            axes.text(column, row, f"{score:.1f}", ha="center", va="center", color=ink, size=8)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def _plain(name: str) -> str:
    """Escape dollar signs, between which matplotlib would read a formula."""
    return name.replace("$", r"\$")
