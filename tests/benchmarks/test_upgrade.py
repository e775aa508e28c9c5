"""Folders that version 0.1.0 left. `tests/released` shows that they open whole."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from coins_agents.llm import ModelOptions, PromptPolicy
from coins_benchmarks import profile_policy, run_tournament, tournament_replay
from coins_env import CoinsError, Policy
from tests.agents.model_server import ModelServer
from tests.benchmarks.paid import Model
from tests.benchmarks.rows import read_rows, sorted_rows
from tests.released import scenes

pytestmark = pytest.mark.usefixtures("coins")
SETTINGS = {"min_beats": 3, "max_beats": 5, "end_chance_permille": 400}


def unpack(name):
    shutil.unpack_archive(scenes.DATA / f"{name}.tar.xz")


def answer(request):
    return scenes.model(request.system, request.user)


def fallbacks():
    return sum(int(row[f"fallbacks_{seat}"] or 0) for row in read_rows("out") for seat in "01")


def test_outage_games_are_offered_for_repair_and_bought_only_from_the_outage_on(coins):
    unpack("half-paid")
    command = (*scenes.HALF_PAID, "--episodes", 1)
    with ModelServer(answer) as server:
        done = coins(*command, *server.flags())
        assert "In 2 games" in done.err and "--repair-outages" in done.err
        assert (server.requests, fallbacks()) == ([], 5)
        before = read_rows("out", without="flagged")
        done = coins(*command, *server.flags(), "--repair-outages")
        assert "1 game: to repair an outage" in done.err
        assert fallbacks() == 0 and 0 < (asked := len(server.requests)) <= 6
        assert sum(row not in before for row in read_rows("out", without="flagged")) == 2
        for made in Path("out/games").glob("*.gz"):
            made.unlink()
        assert "--repair-outages" not in coins(*command, *server.flags()).err
        assert (len(server.requests), fallbacks()) == (asked, 0)


def test_a_new_opponent_shares_the_answers_of_released_games(coins):
    unpack("half-paid")
    command = ["tournament", "llm:fair.txt", *scenes.HALF_PAID[5:], "--episodes", 1]
    command += ["--framing", "standard", "--request-timeout", 99]  # neither is a change
    with ModelServer(answer) as server:
        assert coins(*command, "--against", "honest,tit-for-tat", *server.flags()).code == 0
    beats = Counter(scenes.situation(request.user).split()[4] for request in server.requests)
    assert "1" not in beats and len(read_rows("out")) == 4
    assert tournament_replay("out", "grim", "sheriff", 6)["seed"] == 6  # dropped, and not lost


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_an_upgrade_that_dies_at_any_write_loses_nothing(coins, monkeypatch, writes):
    unpack("half-paid")
    before = {file: file.read_bytes() for file in Path("out/games").iterdir()}
    paid = [row for row in sorted_rows("out") if row["seed"] == "5"]
    replace, written = Path.replace, []

    def dying(*arguments):
        if len(written) == writes:
            raise KeyboardInterrupt
        written.append(replace(*arguments))

    with ModelServer(answer) as server:
        command = (*scenes.HALF_PAID, "--episodes", 1, *server.flags())
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            assert coins(*command).code
        assert (coins(*command).code, server.requests) == (0, [])
    assert all(file.read_bytes() == data for file, data in before.items())
    for then, now in zip(paid, sorted_rows("out"), strict=True):
        assert all(now[key] == then[key] for key in then if "flagged" not in key)


def test_an_edited_function_does_not_get_the_released_games_of_the_old_one():
    unpack("tournament")
    model = Model(lambda user: scenes.model("", user))
    fair = {"=fair": PromptPolicy(scenes.STRATEGY, function=model)}
    edited = {"grudge": lambda seen: "hold"}
    run_tournament(fair, against=edited, out="out", episodes=1, seed=11, **SETTINGS)
    orders = scenes.orders(tournament_replay("out", "=fair", "grudge", 11))
    assert {order["intent"] for order in orders if order["seat"] == 1} == {"hold"}
    assert model.asked and not any("before beat 1" in user for user in model.asked)


def test_a_wrappers_released_games_are_not_bought_again(capsys):
    unpack("tournament")
    before, model = sorted_rows("out"), Model()
    prompt = model.prompt()

    class Wrapper(Policy):
        def __call__(self, view):
            return prompt(view)

    settings = {"out": "out", "episodes": 2, "seed": 11, **SETTINGS}
    run_tournament({"sore": Wrapper()}, against=["noisy"], **settings)
    assert not model.asked and "give it another name" in capsys.readouterr().err
    scores = [[list(row.values())[:5] for row in rows] for rows in (before, sorted_rows("out"))]
    assert len(scores[1]) == 4 and all(row in scores[0] for row in scores[1])


@pytest.mark.parametrize("wrapped", [False, True])
def test_released_answers_stay_with_the_first_identity_that_is_declared(wrapped):
    unpack("tournament")
    model = Model()

    def study(identity, max_tokens=500):
        options = ModelOptions(identity=identity, max_tokens=max_tokens)
        prompt = PromptPolicy(scenes.STRATEGY, options, function=model)
        wrapper = type("Wrapper", (Policy,), {"identity": identity, "__call__": prompt.__call__})
        field = {"sore": wrapper()} if wrapped else {"=fair": prompt}
        run_tournament(field, against=["noisy"], out="out", episodes=1, seed=11, **SETTINGS)

    study(None)
    study("v1")
    study("v1", max_tokens=900)
    with pytest.raises(CoinsError, match="its identity was 'v1' and is now 'v2'"):
        study("v2")
    assert not model.asked


def test_a_damaged_released_game_is_named_and_costs_only_itself(coins):
    unpack("half-paid")
    file = Path("out/games/0-2-seed-5.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"seed": 6}))
    with ModelServer(answer) as server:
        done = coins(*scenes.HALF_PAID, "--episodes", 1, *server.flags())
    assert done.code == 0 and f"{file} is damaged" in done.err
    assert 0 < len(server.requests) <= 3


@pytest.mark.parametrize("name", ["tournament.json", "tournament.v1.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text("{")])
def test_an_upgraded_folder_survives_the_loss_of_either_manifest(coins, name, harm):
    unpack("half-paid")
    command = ["tournament", "llm:fair.txt", *scenes.HALF_PAID[5:], "--against", "greedy"]
    with ModelServer(answer) as server:
        coins(*command, "--episodes", 1, *server.flags())
        harm(Path("out", name))
        done = coins(*command, "--episodes", 2, *server.flags())
    assert (done.code, server.requests, name in done.err) == (0, [], True)


def test_paid_games_without_their_manifest_are_not_bought_again(coins):
    unpack("half-paid")
    Path("out/tournament.json").unlink()
    with ModelServer(answer) as server:
        done = coins(*scenes.HALF_PAID, *server.flags())
    assert (done.code, server.requests) == (1, []) and "Restore it as" in done.err


def test_a_profile_finds_the_folder_that_the_release_chose_for_it():
    unpack("profile")
    shutil.move("out", "runs/profile-fair-0a1b2c")
    model = Model()
    policy = PromptPolicy(scenes.STRATEGY, function=model, name="fair")
    settings = {"episodes": 1, "min_beats": 6, "max_beats": 7, "ticks_per_beat": 9}
    assert profile_policy(policy, **settings)["folder"] == "runs/profile-fair-0a1b2c"
    assert not model.asked
    with pytest.raises(CoinsError, match="'fair', it was a prompt"):
        run_tournament({"fair": "grim"}, out="runs/profile-fair-0a1b2c", **settings)
