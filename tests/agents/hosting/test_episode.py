"""Seats that come and go, models that are slow or down, and clients that do not keep up."""

import json
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from coins_agents import play
from coins_agents.llm import ModelOptions, tally
from tests.agents.hosting.harness import (
    PATIENCE,
    SteppedModel,
    orders,
    receive,
    until_final,
    wait_until,
)
from tests.agents.model_server import HANG_UP, STALL, TRICKLE, VALID, ModelServer, Status

FOUR_BEATS = {"seed": 7, "min_beats": 4, "max_beats": 4}


def test_with_nobody_coming_it_is_a_forfeit(host):
    game = host(player_connect_timeout_seconds=0.05, shutdownGraceSeconds=0)
    assert game.ended.result(PATIENCE)
    replay = game.replay()
    results = replay["results"]
    assert (results["reason"], results["beats"], results["ticks"]) == ("forfeit", 0, 0)
    assert (results["scores"], results["win"], len(replay["frames"])) == ([0, 0], [True, True], 1)


def test_the_wait_for_players_ends_at_the_deadline(host):
    assert host(episodeTimeoutSeconds=0.1).replay()["results"]["reason"] == "forfeit"


def test_reciprocator_plays_a_seat_that_never_comes(host):
    game = host(playerConnectTimeoutSeconds=2)
    assert until_final(game.join(1, scripted="greedy"))[-1]["reason"] == "beat_cap"
    replay = game.replay()
    assert replay["frames"] == play("reciprocator", "greedy", **FOUR_BEATS)["frames"]
    assert orders(replay, 0, "standIn") == ["absent"] * 4
    assert replay["results"]["standInBeats"] == [4, 0]
    assert "Starting without Copper" in game.log


def test_a_seat_that_leaves_before_the_start_is_waited_for(host):
    game = host()
    game.join(0, scripted="honest").close()
    game.await_log("Copper left")
    game.join(1, scripted="greedy")
    game.await_log("Cobalt entered")
    game.join(0, scripted="honest")
    assert game.replay() == play("honest", "greedy", **FOUR_BEATS)


def test_a_seat_drops_and_returns(host):
    model = SteppedModel()
    game = host(model, minBeats=6, maxBeats=6)
    game.join(0, prompt="Keep the peace.")
    cobalt = game.join(1, scripted="greedy")
    model.allow(1)
    model.await_request(2)
    assert [receive(cobalt)["type"] for _ in range(2)] == ["welcome", "state"]
    cobalt.socket.shutdown(socket.SHUT_RDWR)  # with no goodbye
    game.await_log("Cobalt left")
    model.allow(2)
    model.await_request(4)
    cobalt = game.join(1, scripted="greedy")
    game.await_log("Cobalt connected", times=2)
    model.allow()
    assert [frame["type"] for frame in until_final(cobalt)] == ["welcome", *["state"] * 3, "final"]
    greedy = [intent == "take_any" for intent in orders(game.replay(), 1, "intent")]
    assert greedy == [True, True, False, False, True, True]
    assert orders(game.replay(), 1, "standIn") == [None, None, *["disconnected"] * 2, None, None]


def test_a_stand_ins_thefts_are_not_passed_off_as_the_players(host):
    model = SteppedModel('{"intent": "take_any"}')
    game = host(model, minBeats=12, maxBeats=12)
    spectator, honest = game.watch(), game.join(0, scripted="honest")
    game.join(1, prompt="Steal.")
    model.await_request(1)
    honest.close()
    game.await_log("Copper left")
    model.allow()
    results = game.replay()["results"]
    assert (results["names"][0], results["standInBeats"]) == ("honest", [11, 0])
    assert results["standInThefts"] == [results["thefts"][0], 0] != [0, 0]
    assert json.dumps(until_final(spectator)).count('"standIn": "disconnected"') == 11
    assert "reciprocator played 11 of Copper's 12 beats" in game.log


