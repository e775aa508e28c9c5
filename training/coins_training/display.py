"""What `coins train` shows in the terminal."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
from rich import box
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.table import Column, Table

from coins_env import CoinsError
from coins_env.support.terminal import console, error_console
from coins_env.support.text import printable
from coins_training.comparison import FACTS, Comparison, CrossPlay, Spread
from coins_training.curves import Point
from coins_training.evaluation import SELF, SELF_SAMPLED, Results, baseline_mean
from coins_training.learner import Learner
from coins_training.pool import Pool
from coins_training.recipe import Recipe
from coins_training.run import Summary, Watcher

PRINTED_AGENTS = 10  # a larger cross-play matrix is printed by recipe


def announce_slow_opponents(recipe: Recipe) -> None:
    with contextlib.suppress(CoinsError):  # the run will say so, unless it is finished
        if (minutes := Pool(recipe.opponents).microseconds * recipe.steps / 60e6) > 3:
            error_console.print(f"These opponents are slow: expect {minutes:,.0f} minutes a run.")


@contextlib.contextmanager
def progress(recipe: Recipe) -> Iterator[Watcher]:
    """A bar with the current score. A log file gets a line for each stage in its place."""
    bar = _bar()
    task = bar.add_task("starting", total=recipe.rounds)

    def watch(learner: Learner, curve: list[Point]) -> None:
        steps = learner.steps
        status = f"{steps:,} steps"
        if (score := learner.recent_score) is not None:
            status += f", score {score:.1f}"
        if curve:
            status += f", baselines {baseline_mean(curve[-1]['results']):.1f}"
        bar.update(task, completed=learner.rounds, description=status)
        if bar.disable and curve and curve[-1]["steps"] == steps:
            error_console.print(f"{learner.rounds / recipe.rounds:4.0%} {status}")

    with bar:
        yield watch


@contextlib.contextmanager
def sweep_progress(runs: int) -> Iterator[Callable[[str, Summary], None]]:
    """A line for each run that has finished, above a bar."""
    bar = _bar()
    task = bar.add_task(f"of {runs} runs", total=runs)

    def watch(label: str, summary: Summary) -> None:
        results = summary["results"]
        selves = [f"{n} {results[n]['score']:.2f}" for n in (SELF, SELF_SAMPLED) if n in results]
        figures = ", ".join([f"baselines {baseline_mean(results):.2f}", *selves])
        error_console.print(printable(f"{label}: {figures}"))
        bar.advance(task)

    with bar:
        yield watch


def _bar() -> Progress:
    columns = BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), "{task.description}"
    hidden = not error_console.is_interactive
    return Progress(*columns, console=error_console, transient=True, disable=hidden)


def show_results(results: Results, recipe: Recipe) -> None:
    figures = ("Score", "± s.e.", "Their score", "Thefts", "Their thefts")
    table = _table("Against", *figures)
    for name, facts in results.items():
        table.add_row(name, *(f"{value:.2f}" for value in facts.values()))
    heading = f"Per game, on {recipe.evaluation_seeds:,} unseen seeds from both seats"
    console.print(f"{heading}{', sampled against the baselines' * recipe.sampled}:", table)
    console.print(f"Mean over the four baselines: {baseline_mean(results):.2f}")


def show_comparison(found: Comparison) -> None:
    for name, scores in found["scores"].items():
        table = _table("Against", "Score", "Their score", "Thefts", "Their thefts")
        for opponent, facts in scores.items():
            table.add_row(opponent, *(_with_interval(facts[fact]) for fact in FACTS))
        seeds = len(scores["baselines"]["score"]["values"])
        heading = f"{name}, per game: the mean of {seeds} training seeds ± its 95% interval"
        console.print(printable(f"{heading if seeds > 1 else name}:"), table)
    _show_cross_play(found["cross_play"])


def _show_cross_play(cross_play: CrossPlay) -> None:
    scores, heading = np.array(cross_play["scores"]), "the row's score against the column"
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
