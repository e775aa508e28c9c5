"""Fallbacks, the hosted mode, shared limits, and travelling between threads and processes."""

import copy
import json
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import pytest

from coins_agents import load_policy, play
from coins_agents.llm import ModelOptions, PromptPolicy, Tally, tally
from coins_env import CoinsError
from tests.agents.model_server import ROUTES, VALID, ModelServer, Status
from tests.agents.prompting import beats, failures_of, orders_of, play_prompt, view_of


def hosted(server, route="chat", slot="0", **options):
    options = ModelOptions(**server.options(route), **options)
    return PromptPolicy("my plan", options, headers={"X-Coworld-Player-Slot": slot}, hosted=True)


def test_a_broken_model_plays_as_the_reciprocator_of_this_config_and_says_so(caplog):
    settings = {"seed": 7, "punish_threshold": 1, "punish_beats": 2}
    replay = play(load_policy("llm:sheriff", model=lambda *_: "?"), "greedy", **settings)
    assert replay["frames"] == play("reciprocator", "greedy", **settings)["frames"]
    assert (tally(replay, 0).own, tally(replay, 0).fallbacks) == (0, replay["beats"])
    assert caplog.messages == ["Copper fell back in beat 1: the reply did not start with {."]


def test_notes_last_one_beat_and_a_fallback_clears_them():
    noted = '{"intent": "hold", "notes": "remember"}'
    with ModelServer([noted, "?", "?", noted, VALID]) as server:
        play_prompt(5, **server.options())
    remembered = ["remember" in request.user for request in server.requests]
    assert remembered == [False, True, True, False, True, False]


def test_tallies_count_one_seat_and_add_up():
    with ModelServer([VALID, "?", VALID, Status(500)]) as server:
        replay = play_prompt(3, **server.options())
    latency = sum(order["latencyMs"] for order in orders_of(replay))
    assert tally(replay, 0) == Tally(1, 1, 1, {"invalid": 1, "error": 2}, 5, 300, 30, latency)
    assert tally(replay, 1) == Tally()
    twice = sum([tally(replay, 0)] * 2, Tally())
    assert (twice.own, twice.decisions, twice.failures["error"]) == (4, 6, 4)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda: VALID, "raised TypeError"), (lambda *_: {"intent": "hold"}, "returned dict")],
)
def test_a_model_function_that_never_worked_stops_the_game(function, message):
    with pytest.raises(CoinsError, match=f"{message}.*system and user texts"):
        play_prompt(model=function)


def test_a_model_function_that_has_worked_may_fail():
    replies = [VALID]
    replay = play_prompt(2, model=lambda *_: replies.pop())
    assert [failures_of(order) for order in orders_of(replay)] == [[None], ["error", "error"]]


def test_a_stalled_model_function_times_out_and_frees_its_turn():
    over = threading.Event()
    replay = play_prompt(2, model=lambda *_: over.wait(), request_timeout=0.02, max_in_flight=1)
    over.set()
    assert tally(replay, 0).failures == {"timeout": 4}


@pytest.mark.parametrize("route", ROUTES)
def test_nothing_stops_a_hosted_game_and_its_log_quotes_nobody(route, caplog):
    script = [Status(code, "you sent: my plan") for code in (400, 400, 401, 403, 404)]
    with ModelServer([*script, VALID]) as server:
        replay = play(hosted(server, route, slot="1"), "greedy", **beats(5))
    assert [order["source"] for order in orders_of(replay)] == ["fallback"] * 4 + ["llm"]
    assert caplog.messages == [
        f"Copper fell back in beat {beat}: the server answered {code}."
        for beat, code in enumerate((400, 401, 403, 404), 1)
    ]
    assert {request.headers["X-Coworld-Player-Slot"] for request in server.requests} == {"1"}


def test_a_hosted_game_goes_on_without_credentials(monkeypatch, caplog):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with ModelServer() as server:
        count = tally(play(hosted(server, "invoke"), "greedy", **beats(2)), 0)
    assert (count.fallbacks, count.requests, server.requests) == (2, 0, [])
    assert "Unable to locate credentials" in caplog.text


def test_a_hosted_game_goes_on_when_the_client_library_breaks(monkeypatch):
    monkeypatch.setattr("httpx.Client.stream", None)
    with ModelServer() as server:
        assert tally(play(hosted(server), "greedy", **beats(2)), 0).failures == {"error": 4}


def test_a_pause_binds_every_policy_of_that_slot_but_not_the_other_slot():
    with ModelServer([Status(429, headers={"Retry-After": "600"}), VALID]) as server:
        policies = (hosted(server, slot=slot) for slot in "001")
        counts = [tally(play(policy, "greedy", **beats(2)), 0) for policy in policies]
    assert [(count.own, count.requests) for count in counts] == [(0, 1), (0, 0), (2, 2)]
    assert counts[1].failures == {"throttled": 2}


def test_a_hosted_seat_falls_back_rather_than_pass_its_cap():
    with ModelServer() as server:
        count = tally(play(hosted(server, requests_per_minute=3), "greedy", **beats(5)), 0)
    assert (count.own, count.fallbacks, len(server.requests)) == (3, 2, 3)


def test_a_local_game_waits_for_its_cap(short_pauses):
    assert tally(play_prompt(5, model=lambda *_: VALID, requests_per_minute=2), 0).own == 5
    assert 60 < short_pauses.skipped <= 120


