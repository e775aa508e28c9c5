import json
from pathlib import Path

import pytest

from coins_benchmarks import run_tournament
from coins_env import CoinsError, Config
from coins_env.baselines import BASELINES
from tests.agents.model_server import ModelServer

CUP = """
episodes = 2
seed = 40
variant = "Harsh "
against = ["honest"]

[config]
min_beats = 2
max_beats = 2

[[entrant]]
name = " Früh "
policy = "llm:mine.txt"
model = "openai:{name}"
base_url = "{url}/v1"
temperature = 0.5

[[entrant]]
policy = "greedy"
"""


def test_a_file_as_windows_saves_it_gives_each_entrant_its_own_settings(coins):
    Path("cups").mkdir()
    Path("cups/mine.txt").write_text("Be kind.")
    with ModelServer() as server:
        text = CUP.format(name="own", url=server.url).replace("\n", "\r\n")
        Path("cups/cup.TOML").write_bytes(text.encode("utf-8-sig"))
        done = coins(
            "tournament",
            "cups/cup.TOML",
            "--out",
            "t",
            "--seed",
            9,
            "--model",
            "openai:shared",
            "--max-tokens",
            77,
        )
        assert done.code == 0, done.err
        sent = {
            (r.body["model"], r.body["temperature"], r.body["max_tokens"]) for r in server.requests
        }
        assert sent == {("own", 0.5, 77)}
        assert all("Be kind." in request.user for request in server.requests)
        assert run_tournament("cups/cup.TOML", out="u", episodes=1)["first_seed"] == 40
    summary = json.loads(Path("t/summary.json").read_text())
    assert {each["name"] for each in summary["entrants"]} == {"Früh", "greedy"}
    assert (summary["first_seed"], summary["seeds"], summary["config"]["theftPenalty"]) == (9, 2, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('episode = 3\n[[entrant]]\npolicy = "greedy"', "Did you mean 'episodes'?"),
        ('[[entrants]]\npolicy = "greedy"', "Did you mean 'entrant'?"),
        (
            '[[entrant]]\nname = "a"\npolcy = "greedy"',
            "Entrant 'a': Unknown key 'polcy'. Did you mean 'policy'?",
        ),
        ('[[entrant]]\nname = "a"\npolicy = "gredy"', "Entrant 'a': Unknown policy 'gredy'"),
        ('[[entrant]]\nname = "a"', "Entrant 'a': policy: Field required"),
        ('[[entrant]]\nname = " "\npolicy = "greedy"', "A name must be text"),
        ('[[entrant]]\npolicy = "greedy"\nlenient = true', "lenient is only for llm: policies"),
        ('[[entrant]]\nname = "a"\npolicy = "greedy"\n' * 2, "Two entrants are named 'a'"),
        ('[config]\ncoincap = 3\n[[entrant]]\npolicy = "greedy"', "Did you mean 'coin_cap'?"),
        (
            'episodes = "ten"\n[[entrant]]\npolicy = "greedy"',
            "episodes: Input should be a valid integer",
        ),
        ("[[entrant]]\npolicy = greedy", "not valid TOML: Invalid value (at line 2"),
        ("", "entrant: Field required"),
        ("[[entrant]]\npolicy = []", "should have at least 1 item"),
        (
            '[[entrant]]\npolicy = "llm:sheriff"\nmodel = [{model = "openai:a", prise = 1}]',
            "'price'?",
        ),
        (
            f"[[entrant]]\npolicy = {['llm:sheriff'] * 15}\nmodel = {['openai:a'] * 14}",
            "more than 200",
        ),
        (
            '[[entrant]]\npolicy = "greedy"\nidentity = 3',
            "identity: Input should be a valid string",
        ),
        ("a" + ".a" * 30_000 + " = 1", "cup.toml"),
        ("a = " + "[" * 30_000, "cup.toml"),
        ("seed = 1" + "0" * 30_000, "cup.toml"),
        ("seed = 0x1" + "0" * 30_000 + '\n[[entrant]]\npolicy = "greedy"', "cup.toml"),
        ("#" * 300_000, "too large"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_in_the_file_is_named(coins, text, message):
    Path("cup.toml").write_text(text)
    done = coins("tournament", "cup.toml", "--out", "t")
    assert (done.code, Path("t").exists()) == (1, False)
    assert message in done.err


GRID = """
episodes = 1
against = "honest"
config = {{ min_beats = 1, max_beats = 1 }}

[[entrant]]
policy = ["llm:neighbour", "llm:sheriff"]
base_url = "{url}/v1"
temperature = 0.5
model = [
    "openai:small",
    {more}
]

[[entrant]]
policy = "py:tests.benchmarks.test_tournament_file:guardian"
identity = "v1"
"""
LARGE = '{ model = "openai:large", name = "L", key_variable = "LARGE_KEY", price = [1000, 0] }'
SEEN = []


def guardian(seen):
    SEEN.append(seen["slot"])
    return "guard"


def test_a_file_crosses_prompts_with_models_and_the_lists_may_grow(coins, monkeypatch):
    monkeypatch.setenv("LARGE_KEY", "large-secret")
    with ModelServer() as server:
        for more in ("", LARGE):
            Path("grid.toml").write_text(GRID.format(url=server.url, more=more))
            summary = run_tournament("grid.toml", out="t")
    sent = [(r.body["model"], r.headers["Authorization"]) for r in server.requests]
    assert sent == 4 * [("small", None)] + 4 * [("large", "Bearer large-secret")]
    assert {request.body["temperature"] for request in server.requests} == {0.5}
    assert {name: use["dollars"] for name, use in summary["models"].items()} == {
        **dict.fromkeys(["neighbour on small", "sheriff on small"]),
        **dict.fromkeys(["neighbour on L", "sheriff on L"], pytest.approx(0.2)),
    }
    assert sorted(SEEN) == [0, 1]
    assert "large-secret" not in Path("t/tournament.json").read_text()


def test_an_entrant_may_be_a_panel_and_no_name_is_too_long_to_refuse(tmp_path):
    (file := tmp_path / "panel.toml").write_text('[[entrant]]\npolicy = "baselines"')
    summary = run_tournament(file, out=tmp_path / "t", episodes=1)
    assert sorted(summary["opponents"]) == sorted(BASELINES)
    file.write_text(f'[[entrant]]\npolicy = "llm:{"a" * 5000}"')
    with pytest.raises(CoinsError, match="too long"):
        run_tournament(file, out=tmp_path / "t")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, Config("scarce", theft_penalty=4)),
        ({"config": Config(theft_penalty=5)}, Config(theft_penalty=5)),
        ({"config": Config("harsh"), "coin_cap": 9}, Config("harsh", coin_cap=9)),
        ({"variant": "short-fuse"}, Config("short-fuse", theft_penalty=4)),
        ({"theft_penalty": 0}, Config("scarce", theft_penalty=0)),
    ],
)
def test_what_is_passed_wins_over_the_file(tmp_path, given, expected):
    (file := tmp_path / "cup.toml").write_text(
        'episodes = 9\nseed = 5\nadjusted = true\nvariant = "scarce"\n'
        '[config]\ntheft_penalty = 4\n[[entrant]]\npolicy = "greedy"'
    )
    summary = run_tournament(file, out=tmp_path / "t", episodes=1, seed=0, adjusted=False, **given)
    assert (summary["variant"], summary["config"]) == (expected.variant, expected.to_json())
    assert (summary["seeds"], summary["first_seed"], summary["adjustment"]) == (1, 0, None)
