"""The prisoner's dilemma's four payoffs and its conditions on them."""

from coins_benchmarks.analysis.figures import Dilemma, Verdict
from coins_benchmarks.analysis.summary import scores_by_seed, setting
from coins_benchmarks.statistics import intervals
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table, sides

HONEST, GREEDY = 0, 1


def dilemma_figures(plan: Plan, table: Table) -> Dilemma:
    """From a tournament of `honest` and `greedy`, in that order."""
    t, r, p, s = (
        scores_by_seed(sides(table, *pair))
        for pair in ((GREEDY, HONEST), (HONEST, HONEST), (GREEDY, GREEDY), (HONEST, GREEDY))
    )
    payoffs = {"temptation": t, "reward": r, "punishment": p, "sucker": s}
    gaps = {"T > R": t - r, "R > P": r - p, "P > S": p - s, "2R > T + S": 2 * r - t - s}
    margins = [intervals.difference(gap) for gap in gaps.values()]
    holds = list(map(_holds, margins, intervals.holm(margins)))
    worst_first: tuple[Verdict, ...] = ("no", "unresolved", "yes")
    return {
        **setting(plan, table),
        "payoffs": {name: intervals.mean(values) for name, values in payoffs.items()},
        "conditions": {
            name: {**margin, "holds": verdict}
            for name, margin, verdict in zip(gaps, margins, holds, strict=True)
        },
        "dilemma": min(holds, key=worst_first.index),
    }


def _holds(margin: intervals.Difference, p_holm: float) -> Verdict:
    """A dilemma needs every yes, but one no sinks it, so only a no has four chances to be luck.

    The conditions are strict: a margin that is known to be exactly nothing fails.
    """
    if margin["low"] == margin["high"] == 0 or (
        margin["mean"] < 0 and p_holm < intervals.ERROR_RATE
    ):
        return "no"
    return "yes" if intervals.sign(margin) > 0 else "unresolved"
