"""A host on a thread of this process or in a process of its own, and clients that share no code
with it: they use the `websockets` library."""

import asyncio
import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import jsonschema
import pytest
from websockets.sync.client import connect

from coins_agents import background, play
from coins_agents.hosting.config import HostConfig, HostLimits
from coins_agents.hosting.logs import public_log
from coins_agents.hosting.model import choose_model
from coins_agents.hosting.server import Listener, host_game
from coins_agents.hosting.storage import OutputFiles, locate
from coins_env import read_replay, verify_replay
from tests.agents.model_server import VALID, ModelServer

PATIENCE = 60  # only a failing test waits this long
TOKENS = ["copper-secret-4821", "cobalt-secret-9377"]
QUICK = {"tokens": TOKENS, "seed": 7, "minBeats": 4, "maxBeats": 4, "minBeatSeconds": 0}
LIMITS = HostLimits(entry_seconds=PATIENCE, second_entry_seconds=0, http_retry_pauses=(0, 0))
MANIFEST_FILE = Path(__file__).parents[3] / "coworld_manifest.json"
MANIFEST = json.loads(MANIFEST_FILE.read_text())
PROGRAMS = Path(sys.executable).parent


def wait_until(condition):
    limit = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < limit, "waited in vain"
        time.sleep(0.01)
    return found


def receive(client):
    return json.loads(client.recv(PATIENCE))


def until_final(client):
    frames = [receive(client)]
    while frames[-1]["type"] != "final":
        frames.append(receive(client))
    return frames


def until(client, kind):
    while (frame := receive(client))["type"] != kind:
        assert frame["type"] != "final"
    return frame


def act(client, observation_id, intent, **texts):
    action = {"intent": intent, **texts}
    client.send(json.dumps({"type": "action", "id": observation_id, "action": action}))


def orders(replay, seat, key):
    return [e.get(key) for e in replay["events"] if e["k"] == "order" and e["seat"] == seat]


class SteppedModel(ModelServer):
    """Answers a request only when the test lets it, so the game waits in the middle of a beat."""

    def __init__(self, reply=VALID):
        self._allowed = threading.Semaphore(0)
        super().__init__(lambda _: self._allowed.acquire(timeout=PATIENCE) and reply)

    def allow(self, answers=1000):
        self._allowed.release(answers)

    def await_request(self, number):
        wait_until(lambda: len(self.requests) >= number)

    def __exit__(self, *problem):
        self.allow()
        super().__exit__(*problem)


class Host(contextlib.ExitStack):
    """What both kinds have in common. Leaving it closes its clients and ends the host."""

    def __init__(self, folder):
        super().__init__()
        self.replay_file, self.results_file = folder / "replay.json", folder / "results.json"

    def ws(self, path):
        return self.url.replace("http", "ws") + path

    def seat_url(self, slot):
        return self.ws(f"/player?slot={slot}&token={TOKENS[slot]}")

    def open(self, url):
        client = connect(url, proxy=None, max_size=None, max_queue=None, open_timeout=PATIENCE)
        return self.enter_context(client)

    def join(self, slot, **entry):
        client = self.open(self.seat_url(slot))
        client.send(json.dumps({"type": "prompt", **entry}))
        return client

    def register(self, slot, **fields):
        client = self.open(self.seat_url(slot))
        client.send(json.dumps({"type": "register", "control": "external", **fields}))
        return client

    def watch(self):
        return self.open(self.ws("/global"))

    def get(self, path):
        return httpx.get(self.url + path, trust_env=False, verify=False, timeout=PATIENCE)

    def raw(self, request):
        """A bare socket that has sent `request`, and has next to no room for an answer."""
        client = self.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        client.settimeout(PATIENCE)
        client.connect(("127.0.0.1", urlsplit(self.url).port))
        client.sendall(request)
        return client

    def deaf(self, url):
        """A WebSocket that never reads a byte."""
        return self.raw(
            f"GET {url.removeprefix(self.ws(''))} HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )

    def await_log(self, text, times=1):
        wait_until(lambda: self.log.count(text) >= times)

    def replay(self):
        """Once both files are there. They must be whole, true, and in agreement."""
        wait_until(self.results_file.exists)
        replay = read_replay(self.replay_file)
        verify_replay(replay)
        assert json.loads(self.results_file.read_text()) == replay["results"]
        jsonschema.validate(replay["results"], MANIFEST["game"]["results_schema"])
        return replay


class ThreadHost(Host):
    """`limits` changes fields of LIMITS, and `host_model` stands in for the chosen HostModel."""

    def __init__(
        self, folder, model, replay_to=None, results_to=None, limits=(), host_model=None, **fields
    ):
        super().__init__(folder)
        limits = replace(LIMITS, **dict(limits))
        config = HostConfig.parse(json.dumps(QUICK | {"shutdownGraceSeconds": 600} | fields))
        host_model = host_model or choose_model(config, model.options() if model else {})
        outputs = OutputFiles(
            locate("replay", replay_to or str(self.replay_file), limits),
            locate("results", results_to or str(self.results_file), limits),
            limits,
        )
        self._stderr = io.StringIO()
        self._stop = Future()
        address = Future()

        async def run():
            listener = Listener("127.0.0.1", 0, address.set_result)
            stop = asyncio.wrap_future(self._stop)
            with public_log(self._stderr):
                return await host_game(listener, config, host_model, outputs, limits, stop)

        self.ended = background.start(lambda: asyncio.run(run()))
        self.callback(self.stop)
        self.url = str(address.result(PATIENCE))

    @property
    def log(self):
        return self._stderr.getvalue()

    def stop(self):
        """As SIGTERM does. Returns whether the files were delivered."""
        if not self._stop.done():
            self._stop.set_result(None)
        return self.ended.result(PATIENCE)


class ProcessHost(Host):
    """`coins serve`, started as the platform starts it if there is a `config`."""

    def __init__(self, folder, *flags, config=None, **variables):
        super().__init__(folder)
        self._folder, self._out, self._err = folder, folder / "host.out", folder / "host.err"
        if config is not None:
            (folder / "config.json").write_text(json.dumps(config))
            variables |= {
                "COGAME_CONFIG_URI": (folder / "config.json").as_uri(),
                "COGAME_RESULTS_URI": self.results_file.as_uri(),
                "COGAME_SAVE_REPLAY_URI": self.replay_file.as_uri(),
                "COGAME_PLAYER_FAILURE_URI": (folder / "failure.json").as_uri(),
            }
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [PROGRAMS / "coins", "serve", *flags]
            self.process = self.start(command, out, err, COGAME_PORT="0", **variables)
        wait_until(lambda: "/client/" in self.out or self.process.poll() is not None)
        assert "Watch at" in self.out, self.log
        self.url = self.out.split()[2].partition("/client/")[0]

    def start(self, command, out=subprocess.DEVNULL, err=None, **variables):
        path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path} | variables
        process = subprocess.Popen(command, stdout=out, stderr=err, env=env, cwd=self._folder)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    @property
    def out(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Starts a ThreadHost, in an empty folder. Its keywords are config fields on top of QUICK."""
    play("reciprocator", "greedy")  # or compiling the engine would eat into a short time limit
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        yield lambda model=None, **config: stack.enter_context(
            ThreadHost(tmp_path, model and stack.enter_context(model), **config)
        )