def test_games_on_threads_share_one_cap_on_requests_in_flight(tmp_path):
    three = threading.Barrier(3, timeout=30)  # passes only if three are in flight

    def answer(request):
        three.wait()
        return VALID

    with ModelServer(answer, delay=0.02) as server, ThreadPoolExecutor(6) as pool:
        options = server.options() | {"max_in_flight": 3, "transcript": tmp_path / "t.jsonl"}
        pair = [load_policy(spec, **options) for spec in ("llm:sheriff", "llm:neighbour")]
        replays = list(pool.map(lambda seed: play(*pair, seed=seed, **beats(1)), range(6)))
    assert server.most_in_flight == 3
    assert all(tally(replay, seat).first_try == 1 for replay in replays for seat in (0, 1))
    assert len([json.loads(line) for line in options["transcript"].read_text().splitlines()]) == 12


def test_two_policies_on_one_objects_method_take_turns():
    class OneAtATime:
        busy = threading.Lock()

        def reply(self, system, user):
            assert self.busy.acquire(blocking=False)
            time.sleep(0.05)
            self.busy.release()
            return VALID

    model = OneAtATime()
    pair = [load_policy("llm:sheriff", model=model.reply, max_in_flight=1) for _ in range(2)]
    replay = play(*pair, **beats(3))
    assert [tally(replay, seat).first_try for seat in (0, 1)] == [3, 3]


def test_the_rooms_of_a_view_are_asked_together_and_each_gets_its_own_answer():
    everyone, view = threading.Barrier(8, timeout=30), view_of(8)

    def model(system, user):
        everyone.wait()
        return json.dumps({"intent": "hold", "notes": user.partition("Your coins: ")[2][:5]})

    orders = load_policy("llm:sheriff", model=model)(view)
    firsts = ["({x},{y})".format(**view.to_json(room)["coins"][0]) for room in range(8)]
    assert [orders[room].notes for room in range(8)] == firsts


def test_a_bad_key_is_not_tried_in_every_room():
    with ModelServer(Status(401)) as server, pytest.raises(CoinsError, match="401"):
        load_policy("llm:sheriff", max_in_flight=2, **server.options())(view_of(50))
    assert len(server.requests) <= 2


@pytest.mark.parametrize("route", ["chat", "converse"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_prompt_opponent_survives_cloning_with_its_notes(route, clone):
    with ModelServer('{"intent": "guard", "say": "mine!", "notes": "remember"}') as server:
        opponent = load_policy("llm:sheriff", **server.options(route))
        env = gymnasium.make("coins_env:Coins-v0", opponent=opponent, **beats(2)).unwrapped
        env.reset(seed=7)
        env.step(0)
        twin = clone(env)
        twin.step(0)
    assert "remember" in server.requests[1].user
    assert [(o["source"], o["say"]) for o in orders_of(twin.replay(), 1)] == [("llm", "mine!")] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a model"),
        ({"model": "gpt-4o"}, "write bedrock:ID, openai:NAME"),
        ({"model": "openai:"}, "write bedrock:ID"),
        ({"model": 5}, "model: Input should be a valid string"),
        ({"baseurl": "x"}, "Did you mean 'base_url'"),
        ({"api_key": "hunter2"}, "Unknown model option 'api_key'"),
        ({"base_url": "localhost:8080"}, "a whole URL"),
        ({"base_url": "http://me:hunter2@127.0.0.1"}, "no password"),
        ({"request_timeout": 0}, "request_timeout: .*greater than 0"),
        ({"request_timeout": float("nan")}, "request_timeout"),
        ({"max_in_flight": 0}, "max_in_flight"),
        ({"model": "bedrock:m", "reply_schema": "full"}, "only for openai:"),
        ({"model": "openai:m", "invoke_model": True}, "only for bedrock:"),
        ({"model": "openai:m", "transcript": "no/such/folder"}, "Cannot write"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(CoinsError, match=message) as caught:
        load_policy("llm:sheriff", **options)
    assert "hunter2" not in str(caught.value)


def test_a_subclass_does_not_inherit_an_identity():
    class Contrary(PromptPolicy):
        pass

    options = ModelOptions(model="openai:m")
    assert PromptPolicy("Go.", options).identity
    assert Contrary("Go.", options).identity is None


def test_an_identity_follows_what_bears_on_play():
    def identity(spec="llm:sheriff", **options):
        return load_policy(spec, model="openai:m", **options).identity

    assert identity() == identity(request_timeout=1, base_url="http://127.0.0.1:9", price="1,2")
    others = identity("llm:neighbour"), identity(lenient=True), identity(max_tokens=9)
    assert len({identity(), *others}) == 4


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("strategy", " Rob them.\r\n"),
        ("options", ModelOptions(identity="v2", temperature=1, framing="compact")),
        ("function", lambda system, user: '{"intent": "guard"}'),
        ("hosted", True),
    ],
)
def test_a_policy_with_an_assigned_field_equals_one_that_was_made_with_it(field, value):
    fields = {"strategy": "Be honest.", "options": ModelOptions(identity="v1")}
    fields["function"] = lambda system, user: '<think>Hm.</think>{"intent": "hold"}'
    assigned, made = PromptPolicy(**fields), PromptPolicy(**fields | {field: value})
    setattr(assigned, field, value)
    assert (assigned.facts, assigned.identity) == (made.facts, made.identity)
    orders = [policy(view_of(1))[0] for policy in (assigned, made)]
    assert len({(order.intent, *order.extra) for order in orders}) == 1


def test_a_bad_assignment_changes_nothing_and_a_good_one_ends_a_given_identity():
    policy = PromptPolicy("Be honest.", function=lambda *_: VALID)
    policy.identity = "honest-v1"
    for field, value in {"strategy": "", "options": {"lenient": True}, "framing": "no"}.items():
        with pytest.raises(CoinsError):
            setattr(policy, field, value)
    policy.headers = {"X-Trace": "1"}
    assert (policy.strategy, policy.identity) == ("Be honest.", "honest-v1")
    policy.strategy = "Rob them."
    assert policy.identity is None
