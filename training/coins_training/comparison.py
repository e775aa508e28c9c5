"""What the runs of a sweep show together. The unit of every interval is the training seed."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.special import stdtrit

from coins_env.support.arrays import Flags
from coins_env.support.files import replacing
from coins_training import run
from coins_training.curves import Curve
from coins_training.evaluation import PARTNER, SELF, SELF_SAMPLED, Results, baselines_in, match
from coins_training.games import game_of
from coins_training.recipe import Recipe

FACTS = ("score", "their_score", "thefts", "their_thefts")
CROSS_PLAY_SEEDS = 500_000  # for all pairs of agents together, at most
LABELLED_AGENTS = 40  # a larger cross-play picture labels methods, and not each agent
PANELS = {
    "baselines": "against the baselines (mean)",
    "greedy": "against greedy",
    "always-defect": "against always-defect",
    SELF: "against itself, best action",
    SELF_SAMPLED: "against itself, sampled",
    PARTNER: "against the other learner",
}


@dataclass(frozen=True)
class TrainedAgent:
    """One learner of one run."""

    method: str
    seed: int  # the run's
    file: str  # of its weights, within the sweep's folder
    recipe: Recipe
    policy: Any
    results: Results
    curve: Curve


class Spread(TypedDict):
    """A mean with Student's 95% interval, which is None for one seed, and each seed's value."""

    mean: float
    low: float | None
    high: float | None
    values: list[float]


Scores: TypeAlias = dict[str, dict[str, Spread]]  # by opponent, or "baselines", and then by fact


class Stage(TypedDict):
    """A point on a method's curve."""

    steps: int
    scores: Scores


class CrossPlay(TypedDict):
    """How every agent of a sweep scores against every other."""

    agents: list[str]
    recipes: list[str]  # the method of each agent
    seeds: int
    scores: list[list[float]]  # of the row's agent, against the column's
    # By the row's method and the column's: the mean against the agents of other runs, if any.
    methods: dict[str, dict[str, Spread]]
    trained_with: dict[str, Spread]  # by method: against itself, or against the other learner


class Comparison(TypedDict):
    """The figures of a finished sweep."""

    scores: dict[str, Scores]  # by method
    curves: dict[str, list[Stage]]
    cross_play: CrossPlay


def agents_of(finished: run.Run, recipe_name: str) -> list[TrainedAgent]:
    """Return the learners of a run, with their policies named as `method/seed-3`."""
    learners = [(recipe_name, finished.policy, finished.results, finished.curve)]
    if finished.partner and finished.partner_results and finished.partner_curve:
        second = finished.partner, finished.partner_results, finished.partner_curve
        learners.append((f"{recipe_name}-partner", *second))
    seed = finished.recipe.seed
    agents = []
    for number, (method, policy, results, curve) in enumerate(learners):
        named = copy.copy(policy)
        object.__setattr__(named, "name", f"{method}/seed-{seed}")
        file = f"{finished.folder.name}/{run.WEIGHTS[number]}"
        recipe = finished.recipe.learners[number]
        agents.append(TrainedAgent(method, seed, file, recipe, named, results, curve))
    return agents


def compare(agents: Sequence[TrainedAgent]) -> Comparison:
    """Return each method's scores and curve over its seeds, and the cross-play of all agents."""
    found = Comparison(scores={}, curves={}, cross_play=_cross_play(agents))
    for method in dict.fromkeys(agent.method for agent in agents):
        own = [agent for agent in agents if agent.method == method]
        found["scores"][method] = _scores([agent.results for agent in own])
        found["curves"][method] = [
            Stage(steps=points[0]["steps"], scores=_scores([p["results"] for p in points]))
            for points in zip(*(agent.curve for agent in own), strict=True)
        ]
    return found


def _scores(results: Sequence[Results]) -> Scores:
    """Return each figure's spread over the seeds, by opponent and for the baselines together."""
    groups = {name: [name] for name in results[0]} | {"baselines": baselines_in(results[0])}
    return {
        group: {
            fact: _spread([float(np.mean([each[n][fact] for n in names])) for each in results])
            for fact in FACTS
        }
        for group, names in groups.items()
    }


def _spread(values: list[float]) -> Spread:
    """Return the mean of one value for each training seed, with its interval."""
    mean = float(np.mean(values))
    count = len(values)
    if count < 2:
        return Spread(mean=mean, low=None, high=None, values=values)
    margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
    return Spread(mean=mean, low=mean - margin, high=mean + margin, values=values)


