"""Each reply is bought once, within the budget, and kept: whatever wraps the prompt."""

import contextlib
import json
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coins_agents import load_policy, play
from coins_agents.llm import ModelOptions, PromptPolicy, Tally, tally
from coins_agents.llm.context import Metered, read_transcript
from coins_agents.llm.spending.budget import (
    BudgetSpent,
    Ledger,
    NotBought,
    Stopped,
    stored_spending,
)
from coins_agents.llm.spending.store import Store
from coins_env import CoinsError, Intent, Order, Policy, View
from tests.agents.model_server import HANG_UP, HTML, ROUTES, VALID, ModelServer, Status, Thought
from tests.agents.prompting import beats, failures_of, orders_of, view_of

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replies.sqlite"


class Counting:
    """A model whose every reply is new."""

    def __init__(self):
        self.calls = []

    def __call__(self, system, user):
        self.calls.append(user)
        return json.dumps({"intent": "take_mine", "say": str(len(self.calls))})

    def policy(self, **options):
        return load_policy("llm:neighbour", model=self, **{"identity": "v1", **options})


def run(path, policy, other="honest", seed=7, name="A", count=3, buy=True, **limits):
    with Ledger(path, **limits) as ledger:
        seat = Metered(load_policy(policy), name, ledger, buy)
        return play(seat, other, seed=seed, **beats(count)), seat, ledger


def test_a_rerun_and_a_game_that_has_not_diverged_buy_nothing(path):
    model = Counting()
    first, _, ledger = run(path, model.policy())
    assert (ledger.spending.bought, ledger.spending.reused) == (3, 0)
    plumbing = {"request_timeout": 99, "max_in_flight": 2, "lenient": True, "max_tokens": 900}
    again, _, ledger = run(path, model.policy(**plumbing), "reciprocator")
    assert (ledger.spending.requests, ledger.spending.reused, len(model.calls)) == (0, 3, 3)
    assert orders_of(again) == orders_of(first)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("options", "game"),
    [
        ({"temperature": 0.5}, {}),
        ({"reasoning_effort": "low"}, {}),
        ({"extra_body": {"top_p": 0.5}}, {}),
        ({"identity": "v2"}, {}),
        ({}, {"name": "B"}),
        ({}, {"seed": 8}),
    ],
)
def test_whatever_shapes_an_answer_is_in_its_key(path, options, game):
    model = Counting()
    run(path, model.policy())
    assert run(path, model.policy(**options), **game)[2].spending.bought == 3


def test_seeds_with_one_and_the_same_prompt_get_an_answer_each(path):
    model = Counting()
    with Ledger(path) as ledger:
        for seed in (1, 2):
            seat = Metered(model.policy(), "A", ledger)
            play(seat, "honest", seed=seed, initial_coins=0, **beats(1))
    assert model.calls == [model.calls[0]] * 2


def test_a_function_without_an_identity_is_trusted_only_as_that_very_object(path):
    model = Counting()
    policy, again, other = (each.policy(identity=None) for each in (model, model, Counting()))
    assert policy.identity is None
    assert [run(path, each)[2].spending.bought for each in (policy, again, other)] == [3, 0, 3]
    policy.identity = other.identity = "mine"
    assert [run(path, each)[2].spending.bought for each in (policy, other)] == [3, 0]


def test_an_identity_follows_what_bears_on_play():
    def identity(spec="llm:sheriff", **options):
        return load_policy(spec, model="openai:m", **options).identity

    assert identity() == identity(request_timeout=1, base_url="http://127.0.0.1:9", price="1,2")
    others = identity("llm:neighbour"), identity(lenient=True), identity(max_tokens=9)
    assert len({identity(), *others}) == 4


