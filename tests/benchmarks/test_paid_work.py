"""Tournaments with a model in them, against a stand-in server."""

import json
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import pytest

from coins_agents import load_policy
from coins_benchmarks import run_tournament, tournament_replay
from coins_env.intents import INTENT_NAMES
from tests.agents.model_server import INPUT_TOKENS, STALL, VALID, ModelServer, Status
from tests.benchmarks.rows import read_rows

# Eight games of three beats.
CUP = ["tournament", "llm:mine.txt", "--against", "greedy", "--episodes", "4"]
CUP += ["--set", "min_beats=3", "--set", "max_beats=3"]


@pytest.fixture(autouse=True)
def strategy(coins):
    Path("mine.txt").write_text("Be kind.")


def by_position(request):
    intent = INTENT_NAMES[zlib.crc32(request.user.encode()) % 5]
    return json.dumps({"intent": intent, "say": "hello"})


def test_a_killed_run_goes_on_to_the_same_rows_and_repeats_no_finished_game(coins):
    with ModelServer(by_position) as server:
        assert "Expect 24 model requests" in coins(*CUP, *server.flags(), "--out", "whole").err
        assert len(server.requests) == 24

    stalled = threading.Event()

    def stall_in_the_fourth_game(request):
        if len(server.requests) <= 10:
            return by_position(request)
        stalled.set()
        return STALL

    with ModelServer(stall_in_the_fourth_game) as server:
        command = [Path(sys.executable).with_name("coins"), *CUP, *server.flags(), "--out", "cut"]
        with subprocess.Popen([*command, "--max-in-flight", "1"]) as process:
            reached = stalled.wait(200)
            process.kill()
        assert reached
    with ModelServer(by_position) as server:
        done = coins(*CUP, *server.flags(), "--out", "cut")
        assert "5 games to play; 3 are already in the folder. Expect 15 model requests" in done.err
        assert len(server.requests) == 15
    assert read_rows("cut", without="latency") == read_rows("whole", without="latency")
    assert tournament_replay("cut", "mine", "greedy", 0)["events"][0]["say"] == "hello"


@pytest.mark.parametrize(("reply", "games"), [(VALID, 5), ("prose", 3)])
def test_max_requests_is_never_passed_and_cuts_no_game_short(coins, reply, games):
    with ModelServer(reply) as server:
        done = coins(*CUP, *server.flags(), "--out", "t", "--max-requests", 20)
        rows = read_rows("t")
        assert (done.code, len(rows)) == (0, games)
        assert (
            len(server.requests) == sum(int(r["requests_0"] or r["requests_1"]) for r in rows) <= 20
        )
        assert f"Stopped with {8 - games} games to go" in done.err
        assert f"Unfinished: {games // 2} of 4 seeds" in done.out
        assert "Unfinished" in Path("t/report.html").read_text()
        assert coins(*CUP, *server.flags(), "--out", "t").code == 0
        assert len(server.requests) == 24 * (1 if reply == VALID else 2)


def test_a_budget_too_small_for_one_game_does_not_advise_running_again(coins):
    with ModelServer() as server:
        done = coins(*CUP, *server.flags(), "--out", "t", "--max-requests", 5)
    assert "could take 6 requests, and 5 of the 5 allowed are left. Allow more" in done.err


@pytest.mark.parametrize(
    "damage", [lambda r: r.update(seed=1), lambda r: r["events"][0].pop("seat")]
)
def test_a_damaged_or_misplaced_replay_is_named(coins, damage):
    with ModelServer() as server:
        command = [*CUP, *server.flags(), "--out", "t", "--episodes", 1]
        coins(*command)
        file = Path("t/games/0-1-seed-0.json")
        damage(replay := json.loads(file.read_text()))
        file.write_text(json.dumps(replay))
        assert f"{file} is damaged: delete it" in coins(*command).err


def test_a_changed_prompt_or_model_is_refused_before_any_request(coins):
    with ModelServer() as server:
        coins(*CUP, *server.flags(), "--out", "t", "--max-requests", 6)
        other_model = coins(*CUP, *server.flags(), "--out", "t", "--model", "openai:other")
        Path("mine.txt").write_text("Be cruel.")
        other_prompt = coins(*CUP, *server.flags(), "--out", "t")
        assert len(server.requests) == 3
    assert (
        "for entrant 'mine', model was 'openai:stand-in' and is now 'openai:other'"
        in other_model.err
    )
    assert "for entrant 'mine', the prompt has changed" in other_prompt.err


def test_a_model_that_never_played_can_be_corrected_in_the_same_folder(coins):
    with ModelServer(Status(401)) as server:
        done = coins(*CUP, *server.flags(), "--out", "t", "--model", "openai:typo")
    assert (done.code, "Entrant 'mine'" in done.err) == (1, True)
    with ModelServer() as server:
        assert coins(*CUP, *server.flags(), "--out", "t").code == 0


@pytest.mark.parametrize(("bad_beats", "flagged"), [(1, False), (2, True)])
def test_over_a_tenth_of_fallbacks_is_flagged_everywhere_and_unranked(coins, bad_beats, flagged):
    def falter(request):
        return "prose" if len(server.requests) <= 2 * bad_beats * 4 else VALID

    with ModelServer(falter) as server:
        done = coins(
            *[
                "tournament",
                "llm:mine.txt",
                "honest",
                "greedy",
                "--against",
                "greedy",
                "--out",
                "t",
            ],
            *["--episodes", 2, "--set", "min_beats=10", "--set", "max_beats=10"],
            *[*server.flags(), "--max-in-flight", 1],
        )
    summary = json.loads(Path("t/summary.json").read_text())
    (entrant,) = (each for each in summary["entrants"] if each["name"] == "mine")
    assert entrant["model"]["own_share"] == 1 - bad_beats / 10
    assert entrant["model"]["input_tokens"] == INPUT_TOKENS * len(server.requests)
    assert (entrant["rank"] is None, entrant["flagged"]) == (flagged, flagged)
    assert any("mine" in gap.values() for gap in summary["differences"]) != flagged
    own = [
        row[f"flagged_{s}"] for row in read_rows("t") for s in "01" if row[f"policy_{s}"] == "mine"
    ]
    assert own == [str(int(flagged))] * 4
    for shown in (done.out, Path("t/report.html").read_text()):
        assert ("mine ⚠" in shown) == flagged


def test_two_prompts_are_accounted_for_apart(tmp_path):
    good = load_policy("llm:mine.txt", model=lambda system, user: VALID)
    bad = load_policy("llm:mine.txt", model=lambda system, user: "no")
    settings = {"episodes": 1, "min_beats": 2, "max_beats": 2}
    summary = run_tournament({"good": good, "bad": bad}, out=tmp_path / "t", **settings)
    found = [(e["name"], e["model"]["own"], e["model"]["decisions"]) for e in summary["entrants"]]
    assert found == [("good", 8, 8), ("bad", 0, 8)]
