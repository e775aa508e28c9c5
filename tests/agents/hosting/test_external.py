"""Players that decide for themselves, as docs/formats.md states it."""

import json
from pathlib import Path

import pytest

from coins_agents import background, play
from coins_agents.hosting import logs
from coins_env import Config, Intent, Order
from coins_env.replays.game import Game
from tests.agents.hosting.harness import (
    PATIENCE,
    TOKENS,
    act,
    orders,
    receive,
    until,
    until_final,
)

SEED = 987_654_321_987


def test_two_players_decide_and_are_told_nothing_hidden(host):
    game = host(seed=SEED, llmTimeoutSeconds=PATIENCE)
    clients = [game.register(slot, policy=f"LABEL{slot}") for slot in (0, 1)]
    heard = [[receive(client)] for client in clients]
    twin = Game(Config(min_beats=4, max_beats=4), SEED)
    for beat in range(1, 5):
        for slot, (client, intent) in enumerate(zip(clients, ("Take-Any", "guard"), strict=True)):
            heard[slot].append(asked := receive(client))
            assert asked.keys() == {"type", "id", "observation", "messages"}
            assert (asked["id"], asked["observation"]) == (beat, twin.view(slot).to_json())
            assert [message["role"] for message in asked["messages"]] == ["system", "user"]
            act(client, beat, intent, say=f"SAY{slot}", notes=f"NOTES{slot}")
        twin.play([Order(Intent.TAKE_ANY, notes="NOTES0"), Order(Intent.GUARD, notes="NOTES1")])
        assert [receive(client) for client in clients] == [twin.view(s).to_json() for s in (0, 1)]
    for slot, client in enumerate(clients):
        text = json.dumps(heard[slot] + until_final(client))
        hidden = [str(SEED), *TOKENS, "SAY", "LABEL", f"NOTES{1 - slot}", "luck"]
        assert [secret for secret in hidden if secret in text] == []
    replay = game.replay()
    assert replay["frames"] == twin.replay()["frames"]
    assert (replay["policyNames"], orders(replay, 1, "say")) == (["LABEL0", "LABEL1"], ["SAY1"] * 4)
    assert orders(replay, 0, "source") == ["external"] * 4
    assert "NOTES" not in game.log


def test_under_talk_a_player_is_sent_the_others_say_and_not_its_notes(host):
    game = host(talk=True, llmTimeoutSeconds=PATIENCE)
    clients = [game.register(slot) for slot in (0, 1)]
    for slot, client in enumerate(clients):
        act(
            client, until(client, "observation")["id"], "guard", say=f"SAY{slot}", notes=f"N{slot}!"
        )
    asked = until(clients[0], "observation")
    assert asked["observation"]["heard"] == "SAY1"
    assert '"SAY1"' in asked["messages"][1]["content"]
    assert "N1!" not in json.dumps(asked)


