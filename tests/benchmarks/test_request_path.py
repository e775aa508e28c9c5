"""The architecture page draws the path that a request really takes."""

import inspect
import re
import threading
from pathlib import Path

import httpx

from coins_agents import load_policy
from coins_benchmarks import run_tournament
from tests.agents.model_server import ModelServer


def classes_on_stack():
    """Ours, outermost first, on this thread and on those that started it."""
    owners = [frame.frame.f_locals.get("self") for frame in reversed(inspect.stack(0))]
    ours = [type(each).__name__ for each in owners if type(each).__module__.startswith("coins_")]
    return getattr(threading.current_thread(), "started_within", []) + ours


def test_a_request_passes_the_classes_that_are_drawn(tmp_path, monkeypatch):
    start, stream, paths = threading.Thread.start, httpx.Client.stream, set()

    def traced_start(thread):
        thread.started_within = classes_on_stack()
        start(thread)

    def traced_stream(*arguments, **options):
        paths.add(tuple(dict.fromkeys(classes_on_stack())))
        return stream(*arguments, **options)

    monkeypatch.setattr(threading.Thread, "start", traced_start)
    monkeypatch.setattr(httpx.Client, "stream", traced_stream)
    with ModelServer() as server:
        prompt = load_policy("llm:sheriff", **server.options())
        settings = {"episodes": 1, "min_beats": 1, "max_beats": 1, "adjusted": False}
        run_tournament([prompt], against=["grim"], out=tmp_path, **settings)
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    assert paths == {("StudyRunner", "Rooms", *re.findall(r"└ (\w+)", page))}
