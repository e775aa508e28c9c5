"""Clients that send too much: big frames, many frames, and frames that are slow to parse."""

import json

import pytest
from websockets.exceptions import ConnectionClosed

from coins_agents.hosting.config import HostLimits
from coins_agents.hosting.connection import ReadThrottle
from coins_agents.hosting.protocol import FrameError, read_frame
from tests.agents.hosting.harness import PATIENCE, act, orders, receive, until, until_final

SLOW = {"bytes_per_second": 1000}  # so that one frame of 1 MB uses up a quarter of an hour
BIG = json.dumps({"type": "prompt", "scripted": "honest", "prompt": "x" * 10**6})


def prompt_frame(more):
    return '{"type": "prompt", "prompt": "a \\" b \\\\", "more": [' + more + "0]}"


@pytest.mark.parametrize("item", ["[],", "{},", '"",', "0,", '"\\\\",', "9" * 4000 + ","], ids=len)
def test_a_frame_of_countless_values_is_refused(item):
    assert read_frame(prompt_frame(item)).prompt == 'a " b \\'
    with pytest.raises(FrameError, match="outside its strings"):
        read_frame(prompt_frame(item * (4_000_000 // len(item))))


@pytest.mark.parametrize("text", ["[{,", '"', "\\", '\\"', "é"])
def test_a_long_text_is_only_cut_whatever_it_holds(text):
    long = text * 100_000
    entry = read_frame(json.dumps({"type": "prompt", "prompt": long, "policy": long}) + " " * 9999)
    assert (entry.prompt, entry.label) == (long[:4000], long[:64])
    action = {"intent": "hold", "notes": " " * 9999 + long}
    frame = read_frame(json.dumps({"type": "action", "id": 1, "action": action}))
    assert frame.to_order().notes == long[:300]


def test_the_throttle_allows_a_burst_and_then_keeps_to_both_rates():
    throttle = ReadThrottle(2**22, HostLimits(frames_per_second=4, bytes_per_second=100))
    assert [throttle.book(0, now=50) for _ in range(7)] == [0, 0, 0, 0, 0, 0.25, 0.5]
    assert [throttle.book(size, now=90) for size in (1000, 0)] == [0, 9.25]


def test_a_player_that_sends_too_much_holds_up_only_itself(host):
    game = host(limits=SLOW | {"entry_seconds": 0.5}, llmTimeoutSeconds=PATIENCE)
    sender = game.open(game.seat_url(1))
    sender.send(BIG)
    game.await_log("Cobalt entered honest")
    sender.close()
    game.await_log("Cobalt left")
    sender = game.join(1, scripted="greedy")  # connecting again does not clear the count
    pong = sender.ping()
    other = game.register(0)
    for _ in range(4):
        act(other, until(other, "observation")["id"], "guard")
    assert until_final(sender)[-1]["reason"] == "beat_cap"
    assert orders(game.replay(), 0, "source") == ["external"] * 4
    assert "entered greedy" not in game.log and not pong.is_set()
    assert game.stop()


def test_spectators_share_one_throttle_which_counts_pings_and_spares_the_players(host):
    game = host(limits={"bytes_per_second": 1, "entry_seconds": 0.5})
    first = game.watch()
    assert first.ping(b"x" * 125).wait(PATIENCE)
    second = game.watch()
    second.send('{"type": "seats"}')
    game.join(0, scripted="honest")
    game.join(1, scripted="greedy")
    assert "seats" not in [frame["type"] for frame in until_final(second)]
    assert orders(game.replay(), 1, "intent") == ["take_any"] * 4
    assert game.stop()


def test_a_spectator_that_sends_a_big_frame_is_dropped(host):
    game = host()
    spectator = game.watch()
    assert receive(spectator)["type"] == "snapshot"
    with pytest.raises(ConnectionClosed):
        spectator.send("x" * 5000)
        receive(spectator)
    game.await_log("Dropped a spectator: a frame was past the limit of 4,096 bytes")
