"""Runs in an environment that has the `coworld` package: its own checks, on a host of ours.

Usage: python coworld_checks.py CHECK ARGUMENT...
"""

import asyncio
import json
import sys
from pathlib import Path

from coworld import certifier
from coworld.runner import runner
from coworld.schema_validation import validate_json_schema


def package(manifest):
    return certifier.load_coworld_package(Path(manifest), require_certification_tags=True)


def config(manifest):
    """Print the config that the runner would give the certification game."""
    job = certifier.build_manifest_episode_job_spec(package(manifest))
    print(json.dumps(runner.coworld_game_config(job, runner.generate_tokens(2))))


def game(address, token):
    runner._require_http_ok(f"http://{address}/healthz")
    runner._require_http_ok(f"http://{address}/client/player?slot=0&token={token}")
    runner._require_http_ok(f"http://{address}/client/global")
    asyncio.run(runner._require_bad_player_rejected(f"ws://{address}/player?slot=0&token=bad"))
    url = f"ws://{address}/global"
    asyncio.run(runner._require_global_message(url, timeout_seconds=10, require_pong=True))


def results(manifest, file):
    validate_json_schema(json.loads(Path(file).read_text()), package(manifest).results_schema)


def replay(address):
    runner._require_http_ok(f"http://{address}/client/replay")
    asyncio.run(runner._require_replay_message(f"ws://{address}/replay", timeout_seconds=10))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
