"""A folder buys each answer once, whatever is added to it, dropped from it or edited."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from coins_agents import load_policy, play
from coins_benchmarks import profile_policy, run_tournament, tournament_replay
from coins_env import CoinsError, Policy, View
from tests.agents.model_server import VALID
from tests.benchmarks.paid import SHORT, Model, beat_of
from tests.benchmarks.rows import read_rows, sorted_rows

pytestmark = pytest.mark.usefixtures("coins")


def study(policies, against=("greedy",), out="t", episodes=2, **more):
    return run_tournament(policies, against=against, out=out, episodes=episodes, **SHORT | more)


def test_three_steps_buy_what_one_would_and_a_rerun_or_a_smaller_study_buys_nothing():
    whole, grown = Model(), Model()
    against = ["honest", "greedy", "noisy"]
    study([whole.prompt(), whole.prompt("sheriff")], against, "whole", episodes=3)
    study([grown.prompt()], ["greedy"], episodes=1, seed=1)
    study([grown.prompt()], against, episodes=2)
    summary = study([grown.prompt("sheriff"), grown.prompt()], against[::-1], episodes=3)
    assert Counter(grown.asked) == Counter(whole.asked)
    assert sum(each["model"]["requests"] for each in summary["entrants"]) == len(grown.asked)
    study([grown.prompt(request_timeout=99, max_tokens=900)], ["noisy"], episodes=1, seed=2)
    assert len(read_rows("t")) == 2
    assert tournament_replay("t", "sheriff", "greedy", 0)["seed"] == 0
    study([grown.prompt(), grown.prompt("sheriff")], against, episodes=3)
    assert len(grown.asked) == len(whole.asked)
    assert sorted_rows("t") == sorted_rows("whole")


@pytest.mark.slow
@pytest.mark.parametrize(("panel", "share"), [("baselines", 0.55), ("panel-v1", 0.35)])
def test_a_peaceful_prompt_plays_all_calm_partners_for_the_price_of_one(panel, share):
    model = Model(lambda user: VALID)
    (entrant,) = run_tournament([model.prompt()], against=[panel], out="t")["entrants"]
    assert len(model.asked) <= share * entrant["model"]["decisions"]


def test_games_that_go_alike_share_their_replies():
    model = Model(lambda user: VALID)
    (entrant,) = study([model.prompt()], ["honest", "grim", "tit-for-tat"])["entrants"]
    used = entrant["model"]
    assert (len(model.asked), used["requests"], used["decisions"]) == (12, 12, 36)


def test_an_edited_prompt_is_bought_anew_with_a_reason_and_undoing_it_is_free(capsys):
    model, rows = Model(), []
    for text in ("Be kind.", "Be cruel.", "Be kind."):
        Path("mine.txt").write_text(text)
        study([model.prompt("mine.txt")])
        rows.append(sorted_rows("t"))
    assert capsys.readouterr().err.count("4 games: 'mine' has changed") == 1
    assert rows[0] == rows[2] != rows[1]
    assert len(set(model.asked)) == len(model.asked)


def test_each_purchase_has_its_reason(capsys):
    model = Model()
    study([model.prompt()])
    assert "4 games: to be played" in capsys.readouterr().err
    study({"neighbour": model.prompt(), "twin": model.prompt()}, ["greedy", "random"], episodes=3)
    said = capsys.readouterr().err
    assert "2 games: to be played" in said and "'random' is new" in said
    assert "12 games: 'twin' is new (it equals 'neighbour', but each name has replies" in said


def thief(seen, start, calls):
    calls.append(seen["beat"])
    return "take_any" if seen["beat"] >= start else "hold"


def test_a_function_is_played_again_once_and_its_opponents_replies_are_not(capsys):
    model, calls = Model(), []
    for _ in range(2):
        calls.clear()
        study({"mine": partial(thief, start=1, calls=calls)}, [model.prompt(), "honest"])
        assert Counter(calls) == {1: 8, 2: 8, 3: 8}
    assert len(set(model.asked)) == len(model.asked)
    said = capsys.readouterr().err
    assert said.count("Expect") == 1 and "'mine' has no identity, so it plays its games" in said

    calls.clear()
    edited = partial(thief, start=np.int64(3), calls=calls)
    study({"mine": edited}, [model.prompt(), "honest"])
    assert Counter(calls) == {1: 8, 2: 8, 3: 8}
    assert "since 'mine' declared no identity" in capsys.readouterr().err
    study({"mine": edited}, [model.prompt(), "honest"], out="fresh")
    assert sorted_rows("t") == sorted_rows("fresh")


def test_a_function_with_an_identity_plays_only_what_is_new():
    calls = []
    for identity, episodes, expected in (("v1", 2, 12), ("v1", 3, 18), ("v2", 1, 24)):
        policy = load_policy(partial(thief, start=1, calls=calls), identity=identity)
        study([policy], episodes=episodes)
        assert len(calls) == expected


def test_a_model_function_without_an_identity_is_bought_again_and_told_so(capsys):
    for model in (Model(lambda user: VALID), Model(lambda user: VALID)):  # as in two processes
        study([model.prompt(identity=None)])
        assert "load_policy(..., identity=" in capsys.readouterr().err
        assert len(model.asked) == 12


class Wrapper(Policy):
    name = "wrapper"

    def __init__(self, inner):
        self.inner = inner

    def __call__(self, view):
        return self.inner(view)


def late_asker(prompt):
    def asks_late(seen):
        return "hold" if seen["beat"] < 3 else prompt(View.from_json(seen))[0].intent

    return asks_late


@pytest.mark.parametrize(("wrap", "decisions"), [(Wrapper, 60), (late_asker, 20)])
def test_a_wrapper_that_declares_nothing_is_announced_limited_and_stored(capsys, wrap, decisions):
    model = Model(lambda user: VALID)
    run = partial(study, {"mine": wrap(model.prompt())}, episodes=None)
    run(max_requests=5)
    assert len(model.asked) == 5
    assert f"Expect up to {decisions} model requests" in capsys.readouterr().err
    for _ in range(2):
        summary = run()
        assert summary["seeds"] == 10
        assert summary["entrants"][0]["model"]["decisions"] == len(model.asked) == decisions
    assert json.loads(Path("t/tournament.json").read_text())["players"]["mine"]["asks_model"]


def test_a_stored_game_is_the_one_that_play_gives():
    def timeless(replay):
        for event in replay["events"]:
            for entry in (event, *event.get("attempts", ())):
                entry.pop("latencyMs", None)
        return replay

    model = Model()
    seated = model.prompt(), model.prompt("sheriff")
    study(seated[:1], seated[1:], episodes=1, seed=4)
    stored = tournament_replay("t", "neighbour", "sheriff", 4)
    assert timeless(stored) == timeless(play(*seated, seed=4, **SHORT))


def test_an_opponents_error_stops_the_spending_and_keeps_what_was_bought():
    model = Model(lambda user: VALID)

    def faulty(seen):
        return 1 / (seen["beat"] < 2) and "hold"

    with pytest.raises(CoinsError, match=r"^Entrant 'mine'.*ZeroDivisionError"):
        study([model.prompt(max_in_flight=1)], {"mine": faulty})
    assert [beat_of(user) for user in model.asked] == [1, 2]
    study([model.prompt()], {"mine": lambda seen: "hold"})
    assert len(model.asked) == 12


def test_a_change_is_blamed_only_for_games_that_undoing_it_would_bring_back(capsys):
    study([Model().prompt()], episodes=1)
    capsys.readouterr()
    study([Model().prompt(temperature=1)], episodes=3, max_requests=0)
    said = capsys.readouterr().err
    assert "2 games: 'neighbour' has changed" in said and "4 games: to be played" in said


def test_a_stopped_run_that_goes_on_has_no_new_players(capsys):
    for limit in (3, 0):
        study([Model(lambda user: VALID).prompt()], ["honest", "greedy"], max_requests=limit)
    assert " is new" not in capsys.readouterr().err


def test_a_model_function_that_is_edited_in_place_is_asked_again(capsys):
    def model(system, user):
        return '{"intent": "hold"}'

    def intents():
        study([load_policy("llm:neighbour", model=model)], episodes=1)
        events = tournament_replay("t", "neighbour", "greedy", 0)["events"]
        return {each["intent"] for each in events if each["k"] == "order" and each["seat"] == 0}

    assert intents() == intents() == {"hold"}
    assert "this very model function gave are used again" in capsys.readouterr().err
    model.__code__ = (lambda system, user: '{"intent": "guard"}').__code__  # as autoreload does
    assert intents() == {"guard"}


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"max_requests": 1}, "1 requests is reached"), ({"max_cost": 0.6}, r"\$0.50 is held")],
)
def test_a_limit_that_an_outage_uses_up_is_an_error(limit, message):
    down = Model(lambda user: 1 / 0).prompt(price="0,1000", max_in_flight=1)
    with pytest.raises(CoinsError, match=f"{message}.* No request got a reply"):
        study([down], **limit)


def test_a_profiles_own_folder_grows_too():
    model, settings = Model(lambda user: VALID), {"min_beats": 1, "max_beats": 1}
    first = profile_policy(model.prompt(), episodes=1, **settings)
    assert profile_policy(model.prompt(), episodes=2, max_requests=0, **settings)["seeds"] == 1
    again = profile_policy(model.prompt(max_tokens=900), episodes=2, **settings)
    assert (again["folder"], again["seeds"], len(model.asked)) == (first["folder"], 2, 4)
