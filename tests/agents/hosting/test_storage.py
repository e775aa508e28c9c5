"""Configs and finished files over HTTP, and what happens when they cannot get through."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from coins_agents.hosting.config import HostLimits
from coins_agents.hosting.storage import locate
from coins_env import CoinsError, read_replay, verify_replay
from tests.agents.hosting.harness import TOKENS, until_final, wait_until

SIGNED = "?key=a%2Fb%3D&signature=SECRET~%7E"
CONFIG = {"tokens": TOKENS, "playerConnectTimeoutSeconds": 0, "shutdownGraceSeconds": 0}
STALL = None


class Store(BaseHTTPRequestHandler):
    """Answers with the server's `statuses` in turn, and then with the last again."""

    def do_GET(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.command, self.path, self.headers["Content-Type"], body))
        status = server.statuses.pop(0) if len(server.statuses) > 1 else server.statuses[0]
        if status is STALL:
            server.closing.wait()
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(server.config)

    do_PUT = do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def store():
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.requests, server.statuses, server.closing = [], [200], threading.Event()
        server.url, server.config = (
            f"http://127.0.0.1:{server.server_port}",
            json.dumps(CONFIG).encode(),
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def serve(coins, store, monkeypatch):
    monkeypatch.setenv("COGAME_CONFIG_URI", f"{store.url}/config{SIGNED}")
    monkeypatch.setenv("COGAME_SAVE_REPLAY_URI", f"{store.url}/replay{SIGNED}")
    monkeypatch.setenv("COGAME_RESULTS_URI", f"{store.url}/results{SIGNED}")

    def run():
        outcome = coins("serve", "--port", 0)
        assert "SECRET" not in outcome.out + outcome.err
        return outcome

    return run


def test_the_config_is_fetched_and_the_results_are_sent_last(serve, store, monkeypatch, tmp_path):
    monkeypatch.setenv("COGAME_RESULTS_METHOD", "post")
    store.statuses = [200, 503, 200]
    assert serve().code == 0
    assert [request[:3] for request in store.requests] == [
        ("GET", f"/config{SIGNED}", None),
        ("PUT", f"/replay{SIGNED}", "application/json"),
        ("PUT", f"/replay{SIGNED}", "application/json"),
        ("POST", f"/results{SIGNED}", "application/json"),
    ]
    replay, results = (json.loads(request[3]) for request in store.requests[2:])
    verify_replay(replay)
    assert results == replay["results"] and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("status", "tries", "cause"),
    [(403, 1, "answered 403"), (302, 1, "answered 302"), (500, 3, "answered 500")],
)
def test_a_file_that_is_refused_is_kept_here(serve, store, tmp_path, status, tries, cause):
    store.statuses = [200, 200, status]
    run = serve()
    assert (run.code, len(store.requests)) == (1, 2 + tries) and cause in run.err
    (kept,) = tmp_path.glob("runs/*/*")
    assert json.loads(kept.read_text())["reason"] == "forfeit" and kept.name in run.err


@pytest.mark.parametrize(
    ("statuses", "body", "cause"),
    [
        ([404], b"", "answered 404"),
        ([200], b" " * (2**20 + 1), "over the limit"),
        ([200], b"\xff", "not UTF-8"),
    ],
    ids=["missing", "huge", "binary"],
)
def test_a_config_that_cannot_be_fetched_exits_2(serve, store, statuses, body, cause):
    store.statuses, store.config = statuses, body
    run = serve()
    assert (run.code, run.err.count("\n")) == (2, 1) and cause in run.err


def test_a_download_that_stalls_is_tried_three_times(store):
    store.statuses = [STALL]
    file = locate("config", store.url, HostLimits(http_seconds=0.2, http_retry_pauses=(0, 0)))
    with pytest.raises(CoinsError, match="no answer came within"):
        asyncio.run(file.read(100))
    wait_until(lambda: len(store.requests) == 3)


def test_players_hear_the_end_though_the_results_cannot_be_sent(host, store):
    game = host(results_to=f"http://me:SECRET@127.0.0.1:9/results{SIGNED}")
    game.join(0, scripted="honest")
    assert until_final(game.join(1, scripted="greedy"))[-1]["beats"] == 4
    assert not game.stop()
    assert "the connection failed" in game.log and "SECRET" not in game.log


def test_a_stop_cuts_a_stalled_upload_short(host, store, tmp_path):
    limits = {"http_seconds": 3600, "upload_seconds_after_stop": 0.1}
    store.statuses = [STALL]
    game = host(replay_to=store.url, limits=limits, playerConnectTimeoutSeconds=0)
    wait_until(lambda: store.requests)
    assert not game.stop()
    (kept,) = tmp_path.glob("runs/*/replay.json")
    assert read_replay(kept)["results"] == json.loads(game.results_file.read_text())
