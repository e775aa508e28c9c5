"""Gaps between entrants: which are resolved, and what it would take to resolve the rest."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from coins_benchmarks.analysis.figures import Gap, Lead
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.intervals import BySeed


def paired_gaps(
    scores: Mapping[str, BySeed],
    adjusted: Mapping[str, BySeed] | None = None,
    dollars_a_seed: float | None = None,
) -> list[Gap]:
    """Each entrant's lead over each later one, tested alone and as one of them all."""
    pairs, finest = list(combinations(scores, 2)), adjusted or scores
    raw = _leads([scores[a] - scores[b] for a, b in pairs])
    by_seed = [finest[a] - finest[b] for a, b in pairs]
    leads = _leads(by_seed) if adjusted else raw
    open_gaps, gaps = sum(not lead["resolved_holm"] for lead in leads), []
    for (first, second), plain, lead, each in zip(pairs, raw, leads, by_seed, strict=True):
        needed = None if lead["resolved_holm"] else intervals.seeds_to_resolve(each, open_gaps)
        more = needed and needed - len(each)
        gap: Gap = {
            "first": first,
            "second": second,
            **plain,
            "adjusted": lead if adjusted else None,
            "more_seeds": more,
            "more_dollars": more * dollars_a_seed if more and dollars_a_seed else None,
        }
        gaps.append(gap)
    return gaps


def _leads(by_seed: Sequence[BySeed]) -> list[Lead]:
    gaps = [intervals.difference(each) for each in by_seed]
    return [
        {
            **gap,
            "resolved": intervals.sign(gap) != 0,
            "p_holm": p_holm,
            "resolved_holm": p_holm < intervals.ERROR_RATE,
        }
        for gap, p_holm in zip(gaps, intervals.holm(gaps), strict=True)
    ]
