"""Verdicts on gaps: how often they are wrong, and what few seeds may claim."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.false_verdicts import SAMPLE_SIZES, equal_entrants, false_positives
from coins_benchmarks import run_tournament
from coins_benchmarks.reports import wording
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_benchmarks.statistics.intervals import SeedScores


def gaps_of(scores):
    return paired_gaps({name: SeedScores(values) for name, values in scores.items()})


def test_among_ten_equals_the_corrected_verdict_seldom_resolves_a_gap():
    alone, corrected = false_positives(equal_entrants(0.3, 2000), seeds=20, runs=300)
    assert alone > 0.5
    assert corrected <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("hostility", [0.3, 0.01])  # the second leaves most gaps at zero
def test_false_positives_at_each_number_of_seeds(hostility):
    scores = equal_entrants(hostility, 10_000)
    for seeds in SAMPLE_SIZES:
        _, corrected = false_positives(scores, seeds, runs=1000)
        assert corrected <= 0.055


def test_holm_steps_down_and_never_reorders():
    gaps = [{"p_value": p} for p in (0.04, 0.01, 0.03, 0.005, 0.9)]
    assert intervals.holm(gaps) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


def test_an_ordinary_gap_gets_the_paired_t_test():
    gaps = np.random.default_rng(0).normal(0.5, 1, 15)
    assert intervals.difference(gaps)["p_value"] == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue)


@pytest.mark.parametrize(
    ("gaps", "resolved"),
    [
        ([2, 2], False),
        ([5, 5.1, 5.2], False),
        ([3] * 5, False),
        ([3] * 6, True),
        ([0] * 95 + [1] * 5, False),
        ([0] * 90 + [1] * 10, True),
        ([0] * 1000, False),
    ],
)
def test_a_gap_is_resolved_only_if_enough_seeds_show_it(gaps, resolved):
    assert intervals.significant_sign(intervals.difference(np.array(gaps))) == resolved


def test_a_gap_on_too_few_seeds_says_how_many_it_takes():
    [gap] = gaps_of({"a": np.array([5, 5.1, 5.2, 5.3, 5.4]), "b": np.zeros(5)})
    assert wording.verdict(gap) == ("not resolved", "a gap must show on 6 seeds or more")


def test_a_real_gap_among_ten_entrants_is_resolved_on_ten_seeds():
    scores = np.random.default_rng(0).normal(size=(10, 10))
    scores[0] += 6
    gaps = gaps_of(dict(enumerate(scores)))
    assert [gap["resolved_holm"] for gap in gaps] == [True] * 9 + [False] * 36


def test_three_seeds_promise_nothing(tmp_path):
    summary = run_tournament(["greedy", "honest", "grim"], out=tmp_path, episodes=3)
    assert all(0.2 <= each["survival_odds"] <= 0.8 for each in summary["population"])
    assert wording.conclusion(summary)[0] == "No clear winner."
    page = (tmp_path / "report.html").read_text()
    assert "± 0.00<" not in page
    assert "Too few seeds to say" in page


def test_the_verdict_shown_is_the_corrected_one():
    lucky = stats.norm.ppf(np.linspace(0.02, 0.98, 25)) + 0.45
    gaps = gaps_of({"lucky": lucky, "a": 0 * lucky, "b": 0 * lucky, "c": 0 * lucky})
    assert wording.verdict(gaps[0]) == ("not resolved", "passes only uncorrected")
    assert wording.verdict(gaps[-1]) == ("not resolved", "equal on every seed")
    leader = {"name": "lucky", "rank": 1, "score": {"mean": 0.45}, "adjusted": None}
    summary = {"entrants": [leader], "adjustment": None, "differences": gaps}
    assert wording.conclusion(summary)[0] == "No clear winner."
    summary["differences"] = gaps_of({"lucky": lucky, "a": 0 * lucky})
    assert wording.conclusion(summary) == (
        "lucky scores highest.",
        "Its lead over every other is resolved. Gaps resolved after Holm's correction: 1 of 1.",
    )
