"""`coins-player`, in this process."""

import asyncio
import json
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from websockets.sync.server import serve

from coins_agents import background, learned, play
from coins_agents.hosting import player, protocol
from coins_agents.hosting.client import HostClient, PolicyRunner
from coins_env import CoinsError, Order, Orders, Policy, parallel_env
from coins_env.support.observer import Observer, observing
from tests.agents.hosting.harness import PATIENCE, TOKENS, orders
from tests.agents.model_server import ModelServer, Status
from tests.agents.networks import random_gru

WELCOME = json.dumps({"type": "welcome", "alias": "Copper\x1b[2J", "opponent": "Cobalt"})
FINAL = json.dumps({"type": "final"})


@pytest.fixture
def run_player(monkeypatch, capsys):
    def run(url, *flags, **variables):
        monkeypatch.setattr("sys.argv", ["coins-player", *flags])
        for name, value in {"COWORLD_PLAYER_WS_URL": url, **variables}.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit) as stop:
            player.main()
        out, err = capsys.readouterr()
        assert not any(token in out + err for token in TOKENS)
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


def run_client(url, **limits):
    asyncio.run(HostClient(url, protocol.SeatEntry(scripted="greedy"), **limits).play())


@pytest.fixture
def fake_host():
    """Starts a server that runs `script(connection)` for each connection."""
    servers = []

    def start(script, **options):
        servers.append(server := serve(script, "127.0.0.1", 0, **options))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"ws://127.0.0.1:{server.socket.getsockname()[1]}/player?slot=0&token={TOKENS[0]}"

    yield start
    for server in servers:
        server.shutdown()


def test_it_enters_a_baseline_and_tells_the_game(host, run_player):
    game = host()
    game.join(1, scripted="honest")
    run = run_player(game.seat_url(0), PLAYER_SCRIPTED=" Defect ", PLAYER_NAME="n", USE_BEDROCK="1")
    replay = game.replay()
    assert (run.code, replay["policyNames"][0]) == (0, "n")
    assert orders(replay, 0, "intent") == ["take_any"] * 4
    lines = run.out.splitlines()
    assert (lines[0], len(lines)) == ("Seated as Copper, against Cobalt.", 6)
    assert lines[-1] == "Over (beat_cap): Copper {:g}, Cobalt {:g}.".format(
        *replay["results"]["scores"]
    )


@pytest.mark.parametrize(("prompt", "asked"), [("Never steal.", "Never steal."), ("", "neighbour")])
def test_it_enters_its_prompt_or_a_cooperative_one(host, run_player, prompt, asked):
    model = ModelServer()
    game = host(model)
    game.join(1, scripted="honest")
    run = run_player(
        game.seat_url(0), PLAYER_PROMPT=prompt, COWORLD_POLICY_NAME="a", PLAYER_NAME="b"
    )
    assert (run.code, game.replay()["policyNames"][0]) == (0, "a")
    assert asked in model.requests[0].system + model.requests[0].user


class Moody(Policy):
    """Its play turns on its memory, its notes, its luck, and a field that no observation has."""

    memory_size = 1

    def __call__(self, view):
        mood = int(view.memory[0, 0]) + len(view.notes[0]) + int(5 * view.luck[0])
        order = Order((mood + view.config.punish_beats) % 5, say="hi", notes="n" * (mood % 7))
        return Orders.of([order], memory=view.memory + view.thefts[:, :1] + 1)


moody = Moody()


def dawdler(seen):
    if seen["beat"] == 1:
        time.sleep(5)
    return "guard"


def test_memory_notes_luck_and_the_config_reach_a_policy_as_at_home(host, run_player):
    game = host(minBeats=12, maxBeats=12, punishBeats=2)
    game.join(0, scripted="greedy")
    run = run_player(game.seat_url(1), PLAYER_POLICY=f"py:{__name__}:moody", PLAYER_SEED="7")
    at_home = play("greedy", moody, seed=7, min_beats=12, max_beats=12, punish_beats=2)
    assert (run.code, run.err) == (0, "")
    for key in ("intent", "say", "notes", "source"):
        assert orders(game.replay(), 1, key) == orders(at_home, 1, key)


def test_a_gru_keeps_its_state_as_at_home(host, run_player, tmp_path):
    learned.save(random_gru(), tmp_path / "gru.npz")
    spec = f"learned:{tmp_path / 'gru.npz'}"
    game = host(minBeats=12, maxBeats=12)
    game.join(0, scripted="greedy")
    assert run_player(game.seat_url(1), PLAYER_POLICY=spec).code == 0
    at_home = orders(play("greedy", spec, seed=7, min_beats=12, max_beats=12), 1, "intent")
    assert orders(game.replay(), 1, "intent") == at_home and len(set(at_home)) > 1


