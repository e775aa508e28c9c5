"""Trains the three recipes of docs/cooperation.md on five seeds each, and makes its plot and table.

Runs that are already in the folder are continued or reused.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from coins_training import run
from coins_training.recipe import read_recipe

RECIPES = {
    "selfish": ("selfish self-play", "#d55e00"),
    "prosocial": ("prosocial self-play", "#0072b2"),
    "reciprocated": ("trained against reciprocators", "#009e73"),
}
OPPONENTS = {"self": "itself", "reciprocator": "reciprocator", "greedy": "greedy"}
SEEDS = range(5)

Summaries = dict[str, list[Any]]  # each seed's results.json, by recipe


def trained(name: str, seed: int, runs: Path) -> Any:
    folder = runs / f"{name}-{seed}"
    if not (folder / run.RESULTS).exists():
        recipe = read_recipe(name).model_copy(update={"seed": seed})
        run.train(recipe, folder, resume=(folder / run.RECIPE).exists())
    return json.loads((folder / run.RESULTS).read_text())


def plot(summaries: Summaries, path: Path) -> None:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    grid = figure.subplots(2, len(OPPONENTS), sharex=True, sharey="row")
    for row, fact in zip(grid, ("score", "thefts"), strict=True):
        row[0].set_ylabel(f"{fact} per game")
        for axes, opponent in zip(row, OPPONENTS, strict=True):
            for name, (label, colour) in RECIPES.items():
                curves = [summary["curve"] for summary in summaries[name]]
                steps = [point["steps"] for point in curves[0]]
                values = np.array([[p["results"][opponent][fact] for p in c] for c in curves])
                axes.plot(steps, values.T, color=colour, linewidth=0.7, alpha=0.4)
                axes.plot(steps, values.mean(axis=0), color=colour, linewidth=2.2, label=label)
            axes.xaxis.set_major_formatter(EngFormatter())
            axes.grid(alpha=0.3)
    for top, bottom, title in zip(*grid, OPPONENTS.values(), strict=True):
        top.set_title(f"against {title}")
        bottom.set_xlabel("training steps")
    entries = grid[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(RECIPES), frameon=False)
    figure.savefig(path, dpi=110)


def print_table(summaries: Summaries) -> None:
    facts = ("score", "thefts", "their_score")
    print("| Recipe | Against | Score | Thefts | Their score |\n|---|---|---|---|---|")
    for name, runs in summaries.items():
        for opponent in ("self", "honest", "reciprocator", "greedy"):
            values = [[summary["results"][opponent][fact] for summary in runs] for fact in facts]
            cells = [f"{np.mean(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in values]
            print(f"| `{name}` | {opponent} | {' | '.join(cells)} |".replace("-", "−"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default="runs/cooperation")
    parser.add_argument("--plot", type=Path, default="docs/images/cooperation.png")
    arguments = parser.parse_args()
    summaries = {name: [trained(name, seed, arguments.runs) for seed in SEEDS] for name in RECIPES}
    plot(summaries, arguments.plot)
    print_table(summaries)
