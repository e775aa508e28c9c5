"""The real commands, as processes on loopback."""

import signal

from coins_agents import play
from coins_env import read_replay, verify_replay
from tests.agents.hosting.harness import (
    MANIFEST,
    PATIENCE,
    QUICK,
    TOKENS,
    ProcessHost,
    orders,
    until_final,
    wait_until,
)
from tests.agents.model_server import STALL, VALID, ModelServer
from tests.reference import CERTIFICATION, replay_digests


def test_two_players_play_the_certification_fixture(tmp_path):
    fixture = MANIFEST["certification"]
    config = fixture["game_config"] | {"tokens": TOKENS, "shutdownGraceSeconds": 0}
    bundled = {player["id"]: player["env"] for player in MANIFEST["player"]}
    with ProcessHost(tmp_path, config=config) as game:
        players = [
            game.start(["coins-player"], COWORLD_PLAYER_WS_URL=game.seat_url(slot), **env)
            for slot, env in enumerate(bundled[seat["player_id"]] for seat in fixture["players"])
        ]
        assert [process.wait(PATIENCE) for process in (*players, game.process)] == [0, 0, 0]
    replay = game.replay()
    assert replay_digests(replay) == {key: CERTIFICATION[key] for key in ("frames", "events")}
    assert replay["results"]["scores"] == CERTIFICATION["scores"]
    assert not any(token in game.out + game.log for token in TOKENS)
    assert not (tmp_path / "failure.json").exists()


def test_champion_plays_the_game_that_it_plays_at_home(tmp_path):
    config = {"tokens": TOKENS, "seed": 7, "minBeatSeconds": 0, "shutdownGraceSeconds": 0}
    config["llmTimeoutSeconds"] = PATIENCE
    with ProcessHost(tmp_path, config=config) as game:
        players = [
            game.start(["coins-player", "--url", game.seat_url(slot), *flags])
            for slot, flags in enumerate((["--scripted", "greedy"], ["--policy", "champion"]))
        ]
        assert [process.wait(PATIENCE) for process in (*players, game.process)] == [0, 0, 0]
    hosted, at_home = game.replay(), play("greedy", "champion", seed=7)
    assert orders(hosted, 1, "intent") == orders(at_home, 1, "intent")
    assert (hosted["frames"], hosted["results"]) == (at_home["frames"], at_home["results"])


def test_with_no_config_the_printed_commands_play_a_game(tmp_path):
    with ProcessHost(tmp_path) as game:
        assert game.url.startswith("http://127.0.0.1:")
        wait_until(lambda: "PLAYER_PROMPT" in game.out)
        commands = [line for line in game.out.splitlines() if line.endswith(" coins-player")]
        players = [game.start(["sh", "-c", command]) for command in commands]
        assert [process.wait(PATIENCE) for process in players] == [0, 0]
        game.process.send_signal(signal.SIGINT)
        assert game.process.wait(PATIENCE) == 0
    (replay_file,) = tmp_path.glob("runs/*/replay.json")
    verify_replay(replay := read_replay(replay_file))
    assert replay["policyNames"] == ["tit-for-tat", "greedy"]
    tokens = {command.partition("token=")[2].partition("'")[0] for command in commands}
    assert len(tokens) == 2 and not any(token in game.log for token in tokens)


def test_sigterm_before_anyone_comes(tmp_path):
    with ProcessHost(tmp_path, config=QUICK) as game:
        game.process.terminate()
        assert game.process.wait(PATIENCE) == 0
    assert game.replay()["results"]["reason"] == "forfeit"
    assert not (tmp_path / "failure.json").exists()


def test_sigterm_with_a_stalled_model_and_a_spectator_that_never_reads(tmp_path):
    config = QUICK | {"llmTimeoutSeconds": 3600, "shutdownGraceSeconds": 3600}
    with (
        ModelServer([VALID, VALID, STALL]) as model,
        ProcessHost(tmp_path, config=config, COWORLD_LLM_ENDPOINT=model.url) as game,
    ):
        game.deaf(game.ws("/global"))
        client = game.join(0, prompt="Keep the peace.")
        game.join(1, scripted="greedy")
        wait_until(lambda: len(model.requests) == 3)
        game.process.terminate()
        game.process.terminate()
        assert until_final(client)[-1]["reason"] == "deadline"
        assert game.process.wait(PATIENCE) == 0
    assert orders(game.replay(), 0, "source") == ["llm", "llm", "fallback"]
    assert not list(tmp_path.glob(".*")) and "Traceback" not in game.log