@pytest.mark.slow
def test_a_slow_policy_misses_beats_and_catches_up(host, run_player):
    game = host(llmTimeoutSeconds=2, minBeats=6, maxBeats=6)
    game.join(1, scripted="honest")
    assert run_player(game.seat_url(0), "--policy", f"py:{__name__}:dawdler").code == 0
    sources = orders(game.replay(), 0, "source")
    assert (sources[:2], sources[-1]) == (["fallback"] * 2, "external")


def test_the_fallbacks_of_a_players_own_model_are_not_passed_off(host, run_player):
    game = host(minBeats=2, maxBeats=2)
    game.join(1, scripted="honest")
    with ModelServer(['{"intent": "hold"}', "Hmm.", "Hmm."]) as model:
        run = run_player(game.seat_url(0), "--policy", "llm:sheriff", *model.flags())
    assert (run.code, game.replay()["policyNames"][0]) == (0, "sheriff")
    assert orders(game.replay(), 0, "source") == ["external", "fallback"]


@pytest.mark.parametrize(
    ("variables", "flags", "model"),
    [
        ({}, [], "anthropic/claude-haiku-4.5"),
        ({"COWORLD_LLM_MODEL": "x/a"}, [], "x/a"),
        ({"COWORLD_LLM_MODEL": "x/a"}, ["--model", "openai:x/b"], "x/b"),
    ],
)
def test_its_own_prompt_is_played_by_coworlds_gateway(host, run_player, variables, flags, model):
    game = host()
    game.join(0, scripted="honest")
    with ModelServer('So: {"intent": "Take any"}') as gateway:
        variables = variables | {"COWORLD_LLM_ENDPOINT": gateway.url}
        run = run_player(game.seat_url(1), *flags, PLAYER_POLICY="llm:sheriff", **variables)
    assert (run.code, game.replay()["policyNames"][1]) == (0, "sheriff")
    assert orders(game.replay(), 1, "intent") == ["take_any"] * 4
    asked = [(r.body["model"], r.headers["X-Coworld-Player-Slot"]) for r in gateway.requests]
    assert asked == [(model, "1")] * 4


def test_or_by_its_bedrock_sidecar(host, run_player):
    game = host()
    game.join(1, scripted="honest")
    with ModelServer() as sidecar:
        variables = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": sidecar.url, "BEDROCK_MODEL": "a.b"}
        assert run_player(game.seat_url(0), PLAYER_POLICY="llm:sheriff", **variables).code == 0
    assert [request.path for request in sidecar.requests] == ["/model/a.b/invoke"] * 4


def test_a_spent_budget_on_coworld_costs_the_moves_and_not_the_seat(host, run_player):
    game = host()
    game.join(1, scripted="honest")
    headers = {"x-should-retry": "false", "X-Softmax-Llm-Error-Category": "spend_limit"}
    with ModelServer(Status(429, headers=headers)) as gateway:
        variables = {"COWORLD_LLM_ENDPOINT": gateway.url}
        run = run_player(game.seat_url(0), PLAYER_POLICY="llm:sheriff", **variables)
    assert (run.code, len(gateway.requests)) == (0, 1)
    assert orders(game.replay(), 0, "failure") == ["gave_up"] * 4


def test_its_own_server_outranks_coworlds(host, run_player):
    game = host()
    game.join(1, scripted="honest")
    with ModelServer() as gateway, ModelServer() as own:
        variables = {"PLAYER_POLICY": "llm:sheriff", "COWORLD_LLM_ENDPOINT": gateway.url}
        assert run_player(game.seat_url(0), *own.flags(), **variables).code == 0
    assert (len(gateway.requests), len(own.requests)) == (0, 4)


