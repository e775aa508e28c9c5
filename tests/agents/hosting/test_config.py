"""The config, and the choice of a model."""

import json
import socket

import pytest

from coins_agents.hosting.config import MAX_CONFIG_BYTES, HostConfig
from coins_agents.hosting.model import choose_model
from coins_env import Config
from tests.agents.hosting.harness import TOKENS, orders
from tests.agents.model_server import ModelServer
from tests.reference import original_replay

NOBODY_WAITS = {"tokens": TOKENS, "playerConnectTimeoutSeconds": 0, "shutdownGraceSeconds": 0}


def test_the_defaults_are_the_original_games():
    settings = HostConfig.parse("{}")
    options = choose_model(settings, {}).options
    assert (settings.game, settings.seed) == (Config(), None)
    assert (settings.player_connect_timeout_seconds, settings.episode_timeout_seconds) == (
        180,
        1200,
    )
    assert (settings.min_beat_seconds, settings.shutdown_grace_seconds) == (5, 20)
    assert (options.request_timeout, options.max_tokens) == (12, 500)
    assert options.model == "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"


def test_a_replays_config_can_be_hosted_as_it_stands():
    config = original_replay()["config"] | {"coinCap": 5}
    config |= {"promptVariant": "canonical", "promptSeed": 0}  # the original's host has these too
    assert HostConfig.parse(json.dumps(config)).game == Config(coin_cap=5)


@pytest.mark.parametrize("step", [1, -1])
def test_the_platforms_spelling_of_a_field_wins(step):
    both = [("player_connect_timeout_seconds", 60), ("playerConnectTimeoutSeconds", 180)]
    assert HostConfig.parse(json.dumps(dict(both[::step]))).player_connect_timeout_seconds == 60


def test_a_config_as_windows_saves_it_and_flags_on_top(coins, tmp_path):
    config = NOBODY_WAITS | {"Variant": " Scarce ", "coin_cap": 5, "seed": 1, "model": None}
    text = json.dumps(config, indent=1).replace("\n", "\r\n")
    (tmp_path / "my config.json").write_bytes(text.encode("utf-8-sig"))
    run = coins(
        "serve", "--port", 0, "--config", (tmp_path / "my config.json").as_uri(), "--seed", 0
    )
    assert run.code == 0 and TOKENS[0] not in run.out + run.err
    (replay_file,) = tmp_path.glob("runs/hosted-*/replay.json")
    replay = json.loads(replay_file.read_text())
    assert (replay["variant"], replay["seed"], replay["config"]["coinCap"]) == ("scarce", 0, 5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (b"", "bad JSON"),
        (b'{"tokens": ["copper-secret-4821" "x"]}', "bad JSON"),
        (b"[]", "one JSON object"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b" " * (MAX_CONFIG_BYTES + 1), "too large"),
        ({"tokens": None}, "no tokens"),
        ({"tokens": TOKENS[:1]}, "tokens: List should have at least 2"),
        ({"tokens": TOKENS[0]}, "tokens: Input should be a valid list"),
        ({"tokens": [TOKENS[0], ""]}, "tokens.1"),
        ({"players": ["a", "b"]}, "players.0"),
        ({"num_agents": 3}, "should be 2"),
        ({"maxBeat": 3}, "Did you mean 'maxBeats'"),
        ({"maxBeats": 3}, "min_beats must be in 1..max_beats (3)"),
        ({"coinCap": "8"}, "coin_cap must be an integer"),
        ({"variant": "hash"}, "Did you mean 'harsh'"),
        ({"playerProtocol": "v3"}, "coins.player.v2"),
        ({"seed": -1}, "seed"),
        ({"seed": True}, "seed"),
        ({"episodeTimeoutSeconds": 0}, "episodeTimeoutSeconds"),
        ({"minBeatSeconds": float("nan")}, "minBeatSeconds"),
        ({"model": "openai:"}, "openai:NAME"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_config_exits_2_with_one_line(coins, tmp_path, monkeypatch, config, cause):
    data = config if isinstance(config, bytes) else json.dumps(NOBODY_WAITS | config).encode()
    (tmp_path / "config.json").write_bytes(data)
    monkeypatch.setenv("COGAME_CONFIG_URI", (tmp_path / "config.json").as_uri())
    run = coins("serve", "--port", 0)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err and TOKENS[0] not in run.err
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--config", "missing.json"], "No such file"),
        (["--config", json.dumps({"tokens": TOKENS})], "Name the config by a path"),
        (["--results", f"s3://bucket/{TOKENS[0]}"], "Name the results by a path"),
        (["--results", f"http://[{TOKENS[0]}"], "Name the results by a path"),
        (["--replay", "."], "is a folder"),
        (["--replay", "a.json", "--results", "./a.json"], "a file each"),
        (["--load-replay", "missing.json"], "No such file"),
    ],
)
def test_a_bad_place_exits_2_before_anyone_joins(coins, flags, cause):
    run = coins("serve", "--port", 0, *flags)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err and TOKENS[0] not in run.err


