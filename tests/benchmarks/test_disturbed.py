"""Whatever stops a paid run, going on gives the rows of an undisturbed one."""

import random
import resource
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from coins_benchmarks import run_tournament
from tests.agents.model_server import HANG_UP, VALID, ModelServer, Status
from tests.benchmarks.paid import SHORT, Model, by_prompt
from tests.benchmarks.rows import sorted_rows

pytestmark = pytest.mark.usefixtures("short_pauses")
IN_FLIGHT = 3
FAILURES = {"outage": [Status(503), Status(500), HANG_UP], "storm": [Status(429)]}


class Service:
    """Answers by the prompt, but for the requests that `trouble` is set for."""

    def __init__(self):
        self.seen, self.trouble, self.answered = 0, {}, Counter()
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            self.seen += 1
            if trouble := self.trouble.get(self.seen):
                return trouble() if callable(trouble) else trouble
            self.answered[request.user] += 1
        return by_prompt(request)


def disturb(kind, chance, service, coins, command):
    """One run that meets this kind of trouble. Returns how many answers it may have lost."""
    start = service.seen + chance.randint(1, 6)
    if kind in FAILURES:
        lasting = chance.random() < 0.5
        requests = range(start, start + (10_000 if lasting else chance.randint(2, 8)))
        service.trouble = {number: chance.choice(FAILURES[kind]) for number in requests}
        done = coins(*command, *(["--patience", 0.05] if lasting else []))
        assert done.code == (lasting and service.seen >= start), done.err
        assert not done.code or "run it again to go on" in done.err
        return 0
    if kind == "kill":
        with subprocess.Popen([Path(sys.executable).with_name("coins"), *map(str, command)]) as run:
            service.trouble = {start: lambda: run.kill() or HANG_UP}
        assert run.returncode == (-signal.SIGKILL if service.seen >= start else 0)
        return IN_FLIGHT
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)  # no file may grow past the first
    resource.setrlimit(resource.RLIMIT_FSIZE, (chance.choice([300, 60_000, 90_000]), limits[1]))
    try:
        done = coins(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.code == 1, done.err
    return IN_FLIGHT


def check_schedule(coins, model, kinds, chance, episodes):
    service = Service()
    with ModelServer(service) as server:
        url = server.url + "/v1" * (model == "openai")
        command = ["tournament", "llm:neighbour", "--against", "greedy,honest", "--seed", 3]
        command += ["--set", "min_beats=3", "--set", "max_beats=3", "--max-in-flight", IN_FLIGHT]
        command += ["--model", f"{model}:stand-in", "--base-url", url, "--no-adjusted"]
        assert coins(*command, "--episodes", episodes * len(kinds), "--out", "calm").code == 0
        needed, service.answered, lost = service.answered, Counter(), 0
        for step, kind in enumerate(kinds, 1):  # it grows, so that each trouble finds work
            grown = [*command, "--episodes", episodes * step, "--out", "t"]
            lost += disturb(kind, chance, service, coins, grown)
            service.trouble = {}
        done = coins(*grown)
    assert done.code == 0 and "damaged" not in done.err, done.err
    assert sorted_rows("t") == sorted_rows("calm")
    assert service.answered.keys() == needed.keys()
    assert (service.answered - needed).total() <= lost


@pytest.mark.parametrize(
    ("model", "kinds"),
    [("openai", ["outage", "kill", "storm"]), ("bedrock", ["storm", "full disk", "outage"])],
)
def test_a_short_schedule_of_troubles(coins, model, kinds):
    check_schedule(coins, model, kinds, random.Random(1), episodes=1)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["openai", "bedrock"])
@pytest.mark.parametrize("seed", range(3))
def test_a_long_schedule_of_troubles(coins, model, seed):
    chance = random.Random(seed)
    kinds = chance.sample(2 * [*FAILURES, "kill", "full disk"], 8)
    check_schedule(coins, model, kinds, chance, episodes=1)


def test_ctrl_c_stops_the_spending_in_a_process_that_lives_on(tmp_path):
    handled = threading.Event()

    def interrupt(user):
        if len(model.asked) == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            handled.wait(60)
        return VALID

    model, before = Model(interrupt), set(threading.enumerate())
    settings = {"against": ["greedy"], "out": tmp_path, "episodes": 4, "adjusted": False, **SHORT}
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_tournament([model.prompt(max_in_flight=1)], **settings)
    finally:
        signal.signal(signal.SIGINT, usual)
        handled.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    assert len(model.asked) == 5
    run_tournament([model.prompt()], **settings)
    assert len(model.asked) == 24  # the reply that was on its way was kept too
