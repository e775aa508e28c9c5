import json
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from scipy import stats

from coins_agents import play
from coins_benchmarks import run_tournament, tournament_replay
from coins_env import CoinsError, read_replay
from coins_env.baselines import BASELINES
from tests.benchmarks.rows import read_rows
from tests.reference import MEANS, PEACE

FIELD = ["greedy", "reciprocator", "random"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    out = tmp_path_factory.mktemp("small")
    return out, run_tournament(FIELD, out=out, episodes=12, seed=5, variant="harsh")


def test_the_baselines_reproduce_the_originals_table(coins):
    assert coins("tournament", *BASELINES, "--episodes", 5000, "--seed", 0, "--out", "t").code == 0
    summary = json.loads(Path("t/summary.json").read_text())
    assert len(summary["pairings"]) == 16
    for pairing in summary["pairings"]:
        expected = MEANS.get(tuple(pairing["policies"]), PEACE)
        assert [seat["mean"] for seat in pairing["scores"]] == pytest.approx(expected, abs=0.00501)
    assert [each["name"] for each in summary["entrants"]][::3] == ["greedy", "honest"]
    assert Path("t/episodes.csv").read_text().count("\n") == 80_001
    late = tournament_replay("t", "greedy", "honest", 4321)
    assert late == play("greedy", "honest", seed=4321)


def test_every_row_is_the_game_that_play_gives(small):
    rows = read_rows(small[0])
    assert len({(row["seed"], row["policy_0"], row["policy_1"]) for row in rows}) == 9 * 12
    for row in rows[::5]:
        names, seed = (row["policy_0"], row["policy_1"]), int(row["seed"])
        replay = play(*names, seed=seed, variant="harsh")
        assert tournament_replay(small[0], *names, seed) == replay
        results = replay["results"]
        assert (int(row["beats"]), row["reason"]) == (results["beats"], results["reason"])
        for seat in (0, 1):
            truces = sum(e["k"] == "truce" and e["seat"] == seat for e in replay["events"])
            found = [int(row[f"{key}_{seat}"]) for key in ("score", "pickups", "thefts", "truces")]
            assert found == [
                *(results[key][seat] for key in ("scores", "pickups", "thefts")),
                truces,
            ]


def test_the_figures_follow_from_the_rows_with_the_seed_as_the_unit(small):
    rows, summary = read_rows(small[0]), small[1]

    def by_seed(name, column="score"):
        own = [(r, s) for r in rows for s in "01" if r[f"policy_{s}"] == name]
        return np.array(
            [
                np.mean([int(r[f"{column}_{s}"]) for r, s in own if int(r["seed"]) == seed])
                for seed in range(5, 17)
            ]
        )

    for entrant in summary["entrants"]:
        name, score = entrant["name"], entrant["score"]
        interval = stats.ttest_1samp(by_seed(name), 0).confidence_interval()
        assert (score["low"], score["high"]) == pytest.approx(interval)
        kept = 1 - by_seed(name, "thefts").sum() / by_seed(name, "pickups").sum()
        assert entrant["restraint"]["mean"] == pytest.approx(kept)
    assert {gap["resolved"] for gap in summary["differences"]} == {True, False}
    for gap in summary["differences"]:
        test = stats.ttest_rel(by_seed(gap["first"]), by_seed(gap["second"]))
        assert (gap["low"], gap["high"]) == pytest.approx(test.confidence_interval())
        assert gap["resolved"] == (test.pvalue < 0.05)


def test_against_plays_only_the_panel_and_equal_scores_share_a_rank(coins):
    done = coins(
        "tournament",
        "grim",
        "honest",
        "--against",
        "honest,tit-for-tat",
        "--out",
        "t",
        "--episodes",
        1,
    )
    assert done.code == 0
    assert {frozenset((row["policy_0"], row["policy_1"])) for row in read_rows("t")} == {
        frozenset((a, b)) for a in ("grim", "honest") for b in ("honest", "tit-for-tat")
    }
    summary = json.loads(Path("t/summary.json").read_text())
    assert [each["rank"] for each in summary["entrants"]] == [1, 1]
    assert "not resolved" in done.out


def test_with_no_policy_named_the_built_in_ones_play(coins):
    done = coins("tournament", "--out", "t", "--episodes", 3)
    assert {row["policy_0"] for row in read_rows("t")} == {
        *BASELINES,
        "random",
        "champion",
        "diplomat",
    }
    assert "small sample" in done.out


def test_a_games_replay_from_the_command_line(coins, small):
    assert coins("replay", small[0], "random", "greedy", "--seed", 6, "--out", "g.json").code == 0
    assert read_replay("g.json") == play("random", "greedy", seed=6, variant="harsh")
    assert (
        "Did you mean 'greedy'"
        in coins("replay", small[0], "gredy", "greedy", "--seed", 6, "--out", "g.json").err
    )
    assert (
        "in 5..16"
        in coins("replay", small[0], "greedy", "greedy", "--seed", 4, "--out", "g.json").err
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variant": "scarce"}, "variant was 'harsh' and is now 'scarce'"),
        ({"coin_cap": 9}, "coinCap was 8 and is now 9"),
    ],
)
def test_changed_rules_are_refused_by_name_and_nothing_is_touched(small, change, message):
    def contents():
        return {file: file.read_bytes() for file in small[0].rglob("[!.]*.*")}

    before, settings = (
        contents(),
        {"policies": FIELD, "episodes": 12, "seed": 5, "variant": "harsh"},
    )
    with pytest.raises(CoinsError, match=message):
        run_tournament(out=small[0], **settings | change)
    assert contents() == before


