"""The Coworld manifest says what the host does."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest

from coins_agents import play
from coins_agents.hosting.config import FIELDS, HostConfig
from coins_env import CoinsError, Config
from coins_env.config import VARIANTS
from coins_env.replays.game import Game
from tests.agents.hosting.harness import MANIFEST, MANIFEST_FILE, PATIENCE, TOKENS, ProcessHost
from tests.reference import CERTIFICATION, original_replay, replay_digests

GAME = MANIFEST["game"]
CONFIG_SCHEMA = GAME["config_schema"]
COWORLD = "coworld==0.1.64"


def test_it_has_this_version_and_the_five_variants():
    assert GAME["version"] == version("coins-env")
    assert [variant["id"] for variant in MANIFEST["variants"]] == list(VARIANTS)
    for variant in MANIFEST["variants"]:
        config = variant["game_config"] | {"tokens": TOKENS}
        jsonschema.validate(config, CONFIG_SCHEMA)
        assert HostConfig.parse(json.dumps(config)).game == Config(variant["id"])


def test_its_config_schema_has_the_hosts_fields_and_ranges():
    properties = CONFIG_SCHEMA["properties"]
    assert {name.replace("_", "").lower() for name in properties} == set(map(str.lower, FIELDS))

    def accepts(name, value):
        widest = {"minBeats": 1, "maxBeats": 1000}
        try:
            return bool(HostConfig.parse(json.dumps(widest | {name: value})))
        except CoinsError:
            return False

    for name, schema in properties.items():
        if "maximum" in schema:
            low, high = schema.get("minimum", 0), schema["maximum"]
            for value in (low - 1, low, low + 1.5, high, high + 1):
                valid = jsonschema.Draft202012Validator(schema).is_valid(value)
                assert accepts(name, value) == valid, (name, value)


def test_its_results_schema_fits_every_ending():
    forfeit = Game(Config(), 7)
    forfeit.stop("forfeit")
    replays = [
        forfeit.replay(),
        original_replay(),
        play("greedy", "tit-for-tat", seed=7, variant="short-fuse"),
        play("honest", "greedy", seed=7, min_beats=24),
        play("honest", "honest", seed=7, timeout=1e-9),
    ]
    for replay in replays:
        jsonschema.validate(replay["results"], GAME["results_schema"])
    reasons = {replay["results"]["reason"] for replay in replays}
    assert reasons == set(GAME["results_schema"]["properties"]["reason"]["enum"])


@pytest.mark.slow
def test_the_coworld_package_accepts_the_manifest_the_host_and_its_files(tmp_path):
    """All that its certifier does without Docker. It is large, so it gets its own environment."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", COWORLD], check=True)

    def check(*arguments):
        command = [python, Path(__file__).with_name("coworld_checks.py"), *arguments]
        env = os.environ | {"NO_PROXY": "127.0.0.1"}
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout

    config = json.loads(check("config", MANIFEST_FILE))
    with ProcessHost(tmp_path, config=config | {"shutdownGraceSeconds": 600}) as game:
        address = game.url.removeprefix("http://")
        check("game", address, config["tokens"][0])
        players = [
            game.start(
                ["coins-player"],
                COWORLD_PLAYER_WS_URL=game.ws(f"/player?slot={slot}&token={token}"),
                **MANIFEST["player"][0]["env"],
            )
            for slot, token in enumerate(config["tokens"])
        ]
        assert [player.wait(PATIENCE) for player in players] == [0, 0]
        check("game", address, config["tokens"][0])  # a quick game is over before the probes come
    check("results", MANIFEST_FILE, game.results_file)
    assert replay_digests(game.replay())["frames"] == CERTIFICATION["frames"]
    with ProcessHost(tmp_path, COGAME_LOAD_REPLAY_URI=game.replay_file.as_uri()) as shown:
        check("replay", shown.url.removeprefix("http://"))
