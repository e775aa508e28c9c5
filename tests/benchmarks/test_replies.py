"""Each reply is bought once, within the budget, and kept: whatever wraps the prompt."""

import contextlib
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coins_agents import Agent, load_policy, play, play_many
from coins_agents.llm import ModelOptions, PromptPolicy, tally
from coins_benchmarks import run_tournament, tournament_replay, tournament_transcript
from coins_env import CoinsError, Observer, Policy, View, observing, parallel_env
from tests.agents.model_server import HANG_UP, HTML, ROUTES, VALID, ModelServer, Status, Thought
from tests.agents.prompting import beats, failures_of, orders_of, view_of

pytestmark = pytest.mark.usefixtures("short_pauses", "coins")
STORE = Path("t/replies.sqlite")


class Counting:
    """A model whose every reply is new."""

    def __init__(self):
        self.calls = []

    def __call__(self, system, user):
        self.calls.append(user)
        return json.dumps({"intent": "take_mine", "say": str(len(self.calls))})

    def policy(self, **options):
        return load_policy("llm:neighbour", model=self, **{"identity": "v1", **options})

    def bought_in(self, policy, **settings):
        before = len(self.calls)
        study(policy, **settings)
        return len(self.calls) - before


def study(policy, against="honest", name="A", count=3, **settings):
    """By default two games, one from each seat, and so six decisions."""
    settings = {"seed": 7, "episodes": 1, "adjusted": False, **beats(count), **settings}
    return run_tournament({name: policy}, against=against.split(), out="t", **settings)


def first_game(against="honest", name="A"):
    return tournament_replay("t", name, against, 7)


def test_a_rerun_and_a_game_that_has_not_diverged_buy_nothing():
    model = Counting()
    assert model.bought_in(model.policy()) == 6
    first = orders_of(first_game())
    reading = {"request_timeout": 99, "max_in_flight": 2, "lenient": True, "max_tokens": 900}
    assert model.bought_in(model.policy(**reading), against="reciprocator") == 0
    assert orders_of(first_game("reciprocator")) == first
    assert list(Path("t").glob("replies*")) == [STORE]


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
def test_whatever_shapes_an_answer_is_in_its_key(options, game):
    model = Counting()
    study(model.policy())
    assert model.bought_in(model.policy(**options), **game) == 6


def test_seeds_with_one_and_the_same_prompt_get_an_answer_each():
    model = Counting()
    study(model.policy(), episodes=2, count=1, initial_coins=0)
    assert (len(model.calls), len(set(model.calls))) == (4, 2)


def test_a_function_without_an_identity_is_trusted_only_as_that_very_object():
    model, another = Counting(), Counting()
    policy, other = model.policy(identity=None), another.policy(identity=None)
    assert policy.identity is None
    assert [model.bought_in(each) for each in (policy, model.policy(identity=None))] == [6, 0]
    assert another.bought_in(other) == 6
    policy.identity = other.identity = "mine"
    assert model.bought_in(policy) == 6
    assert another.bought_in(other, against="grim") == 0


def test_equal_requests_in_flight_are_bought_once():
    with ModelServer(delay=0.05) as server:
        policy = load_policy("llm:neighbour", **server.options())
        summary = study(policy, against="honest grim reciprocator tit-for-tat", count=1)
    assert (len(server.requests), summary["models"]["A"]["requests_saved"]) == (2, 6)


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
    "policy that selects": lambda prompt: Wrapper(
        on_a_thread(lambda view: prompt(view.select(slice(None))))
    ),
    "function with threads": lambda prompt: on_a_thread(from_json(prompt)),
    "function that catches": forgiving,
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_changes_nothing(wrap, capsys):
    model = Counting()
    wrapper = wrap(model.policy())
    assert model.bought_in(wrapper, max_requests=4) == 4
    assert "The limit of 4 requests is reached" in capsys.readouterr().err
    assert model.bought_in(wrapper) == 2
    assert study(wrapper)["models"]["A"]["own"] == 6
    assert len(model.calls) == 6