def test_the_game_goes_on_when_both_seats_drop(host):
    model = SteppedModel()
    game = host(model)
    clients = game.join(0, prompt="Keep the peace."), game.join(1, scripted="greedy")
    model.await_request(1)
    for client in clients:
        client.close()
    game.await_log("left", times=2)
    model.allow()
    assert game.replay()["results"]["reason"] == "beat_cap"
    assert orders(game.replay(), 0, "source") == ["llm", "scripted", "scripted", "scripted"]
    assert "the model made 1 of 1 decisions; 3 more were not put to it." in game.log


def test_a_new_prompt_takes_over_at_the_next_decision(host):
    model = SteppedModel()
    game = host(model)
    client = game.join(0, prompt="First plan.")
    game.join(1, scripted="honest")
    model.await_request(1)
    client.send('{"type": "prompt", "prompt": "The second plan."}')
    game.await_log("Copper entered", times=2)
    model.allow()
    game.replay()
    assert ["second plan" in r.system + r.user for r in model.requests] == [False, True, True, True]


def test_both_prompts_are_asked_at_once_and_keep_their_own_notes(host):
    model = SteppedModel('{"intent": "guard", "notes": "remember"}')
    game = host(model)
    client = game.join(0, prompt="Plan zero.")
    game.join(1, prompt="Plan one.")
    model.await_request(2)  # with neither answered
    model.allow()
    assert until_final(client)[1]["notes"] == "remember"
    for request in model.requests:
        text = request.system + request.user
        assert ("Plan zero." in text, "Plan one." in text) == (not request.seat, bool(request.seat))
    assert orders(game.replay(), 1, "intent") == ["guard"] * 4


def test_a_slow_model_ends_the_game_at_the_deadline(host):
    game = host(ModelServer(delay=0.3), episodeTimeoutSeconds=3, minBeats=99, maxBeats=99)
    client = game.join(0, prompt="Think hard.")
    game.join(1, scripted="greedy")
    final = until_final(client)[-1]
    assert final["reason"] == "deadline" and 1 <= final["beats"] <= 7
    assert orders(game.replay(), 0, "source") == ["llm"] * final["beats"]


def test_beats_that_call_a_model_are_paced(host):
    game = host(ModelServer(), minBeatSeconds=0.4)
    game.join(0, prompt="Keep the peace.")
    before = time.monotonic()
    game.join(1, scripted="greedy")
    assert game.replay()["beats"] == 4
    assert time.monotonic() - before > 3 * 0.4


def test_other_beats_are_not(host):
    game = host(minBeatSeconds=86_400)
    game.join(0, scripted="honest")
    game.join(1, scripted="greedy")
    assert game.replay()["results"]["reason"] == "beat_cap"


@pytest.mark.parametrize("answer", [STALL, TRICKLE, HANG_UP, Status(401), Status(500), "Hmm."])
def test_a_model_outage_falls_back_and_is_logged(host, answer):
    game = host(ModelServer(answer), llmTimeoutSeconds=0.1, minBeats=2, maxBeats=2)
    game.join(0, prompt="Keep the peace.")
    game.join(1, scripted="greedy")
    replay = game.replay()
    assert (tally(replay, 0).fallbacks, replay["results"]["reason"]) == (2, "beat_cap")
    assert replay["results"]["fallbackBeats"] == [2, 0]
    twin = play("reciprocator", "greedy", seed=7, min_beats=2, max_beats=2)
    assert replay["frames"] == twin["frames"]
    assert game.log.count("Copper fell back in beat") == 2
    assert "the model made 0 of 2 decisions" in game.log
    assert "--transcript" not in game.log  # the host has no such flag


def test_a_spent_budget_is_final_and_named(host):
    headers = {"x-should-retry": "false", "X-Softmax-Llm-Error-Category": "spend_limit"}
    model = ModelServer(Status(429, headers=headers))
    game = host(model)
    game.join(0, prompt="Keep the peace.")
    game.join(1, scripted="greedy")
    assert game.replay()["results"]["fallbackBeats"] == [4, 0]
    assert len(model.requests) == 1 and "spend_limit" in game.log


