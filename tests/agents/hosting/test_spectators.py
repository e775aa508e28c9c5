"""What the stream, the pages and the log show, and what they keep back."""

import io
import json
import logging

from coins_agents.hosting.logs import MAX_REPEATS, public_log
from coins_env.support.observer import observer
from tests.agents.hosting.harness import PATIENCE, TOKENS, SteppedModel, receive, until_final
from tests.agents.model_server import ModelServer, Status

SEED = 987_654_321_987
SECRETS = [*TOKENS, str(SEED), "PRIVATE", '"seed"', '"notes":']


def told(messages, key):
    return [item for message in messages for item in message.get(key, ())]


def test_early_and_late_spectators_get_the_whole_game(host):
    model = SteppedModel('{"intent": "take_any", "say": "mine now", "notes": "n"}')
    game = host(model)
    early = game.watch()
    opening = receive(early)
    assert (opening["type"], opening["opening"], opening["events"]) == ("snapshot", True, [])
    assert (opening["variant"], opening["config"]["maxBeats"]) == ("standard", 4)
    assert [frame["t"] for frame in opening["frames"]] == [0]
    game.join(0, prompt="Steal.", policy="thief")
    game.join(1, scripted="honest")
    model.allow(2)
    model.await_request(3)
    midway = game.watch()
    model.allow()
    streams = [until_final(early), until_final(midway), until_final(game.watch())]
    assert [[message["type"] for message in stream] for stream in streams] == [
        ["beat", "beat", "beat", "beat", "final"],
        ["snapshot", "beat", "beat", "final"],
        ["snapshot", "final"],
    ]
    replay = game.replay()
    public = [{k: v for k, v in event.items() if k != "notes"} for event in replay["events"]]
    for stream in streams:
        assert (told(stream, "frames"), told(stream, "events")) == (replay["frames"], public)
        assert "opening" not in stream[0] and stream[-1]["results"] == replay["results"]
        assert stream[0]["policyNames"] == ["thief", "unnamed"]
        assert stream[-1]["policyNames"] == ["thief", "honest"]


def test_a_spectator_that_asks_is_told_who_has_joined(host):
    game = host()
    spectator = game.watch()
    spectator.send(json.dumps({"type": "seats"}))
    assert [receive(spectator).get("joined") for _ in range(2)] == [None, [False, False]]
    game.join(1, scripted="greedy", policy="early")
    while (seats := receive(spectator))["policyNames"] != ["unnamed", "early"]:
        pass
    assert seats["joined"] == [False, True]


def test_nothing_private_shows_while_the_game_runs(host):
    model = SteppedModel('{"intent": "hold", "say": "hello", "notes": "PRIVATE notes"}')
    game = host(model, seed=SEED)
    early = game.watch()
    game.join(0, prompt="PRIVATE prompt")
    cobalt = game.join(1, scripted="greedy")
    model.allow(2)
    model.await_request(3)  # Cobalt has chosen for beat 3, and Copper is choosing
    late = game.watch()
    streams = [[receive(early) for _ in range(3)], [receive(late)]]
    for stream in streams:
        beats = [event["beat"] for event in told(stream, "events") if event["k"] == "order"]
        assert beats == [1, 1, 2, 2]
        assert "greedy" not in json.dumps(stream)
    pages = [
        game.get(path).text
        for path in ("/", "/healthz", "/client/global", f"/client/player?slot=0&token={TOKENS[0]}")
    ]
    assert [game.get(path).status_code for path in ("/replay", "/client/replay")] == [404, 404]
    assert not game.replay_file.exists()
    model.allow()
    streams += [until_final(early), until_final(late)]
    to_cobalt = json.dumps(until_final(cobalt))
    assert "hello" in json.dumps(streams) and "hello" not in to_cobalt
    for text in (json.dumps(streams), *pages, game.log, to_cobalt.replace('"notes": ""', "")):
        assert [secret for secret in SECRETS if secret in text] == []
    assert "PRIVATE notes" in game.replay_file.read_text()
    assert "PRIVATE prompt" not in game.replay_file.read_text()


def test_a_server_that_quotes_the_prompt_does_not_get_it_published(host):
    game = host(ModelServer(lambda request: Status(400, "PRIVATE " + request.user)))
    spectator = game.watch()
    game.join(0, prompt="PRIVATE prompt")
    game.join(1, scripted="greedy")
    assert "PRIVATE" not in json.dumps(until_final(spectator)) + game.log
    assert "the server answered 400" in game.log


def test_no_broken_request_puts_a_token_in_the_log(host):
    game = host()
    target = f"/player?slot=0&token={TOKENS[0]}"
    for request in (
        f"GET {target} HTTP/9\r\n\r\n",
        f"GET {target}{'&x' * 9000} HTTP/1.1\r\n\r\n",
        f"GET {target} HTTP/1.1\r\nHost: x\r\nBad Header {TOKENS[0]}\r\n\r\n",
        f"GET {target} HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Protocol: {TOKENS[0]}\r\n\r\n",
    ):
        assert game.raw(request.encode()).recv(100).split()[1] == b"400"
    assert "Error handling request" in game.log
    assert TOKENS[0] not in game.log


def test_an_observers_warning_is_one_harmless_line_of_the_log():
    stream = io.StringIO()
    with public_log(stream):
        observer().warning("one\ntwo\x1b[2J")
    assert stream.getvalue()[8:] == " one two [2J\n"


def test_another_librarys_log_is_limited_and_loses_its_arguments():
    stream = io.StringIO()
    with public_log(stream):
        for _ in range(2 * MAX_REPEATS):
            logging.getLogger("any.library").error("Bad %s\nPRIVATE", "PRIVATE")
    assert stream.getvalue().count("Bad") == MAX_REPEATS and "PRIVATE" not in stream.getvalue()


def test_the_stream_answers_a_ping_after_the_end_and_closes_with_the_host(host):
    game = host(playerConnectTimeoutSeconds=0)
    spectator = game.watch()
    spectator.send("ignored")
    until_final(spectator)
    assert spectator.ping(b"still there?").wait(PATIENCE)
    assert game.get("/healthz").status_code == 200
    game.stop()
    assert list(spectator) == [] and spectator.close_code == 1000