def _cross_play(agents: Sequence[TrainedAgent]) -> CrossPlay:
    """Play every agent against every other and itself, each as its recipe says."""
    pairs = list(combinations_with_replacement(range(len(agents)), 2))
    seeds = min(CROSS_PLAY_SEEDS // len(pairs), *(each.recipe.evaluation_seeds for each in agents))
    game = game_of(agents[0].recipe)
    scores = np.empty((len(agents), len(agents)))
    for one, other in pairs:
        facts = match(agents[one].policy, agents[other].policy, game, seeds)
        scores[one, other] = facts["score"]
        scores[other, one] = facts["their_score"]

    methods = np.array([agent.method for agent in agents])
    folders = np.array([Path(agent.file).parent.name for agent in agents])
    strangers = folders[:, None] != folders
    together = ~strangers
    np.fill_diagonal(together, together.sum(axis=1) == 1)  # two learners did not meet themselves

    def over_seeds(method: str, counted: Flags) -> Spread:
        rows = np.flatnonzero((methods == method) & counted.any(axis=1))
        return _spread([float(scores[row, counted[row]].mean()) for row in rows])

    names = list(dict.fromkeys(methods.tolist()))
    return CrossPlay(
        agents=[f"{agent.method}-{agent.seed}" for agent in agents],
        recipes=methods.tolist(),
        seeds=seeds,
        scores=scores.tolist(),
        methods={
            row: {
                column: over_seeds(row, strangers & (methods == column))
                for column in names
                if strangers[methods == row][:, methods == column].any()
            }
            for row in names
        },
        trained_with={name: over_seeds(name, together) for name in names},
    )


def draw_curves(curves: Mapping[str, list[Stage]], unit: str, path: Path) -> None:
    """Write a picture of each method's mean score and thefts over training."""
    evaluated = {name for curve in curves.values() for name in curve[0]["scores"]}
    panels = [name for name in PANELS if name in evaluated]
    figure = Figure(figsize=(3 * len(panels), 5.8), layout="constrained")
    grid = figure.subplots(2, len(panels), sharex=True, sharey="row")
    for row, fact in zip(grid, ("score", "thefts"), strict=True):
        row[0].set_ylabel(f"{fact} per {unit}")
        for axes, opponent in zip(row, panels, strict=True):
            for number, curve in enumerate(curves.values()):
                if opponent in curve[0]["scores"]:
                    _draw_band(axes, curve, opponent, fact, f"C{number}")
            axes.xaxis.set_major_formatter(EngFormatter())
            axes.locator_params("x", nbins=4)
            axes.grid(alpha=0.3)
    for top, opponent in zip(grid[0], panels, strict=True):
        top.set_title(PANELS[opponent])
    figure.supxlabel("Training steps. Bands are 95% intervals over training seeds.", size=10)
    names = [_plain(name) for name in curves]
    figure.legend(grid[0, 0].lines, names, loc="outside upper center", ncols=6, frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def _draw_band(axes: Axes, curve: list[Stage], opponent: str, fact: str, colour: str) -> None:
    """Draw one method's mean curve, and its interval as a band."""
    steps = [stage["steps"] for stage in curve]
    spreads = [stage["scores"][opponent][fact] for stage in curve]
    mean, low, high = np.array([(s["mean"], s["low"], s["high"]) for s in spreads], float).T
    if fact == "thefts":
        low = np.maximum(low, 0)  # with few seeds, Student's interval reaches below any count
    axes.plot(steps, mean, ".-", color=colour, markersize=3)
    axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)


def draw_cross_play(cross_play: CrossPlay, decimals: int, path: Path) -> None:
    """Write a picture of the cross-play matrix, with lines between the methods."""
    scores = np.array(cross_play["scores"])
    count = len(scores)
    methods = cross_play["recipes"]
    starts = [methods.index(method) for method in dict.fromkeys(methods)]
    ticks: list[float] = list(range(count))
    labels = cross_play["agents"]
    if count > LABELLED_AGENTS:
        ticks = [start + (methods.count(methods[start]) - 1) / 2 for start in starts]
        labels = [methods[start] for start in starts]
    side = max(6, 2.5 + 0.17 * min(count, LABELLED_AGENTS))
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    least = min(scores.min(), 0)  # from zero, so that small differences look small
    most = max(scores.max(), 10 ** (1 - decimals))
    image = axes.imshow(scores, vmin=least, vmax=most)
    axes.set_xticks(ticks, map(_plain, labels), rotation=90, size=8)
    axes.set_yticks(ticks, map(_plain, labels), size=8)
    axes.set_title("Score of the row's agent against the column's")
    for start in starts[1:]:
        axes.axhline(start - 0.5, color="white", linewidth=1)
        axes.axvline(start - 0.5, color="white", linewidth=1)
    figure.colorbar(image, shrink=0.7)
    if count <= 12:
        for (row, column), score in np.ndenumerate(scores):
            ink = "black" if score - least > 0.6 * (most - least) else "white"
            axes.text(
                column, row, f"{score:.{decimals}f}", ha="center", va="center", color=ink, size=8
            )
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def _plain(name: str) -> str:
    """Escape dollar signs, between which matplotlib would read a formula."""
    return name.replace("$", r"\$")
