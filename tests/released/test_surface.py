"""The release's Python names, commands, flags and routes still work."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from coins_agents import play
from coins_env import read_replay
from tests.released import program

MODEL = """--model --base-url --lenient --reply-schema --temperature --max-tokens --request-timeout
    --max-in-flight --requests-per-minute --invoke-model"""
STUDY = f"--out --episodes --seed --variant --set --max-requests {MODEL}"
FLAGS = {
    "play": f"--seed --variant --set --timeout --replay --transcript --json {MODEL}",
    "prompt": "--variant --set",
    "watch": "--out",
    "train": "--out --recipe --opponents --steps --seed --variant --resume",
    "tournament": f"--against --ray {STUDY}",
    "replay": "--seed --out",
    "profile": f"--best-response {STUDY}",
    "dilemma": "--variant --set --episodes --seed --json",
    "serve": f"--config --host --port --seed --variant --results --replay --load-replay {MODEL}",
}
ADDRESS = r"127\.0\.0\.1:\d+"
PATIENCE = 60  # only a failing test waits this long


@pytest.mark.parametrize("part", program.PARTS)
def test_a_program_written_for_the_release_runs(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # `py:` adds the working folder
    part()


@pytest.mark.parametrize("command", FLAGS)
def test_each_flag_is_still_known(coins, command):
    # Flags are looked up before --help is acted on, and an unknown one is refused.
    words = [word for flag in FLAGS[command].split() for word in (flag, "1")]
    assert not coins(command, *words, "--help").code
    assert coins(command, *words, "--never-a-flag", "--help").code == 2


def test_commands_take_their_arguments_as_they_did(coins):
    flags = "--seed", 7, "--variant", "harsh", "--set", "min_beats=2", "--set", "max_beats=2"
    game = play("greedy", "grim", seed=7, variant="harsh", min_beats=2, max_beats=2)
    played = coins("play", "greedy", "grim", *flags, "--json", "--replay", "game.json")
    assert json.loads(played.out) == game["results"] == read_replay("game.json")["results"]
    coins("watch", "game.json", "--out", "game.gif")
    assert Path("game.gif").read_bytes().startswith(b"GIF")
    coins("tournament", "greedy", "--against", "grim", "--episodes", 1, "--out", "cup", *flags)
    coins("replay", "cup", "greedy", "grim", "--seed", 7, "--out", "again.json")
    assert read_replay("again.json")["frames"] == game["frames"]
    Path("mine.txt").write_text("Keep to the walls.")
    assert "Keep to the walls." in coins("prompt", "mine.txt").out
    assert json.loads(coins("dilemma", "--episodes", 50, "--json").out)["dilemma"] == "yes"


@contextlib.contextmanager
def serving(*flags):
    """The address of a real `coins serve`."""
    command = [Path(sys.executable).with_name("coins"), "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as host:
        try:
            yield next(found[0] for line in host.stdout if (found := re.search(ADDRESS, line)))
        finally:
            host.kill()


def status(address, route):
    return httpx.get(f"http://{address}{route}", follow_redirects=True, trust_env=False).status_code


def frames_until_final(client):
    frames = [json.loads(client.recv(PATIENCE))]
    while frames[-1]["type"] != "final":
        frames.append(json.loads(client.recv(PATIENCE)))
    return frames


@pytest.mark.slow
def test_the_hosts_routes_and_the_players_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"tokens": ["first", "second"], "seed": 7, "minBeats": 3, "maxBeats": 3}
    Path("config.json").write_text(json.dumps(config))
    files = "--config", "config.json", "--replay", "replay.json", "--results", "results.json"
    with serving(*files) as address:
        for route in ("/healthz", "/", "/client/global", "/client/player"):
            assert status(address, route) == 200
        seat = f"ws://{address}/player?slot={{}}&token={{}}".format
        with pytest.raises(InvalidStatus, match="403"):
            connect(seat(0, "second"), proxy=None)
        with (
            connect(f"ws://{address}/global", proxy=None) as spectator,
            connect(seat(0, "first"), proxy=None) as player,
        ):
            player.send(json.dumps({"type": "prompt", "scripted": "tft", "policy": "mine"}))
            flags = "--scripted", "greedy", "--prompt", "Unused.", "--name", "other"
            command = Path(sys.executable).with_name("coins-player")
            subprocess.run(
                [command, "--url", seat(1, "second"), *flags], check=True, timeout=PATIENCE
            )
            told, shown = frames_until_final(player), frames_until_final(spectator)
    assert [frame["type"] for frame in told] == ["welcome", "state", "state", "state", "final"]
    assert [frame["type"] for frame in shown] == ["snapshot", "beat", "beat", "beat", "final"]
    game = play("tit-for-tat", "greedy", seed=7, names=["mine", "other"], min_beats=3, max_beats=3)
    assert json.loads(Path("results.json").read_text()) == game["results"] == shown[-1]["results"]
    with serving("--load-replay", "replay.json") as address:
        assert status(address, "/client/replay") == 200
        with connect(f"ws://{address}/replay", proxy=None) as client:
            assert json.loads(client.recv(PATIENCE))["frames"] == game["frames"]