def test_off_coworld_no_model_is_chosen_for_it(run_player, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")  # nothing is asked: there is no host
    run = run_player("", PLAYER_POLICY="llm:sheriff")
    assert run.code == 1 and "needs a model" in run.err


def test_it_shows_a_rejection_and_a_failed_episode(fake_host, run_player):
    def script(connection):
        connection.send(json.dumps({"type": "rejected", "error": "no such\x1b control"}))
        connection.send(json.dumps({"type": "final", "error": "seat 1 timed out"}))

    run = run_player(fake_host(script), PLAYER_POLICY="honest")
    assert run.code == 0 and "no such  control" in run.out and "seat 1 timed out" in run.out


@pytest.mark.parametrize("host_exits", [True, False])
def test_it_ends_cleanly_when_the_host_leaves_without_a_result(capsys, host_exits):
    def script(connection):
        if host_exits:
            server.socket.shutdown(socket.SHUT_RDWR)
        connection.close(1011)

    with serve(script, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/player"
        background.start(server.serve_forever)
        run_client(url, after_close_seconds=0.3)
    assert capsys.readouterr().err.endswith("The host ended the episode without a result.\n")


@pytest.mark.parametrize("host_exits", [True, False])
@pytest.mark.parametrize("close_code", [None, 1012])
def test_a_host_that_crashes_or_never_restarts_is_a_failure(host_exits, close_code):
    def script(connection):
        connection.recv(PATIENCE)
        if host_exits:
            server.socket.shutdown(socket.SHUT_RDWR)
        if close_code:
            connection.close(close_code)
        else:
            connection.socket.shutdown(socket.SHUT_RDWR)

    with serve(script, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/player"
        background.start(server.serve_forever)
        with pytest.raises(CoinsError, match="Could not join"):
            run_client(url, after_close_seconds=0, connect_seconds=0.6)


def test_a_beat_that_is_asked_twice_moves_the_memory_once():
    class Counter(Policy):
        memory_size = 1

        def __call__(self, view):
            return Orders(view.memory[:, 0].astype(int), memory=view.memory + 1)

    game, remote, intents = parallel_env(), PolicyRunner(Counter()), []
    game.reset(seed=1)
    for _ in range(2):
        frame = protocol.observation_frame(game.view("player_0"))
        intents += [remote.answer(frame)["action"]["intent"] for _ in range(2)]
        game.step({"player_0": 0, "player_1": 0})
    assert intents == ["take_mine", "take_mine", "take_any", "take_any"]


def test_it_enters_twice_and_ignores_what_it_does_not_know(fake_host, run_player):
    heard = []

    def script(connection):
        heard.append(json.loads(connection.recv(PATIENCE)))
        for frame in ("{", b"\xff", "[]", '{"type": "news"}', '{"beatLog": [1]}', WELCOME):
            connection.send(frame)
        heard.append(json.loads(connection.recv(PATIENCE)))
        connection.send(FINAL)

    run = run_player(fake_host(script), PLAYER_PROMPT="x" * 4001)
    assert heard == [{"type": "prompt", "prompt": "x" * 4000, "scripted": "", "policy": ""}] * 2
    assert run.code == 0 and "only the first 4000" in run.err and "\x1b" not in run.out


def test_it_comes_back_after_a_drop_even_if_its_slot_is_still_held(fake_host, run_player):
    visits = []

    def gate(connection, _):
        visits.append(connection)
        return connection.respond(409, "") if len(visits) == 2 else None

    def script(connection):
        connection.send(FINAL if len(visits) == 3 else WELCOME)

    run = run_player(fake_host(script, process_request=gate), PLAYER_SCRIPTED="greedy")
    assert (run.code, len(visits)) == (0, 3) and "Coming back" in run.err


def test_it_waits_for_a_host_that_starts_late(run_player):
    opened = []

    class OpensWhenWaitedFor(Observer):
        def message(self, text):
            door.listen()
            opened.append(serve(lambda connection: connection.send(FINAL), sock=door))
            background.start(opened[0].serve_forever)

    with socket.socket() as door, observing(OpensWhenWaitedFor()):
        door.bind(("127.0.0.1", 0))
        run = run_player(f"ws://127.0.0.1:{door.getsockname()[1]}/player", PLAYER_SCRIPTED="1")
        opened.pop().shutdown()
    assert run.code == 0


def test_a_refusal_is_one_line(host, run_player):
    game = host()
    game.join(0, scripted="honest")
    for url, variables, cause in [
        (game.seat_url(0), {}, "that slot is taken"),
        (game.seat_url(1) + "x", {}, "the slot or token is wrong"),
        (game.ws("/nowhere"), {}, "it answered 404"),
        ("", {}, "Set COWORLD_PLAYER_WS_URL"),
        (f"127.0.0.1:9/player?token={TOKENS[0]}", {}, "must look like"),
        (f"ws://127.0.0.1:x/player?token={TOKENS[0]}", {}, "must look like"),
        (game.seat_url(1), {"PLAYER_SCRIPTED": "gredy", "PLAYER_PROMPT": "x"}, "mean 'greedy'"),
        (game.seat_url(1), {"PLAYER_POLICY": "champoin"}, "mean 'champion'"),
    ]:
        run = run_player(url, **variables)
        assert (run.code, run.err.count("\n")) == (1, 1) and cause in run.err
    assert "need --policy" in run_player(game.seat_url(1), "--lenient", PLAYER_POLICY="").err
    assert "Cobalt connected" not in game.log


def test_it_gives_up_on_a_host_that_is_not_there():
    with socket.socket() as door:
        door.bind(("127.0.0.1", 0))
        address = f"ws://127.0.0.1:{door.getsockname()[1]}"
        with pytest.raises(CoinsError, match=f"^Could not join {address} in 0.3 s of trying.$"):
            run_client(f"{address}/player?slot=0&token={TOKENS[0]}", connect_seconds=0.3)
