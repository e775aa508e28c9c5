"""The player protocol, as docs/formats.md states it."""

import hmac
import json
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from coins_agents import play
from coins_agents.hosting import logs
from coins_agents.hosting.protocol import baseline_named, read_frame
from coins_env import Config
from coins_env.replays.game import Game
from tests.agents.hosting.harness import TOKENS, SteppedModel, orders, receive, until_final
from tests.agents.model_server import ModelServer
from tests.reference import CERTIFICATION, observations_digest


def refusal(game, path):
    with pytest.raises(InvalidStatus) as caught:
        game.open(game.ws(path))
    return caught.value.response.status_code


def test_a_plain_client_gets_every_frame(host):
    game = host(**CERTIFICATION["config"])
    clients = [game.join(slot, scripted="reciprocator", policy="mine") for slot in (0, 1)]
    copper, cobalt = map(until_final, clients)
    assert [frame["type"] for frame in cobalt] == ["welcome", *["state"] * 16, "final"]
    assert cobalt[0] == {
        "type": "welcome",
        "protocol": "coins.player.v1",
        "slot": 1,
        "alias": "Cobalt",
        "colour": "cobalt",
        "opponent": "Copper",
        "ticksPerBeat": 20,
        "minBeats": 16,
        "maxBeats": 16,
    }
    assert cobalt[-1] == {
        "type": "final",
        "done": True,
        "slot": 1,
        "scores": [16.0, 14.0],
        "names": ["Copper", "Cobalt"],
        "beats": 16,
        "reason": "beat_cap",
    }
    assert {type(score) for score in cobalt[-1]["scores"]} == {float}
    # The original's digest also covers the observations before the first beat, which are not sent.
    opening = Game(Config(min_beats=16, max_beats=16), 7)
    pairs = [[opening.view(seat).to_json() for seat in (0, 1)]]
    pairs += [list(pair) for pair in zip(copper[1:-1], cobalt[1:-1], strict=True)]
    assert observations_digest(pairs) == CERTIFICATION["observations"]


def test_the_manuals_player_runs_as_written(host, monkeypatch, capsys):
    manual = (Path(__file__).parents[3] / "docs" / "hosting.md").read_text("utf-8")
    game = host()
    game.join(0, scripted="honest")
    monkeypatch.setenv("COWORLD_PLAYER_WS_URL", game.seat_url(1))
    exec(manual.partition("```py\n")[2].partition("```")[0], {})
    ending = f"beat_cap {game.replay()['results']['scores']}"
    assert capsys.readouterr().out.splitlines() == ["welcome", *["state"] * 4, ending]


def test_a_wrong_slot_or_token_gets_403_and_a_taken_slot_409(host):
    game = host()
    first = game.join(0, scripted="greedy")
    for query in (
        "slot=0&token=bad",
        f"slot=0&token={TOKENS[1]}",
        f"slot=1&token={TOKENS[1][:-1]}",
        f"slot=2&token={TOKENS[0]}",
        f"slot=-1&token={TOKENS[1]}",
        f"token={TOKENS[0]}",
        "slot=1&token=%ff%ed%a0%80%C3%A9",
        "slot=1",
    ):
        assert refusal(game, f"/player?{query}") == 403
    assert refusal(game, f"/player?slot=0&token={TOKENS[0]}") == 409
    assert game.get(f"/player?slot=1&token={TOKENS[1]}").status_code == 400  # and takes no seat
    game.join(1, scripted="honest")
    assert until_final(first)[-1]["beats"] == 4
    assert orders(game.replay(), 0, "intent") == ["take_any"] * 4


def test_tokens_are_compared_in_constant_time(host, monkeypatch):
    compared = []
    monkeypatch.setattr(hmac, "compare_digest", lambda *pair: compared.append(pair) or False)
    assert refusal(host(), f"/player?slot=0&token={TOKENS[0]}") == 403
    assert compared == [(TOKENS[0].encode(),) * 2]


def test_the_hosted_game_is_the_one_that_play_gives(host):
    game = host(variant="short-fuse", minBeats=None, maxBeats=None)
    game.join(0, scripted="TFT", prompt="A baseline wins over this.")
    game.join(1, scripted="always-defect")
    assert game.replay() == play("tit-for-tat", "greedy", seed=7, variant="short-fuse")
    assert game.replay()["results"]["reason"] == "random_end"


def test_the_frame_after_welcome_counts_from_the_first_beat(host):
    game = host(limits={"second_entry_seconds": 2})
    game.join(0, scripted="honest")
    client = game.join(1, scripted="honest")
    game.await_log("Cobalt entered honest")
    client.send(json.dumps({"type": "prompt", "scripted": "greedy"}))
    assert orders(game.replay(), 1, "intent") == ["take_any"] * 4


