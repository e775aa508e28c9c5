"""Tournaments with a model in them, against a stand-in server: limits, dollars and transcripts."""

import json
import re
from pathlib import Path

import pytest

from coins_agents import load_policy
from coins_benchmarks import run_tournament, tournament_transcript
from coins_benchmarks.storage.folder import StudyFolder
from coins_env import observing, read_replay, verify_replay
from coins_env.support.observer import TerminalObserver
from tests.agents.model_server import INPUT_TOKENS, VALID, ModelServer, Status, Thought
from tests.benchmarks.rows import read_rows

# Eight games of three beats.
CUP = ["tournament", "llm:mine.txt", "--against", "greedy", "--episodes", "4", "--no-adjusted"]
CUP += ["--set", "min_beats=3", "--set", "max_beats=3"]
PRICE, EACH = ("--price", "1000,10000"), 0.2  # dollars a reply, at the stand-in's token counts


@pytest.fixture(autouse=True)
def strategy(coins):
    Path("mine.txt").write_text("Be kind.")


@pytest.mark.parametrize("reply", [VALID, "prose"])
def test_max_requests_is_never_passed_and_goes_on_whole_seeds(coins, reply):
    with ModelServer(reply) as server:
        done = coins(*CUP, *server.flags(), "--out", "t", "--max-requests", 20)
        assert (done.code, len(server.requests)) == (0, 20)
        assert "The limit of 20 requests is reached" in done.err
        if reply == VALID:
            assert "Stopped with 2 games to go" in done.err
            assert "Unfinished: 3 of 4 seeds" in done.out
            assert "Unfinished" in Path("t/report.html").read_text()
        assert coins(*CUP, *server.flags(), "--out", "t").code == 0
        assert len(server.requests) == 24 * (1 if reply == VALID else 2)


def test_dollars_are_shown_before_during_and_after(coins):
    with ModelServer() as server, observing(TerminalObserver(line_seconds=0)):
        command = (*CUP, *server.flags(), *PRICE, "--out", "t")
        quote = coins(*command, "--max-requests", 0)
        assert (quote.code, server.requests) == (0, [])
        assert re.search(r"Expect up to 24 model requests, about \$\d+\.\d\d", quote.err)
        done, grown = coins(*command), coins(*command, "--episodes", 5)
    assert "Games: 8 of 8. 24 requests, $4.80" in done.err
    assert "Bought 24 replies in 24 requests, for $4.80: 2,400 tokens in and 240 out" in done.err
    assert "for $1.20" in grown.err and "in the folder have cost $6.00" in grown.err
    assert {row["dollars_0"] or row["dollars_1"] for row in read_rows("t")} == {"0.6"}


@pytest.mark.parametrize("command", [CUP, ["profile", "llm:mine.txt"]])
def test_max_cost_is_never_passed(coins, command):
    with ModelServer() as server:
        flags = (*server.flags(), "--max-tokens", 10, "--out", "t")
        assert "--price" in coins(*command, *flags, "--max-cost", 7).err
        assert not server.requests
        done = coins(*command, *flags, *PRICE, "--max-cost", 7)
    assert done.code == 0 and "might pass the limit of $7.00" in done.err
    assert 0 < len(server.requests) * EACH <= 7


def test_a_games_transcript_and_replay_need_no_server(coins):
    with ModelServer(["prose", Thought("Hmm.")]) as server:
        coins(*CUP, *server.flags(), "--out", "t", "--episodes", 1, "--max-in-flight", 1)
    game = ("replay", "t", "mine", "greedy", "--seed", 0)
    assert coins(*game, "--transcript", "t.jsonl", "--out", "g.json").code == 0
    lines = [json.loads(line) for line in Path("t.jsonl").read_text().splitlines()]
    assert lines == tournament_transcript("t", "mine", "greedy", 0)
    assert [(line["system"], line["user"]) for line in lines] == [
        (request.system, request.user) for request in server.requests[:4]
    ]
    assert [line["reply"] for line in lines] == ["prose", *[VALID] * 3]
    verify_replay(read_replay("g.json"))
    attempts = StudyFolder.open("t").replay("mine", "greedy", 0)["events"][0]["attempts"]
    assert [(each["reply"], each.get("thinking"), each["user"]) for each in attempts] == [
        ("prose", None, lines[0]["user"]),
        (VALID, "Hmm.", lines[1]["user"]),
    ]
    assert "--transcript FILE, or both" in coins(*game).err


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
