"""`coins play`, with scripts, functions, prompts and a person."""

import io
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from coins_agents import play
from coins_env import read_replay, verify_replay
from coins_env.support.terminal import console
from tests.agents.model_server import STALL, VALID, ModelServer, Status, Thought
from tests.agents.prompting import orders_of

THREE_BEATS = ("--set", "min_beats=3", "--set", "max_beats=3")
BOTS = r"""
from coins_agents import load_policy

grim = load_policy("grim")

def loud(seen):
    print("thinking")
    return {"intent": "hold", "say": "[bold]\x1b[2J:smile:"}
"""


@pytest.fixture
def bots(tmp_path, monkeypatch):
    (tmp_path / "bots.py").write_text(BOTS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("bots", None)


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def test_the_commentary_and_the_replay_tell_the_same_game(coins):
    result = coins("play", "reciprocator", "greedy", "--seed", 7, "--replay", "r.json")
    replay = read_replay("r.json")
    assert (result.code, replay) == (0, play("reciprocator", "greedy", seed=7))
    rows = [line for line in result.out.splitlines() if " : " in line]
    assert len(rows) == replay["beats"]
    assert rows[-1].endswith("{} : {}".format(*replay["frames"][-1]["sc"]))
    assert "The seed was 7." in result.out
    assert "model" not in result.out


def test_a_function_and_a_policy_object_from_the_current_folder(coins, bots):
    result = coins("play", "py:bots.py:loud", "py:bots:grim", "--json")
    assert json.loads(result.out)["names"] == ["loud", "grim"]
    assert "thinking" in result.err
    assert 'Copper: "[bold] [2J:smile:"' in coins("play", "py:bots:loud", "honest").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gredy"], "Did you mean 'greedy'"),
        (["human", "--seed", "-1"], "seed"),
        (["greedy", "--set", "coin_cap"], "FIELD=N"),
        (["greedy", "--timeout", "-1"], "above 0"),
        (["greedy", "--replay", "no/r.json"], "Cannot write"),
        (["greedy", "--replay", "old.jsonl"], "a file each"),
        (["llm:sheriff"], "--model"),
        (["llm:./old.jsonl", "--model", "openai:m"], "holds one of the policies"),
        (["llm:sheriff", "--model", "openai:m", "--reply-schema", "yes"], "'full' or 'intent'"),
    ],
)
def test_bad_input_is_one_line_and_costs_no_file(coins, arguments, message):
    Path("old.jsonl").write_text("precious")
    result = coins("play", "honest", *arguments, "--transcript", "old.jsonl")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert Path("old.jsonl").read_text() == "precious"


def test_it_says_how_often_the_model_decided_and_keeps_a_transcript(coins):
    Path("t.jsonl").write_text("an older game\n")
    with ModelServer([f"Sure: {VALID}", "?", VALID, Status(500)]) as server:
        flags = [*server.flags(), "--lenient", "--transcript", "t.jsonl", *THREE_BEATS]
        out = coins("play", "greedy", "llm:sheriff", *flags).out
    assert "Cobalt fell back: error, then error" in out
    assert "Cobalt (sheriff): the model made 2 of 3 decisions, 1 on a second try; 1 fell" in out
    assert "Tokens: 300 in, 30 out. Failed: 2 error, 1 invalid.\nAgainst invalid replies" in out
    lines = [json.loads(line) for line in Path("t.jsonl").read_text().splitlines()]
    assert [(e["seat"], e["beat"], e["attempt"], e["failure"], e["reply"]) for e in lines] == [
        (1, 1, 1, None, f"Sure: {VALID}"),
        (1, 2, 1, "invalid", "?"),
        (1, 2, 2, None, VALID),
        (1, 3, 1, "error", None),
        (1, 3, 2, "error", None),
    ]
    assert [(e["system"], e["user"]) for e in lines] == [
        (r.system, r.user) for r in server.requests
    ]


def test_a_game_that_an_error_stops_still_says_who_decided(coins):
    with ModelServer([VALID, "?", "?", Status(401)]) as server:
        result = coins("play", "llm:sheriff", "honest", *server.flags(), "--json")
    assert (result.code, result.out) == (1, "")
    assert "the model made 1 of 2 decisions" in result.err
    assert "OPENAI_API_KEY" in result.err.splitlines()[-1]


