"""A real Ray cluster, in a network namespace that has only loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.model_server import ModelServer
from tests.benchmarks.rows import read_rows

ISOLATED = ["unshare", "--map-root-user", "--net"]

# The worker that is first asked for a tenth beat kills itself, in the middle of its games.
MORTAL = """
import os, pathlib, signal

def mortal(observation):
    folder = pathlib.Path({folder!r})
    if "ON_RAY" in os.environ:
        (folder / f"worker-{{os.getpid()}}").touch()
        if observation["beat"] == 10 and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    return "take_theirs" if observation["them"]["thefts"] % 2 else "take_mine"

def broken(observation):
    raise KeyError("oops")
"""

DRIVER = """
import fcntl, os, pathlib, socket, struct, subprocess, sys
from tests.agents.model_server import ModelServer

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring loopback up
os.environ |= {"ON_RAY": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second: use 127.0.0.1
folder, *command = sys.argv[1:]
# Without this file Ray asks the clouds' metadata addresses, even with usage statistics off.
os.environ["HOME"] = folder
pathlib.Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
import ray

cluster = ray.init(num_cpus=2, include_dashboard=False, object_store_memory=80 * 2**20)
try:
    with ModelServer() as server:
        address = ["--ray", cluster.address_info["address"], *server.flags()]
        subprocess.run([*command, *address, "--out", "spread"], cwd=folder, check=True)
    broken = [command[0], "tournament", "py:players:broken", *address, "--out", "broken"]
    subprocess.run(broken, cwd=folder, stderr=subprocess.STDOUT)
finally:
    ray.shutdown()
"""


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_rows_of_a_local_run(coins, tmp_path, request):

    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace, to keep Ray on loopback")
    Path("players.py").write_text(MORTAL.format(folder=str(tmp_path)))
    command = ["tournament", "py:players:mortal", "llm:neighbour", "champion", "--episodes", "3"]
    command += ["--against", "random,greedy", "--max-in-flight", "1"]
    driver = [sys.executable, "-c", DRIVER, tmp_path, Path(sys.executable).with_name("coins")]
    done = subprocess.run(
        [*ISOLATED, *driver, *command],
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stderr
    assert Path("killed").exists()
    assert len(list(tmp_path.glob("worker-*"))) >= 2
    assert "Error: Entrant 'broken'" in done.stdout and "Traceback" not in done.stdout
    with ModelServer() as server:
        assert coins(*command, *server.flags(), "--out", "local").code == 0
    assert len(read_rows("local")) == 36
    assert read_rows("spread", without="latency") == read_rows("local", without="latency")