def test_an_entrant_may_be_in_the_panel_too_but_a_namesake_may_not(tmp_path):
    run_tournament([mended], against=[mended, "honest"], out=tmp_path, episodes=1)
    assert sum(row["policy_0"] == row["policy_1"] for row in read_rows(tmp_path)) == 1
    with pytest.raises(CoinsError, match="names both an entrant and another opponent"):
        run_tournament({"honest": "grim"}, against=["honest"], out=tmp_path)


def test_a_wide_payoff_table_keeps_its_names_and_figures_whole(coins):
    done = coins(
        "tournament", "tit-for-tat", "--against", "panel-v1", "--episodes", 1, "--out", "t"
    )
    rows = [line.split()[1:] for line in done.out.splitlines() if line.startswith(" tit-for-tat")]
    payoffs = json.loads(Path("t/summary.json").read_text())["payoffs"]["tit-for-tat"]
    assert rows[1] + rows[2] == [f"{cell['mean']:.1f}" for cell in payoffs.values()]


def test_a_folder_in_use_or_holding_other_files_is_refused(coins):
    Path("mine").mkdir()
    Path("mine/report.html").write_text("precious")
    assert "something other than a tournament" in coins("tournament", "greedy", "--out", "mine").err
    with FileLock("busy/.lock"):
        assert "Another tournament is running" in coins("tournament", "greedy", "--out", "busy").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["greedy", "Greedy"], "Two entrants are named 'greedy'"),
        (["gredy"], "Entrant 'gredy': Unknown policy 'gredy'. Did you mean 'greedy'?"),
        (["greedy", "--episodes", 0], "episodes must be an integer in 1.."),
        (["greedy", "--episodes", 10**9], "episodes must be an integer in 1.."),
        (["greedy", "--seed", -1], "seed must be"),
        (["greedy", "--max-requests", -1], "max_requests must be"),
        (["greedy", "--max-cost", "nan"], "max_cost must be"),
        (["greedy", "--set", "seed=1"], "Unknown config field 'seed'"),
        (["greedy", "cup.toml"], "either one TOML file or"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(coins, arguments, message):
    done = coins("tournament", *arguments, "--out", "t")
    assert (done.code, Path("t").exists()) == (1, False)
    assert message in done.err


def raises(observation):
    return 1 / (observation["beat"] < 3) and "hold"


def babbles(observation):
    return 3.5


def mended(observation):
    return "take_any"


@pytest.mark.parametrize(("function", "cause"), [(raises, "ZeroDivisionError"), (babbles, "3.5")])
def test_a_broken_function_is_named_and_finished_games_are_kept(tmp_path, capsys, function, cause):
    with pytest.raises(CoinsError, match=f"Entrant 'mine'.*{cause}.*Finished games are kept"):
        run_tournament({"mine": function, "honest": "honest"}, out=tmp_path, episodes=3)
    assert [row["policy_0"] + row["policy_1"] for row in read_rows(tmp_path)] == [
        "honesthonest"
    ] * 3
    run_tournament({"mine": mended, "honest": "honest"}, out=tmp_path, episodes=3)
    said = capsys.readouterr().err
    assert "9 games to play; 3 are already in the folder" in said


def test_an_edited_functions_games_are_played_again(tmp_path):
    def thefts(function):
        summary = run_tournament({"mine": function}, against=["honest"], out=tmp_path, episodes=2)
        return summary["entrants"][0]["thefts"]["mean"]

    assert thefts(mended) > 0
    assert thefts(lambda observation: "hold") == 0
