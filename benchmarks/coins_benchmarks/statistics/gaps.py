"""Gaps between entrants: which are resolved, and what it would take to resolve the rest."""

from collections.abc import Callable, Mapping
from itertools import combinations

from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.intervals import Difference, SeedScores


class Lead(Difference):
    """A difference between two entrants, and whether it is more than chance."""

    resolved: bool  # tested as if it were the only gap
    p_holm: float
    resolved_holm: bool  # after Holm's correction for all of the tournament's gaps


class Gap(Lead):
    """By how much `first` outscores `second`."""

    first: str
    second: str
    adjusted: Lead | None  # in adjusted scores
    # What would probably resolve it, by `adjusted` if there is one. None if it is resolved, or
    # too small to guess at, or has a method on either side. The dollars are for the games of these
    # two alone, and None also if they are free or have no known price.
    more_seeds: int | None
    more_dollars: float | None


def paired_gaps(
    scores: Mapping[str, SeedScores],
    adjusted: Mapping[str, SeedScores] | None = None,
    dollars_a_seed: Callable[[str, str], float] | None = None,
) -> list[Gap]:
    """Return each entrant's lead over each later one, with its tests and the seeds it needs.

    `dollars_a_seed` gives the price of one more seed for two entrants.
    """
    raw_leads = _test_all_pairs(scores)
    deciding_scores = adjusted or scores
    deciding_leads = _test_all_pairs(adjusted) if adjusted else raw_leads
    open_gaps = sum(not lead["resolved_holm"] for lead in deciding_leads.values())
    gaps = []
    for (first, second), lead in deciding_leads.items():
        gap: Gap = {
            "first": first,
            "second": second,
            **raw_leads[first, second],
            "adjusted": lead if adjusted else None,
            "more_seeds": None,
            "more_dollars": None,
        }
        values, rare_move, methods = _subtract(deciding_scores[first], deciding_scores[second])
        if not lead["resolved_holm"] and not methods:  # more games leave training seeds as few
            gap["more_seeds"] = intervals.more_seeds_to_resolve(values, open_gaps, rare_move)
        if gap["more_seeds"] and dollars_a_seed:
            gap["more_dollars"] = gap["more_seeds"] * dollars_a_seed(first, second) or None
        gaps.append(gap)
    return gaps


def deciding_lead(gap: Gap) -> Lead:
    """Return the lead that verdicts go by: the adjusted one if there is one, or else the raw."""
    return gap["adjusted"] or gap


def _subtract(first: SeedScores, second: SeedScores) -> SeedScores:
    """Return one entrant's lead over another on each seed. The rare move may be either's."""
    return SeedScores(
        first.values - second.values,
        max(first.rare_move, second.rare_move),
        [*first.by_training_seed, *second.by_training_seed],
    )


def _test_all_pairs(scores: Mapping[str, SeedScores]) -> dict[tuple[str, str], Lead]:
    """Test the difference between each two entrants, alone and with Holm's correction."""
    pairs = list(combinations(scores, 2))
    differences = [intervals.difference(*_subtract(scores[a], scores[b])) for a, b in pairs]
    return {
        pair: {
            **difference,
            "resolved": intervals.significant_sign(difference) != 0,
            "p_holm": p_holm,
            "resolved_holm": p_holm < intervals.ERROR_RATE,
        }
        for pair, difference, p_holm in zip(
            pairs, differences, intervals.holm(differences), strict=True
        )
    }
