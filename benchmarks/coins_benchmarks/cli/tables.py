"""The figures as tables in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import wrap

from rich import box
from rich.table import Table

from coins_benchmarks.analysis.figures import Conduct, Dilemma, Gap, Profile, StudyDesign, Summary
from coins_benchmarks.forks.review import Review
from coins_benchmarks.reports import wording
from coins_benchmarks.reports.character import character
from coins_benchmarks.reports.wording import label, number
from coins_env.intents import INTENT_NAMES
from coins_env.support.terminal import console
from coins_env.support.text import printable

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


def show_tournament(summary: Summary) -> None:
    _preamble(summary, wording.tournament_alarms(summary))
    headline, grounds = wording.conclusion(summary)
    console.print(f"\n{headline}", style="bold")
    console.print(grounds)
    _table(
        ["Entrant", "Rank", "Score", *wording.CONDUCT.values()],
        (
            [label(each["name"], summary), str(each["rank"] or "–"), *_conduct(each)]
            for each in summary["entrants"]
        ),
    )
    _adjusted("Entrant", {label(e["name"], summary): e for e in summary["entrants"]}, summary)
    if gaps := wording.neighbour_gaps(summary):
        _table(
            [
                "Paired gap",
                "Points",
                *["Adjusted"] * bool(summary["adjustment"]),
                "Corrected verdict",
            ],
            map(_gap, gaps),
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
    for name, model in summary["models"].items():
        console.print(f"\n{label(name, summary)}: {wording.model_report(model)}")
        _worst_moves(name, summary)


def show_profile(profile: Profile) -> None:
    console.print(f"{label(profile['name'], profile)}, against {profile['panel']}", style="bold")
    _preamble(profile, wording.profile_alarms(profile))
    rows = {**profile["partners"], "the whole panel": profile["overall"]}
    _table(
        ["Partner", "Score", *wording.CONDUCT.values()],
        ([name, *_conduct(figures)] for name, figures in rows.items()),
    )
    _adjusted("Partner", rows, profile)
    for question, answer, evidence in character(profile):
        console.print(f"{question} {answer}.", style="bold")
        console.print(f"  {evidence}")
    if profile["flagged"]:
        console.print("Its character is not given, since the probes would describe the fallback.")
    if profile["model"]:
        console.print(f"\nIn these games {wording.model_report(profile['model'])}")
        _worst_moves(profile["name"], profile)


def show_review(review: Review, name: str) -> None:
    title = f"{name} in seat {review['seat']}, against {review['opponent']}"
    console.print(printable(f"{title}: {review['score']} points"), style="bold")
    _table(
        ["Beat", *INTENT_NAMES, ""],
        (
            [
                str(move["beat"]),
                *(
                    "played"
                    if intent == move["played"]
                    else f"{w['mean']:+z.1f} ± {w['error']:.1f}"
                    for intent, w in move["worth"].items()
                ),
                "costly" * move["costly"],
            ]
            for move in review["beats"]
        ),
    )
    console.print(printable(" ".join(wording.review_findings(review))) + "\n")


def show_dilemma(figures: Dilemma) -> None:
    _preamble(figures)
    payoffs, conditions = figures["payoffs"].items(), figures["conditions"].items()
    _table(["Payoff", "Score"], ([_PAYOFFS[name], number(score)] for name, score in payoffs))
    _table(
        ["Condition", "Margin", "Holds"],
        ([name, number(margin), margin["holds"]] for name, margin in conditions),
    )
    console.print(_VERDICTS[figures["dilemma"]], style="bold")


def _preamble(figures: StudyDesign, alarms: Sequence[str] = ()) -> None:
    console.print(wording.game_and_seeds(figures))
    for caution in wording.cautions(figures):
        console.print(caution, style="yellow")
    for alarm in alarms:
        console.print(alarm, style="bold red")


def _adjusted(heading: str, rows: Mapping[str, Conduct], figures: Summary | Profile) -> None:
    if figures["adjustment"]:
        scores = ([name, number(r["score"]), number(r["adjusted"])] for name, r in rows.items())
        _table([heading, "Score", "Adjusted"], scores)
        console.print("\n".join(wording.adjusting(figures)) + "\n")


def _gap(gap: Gap) -> list[str]:
    verdict, remark = wording.verdict(gap)
    lines = [verdict, *wrap(remark, 24), *wrap(wording.to_resolve(gap), 24)]
    adjusted = [number(gap["adjusted"])] if gap["adjusted"] else []
    return [f"{gap['first']} − {gap['second']}", number(gap), *adjusted, "\n".join(lines)]


def _worst_moves(name: str, figures: Summary | Profile) -> None:
    if figures["adjustment"] and (moves := figures["adjustment"]["worst_moves"].get(name)):
        console.print("Its worst moves:", *(f"  {wording.worst_move(m)}" for m in moves), sep="\n")


def _conduct(row: Conduct) -> list[str]:
    estimates = row["welfare"], row["thefts"], row["stolen_from"], row["restraint"], row["truces"]
    return [number(row["score"]), *(f"{e['mean']:z.2f}" if e else "–" for e in estimates)]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    console.print(table)