def test_the_manuals_deciding_player_runs_as_written(host, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs" / "hosting.md").read_text("utf-8")
    game = host(llmTimeoutSeconds=PATIENCE)
    game.join(0, scripted="greedy")
    monkeypatch.setenv("COWORLD_PLAYER_WS_URL", game.seat_url(1))
    exec(manual.split("```py\n")[2].partition("```")[0], {})
    assert set(orders(game.replay(), 1, "source")) == {"external"}
    assert set(orders(game.replay(), 1, "intent")) == {"take_mine", "take_any"}


def test_only_the_first_valid_action_for_the_open_beat_counts(host):
    game = host(llmTimeoutSeconds=PATIENCE)
    client = game.register(0)
    act(client, 1, "take_theirs")  # before it was asked
    client.send(json.dumps({"type": "register", "control": "telepathy"}))
    assert until(client, "rejected").keys() == {"type", "error"}
    game.join(1, scripted="honest")
    bad_actions = [
        None,
        "hold",
        {"intent": 4},
        {"intent": "SECRET"},
        {"notes": '{"intent":"hold"}'},
    ]
    bad_frames = ["{", b"x", "[" * 100_000, '{"type": "action"}', '{"type": "action", "id": true}']
    for beat in range(1, 5):
        assert until(client, "observation")["id"] == beat
        for stale in (beat - 1, beat + 1, 10**30):
            act(client, stale, "take_theirs")
        for action in bad_actions:
            client.send(json.dumps({"type": "action", "id": beat, "action": action}))
            assert receive(client)["id"] == beat
        for frame in bad_frames:
            client.send(frame)
            assert receive(client).keys() == {"type", "error"}
        act(client, beat, " HOLD ", say="\ud800\n" + "s" * 99, notes=["not text"])
        act(client, beat, "take_theirs")
    replay = game.replay()
    assert orders(replay, 0, "intent") == ["hold"] * 4
    assert (orders(replay, 0, "say")[0], orders(replay, 0, "notes")[0]) == (
        "\ufffd " + "s" * 46,
        "",
    )
    assert "SECRET" not in game.log


def test_late_actions_fall_back(host):
    game = host(llmTimeoutSeconds=0.05)
    client = game.register(0)
    game.join(1, scripted="greedy")
    for beat in range(1, 5):
        until(client, "state")
        act(client, beat, "hold")
    replay = game.replay()
    twin = play("reciprocator", "greedy", seed=7, min_beats=4, max_beats=4)
    assert (replay["frames"], replay["results"]["fallbackBeats"]) == (twin["frames"], [4, 0])
    assert orders(replay, 0, "failure") == ["timeout"] * 4
    assert "the model made" not in game.log


def test_a_flood_holds_up_neither_the_game_nor_the_other_seat(host):
    game = host(llmTimeoutSeconds=PATIENCE)
    flooder, other = game.register(0), game.register(1)

    def flood():
        for beat in range(1, 5):
            until(flooder, "observation")
            for _ in range(300):
                act(flooder, beat, "dance")
            for _ in range(300):
                act(flooder, beat, "take_any")

    flooding = background.start(flood)
    for beat in range(1, 5):
        until(other, "observation")
        act(other, beat, "guard")
    flooding.result(PATIENCE)
    replay = game.replay()
    assert [orders(replay, seat, "intent") for seat in (0, 1)] == [["take_any"] * 4, ["guard"] * 4]
    assert game.log.count("Ignored an action") == logs.MAX_REPEATS


@pytest.mark.parametrize(
    ("leave", "source", "stand_in"),
    [
        (lambda _, client: client.close(), "scripted", "disconnected"),
        (lambda _, client: client.send('{"type":"prompt","scripted":"greedy"}'), "scripted", None),
        (lambda game, _: game.stop(), "fallback", None),
    ],
    ids=["drops", "hands the seat back", "the host stops"],
)
def test_nobody_waits_for_an_action_that_cannot_come(host, leave, source, stand_in):
    game = host(llmTimeoutSeconds=3600)
    client = game.register(0)
    game.join(1, scripted="honest")
    act(client, until(client, "observation")["id"], "hold")
    until(client, "observation")
    leave(game, client)
    assert orders(game.replay(), 0, "source")[:2] == ["external", source]
    assert orders(game.replay(), 0, "standIn")[:2] == [None, stand_in]


def test_a_fallback_after_a_rejected_action_says_so(host):
    game = host(llmTimeoutSeconds=3600)
    client = game.register(0)
    game.join(1, scripted="honest")
    act(client, until(client, "observation")["id"], "dance")
    until(client, "rejected")
    game.stop()
    assert orders(game.replay(), 0, "failure") == ["invalid"]


def test_such_beats_are_paced(host):
    game = host(minBeatSeconds=600, llmTimeoutSeconds=PATIENCE)
    client = game.register(0)
    game.join(1, scripted="honest")
    act(client, until(client, "observation")["id"], "hold")
    until(client, "state")
    with pytest.raises(TimeoutError):
        client.recv(0.3)


def test_a_setting_relabels_welcome_and_has_every_player_told_of_rejections(host):
    game = host(playerProtocol="coins.player.v2")
    client = game.join(0, scripted="gredy")
    assert receive(client)["protocol"] == "coins.player.v2"
    assert "Did you mean 'greedy'" in receive(client)["error"]
