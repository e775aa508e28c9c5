"""Tournaments of many agents, in which a method's training seeds are taken together."""

import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import stats

from coins_agents import learned, load_policy
from coins_benchmarks import run_tournament
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.intervals import SeedScores
from coins_benchmarks.study.settings import StudySettings, read_study_file
from coins_env import CoinsError
from coins_env.baselines import Scripted
from tests.benchmarks.paid import SHORT
from tests.browser import browser, illegible, tab  # noqa: F401


def thief(share):
    return Scripted(lambda view: 1 * (view.luck < share), "thief")


def save_agents(*folders):
    for folder in folders:
        Path(folder).mkdir(parents=True)
        learned.save(learned.load("diplomat"), Path(folder, "policy.npz"))


@pytest.mark.parametrize(("training_spread", "game_spread"), [(2, 0.2), (0.2, 2), (1, 1)])
def test_a_methods_interval_allows_for_training_seeds_and_for_games(training_spread, game_spread):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(600):
        scores = rng.normal(0, training_spread, (5, 1)) + rng.normal(0, game_spread, 10)
        found = intervals.mean(*intervals.average_agents([SeedScores(row) for row in scores]))
        covered.append(found["low"] <= 0 <= found["high"])
    assert 0.925 < np.mean(covered) < 0.98


def test_with_many_games_a_gap_between_methods_is_welchs_test():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 1, 5), rng.normal(0, 2, 8)
    by_game = first.mean() - second.mean() + rng.normal(0, 1e-4, 100)
    found = intervals.difference(by_game, by_training_seed=[first, second])["p_value"]
    assert found == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue, rel=1e-3)


def test_methods_are_ranked_with_self_play_and_cross_play(tmp_path, tab):  # noqa: F811
    bold = {f"bold/seed-{n}": thief(share) for n, share in enumerate([0.3, 0.6, 1])}
    meek = {f"meek/{n}": thief(share) for n, share in enumerate([0, 0.1])}
    field = {**bold, **meek, "lone/1": "grim", "gpt-3": "honest", "gpt-4": "honest"}
    summary = run_tournament(field, out=tmp_path, episodes=200, **SHORT)
    assert {each["name"] for each in summary["entrants"]} == set(summary["payoffs"]) == set(field)
    grouped = summary["by_method"]
    assert grouped["methods"] == {"bold/*": list(bold), "meek/*": list(meek)}

    scores = {each["name"]: each["score"] for each in summary["entrants"] + grouped["entrants"]}
    means = [scores[name]["mean"] for name in bold]
    assert scores["bold/*"]["mean"] == pytest.approx(np.mean(means))
    assert scores["bold/*"]["high"] - np.mean(means) > 3 * stats.sem(means)
    table = np.array([[summary["payoffs"][a][b]["mean"] for b in bold] for a in bold])
    assert grouped["self_play"]["bold/*"]["mean"] == pytest.approx(table.trace() / 3)
    cross_play = grouped["payoffs"]["bold/*"]["bold/*"]
    assert cross_play["mean"] == pytest.approx((table.sum() - table.trace()) / 6)
    assert grouped["payoffs"]["meek/*"]["meek/*"]["low"] is None  # two agents make one pair
    assert grouped["payoffs"]["gpt-3"]["lone/1"] == summary["payoffs"]["gpt-3"]["lone/1"]

    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator("#leaderboard bdi")).to_have_count(5)
    expect(tab.locator("#self-play")).to_contain_text(f"{cross_play['mean']:.2f}")
    tab.get_by_text("All 8 entrants").click()
    expect(tab.locator("#agents bdi")).to_have_count(8)
    tab.set_viewport_size({"width": 360, "height": 800})
    assert illegible(tab) == []


def test_a_pattern_enters_every_seed_under_its_methods_name(coins):
    save_agents("runs/a/seed-2", "runs/a/seed-10", "runs/b/seed-2", "runs/b/seed-3")
    done = coins("tournament", "learned:runs/*/*/policy.npz", "--episodes", 2, "--out", "cup")
    assert "a/*" in done.out and "Cross-play" in done.out and "seed-2" not in done.out
    methods = json.loads(Path("cup/summary.json").read_text())["by_method"]["methods"]
    assert methods == {"a/*": ["a/seed-2", "a/seed-10"], "b/*": ["b/seed-2", "b/seed-3"]}
    assert "No file matches" in coins("tournament", "learned:none/*.npz", "--out", "other").err


def test_names_that_do_not_clash_stay_and_still_make_methods(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_agents("sweep/ppo-0", "sweep/ppo-1", "m/seed-0", "m/seed-1", "lr-1", "lr-3")
    Path("sweep/sweep.json").write_text("{}")
    field = ["sampled:sweep/*/policy.npz", "learned:m/*/policy.npz", "learned:lr-?/policy.npz"]
    summary = run_tournament(field, against=["honest"], out="cup", episodes=1, **SHORT)
    assert summary["by_method"]["methods"] == {
        "ppo-sampled/*": ["ppo-0-sampled", "ppo-1-sampled"],
        "m/*": ["seed-0", "seed-1"],
    }


def test_a_study_file_finds_patterns_beside_itself(tmp_path):
    save_agents(tmp_path / "a/0", tmp_path / "b/0")
    file = tmp_path / "study.toml"
    file.write_text('against = "learned:b/*/policy.npz"\n[[entrant]]\npolicy = "learned:a/*/*.npz"')
    assert read_study_file(file, {}).to_plan().names == ["a/0", "b/0"]


def test_two_hundred_entrants_get_as_many_seeds_as_fit():
    honest = load_policy("honest")
    field = {str(n): honest for n in range(200)}
    assert StudySettings(field).to_plan().episodes == 104
    with pytest.raises(CoinsError, match=r"1\.\.104"):
        StudySettings(field, episodes=1000).to_plan()
    with pytest.raises(CoinsError, match="1 to 200 players"):
        StudySettings(field | {"more": honest}).to_plan()
