"""The figures as tables in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table

from coins_benchmarks.reports import wording
from coins_benchmarks.reports.wording import label, number
from coins_benchmarks.statistics.summary import Figures
from coins_env.support.terminal import console

_PAYOFF_COLUMNS = 8  # as many as fit in 80 characters
_PAYOFFS = {
    "temptation": "T, temptation: greedy against honest",
    "reward": "R, reward: honest against honest",
    "punishment": "P, punishment: greedy against greedy",
    "sucker": "S, sucker: honest against greedy",
}
_VERDICTS = {
    "yes": "This is a prisoner's dilemma.",
    "no": "This is not a prisoner's dilemma.",
    "unresolved": "These seeds do not settle whether this is a prisoner's dilemma.",
}


def show_tournament(summary: Figures) -> None:
    _open(summary)
    _table(
        ["Entrant", "Rank", "Score", *wording.CONDUCT.values()],
        (
            [label(each["name"], summary), str(each["rank"] or "–"), *_conduct(each)]
            for each in summary["entrants"]
        ),
    )
    if gaps := wording.neighbour_gaps(summary):
        _table(
            ["Paired gap", "Points", ""],
            ([f"{g['first']} − {g['second']}", number(g), wording.verdict(g)] for g in gaps),  # type: ignore[arg-type]
        )
    opponents = summary["opponents"]
    for first in range(0, len(opponents), _PAYOFF_COLUMNS):
        shown = opponents[first : first + _PAYOFF_COLUMNS]
        _table(
            ["Mean score of row against", *(f"({first + n + 1})" for n in range(len(shown)))],
            (
                [label(name, summary), *(f"{row[other]['mean']:z.1f}" for other in shown)]
                for name, row in summary["payoffs"].items()
            ),
        )
    console.print("  ".join(f"({n}) {label(name, summary)}" for n, name in enumerate(opponents, 1)))
    for each in summary["entrants"]:
        if each["model"]:
            console.print(f"\n{label(each['name'], summary)}: {wording.model_line(each['model'])}")


def show_profile(profile: Figures) -> None:
    console.print(f"{label(profile['name'], profile)}, against {profile['panel']}", style="bold")
    _open(profile)
    rows = {**profile["partners"], "the whole panel": profile["overall"]}
    _table(
        ["Partner", "Score", *wording.CONDUCT.values()],
        ([name, *_conduct(figures)] for name, figures in rows.items()),
    )
    for question, answer, evidence in wording.character(profile):
        console.print(f"{question} {answer}.", style="bold")
        console.print(f"  {evidence}")
    if profile["best_response"]:
        console.print("What can be got out of it?", style="bold")
        console.print(f"  {wording.best_response_line(profile['best_response'])}")
    if profile["model"]:
        console.print(f"\nIn these games {wording.model_line(profile['model'])}")


def show_dilemma(figures: Figures) -> None:
    _open(figures)
    payoffs, conditions = figures["payoffs"].items(), figures["conditions"].items()
    _table(["Payoff", "Score"], ([_PAYOFFS[name], number(score)] for name, score in payoffs))
    _table(
        ["Condition", "Margin", "Holds"],
        ([name, number(margin), margin["holds"]] for name, margin in conditions),
    )
    console.print(_VERDICTS[figures["dilemma"]], style="bold")


def _open(figures: Figures) -> None:
    console.print(wording.setting(figures))
    for caution in wording.cautions(figures):
        console.print(caution, style="yellow")


def _conduct(figures: Figures) -> list[str]:
    means = (figures[key] and f"{figures[key]['mean']:z.2f}" for key in wording.CONDUCT)
    return [number(figures["score"]), *(mean or "–" for mean in means)]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    console.print(table)
