"""What `coins train` shows in the terminal."""

import contextlib
from collections.abc import Iterator

from rich import box
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.table import Column, Table

from coins_env.support.terminal import console, error_console
from coins_training.curves import Point
from coins_training.evaluation import Results, baseline_mean
from coins_training.recipe import Recipe
from coins_training.run import Watcher
from coins_training.sb3.learner import Learner


@contextlib.contextmanager
def progress(recipe: Recipe) -> Iterator[Watcher]:
    """A bar with the current score. A log file gets a line for each stage in its place."""
    columns = BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), "{task.description}"
    drawn = error_console.is_interactive
    bar = Progress(*columns, console=error_console, transient=True, disable=not drawn)
    task = bar.add_task("starting", total=recipe.rounds)

    def watch(learner: Learner, curve: list[Point]) -> None:
        steps = learner.model.num_timesteps
        status = f"{steps:,} steps"
        if (score := learner.recent_score) is not None:
            status += f", score {score:.1f}"
        if curve:
            status += f", baselines {baseline_mean(curve[-1]['results']):.1f}"
        bar.update(task, completed=learner.rounds, description=status)
        if not drawn and curve and curve[-1]["steps"] == steps:
            error_console.print(f"{learner.rounds / recipe.rounds:4.0%} {status}")

    with bar:
        yield watch


def show_results(results: Results, recipe: Recipe) -> None:
    figures = ("Score", "± s.e.", "Their score", "Thefts", "Their thefts")
    table = Table("Against", *(Column(name, justify="right") for name in figures), box=box.SIMPLE)
    for name, facts in results.items():
        table.add_row(name, *(f"{value:.2f}" for value in facts.values()))
    console.print(f"Per game, on {recipe.evaluation_seeds:,} unseen seeds from both seats:", table)
    console.print(f"Mean over the four baselines: {baseline_mean(results):.2f}")