def test_a_port_in_use_is_named(coins):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = coins("serve", "--port", port := taken.getsockname()[1])
    assert run.code == 1 and f"Cannot listen on 127.0.0.1:{port}: Address already" in run.err


def prompt_against_prompt(game):
    game.join(0, prompt="Keep the peace.")
    game.join(1, prompt="Keep the peace.")
    assert orders(game.replay(), 0, "source") == orders(game.replay(), 1, "source") == ["llm"] * 4


def test_coworlds_gateway_is_told_the_slot(host, monkeypatch):
    with ModelServer('```json\n{"intent": "take mine"}\n```') as server:
        monkeypatch.setenv("COWORLD_LLM_ENDPOINT", server.url)
        prompt_against_prompt(host(maxOutputTokens=77))
    for request in server.requests:
        assert request.path == "/v1/chat/completions" and "Authorization" not in request.headers
        assert request.headers["X-Coworld-Player-Slot"] == str(request.seat)
        assert request.body["model"] == "anthropic/claude-haiku-4.5"
        assert request.body["max_tokens"] == 77


def test_coworlds_cap_of_30_requests_a_minute_is_kept(host, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("COWORLD_LLM_ENDPOINT", server.url)
        game = host(minBeats=32, maxBeats=32)
        game.join(0, prompt="Keep the peace.")
        game.join(1, scripted="honest")
        assert orders(game.replay(), 0, "source") == ["llm"] * 30 + ["fallback"] * 2
    assert len(server.requests) == 30


def test_coworlds_bedrock_sidecar_gets_invoke_model(host, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
        monkeypatch.setenv("BEDROCK_MODEL", "some.model")
        prompt_against_prompt(host())
    assert {request.path for request in server.requests} == {"/model/some.model/invoke"}


GATEWAY = {"COWORLD_LLM_ENDPOINT": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("variables", "config", "flags", "model", "on_platform"),
    [
        ({}, "a.b-v1:0", {}, "bedrock:a.b-v1:0", False),
        ({}, "openai:a", {}, "openai:a", False),
        ({"BEDROCK_MODEL": "b"}, "a", {}, "bedrock:b", False),
        ({"BEDROCK_MODEL": "b"}, "a", {"model": "openai:c"}, "openai:c", False),
        (GATEWAY, "x/a", {}, "openai:x/a", True),
        (GATEWAY, "x/a", {"model": "hf:x/b"}, "hf:x/b", False),
        (GATEWAY, "claude-haiku-4-5", {}, "openai:anthropic/claude-haiku-4.5", True),
        ({}, "claude-haiku-4-5", {}, "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", False),
        (GATEWAY | {"COWORLD_LLM_MODEL": "x/b"}, "x/a", {}, "openai:x/b", True),
        (GATEWAY, "a", {"base_url": "http://127.0.0.1:8"}, "openai:a", False),
    ],
)
def test_who_chooses_the_model(monkeypatch, variables, config, flags, model, on_platform):
    monkeypatch.delenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")  # nothing is asked here
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    chosen = choose_model(HostConfig.parse(json.dumps({"model": config})), flags)
    assert (chosen.options.model, chosen.on_platform) == (model, on_platform)
    assert (chosen.options.lenient, chosen.options.invoke_model) == (on_platform, False)