def test_equal_requests_in_flight_are_bought_once(path):
    with ModelServer(delay=0.05) as server, Ledger(path) as ledger, ThreadPoolExecutor(4) as pool:
        policy = load_policy("llm:neighbour", **server.options())
        seats = [Metered(policy, "A", ledger) for _ in range(4)]
        list(pool.map(lambda seat: play(seat, "honest", seed=7, **beats(2)), seats))
    assert (len(server.requests), ledger.spending.reused) == (2, 6)


class Wrapper(Policy):
    def __init__(self, call):
        self.call = call

    def __call__(self, view):
        return self.call(view)


def on_a_thread(ask):
    def threaded(given):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ask, given).result()

    return threaded


def from_json(prompt):
    return lambda seen: prompt(View.from_json(seen))[0].intent


def forgiving(prompt):
    def decide(seen):
        with contextlib.suppress(Exception):
            return from_json(prompt)(seen)
        return "hold"

    return decide


WRAPPERS = {
    "policy": Wrapper,
    "function": from_json,
    "policy with threads": lambda prompt: Wrapper(on_a_thread(prompt)),
    "function with threads": lambda prompt: on_a_thread(from_json(prompt)),
    "function that catches": forgiving,
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_changes_nothing(path, wrap):
    model = Counting()
    wrapper = load_policy(wrap(model.policy()))
    with Ledger(path, max_requests=4) as ledger, pytest.raises(BudgetSpent, match="4 requests"):
        Metered(wrapper, "A", ledger)(view_of(6))
    assert len(model.calls) == 4
    with Ledger(path) as ledger:
        Metered(wrapper, "A", ledger)(view_of(6))
    assert len(model.calls) == 6
    _, seat, ledger = run(path, wrapper, seed=5)
    assert Tally.of(seat.decisions(5)).first_try == 3
    assert run(path, wrapper, seed=5)[2].spending.requests == 0


def test_a_batch_buys_the_replies_that_its_games_would(path):
    model = Counting()
    with Ledger(path) as ledger:
        seat = Metered(model.policy(), "A", ledger)
        orders = seat(view_of(4, **beats(1)))
    assert [len(seat.decisions(seed)) for seed in range(5)] == [1, 1, 1, 1, 0]
    alone = [run(path, model.policy(), seed=seed, count=1, buy=False)[0] for seed in range(4)]
    assert [orders_of(replay)[0]["say"] for replay in alone] == [orders[i].say for i in range(4)]


def test_asking_three_times_for_a_vote_gets_three_answers(path):
    model = Counting()
    prompt = model.policy()
    for _ in range(2):
        replay, *_ = run(path, Wrapper(lambda view: [prompt(view) for _ in range(3)][-1]), count=1)
        assert (orders_of(replay)[0]["say"], len(model.calls)) == ("3", 3)


def test_a_game_outside_the_run_is_not_on_its_ledger(path):
    model = Counting()
    outside = on_a_thread(lambda _: play(model.policy(), "honest", seed=99, **beats(1)))
    _, _, ledger = run(path, lambda seen: outside(seen) and "hold", max_requests=0)
    assert (len(model.calls), ledger.spending.requests, path.exists()) == (3, 0, False)


def test_a_dry_run_and_a_pickled_seat_say_what_they_would_buy(path):
    with ModelServer() as server:
        policy = load_policy("llm:neighbour", price="1,5", **server.options())
        with pytest.raises(NotBought) as caught:
            run(path, policy, buy=False)
        with Ledger(path) as ledger, pytest.raises(NotBought):
            pickle.loads(pickle.dumps(Metered(policy, "A", ledger)))(view_of(1))
    lack = pickle.loads(pickle.dumps(caught.value))
    assert (lack.entrant, lack.model, lack.beat, lack.reusable) == ("A", "openai:stand-in", 1, True)
    assert 0.001 < lack.dollars < 0.002
    assert not server.requests


@pytest.mark.parametrize("route", ROUTES)
def test_a_failing_service_leaves_no_trace_in_a_game(path, route):
    outage = [Status(500), HANG_UP, Status(429), Status(408), HTML, Status(424)]
    with ModelServer([*outage, VALID, "?", *outage, "?", VALID]) as server:
        replay, _, ledger = run(path, load_policy("llm:neighbour", **server.options(route)))
    assert [(order["source"], failures_of(order)) for order in orders_of(replay)] == [
        ("llm", [None]),
        ("fallback", ["invalid", "invalid"]),
        ("llm", [None]),
    ]
    assert (ledger.spending.requests, ledger.spending.bought) == (16, 4)


@pytest.mark.parametrize("code", [400, 401, 429, 503])
def test_an_outage_that_lasts_stops_the_run_and_the_next_goes_on(path, code):
    with ModelServer([VALID, Status(code)]) as server:
        policy = load_policy("llm:neighbour", patience=0.05, **server.options())
        with pytest.raises(CoinsError, match=f"Cannot use openai:stand-in.*{code}"):
            run(path, policy)
        server.script = VALID
        replay, _, ledger = run(path, policy)
    assert (tally(replay, 0).first_try, ledger.spending.requests) == (3, 2)


@pytest.mark.parametrize("answer", [VALID, HANG_UP], ids=["replies", "lost connections"])
def test_the_cost_limit_is_never_passed(path, answer):
    # A reply costs $0.20 here, and might have cost $0.50 for all that the client knows.
    with ModelServer(answer, delay=0.01) as server, Ledger(path, max_cost=2) as ledger:
        policy = load_policy("llm:sheriff", price="0,20000", max_tokens=25, **server.options())
        with pytest.raises(BudgetSpent, match=r"\$2.00"):
            Metered(policy, "A", ledger)(view_of(30))
    assert server.most_in_flight <= 4
    assert ledger.stopped_by == "A"
    assert len(server.requests) == (8 if answer is VALID else 4)
    assert stored_spending(path).dollars == pytest.approx(1.6 if answer is VALID else 0)


def test_a_cost_limit_needs_a_price(path):
    with ModelServer() as server, pytest.raises(CoinsError, match="--price"):
        run(path, load_policy("llm:sheriff", **server.options()), max_cost=5)
    assert not server.requests


@pytest.mark.parametrize("limit", [-1, float("nan"), float("inf"), "5", True])
def test_a_bad_cost_limit_is_refused(path, limit):
    with pytest.raises(CoinsError, match="max_cost"):
        Ledger(path, max_cost=limit)


def test_ctrl_c_sends_no_more_and_still_saves_what_was_on_the_wire(path):
    arrived, release, ends = threading.Barrier(3, timeout=30), threading.Event(), []

    def model(system, user):
        arrived.wait()
        release.wait()
        return VALID

    policy = load_policy("llm:sheriff", model=model, max_in_flight=2)

    def ask(ledger):
        with pytest.raises(Stopped):
            Metered(policy, "A", ledger)(view_of(9))
        ends.append("stopped")

    with contextlib.suppress(KeyboardInterrupt), Ledger(path) as ledger:
        (game := threading.Thread(target=ask, args=[ledger])).start()
        arrived.wait()
        raise KeyboardInterrupt
    release.set()
    game.join()
    with ledger:  # waits for the last one
        pass
    assert (ends, ledger.spending.requests, stored_spending(path).bought) == (["stopped"], 2, 2)


def test_a_full_disk_stops_the_spending(path, monkeypatch):
    model, opening = Counting(), Store.open_for_writing

    def cramped(store):
        db = opening(store)
        db.execute("PRAGMA max_page_count = 8")
        return db

    with monkeypatch.context() as patch, pytest.raises(CoinsError, match=r"replies\.sqlite.*full"):
        patch.setattr(Store, "open_for_writing", cramped)
        run(path, model.policy(), count=24)
    run(path, model.policy(), count=24)
    assert len(model.calls) == 24 + 1


@pytest.mark.parametrize("route", ROUTES)
def test_cut_offs_stop_a_run_and_only_they_are_bought_again(path, route):
    with ModelServer([VALID, Thought("hm", None)]) as server:
        with pytest.raises(CoinsError, match=r"4 of 5 replies.*--max-tokens"):
            run(path, load_policy("llm:sheriff", **server.options(route)), count=9)
        server.script = VALID
        roomier = load_policy("llm:sheriff", max_tokens=900, **server.options(route))
        replay, _, ledger = run(path, roomier, count=9)
    assert (tally(replay, 0).first_try, ledger.spending.bought) == (9, 8)


def test_the_store_gives_the_transcript_that_was_written_live(path, tmp_path):
    live = tmp_path / "live.jsonl"
    with ModelServer([Thought("well…"), "\ud800?", VALID]) as server:
        policy = load_policy("llm:sheriff", transcript=live, price="1,5", **server.options())
        replay, seat, _ = run(path, policy, name="sheriff")
    decisions = json.loads(json.dumps(seat.decisions(7)))
    lines = [json.loads(line) for line in live.read_text().splitlines()]
    assert read_transcript(path, decisions) == lines
    assert (len(lines), lines[0]["thinking"]) == (4, "well…")
    assert Tally.of(decisions) == tally(replay, 0)
    path.unlink()
    assert {line["reply"] for line in read_transcript(path, decisions)} == {None}


def test_an_adopted_order_is_not_bought_and_replaces_no_reply(path):
    model, view = Counting(), view_of(1)
    with Ledger(path) as ledger:
        seat = Metered(model.policy(), "A", ledger)
        seat.adopt(view, Order(Intent.GUARD, "llm", say="old"))
        seat.adopt(view, Order(Intent.HOLD, "llm"))
        order = seat(view)[0]
    assert (order.intent, order.say, order.source, model.calls) == (Intent.GUARD, "old", "llm", [])


@pytest.mark.parametrize(
    ("damage", "most_lost"),
    [
        (lambda data: data[:-4096], 10),
        (lambda data: data[: 4096 * 12] + b"\xff" * 4096 + data[4096 * 13 :], 10),
        (lambda data: data.replace(b"take_mine\\", b"take_MINE\\", 1), 1),
        (lambda data: data.replace(b"checksum INTEGER", b"checkSUN INTEGER"), 0),
        (lambda data: b"not a database" * 99, 60),
    ],
    ids=["cut short", "a bad page", "a changed reply", "a changed column", "overwritten"],
)
def test_a_damaged_store_is_named_and_costs_only_what_was_damaged(path, caplog, damage, most_lost):
    def bought():
        with Ledger(path) as ledger:
            Metered(Counting().policy(), "A", ledger)(view_of(60))
        return ledger.spending.bought

    bought()
    path.write_bytes(damage(path.read_bytes()))
    assert min(1, most_lost) <= bought() <= most_lost
    assert str(path) in caplog.text
    assert bought() == 0


def test_a_store_from_a_newer_version_is_left_alone(path):
    run(path, Counting().policy())
    data = path.read_bytes()
    path.write_bytes(newer := data[:63] + b"\x02" + data[64:])  # SQLite's user_version
    with pytest.raises(CoinsError, match="newer coins-env"):
        run(path, Counting().policy())
    assert path.read_bytes() == newer


def test_a_store_of_version_1_still_answers_its_game(path):
    """If this fails, a key has changed, and every user would buy their replies again."""
    shutil.copy(Path(__file__).with_name("data") / "replies-v1.sqlite", path)
    policy = PromptPolicy("Be fair.", ModelOptions(model="openai:stand-in", temperature=0))
    replay, seat, _ = run(path, policy, count=2, buy=False)
    assert [order["intent"] for order in orders_of(replay)] == ["guard", "take_mine"]
    assert read_transcript(path, seat.decisions(7))[0]["thinking"] == "Mine first."
    assert stored_spending(path).dollars == pytest.approx(0.0003)
