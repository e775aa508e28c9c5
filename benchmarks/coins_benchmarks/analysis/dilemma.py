"""The prisoner's dilemma's four payoffs and its conditions on them."""

from coins_benchmarks.analysis.conduct import scores_by_seed
from coins_benchmarks.analysis.figures import Dilemma, Verdict
from coins_benchmarks.analysis.summary import study_design
from coins_benchmarks.statistics import intervals
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table, sides

HONEST = 0
GREEDY = 1


def dilemma_figures(plan: Plan, table: Table) -> Dilemma:
    """Test the dilemma's conditions on a tournament of `honest` and `greedy`, in that order."""
    t = scores_by_seed(sides(table, GREEDY, HONEST))
    r = scores_by_seed(sides(table, HONEST, HONEST))
    p = scores_by_seed(sides(table, GREEDY, GREEDY))
    s = scores_by_seed(sides(table, HONEST, GREEDY))
    payoffs = {"temptation": t, "reward": r, "punishment": p, "sucker": s}
    gaps = {"T > R": t - r, "R > P": r - p, "P > S": p - s, "2R > T + S": 2 * r - t - s}
    margins = [intervals.difference(gap) for gap in gaps.values()]
    holds = list(map(_condition_verdict, margins, intervals.holm(margins)))
    worst_first: tuple[Verdict, ...] = ("no", "unresolved", "yes")
    return {
        **study_design(plan, table),
        "payoffs": {name: intervals.mean(values) for name, values in payoffs.items()},
        "conditions": {
            name: {**margin, "holds": verdict}
            for name, margin, verdict in zip(gaps, margins, holds, strict=True)
        },
        "dilemma": min(holds, key=worst_first.index),
    }


def _condition_verdict(margin: intervals.Difference, p_holm: float) -> Verdict:
    """Say whether a condition's margin is above zero: yes, no or unresolved.

    A dilemma needs every yes, but a single no decides against it, so only a no is corrected for
    the four tests. The conditions are strict: a margin that is known to be exactly zero fails.
    """
    exactly_zero = margin["low"] == margin["high"] == 0
    surely_negative = margin["mean"] < 0 and p_holm < intervals.ERROR_RATE
    if exactly_zero or surely_negative:
        return "no"
    return "yes" if intervals.significant_sign(margin) > 0 else "unresolved"
