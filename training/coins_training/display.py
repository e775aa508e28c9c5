"""What `coins train` shows in the terminal."""

import numpy as np
from rich import box
from rich.table import Column, Table

from coins_env.support.terminal import console
from coins_env.support.text import printable
from coins_training.comparison import FACTS, Comparison, CrossPlay, Spread
from coins_training.evaluation import Results, baseline_mean
from coins_training.recipe import Recipe

PRINTED_AGENTS = 10  # a larger cross-play matrix is printed by recipe


def show_results(results: Results, recipe: Recipe) -> None:
    """Print a run's last evaluation."""
    figures = ("Score", "± s.e.", "Their score", "Thefts", "Their thefts")
    table = _table("Against", *figures)
    for name, facts in results.items():
        table.add_row(name, *(f"{value:.2f}" for value in facts.values()))
    heading = f"Per game, on {recipe.evaluation_seeds:,} unseen seeds from both seats"
    if recipe.sampled:
        heading += ", sampled against the baselines"
    console.print(f"{heading}:", table)
    console.print(f"Mean over the four baselines: {baseline_mean(results):.2f}")


def show_comparison(found: Comparison) -> None:
    """Print a sweep's scores and its cross-play table."""
    for name, scores in found["scores"].items():
        table = _table("Against", "Score", "Their score", "Thefts", "Their thefts")
        for opponent, facts in scores.items():
            table.add_row(opponent, *(_with_interval(facts[fact]) for fact in FACTS))
        seeds = len(scores["baselines"]["score"]["values"])
        heading = f"{name}, per game: the mean of {seeds} training seeds ± its 95% interval"
        console.print(printable(f"{heading if seeds > 1 else name}:"), table)
    _show_cross_play(found["cross_play"])


def _show_cross_play(cross_play: CrossPlay) -> None:
    scores = np.array(cross_play["scores"])
    heading = "the row's score against the column"
    if len(scores) <= PRINTED_AGENTS:
        names = cross_play["agents"]
        columns = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{number:>2} {name}" for number, name in zip(columns, names, strict=True)]
    else:
        names = columns = list(dict.fromkeys(cross_play["recipes"]))
        member = np.equal.outer(np.array(names), np.array(cross_play["recipes"]))
        # With one seed, an agent's only partner from its own recipe is itself.
        pairs = 1 - np.eye(len(scores)) * (len(names) < len(scores))
        scores = (member @ (scores * pairs) @ member.T) / (member @ pairs @ member.T)
        heading += ", over all pairs of different agents"
    table = _table("", *columns)
    table.padding = 0
    for name, row in zip(names, scores, strict=True):
        table.add_row(printable(name), *(f"{score:.1f}" for score in row))
    console.print(f"Cross-play on {cross_play['seeds']:,} game seeds, {heading}:", table)


def _table(first: str, *figures: str) -> Table:
    return Table(first, *(Column(printable(f), justify="right") for f in figures), box=box.SIMPLE)


def _with_interval(spread: Spread) -> str:
    mean, high = spread["mean"], spread["high"]
    return f"{mean:.2f}" if high is None else f"{mean:.2f} ± {high - mean:.2f}"
