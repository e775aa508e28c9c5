"""Printing a study's figures as tables in the terminal."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from textwrap import wrap

from rich import box
from rich.table import Table

from coins_benchmarks.analysis.figures import (
    Conduct,
    Dilemma,
    League,
    Profile,
    StudyDesign,
    Summary,
)
from coins_benchmarks.forks.review import Review, ReviewedMove
from coins_benchmarks.reports import wording
from coins_benchmarks.reports.character import character
from coins_benchmarks.reports.provenance import total_cost
from coins_benchmarks.reports.wording import marked_name, with_margin
from coins_benchmarks.statistics.gaps import Gap, deciding_lead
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
    """Print a tournament's conclusion, leaderboard, gaps, payoffs and use of models."""
    summary = wording.as_shown(summary)
    methods = summary["by_method"]["methods"] if summary["by_method"] else {}
    _print_preamble(summary, wording.tournament_warnings(summary))
    headline, grounds = wording.conclusion(summary)
    console.print(f"\n{headline}", style="bold")
    console.print(grounds)
    if methods:
        console.print(wording.methods_note(summary))
    _print_table(
        ["Entrant", "Rank", "Score", *wording.CONDUCT.values()],
        (
            [marked_name(each["name"], summary), str(each["rank"] or "–"), *_conduct_cells(each)]
            for each in summary["entrants"]
        ),
    )
    by_name = {marked_name(each["name"], summary): each for each in summary["entrants"]}
    _print_adjusted_scores("Entrant", by_name, summary)
    gaps = wording.neighbour_gaps(summary)
    if gaps:
        leads = ["Points", "Adjusted"] if summary["adjustment"] else ["Points"]
        _print_table(
            ["Paired gap", *leads, "Corrected verdict"], (_gap_cells(gap, methods) for gap in gaps)
        )
    _print_factors(summary)
    _print_payoffs(summary)
    _print_self_play(summary)
    for name, model in summary["models"].items():
        console.print(f"\n{marked_name(name, summary)}: {wording.model_report(model)}")
        _print_worst_moves(name, summary)
    _print_total_cost(summary)


def show_profile(profile: Profile) -> None:
    """Print a policy's scores against the panel, and the findings on its character."""
    console.print(
        f"{marked_name(profile['name'], profile)}, against {profile['panel']}", style="bold"
    )
    _print_preamble(profile, wording.profile_warnings(profile))
    rows = {**profile["partners"], "the whole panel": profile["overall"]}
    _print_table(
        ["Partner", "Score", *wording.CONDUCT.values()],
        ([name, *_conduct_cells(figures)] for name, figures in rows.items()),
    )
    _print_adjusted_scores("Partner", rows, profile)
    for question, answer, evidence in character(profile):
        console.print(f"{question} {answer}.", style="bold")
        console.print(f"  {evidence}")
    if profile["flagged"]:
        console.print("Its character is not given, since the probes would describe the fallback.")
    if profile["model"]:
        console.print(f"\nIn these games {wording.model_report(profile['model'])}")
        _print_worst_moves(profile["name"], profile)
    _print_total_cost(profile)


def show_review(review: Review, name: str) -> None:
    """Print the action value of each intent in each beat of the named player's game."""
    title = f"{name} in seat {review['seat']}, against {review['opponent']}"
    console.print(printable(f"{title}: {review['score']} points"), style="bold")
    _print_table(["Beat", *INTENT_NAMES, ""], map(_move_cells, review["beats"]))
    console.print(printable(" ".join(wording.review_notes(review))) + "\n")


def show_dilemma(figures: Dilemma) -> None:
    """Print the four payoffs, the conditions on them, and whether the game is a dilemma."""
    _print_preamble(figures)
    payoffs = figures["payoffs"].items()
    conditions = figures["conditions"].items()
    _print_table(
        ["Payoff", "Score"], ([_PAYOFFS[name], with_margin(score)] for name, score in payoffs)
    )
    _print_table(
        ["Condition", "Margin", "Holds"],
        ([name, with_margin(margin), margin["holds"]] for name, margin in conditions),
    )
    console.print(_VERDICTS[figures["dilemma"]], style="bold")


def _print_preamble(figures: StudyDesign, warnings: Sequence[str] = ()) -> None:
    """Print what was played, any caution about the sample's size, and the given warnings."""
    console.print(wording.game_and_seeds(figures))
    for caution in wording.sample_size_cautions(figures):
        console.print(caution, style="yellow")
    for warning in warnings:
        console.print(warning, style="bold red")


def _print_adjusted_scores(
    heading: str, rows: Mapping[str, Conduct], figures: Summary | Profile
) -> None:
    """Print raw and adjusted scores side by side, if scores were adjusted."""
    if figures["adjustment"]:
        scores = (
            [name, with_margin(r["score"]), with_margin(r["adjusted"])] for name, r in rows.items()
        )
        _print_table([heading, "Score", "Adjusted"], scores)
        console.print("\n".join(wording.adjustment_notes(figures)) + "\n")