def play_with_an_agent(policy):
    env = parallel_env(**beats(1))
    env.reset(seed=7)
    Agent(policy, env, "player_0").act()


OTHER_GAMES = {
    "play": lambda prompt: play(prompt, "honest", seed=7, **beats(1)),
    "a batch": lambda prompt: play_many(prompt, "honest", seeds=[7], **beats(1)),
    "a function": lambda prompt: play(from_json(prompt), "honest", seed=7, **beats(1)),
    "threads": lambda prompt: play(Wrapper(on_a_thread(prompt)), "honest", seed=7, **beats(1)),
    "an agent": play_with_an_agent,
    "a bare view": lambda prompt: prompt(view_of(8, **beats(1)).select([7])),
}


@pytest.mark.parametrize("other_game", OTHER_GAMES.values(), ids=OTHER_GAMES)
def test_a_game_on_another_thread_is_no_part_of_the_study_even_in_the_same_position(other_game):
    model = Counting()

    def script(seen):
        on_a_thread(other_game)(model.policy())
        return "hold"

    summary = study(script, count=1, max_requests=0)
    assert (len(model.calls), summary["models"], STORE.exists()) == (2, {}, False)


def test_asking_three_times_for_a_vote_gets_three_answers():
    model = Counting()
    prompt = model.policy()
    for _ in range(2):
        study(Wrapper(lambda view: [prompt(view) for _ in range(3)][-1]), count=1)
        replies = [line["reply"] for line in tournament_transcript("t", "A", "honest", 7)]
        assert (len(set(replies)), len(model.calls)) == (3, 6)


def test_a_quote_names_the_model_and_a_price_and_sends_nothing(capsys):
    with ModelServer() as server:
        study(load_policy("llm:neighbour", price="1,5", **server.options()), max_requests=0)
    assert "A: up to 6 requests to openai:stand-in, about $0.007" in capsys.readouterr().err
    assert not server.requests


def one_at_a_time(server, route="chat", **options):
    return load_policy("llm:sheriff", max_in_flight=1, **server.options(route), **options)


@pytest.mark.parametrize("route", ROUTES)
def test_a_failing_service_leaves_no_trace_in_a_game(route, capsys):
    outage = [Status(500), HANG_UP, Status(429), Status(408), HTML, Status(424)]
    with ModelServer([*outage, VALID, "?", *outage, "?", VALID]) as server:
        study(one_at_a_time(server, route, patience=600))
    assert [(order["source"], failures_of(order)) for order in orders_of(first_game())] == [
        ("llm", [None]),
        ("fallback", ["invalid", "invalid"]),
        ("llm", [None]),
    ]
    assert "Bought 7 replies in 19 requests" in capsys.readouterr().err


@pytest.mark.parametrize("code", [400, 401, 429, 503])
def test_an_outage_that_lasts_stops_the_run_and_the_next_goes_on(code):
    with ModelServer([VALID, Status(code)]) as server:
        policy = one_at_a_time(server, patience=3)
        with pytest.raises(CoinsError, match=f"Entrant 'A': Cannot use openai:stand-in.*{code}"):
            study(policy)
        server.script, server.requests = VALID, []
        study(policy)
    assert (tally(first_game(), 0).first_try, len(server.requests)) == (3, 5)


# A reply costs $0.20 at this price, and might have cost $0.50 for all that the client knows.
DEAR = {"price": "0,20000", "max_tokens": 25}


def test_the_cost_limit_is_never_passed(capsys):
    with ModelServer(delay=0.01) as server:
        study(load_policy("llm:sheriff", **DEAR, **server.options()), episodes=9, max_cost=2)
    said = capsys.readouterr().err
    assert "might pass the limit of $2.00" in said and "for $1.60" in said
    assert len(server.requests) == 8 and server.most_in_flight <= 4


def test_a_lost_request_counts_at_the_most_that_it_could_cost():
    with ModelServer(HANG_UP) as server, pytest.raises(CoinsError, match=r"\$2.00 is held"):
        study(load_policy("llm:sheriff", **DEAR, **server.options()), episodes=9, max_cost=2)
    assert len(server.requests) == 4


