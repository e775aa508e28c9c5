"""`play`, `load_policy`, functions as policies, and the runner beneath them."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from coins_agents import load_policy, play
from coins_agents.llm import tally
from coins_env import CoinsError, Config, Intent, verify_replay
from tests.agents.model_server import VALID
from tests.agents.prompting import beats, orders_of


def test_play_records_names_settings_and_the_seed_that_it_drew():
    replay = play(" Tit-For-Tat ", "random", config=Config("harsh"), coin_cap=9)
    assert replay["policyNames"] == ["tit-for-tat", "random"]
    assert (replay["config"]["theftPenalty"], replay["config"]["coinCap"]) == (3, 9)
    assert play("tit-for-tat", "random", seed=replay["seed"], variant="harsh", coin_cap=9) == replay
    assert play("honest", "grim", names=("a", "b"))["results"]["names"] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": "ab"}, "two strings"),
        ({"names": ["a"]}, "two strings"),
        ({"names": 2}, "two strings"),
        ({"seed": -1}, "seed"),
        ({"variant": "hars"}, "Did you mean 'harsh'"),
        ({"coincap": 3}, "Did you mean 'coin_cap'"),
        ({"model": "openai:m"}, "load_policy"),
        ({"timeout": 0}, "above 0"),
        ({"timeout": float("nan")}, "above 0"),
        ({"timeout": "5"}, "above 0"),
    ],
)
def test_play_refuses_bad_arguments(arguments, message):
    with pytest.raises(CoinsError, match=message):
        play("honest", "greedy", **arguments)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gredy", "Did you mean 'greedy'"),
        ("", "Choose from: honest"),
        ("plan.txt", "llm:PROMPT_FILE"),
        ("lm:plan.txt", "Did you mean 'llm'"),
        ("llm:", "no strategy file"),
        ("py:json", "py:module:function"),
        ("py:no_such_module:f", "Cannot import no_such_module"),
        ("py:json:dump_s", "Did you mean 'dumps'"),
        ("py:coins_agents.terminal.human:Human", "an instance"),
        (7, "not int"),
    ],
)
def test_a_bad_spec_is_named(spec, message):
    with pytest.raises(CoinsError, match=message):
        load_policy(spec)


@pytest.mark.parametrize("answer", [Intent.TAKE_ANY, 1, " Take_Any", {"intent": "take_any"}])
def test_a_function_may_answer_in_any_form(answer):
    replay = play(lambda seen: answer, "honest", seed=7)
    assert replay["frames"] == play("greedy", "honest", seed=7)["frames"]
    assert {order["source"] for order in orders_of(replay)} == {"external"}


def test_a_function_gets_its_notes_back():
    def counter(seen):
        return {"intent": "hold", "notes": seen["notes"] + "x", "say": seen["alias"]}

    last = orders_of(play("honest", counter, **beats(3)), 1)[-1]
    assert (last["notes"], last["say"]) == ("xxx", "Cobalt")


@pytest.mark.parametrize("answer", [None, 5, True, 1.0, "steal", {"say": "hi"}, ["hold"]])
def test_a_functions_bad_answer_is_an_error_and_never_a_fallback(answer):
    with pytest.raises(CoinsError, match="in beat 1, returned"):
        play(lambda seen: answer, "honest")


def test_a_functions_exception_is_named_and_kept_as_the_cause():
    with pytest.raises(CoinsError, match="in beat 1, raised KeyError: 'seed'") as caught:
        play(lambda seen: seen["seed"], "honest")
    assert isinstance(caught.value.__cause__, KeyError)


def test_both_seats_models_are_asked_together():
    both = threading.Barrier(2, timeout=10)

    def model(system, user):
        both.wait()
        return VALID

    policy = load_policy("llm:sheriff", model=model)
    replay = play(policy, policy, **beats(3))
    assert [tally(replay, seat).first_try for seat in (0, 1)] == [3, 3]


def test_a_function_stays_on_the_callers_thread_while_the_model_is_asked():
    asked, threads = threading.Event(), []

    def function(seen):
        threads.append(threading.current_thread())
        return "hold" if asked.wait(10) else "too late"

    play(function, load_policy("llm:sheriff", model=lambda *_: asked.set() or VALID), **beats(1))
    assert threads == [threading.current_thread()]


@pytest.mark.parametrize(("last", "ending"), [(9, (3, "deadline")), (3, (3, "beat_cap"))])
def test_the_deadline_is_the_first_close_past_sixty_percent(monkeypatch, last, ending):
    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def slow(seen):
        clock[0] += 29
        return "hold"

    replay = play(slow, "greedy", timeout=100, **beats(last))
    assert (replay["beats"], replay["results"]["reason"]) == ending
    verify_replay(replay)


def test_importing_the_package_and_its_commands_stays_light():
    code = "import sys, coins_agents.terminal.commands\n"
    code += "print({'boto3', 'httpx', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_an_identity_that_would_not_take_effect_is_refused():
    with pytest.raises(CoinsError, match="declares its own"):
        load_policy(load_policy("greedy"), identity="v2")


def test_a_timeout_may_be_one_of_numpys_numbers():
    assert play("greedy", "honest", timeout=np.int64(600))["results"]["reason"] != "deadline"