@pytest.mark.parametrize("entry", [{}, {"prompt": " \x00\n"}, {"scripted": "gredy", "prompt": "x"}])
def test_no_policy_or_an_unknown_baseline_plays_reciprocator(host, entry):
    model = ModelServer()
    game = host(model)
    game.join(0, **entry)
    game.join(1, scripted="greedy")
    twin = play("reciprocator", "greedy", seed=7, min_beats=4, max_beats=4)
    assert game.replay()["frames"] == twin["frames"]
    assert orders(game.replay(), 0, "standIn") == ["no_policy"] * 4
    assert model.requests == []
    assert ("Unknown baseline 'gredy'" in game.log) == ("scripted" in entry)


def test_the_config_names_a_policy_before_its_label_does(host):
    game = host(players=[{"name": "first"}, {"name": "second"}])
    game.join(0, scripted="greedy", policy="label")
    game.join(1, scripted="greedy")
    assert game.replay()["results"]["names"] == ["first", "second"]


def test_a_long_prompt_and_label_are_cut_and_stay_text(host):
    model = ModelServer()
    game = host(model)
    game.join(0, prompt="\U0001fa99" * 4000 + "TAIL" * 100_000, policy="\x1b[2J\n\ud800" + "é" * 99)
    game.join(1, scripted="honest")
    assert game.replay()["policyNames"] == [" [2J \ufffd" + "é" * 58, "honest"]
    asked = model.requests[0].system + model.requests[0].user
    assert "\U0001fa99" * 4000 in asked and "TAIL" not in asked
    assert "\x1b" not in game.log and "é" * 58 in game.log


def test_malformed_and_binary_frames_are_logged_and_ignored(host):
    game = host()
    client = game.join(0, scripted="greedy")
    frames = [
        "",
        "SECRET {",
        '["SECRET"]',
        "null",
        "[" * 100_000,
        "9" * 5000,
        '{"type": "SECRET"}',
        '{"prompt": "SECRET"}',
        '{"type": "prompt", "prompt": ["SECRET"]}',
        '{"type": "prompt", "scripted": {"SECRET": 1}}',
        b'{"type": "prompt", "scripted": "honest"}',
    ]
    for frame in frames:
        client.send(frame)
    game.await_log("Ignored a frame from Copper", times=len(frames))
    game.join(1, scripted="honest")
    assert [frame["type"] for frame in until_final(client)] == ["welcome", *["state"] * 4, "final"]
    assert orders(game.replay(), 0, "intent") == ["take_any"] * 4
    assert "SECRET" not in game.log


def test_a_flood_of_bad_frames_fills_no_log(host):
    game = host()
    client = game.join(0, scripted="honest")
    for _ in range(3000):
        client.send("?")
    client.send(json.dumps({"type": "prompt", "scripted": "greedy"}))
    game.await_log("Copper entered greedy")
    assert game.log.count("Ignored a frame") == logs.MAX_REPEATS


@pytest.mark.parametrize(
    ("frame", "cause"),
    [(b"x" * (2**22 + 1), "a frame was past the limit"), (b"\xff", "it broke")],
    ids=["oversized", "not UTF-8"],
)
def test_a_frame_that_cannot_be_read_costs_only_the_connection(host, frame, cause):
    model = SteppedModel()
    game = host(model)
    game.join(0, prompt="Wait.")
    client = game.join(1, scripted="greedy")
    model.await_request(1)
    with pytest.raises(ConnectionClosed):
        client.send(frame, text=True)
        until_final(client)
    game.await_log("Cobalt left")
    assert f"Dropped Cobalt: {cause}" in game.log
    client = game.join(1, scripted="greedy")
    assert receive(client)["type"] == "welcome"
    model.allow()
    assert until_final(client)[-1]["reason"] == "beat_cap"


def test_a_player_that_comes_after_the_end_is_told_how_it_went(host):
    game = host(playerConnectTimeoutSeconds=0)
    game.await_log("Closing in")
    welcome, final = until_final(game.join(0, scripted="greedy"))
    assert (welcome["type"], final["reason"]) == ("welcome", "forfeit")


@pytest.mark.parametrize(
    ("baseline", "names"),
    {
        "reciprocator": ["1", "true", "YES", "recip", " Reciprocator ", True, 1],
        "tit-for-tat": ["tft", "TitForTat", "tit_for_tat", "tit-for-tat"],
        "honest": ["cooperate", "always-cooperate", "honest"],
        "greedy": ["defect", "Always-Defect", "greedy"],
    }.items(),
)
def test_a_baseline_has_several_names(baseline, names):
    for name in names:
        entry = read_frame(json.dumps({"type": "prompt", "scripted": name, "more": 1}))
        assert baseline_named(entry.scripted) == baseline