def broken_model(make_policy):
    return SimpleNamespace(options=ModelOptions(request_timeout=0.01), make_policy=make_policy)


def test_even_a_crash_in_the_model_code_falls_back(host):
    game = host(host_model=broken_model(lambda prompt, slot: {}[prompt]))
    game.join(0, prompt="SECRET")
    game.join(1, scripted="greedy")
    assert tally(game.replay(), 0).fallbacks == 4
    assert "raised KeyError" in game.log and "SECRET" not in game.log


def test_so_does_a_search_for_credentials_that_never_ends(host):
    over = threading.Event()
    game = host(host_model=broken_model(lambda *_: over.wait()), limits={"model_setup_seconds": 0})
    game.callback(over.set)
    game.join(0, prompt="Keep the peace.")
    game.join(1, scripted="greedy")
    assert tally(game.replay(), 0).fallbacks == game.log.count("the setup stalled") == 4


def test_a_stop_closes_the_beat_without_waiting_for_the_model(host):
    model = ModelServer([VALID, STALL])
    game = host(model, llmTimeoutSeconds=3600)
    client = game.join(0, prompt="Keep the peace.")
    game.join(1, scripted="greedy")
    wait_until(lambda: len(model.requests) == 2)
    assert game.stop()
    assert until_final(client)[-1]["reason"] == "deadline"
    assert orders(game.replay(), 0, "source") == ["llm", "fallback"]


def test_a_stop_between_beats_plays_no_more(host):
    game = host(ModelServer(), minBeatSeconds=600)
    game.join(0, prompt="Keep the peace.")
    game.join(1, scripted="greedy")
    game.await_log("Beat 1")
    assert game.stop()
    assert orders(game.replay(), 0, "source") == ["llm"]
    assert game.replay()["results"]["reason"] == "deadline"


@pytest.fixture
def small_buffers(monkeypatch):
    """Or the kernel would take megabytes before a client that never reads made any difference."""
    prepare = web.WebSocketResponse.prepare

    def shrinking(response, request):
        if request.transport and not request.transport.is_closing():
            host_side = request.transport.get_extra_info("socket")
            host_side.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_384)
        return prepare(response, request)

    monkeypatch.setattr(web.WebSocketResponse, "prepare", shrinking)


@pytest.mark.parametrize("stall_seconds", [2, 3600], ids=["dropped", "still there at exit"])
def test_clients_that_never_read_hold_nothing_up(host, small_buffers, stall_seconds):
    limits = {"entry_seconds": 0.5, "send_seconds": stall_seconds, "heartbeat_seconds": 3600}
    game = host(minBeats=150, maxBeats=150, ticksPerBeat=60, limits=limits)
    game.deaf(game.ws("/global"))
    game.raw(b"GET /client/global HTTP/1.1\r\nHost: x\r\n\r\n" * 50)
    game.raw(b"GET /healthz HT")
    listener = game.join(0, scripted="greedy")
    game.deaf(game.seat_url(1))
    assert len(until_final(listener)) == 152
    assert game.replay()["results"]["reason"] == "beat_cap"
    if stall_seconds == 2:
        game.await_log("Dropped Cobalt: it does not read")
        game.await_log("Dropped a spectator: it does not read")
    assert game.stop()


def test_a_dead_line_frees_its_slot(host):
    game = host(limits={"heartbeat_seconds": 0.3})
    game.deaf(game.seat_url(0))
    game.await_log("Copper left")
    assert "Dropped Copper: it stopped answering" in game.log
    assert receive(game.join(0, scripted="greedy"))["type"] == "welcome"


def test_spectators_are_limited(host):
    game = host(limits={"spectators": 1})
    first = game.watch()
    assert game.get("/global").status_code == 503
    first.close()
    wait_until(lambda: game.get("/global").status_code == 400)
