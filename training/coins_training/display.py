"""What `coins train` shows in the terminal."""

from rich import box
from rich.table import Column, Table

from coins_env.support.terminal import console
from coins_env.support.text import printable
from coins_training.comparison import FACTS, CrossPlay, Spread, agents_of
from coins_training.evaluation import Results, baseline_mean
from coins_training.games import game_of
from coins_training.recipe import Recipe
from coins_training.run import Run
from coins_training.sweep import Sweep

PRINTED_AGENTS = 10  # a larger cross-play matrix is printed by method only


def show_run(run: Run) -> None:
    """Print each learner's last evaluation."""
    if run.partner_results:
        _show_results("The first learner, per", run.results, run.recipe)
        _show_results("Its partner, per", run.partner_results, run.recipe.learners[1])
    else:
        _show_results("Per", run.results, run.recipe)


def show_sweep(sweep: Sweep) -> None:
    """Print each method's scores, and then the cross-play tables."""
    game = game_of(next(iter(sweep.runs.values())).recipe)
    recipes = _recipes_by_method(sweep)
    for name, scores in sweep.scores.items():
        table = _table("Against", "Score", "Their score", "Thefts", "Their thefts")
        table.padding = 0  # three decimals must fit in 80 columns
        for opponent, facts in scores.items():
            table.add_row(opponent, *(_with_interval(facts[fact], game.decimals) for fact in FACTS))
        seeds = len(scores["baselines"]["score"]["values"])
        heading = f"{name}, per {_how_evaluated(recipes[name])}"
        if seeds > 1:
            heading += f". The mean of {seeds} training seeds ± its 95% interval"
        console.print(printable(f"{heading}:"), table)
    if len(sweep.policies) <= PRINTED_AGENTS:
        _show_agents(sweep.cross_play, game.decimals - 1)
    _show_methods(sweep.cross_play, game.decimals - 1)


def _recipes_by_method(sweep: Sweep) -> dict[str, Recipe]:
    """Return the recipe of one agent of each method."""
    return {
        agent.method: agent.recipe
        for folder, run in sweep.runs.items()
        for agent in agents_of(run, folder.rpartition("-")[0])
    }


def _how_evaluated(recipe: Recipe) -> str:
    """Return the words after "per": the unit, the seeds and the way in which a learner plays."""
    text = f"{game_of(recipe).unit}, on {recipe.evaluation_seeds:,} unseen seeds from both seats"
    if recipe.sampled:
        text += ", sampled against the baselines"
    return text


def _show_results(title: str, results: Results, recipe: Recipe) -> None:
    """Print one learner's results, with a row for each opponent."""
    game = game_of(recipe)
    table = _table("Against", "Score", "± s.e.", "Their score", "Thefts", "Their thefts")
    for name, facts in results.items():
        table.add_row(name, *(f"{value:.{game.decimals}f}" for value in facts.values()))
    console.print(f"{title} {_how_evaluated(recipe)}:", table)
    console.print(f"Mean over the four baselines: {baseline_mean(results):.{game.decimals}f}")


def _show_agents(cross_play: CrossPlay, decimals: int) -> None:
    """Print the cross-play matrix, with numbers for the columns' agents."""
    agents = dict(enumerate(cross_play["agents"], 1))
    table = _table("", *map(str, agents))
    table.padding = 0
    for (number, name), row in zip(agents.items(), cross_play["scores"], strict=True):
        table.add_row(printable(f"{number:>2} {name}"), *(f"{score:.{decimals}f}" for score in row))
    heading = "the row's score against the column"
    console.print(f"Cross-play on {cross_play['seeds']:,} game seeds, {heading}:", table)


def _show_methods(cross_play: CrossPlay, decimals: int) -> None:
    """Print each method's mean score in its own run, and against each method's other runs."""
    methods = cross_play["methods"]
    table = _table("", "Own run", *(str(number) for number in range(1, len(methods) + 1)))
    table.padding = 0
    for number, (name, row) in enumerate(methods.items(), 1):
        own = cross_play["trained_with"][name]["mean"]
        cells = [
            f"{row[column]['mean']:.{decimals}f}" if column in row else "" for column in methods
        ]
        table.add_row(printable(f"{number:>2} {name}"), f"{own:.{decimals}f}", *cells)
    console.print(
        f"Cross-play by method, on {cross_play['seeds']:,} game seeds. Own run is an agent's score "
        "against itself or its partner. A numbered column is its score against that method's "
        "agents from other runs:",
        table,
    )


def _table(first: str, *figures: str) -> Table:
    return Table(first, *(Column(printable(f), justify="right") for f in figures), box=box.SIMPLE)


def _with_interval(spread: Spread, decimals: int) -> str:
    """Return a mean as text, with its margin if it has one."""
    mean = spread["mean"]
    high = spread["high"]
    text = f"{mean:.{decimals}f}"
    return text if high is None else f"{text} ± {high - mean:.{decimals}f}"