def _gap_cells(gap: Gap, methods: Collection[str]) -> list[str]:
    """Return a gap's row: the two names, the lead, any adjusted lead, and the verdict."""
    verdict, remark = wording.verdict(gap)
    lines = [verdict, *wrap(remark, 24), *wrap(wording.what_would_resolve(gap, methods), 24)]
    adjusted = [with_margin(gap["adjusted"])] if gap["adjusted"] else []
    return [f"{gap['first']} − {gap['second']}", with_margin(gap), *adjusted, "\n".join(lines)]


def _move_cells(move: ReviewedMove) -> list[str]:
    """Return a review's row for one beat: each intent's action value, and a remark."""
    cells = [
        "played" if intent == move["played"] else f"{value['mean']:+z.1f} ± {value['error']:.1f}"
        for intent, value in move["worth"].items()
    ]
    remarks = {"costly": move["costly"], "fallback": move["fallback"]}
    return [str(move["beat"]), *cells, "\n".join(word for word in remarks if remarks[word])]


def _conduct_cells(row: Conduct) -> list[str]:
    """Return the cells for a player's score and for each figure of its behaviour."""
    estimates = row["welfare"], row["thefts"], row["stolen_from"], row["restraint"], row["truces"]
    return [with_margin(row["score"]), *(f"{e['mean']:z.2f}" if e else "–" for e in estimates)]


def _print_factors(summary: Summary) -> None:
    """Print the score and thefts at each level of each factor, and the gaps between levels."""

    def cell(gap: Gap) -> str:
        verdict, remark = wording.verdict(gap)
        return "\n".join([with_margin(deciding_lead(gap)), verdict, *wrap(remark, 16)])

    for comparison in summary["factors"]:
        rows = [
            [
                each["level"],
                with_margin(each["adjusted"] or each["score"]),
                with_margin(each["thefts"]),
            ]
            for each in comparison["levels"]
        ]
        for score, thefts in wording.factor_gaps(comparison):
            rows.append([f"{score['first']} − {score['second']}", cell(score), cell(thefts)])
        score_heading = "Adjusted" if summary["adjustment"] else "Score"
        safe_rows = ([printable(label), *cells] for label, *cells in rows)
        _print_table([f"By {comparison['factor']}", score_heading, "Thefts"], safe_rows)
        if note := wording.factor_gaps_note(comparison):
            console.print(note)


def _print_total_cost(figures: Summary | Profile) -> None:
    if text := total_cost(figures["provenance"]):
        console.print(f"\n{text}")


def _print_payoffs(summary: Summary) -> None:
    """Print each entrant's mean score against each opponent, in slices that fit a terminal."""
    opponents = summary["opponents"][: wording.MOST_COMPARED]
    rows = list(summary["payoffs"].items())[: wording.MOST_COMPARED]
    for first in range(0, len(opponents), _PAYOFF_COLUMNS):
        shown = opponents[first : first + _PAYOFF_COLUMNS]
        _print_table(
            ["Mean score of row against", *(f"({first + n + 1})" for n in range(len(shown)))],
            (
                [marked_name(name, summary), *(f"{row[other]['mean']:z.1f}" for other in shown)]
                for name, row in rows
            ),
        )
    legend = (f"({n}) {marked_name(name, summary)}" for n, name in enumerate(opponents, 1))
    console.print("  ".join(legend))
    if note := wording.payoffs_note(summary):
        console.print(note)


def _print_self_play(summary: Summary) -> None:
    """Print what each method's agents score with themselves and with each other, if they met."""
    if summary["by_method"] and summary["by_method"]["self_play"]:
        rows = (
            [name, with_margin(score), with_margin(summary["payoffs"][name].get(name))]
            for name, score in summary["by_method"]["self_play"].items()
        )
        _print_table(["Method", "Self-play", "Cross-play"], rows)


def _print_worst_moves(name: str, figures: Summary | Profile) -> None:
    """Print a model's costliest moves, if any were found."""
    moves = figures["adjustment"]["worst_moves"].get(name) if figures["adjustment"] else None
    if moves:
        heading = wording.WORST_MOVES_HEADING
        console.print(heading, *(f"  {wording.worst_move(m)}" for m in moves), sep="\n")


def show_league(league: League) -> None:
    """Print each method's reward per step against each other."""
    rows = (
        [entrant, opponent, with_margin(cell, 3)]
        for entrant, cells in league.items()
        for opponent, cell in cells.items()
    )
    _print_table(["Entrant", "Opponent", "Reward per step"], rows)


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table with names in its first column and figures in the others."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    console.print(table)