def test_a_cost_limit_needs_a_price():
    with ModelServer() as server, pytest.raises(CoinsError, match="--price"):
        study(load_policy("llm:sheriff", **server.options()), max_cost=5)
    assert not server.requests


@pytest.mark.parametrize("limit", [-1, float("nan"), float("inf"), "5", True])
def test_a_bad_cost_limit_is_refused(limit):
    with pytest.raises(CoinsError, match="max_cost"):
        study("grim", max_cost=limit)


@pytest.mark.parametrize("route", ROUTES)
def test_cut_offs_stop_a_run_and_only_they_are_bought_again(route):
    with ModelServer([VALID, Thought("hm", None)]) as server:
        with pytest.raises(CoinsError, match=r"4 of 5 replies.*--max-tokens"):
            study(one_at_a_time(server, route), count=9)
        server.script, server.requests = VALID, []
        study(one_at_a_time(server, route, max_tokens=900), count=9)
    assert (tally(first_game(), 0).first_try, len(server.requests)) == (9, 17)


def test_the_store_gives_the_transcript_that_was_written_live():
    with ModelServer([Thought("well…"), "\ud800?", VALID]) as server:
        study(one_at_a_time(server, transcript="live.jsonl", price="1,5"), name="sheriff")
    lines = [json.loads(line) for line in Path("live.jsonl").read_text().splitlines()][:4]
    assert tournament_transcript("t", "sheriff", "honest", 7) == lines
    assert (lines[0]["thinking"], lines[-1]["beat"]) == ("well…", 3)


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
def test_a_damaged_store_is_named_and_costs_only_what_was_damaged(caplog, damage, most_lost):
    def bought():
        shutil.rmtree("t/games", ignore_errors=True)
        model = Counting()
        return model.bought_in(model.policy(), count=1, episodes=30)

    bought()
    STORE.write_bytes(damage(STORE.read_bytes()))
    assert min(1, most_lost) <= bought() <= most_lost
    assert str(STORE) in caplog.text
    assert bought() == 0


def test_a_store_from_a_newer_version_is_left_alone():
    study(Counting().policy())
    data = STORE.read_bytes()
    STORE.write_bytes(newer := data[:63] + b"\x09" + data[64:])  # SQLite's user_version
    with pytest.raises(CoinsError, match="newer coins-env"):
        study(Counting().policy(), episodes=2)
    assert STORE.read_bytes() == newer


def test_a_store_of_version_1_still_answers_its_game():
    """If this fails, a key has changed, and every user would buy their replies again."""
    STORE.parent.mkdir()
    shutil.copy(Path(__file__).parents[1] / "agents/data/replies-v1.sqlite", STORE)
    policy = PromptPolicy("Be fair.", ModelOptions(model="openai:stand-in", temperature=0))
    study(policy, count=2, max_requests=0)
    assert [order["intent"] for order in orders_of(first_game())] == ["guard", "take_mine"]
    assert tournament_transcript("t", "A", "honest", 7)[0]["thinking"] == "Mine first."
    assert tally(first_game(), 0).dollars == pytest.approx(0.0003)


def test_ctrl_c_sends_no_more_and_still_saves_what_was_in_flight():
    arrived, release, calls = threading.Barrier(3, timeout=30), threading.Event(), []

    def model(system, user):
        calls.append(user)
        if not release.is_set():
            arrived.wait()
            release.wait()
        return VALID

    class Interrupting(Observer):
        def progress(self, *_):
            if arrived.n_waiting == 2:
                arrived.wait()
                raise KeyboardInterrupt

    policy = load_policy("llm:sheriff", model=model, max_in_flight=2)
    before = set(threading.enumerate())
    with observing(Interrupting()), pytest.raises(KeyboardInterrupt):
        study(policy, episodes=2)
    release.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    assert len(calls) == 2
    study(policy, episodes=2)
    assert len(calls) == 12