def test_with_json_the_tally_goes_to_stderr_and_a_timeout_ends_the_game(coins):
    with ModelServer(delay=0.02) as server:
        result = coins(
            "play", "llm:sheriff", "honest", *server.flags(), "--json", "--timeout", 0.01
        )
    assert json.loads(result.out)["reason"] == "deadline"
    assert "the model made 1 of 1 decisions" in result.err


def test_ctrl_c_abandons_a_stalled_request_and_keeps_the_game(tmp_path):
    stalled = threading.Event()

    def answer(request):
        return VALID if "before beat 1," in request.user else stalled.set() or STALL

    code = (  # a suite that runs in the background has SIGINT ignored, and children inherit that
        "import signal, coins_env.cli as cli; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); cli.main()"
    )
    with ModelServer(answer) as server:
        command = [
            sys.executable,
            "-c",
            code,
            "play",
            "llm:sheriff",
            "llm:sheriff",
            *server.flags(),
        ]
        command += ["--request-timeout", "3000", "--replay", tmp_path / "r.json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert stalled.wait(120)
                process.send_signal(signal.SIGINT)
                out, _ = process.communicate(timeout=60)
            finally:
                process.kill()
    assert process.returncode == 130
    assert "the model made 1 of 1 decisions" in out
    verify_replay(read_replay(tmp_path / "r.json"))


def test_a_person_types_numbers_names_typos_or_nothing(coins, typing):
    typing("3\ntake mien\n9\n Take-Theirs \n\n")
    result = coins("play", "honest", "Human", *THREE_BEATS, "--replay", "r.json", "--json")
    orders = orders_of(read_replay("r.json"), 1)
    assert [order["intent"] for order in orders] == ["guard", "take_theirs", "take_theirs"]
    assert json.loads(result.out)["names"] == ["honest", "human"]
    assert "Did you mean 'take_mine'?" in result.err
    assert "|(?)" in result.err
    assert "[^]|" in result.err


def test_the_welcome_fits_the_terminal(coins, typing, monkeypatch):
    monkeypatch.setattr(console, "_width", 80)
    typing("q\n")
    lines = coins("play", "human", "greedy").out.splitlines()
    assert lines[0].startswith("You are Copper") and max(map(len, lines)) <= 80


def test_a_person_learns_the_other_seats_orders_only_at_the_end(coins, typing, caplog):
    typing("hold\n" * 3)
    with ModelServer(['{"intent": "guard", "say": "psst", "notes": "plot"}', "?"]) as server:
        flags = [*server.flags(), "--seed", 424242, *THREE_BEATS]
        during, _, after = coins("play", "human", "llm:sheriff", *flags).out.partition("Beat 3 [")
    for secret in ("psst", "fell back", "sheriff", "424242"):
        assert (secret in during, secret in after) == (False, True)
    assert "guard" not in "".join(line for line in during.splitlines() if "take_any" not in line)
    assert "plot" not in during
    assert not caplog.messages


@pytest.mark.parametrize("text", ["0\n", "0\nq\n0\n"])
def test_a_person_who_leaves_keeps_the_beats_played(coins, typing, text):
    typing(text)
    result = coins("play", "human", "greedy", "--replay", "r.json")
    assert (result.code, read_replay("r.json")["beats"]) == (1, 1)
    assert "you stopped it" in result.out


def test_a_person_who_leaves_at_once_leaves_no_replay(coins, typing):
    typing("")
    assert coins("play", "human", "greedy", "--replay", "r.json").code == 1
    assert not Path("r.json").exists()


def test_two_people_cannot_share_a_terminal(coins):
    assert "Only one seat" in coins("play", "human", "human").err


def test_the_account_gives_dollars_and_names_the_flag_for_cut_offs(coins):
    with ModelServer([Thought("hm", None), VALID]) as server:
        flags = *THREE_BEATS, *server.flags(), "--price", "100,1000"
        said = " ".join(coins("play", "llm:sheriff", "greedy", *flags).out.split())
    assert "Tokens: 300 in, 30 out. Cost: $0.0600." in said
    assert "cut off by the length limit: 1. Raise --max-tokens." in said
    assert "--lenient" not in said
