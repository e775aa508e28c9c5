import ast
from pathlib import Path

import numpy as np
import pytest

import coins_env
from coins_agents import InformedPlanner, load_policy, planning, play, play_many
from coins_agents.games import play_beats, play_both_seats
from coins_agents.planning import belief
from coins_agents.planning.triggers import ENDLESS, HONEST, TriggerPolicy, TriggerRule
from coins_benchmarks.forks.adjusted import adjust
from coins_benchmarks.statistics import intervals
from coins_benchmarks.study.entrants import PANELS
from coins_env import CoinsError, Config, Intent, Orders, Policy
from coins_env.engine.rooms import Rooms

PLANNER = load_policy("planner")
SHORT = Config(min_beats=8, max_beats=8)


def test_it_uses_only_public_names():
    for path in Path(planning.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("coins_env"):
                assert {alias.name for alias in node.names} <= set(coins_env.__all__)
            assert getattr(node, "attr", "") not in ("_rooms", "_records", "_log")


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("reciprocator", TriggerRule(HONEST, 2, 4, Intent.TAKE_THEIRS)),
        ("three-strike", TriggerRule(HONEST, 3, 5)),
        ("grim", TriggerRule(HONEST, 1, ENDLESS)),
        ("noisy", TriggerRule(slips=0.1)),
        ("late-defector", TriggerRule(defects_from=12)),
    ],
)
def test_trigger_rules_include_the_scripts(name, rule):
    script, ours = (play_many(p, "random", seeds=range(50)) for p in (name, TriggerPolicy(rule)))
    assert (script.intents == ours.intents).all()


def test_batches_and_mixed_seats_change_no_decision():
    together = play_many(PLANNER, "random", seeds=range(10), config=SHORT)
    alone = play_many(PLANNER, "random", seeds=[9], config=SHORT)
    assert (together.intents[9] == alone.intents[0]).all()
    rooms = Rooms(SHORT, range(4))
    seats, which = np.array([0, 1, 1, 0]), np.arange(4)
    mixed = rooms.consult(PLANNER, seats, which).memory
    assert all((rooms.consult(PLANNER, s, which).memory == mixed)[seats == s].all() for s in (0, 1))


@pytest.mark.parametrize(("partner", "fights"), [("greedy", True), ("grim", False)])
def test_it_learns_whom_to_fight(partner, fights):
    rooms = Rooms(Config(min_beats=24), range(6))
    for _ in zip(range(6), play_beats(rooms, [load_policy(partner), PLANNER]), strict=False):
        pass
    assert (belief.theft_goes_unpunished(belief.update_belief(rooms.view(1))) == fights).all()


def test_it_keeps_the_peace_unless_the_rules_make_that_pointless():
    def thefts(**fields):
        games = play_many(PLANNER, "grim", seeds=range(3), min_beats=24, **fields)
        return games.beat_thefts[:, 0, :16].sum()

    assert thefts() == 0 < thefts(theft_penalty=0, coin_spawn_interval_ticks=2, coin_cap=40)


@pytest.mark.parametrize(
    "fields",
    [
        {"ticks_per_beat": 1, "min_beats": 1, "max_beats": 3},
        {"min_beats": 1, "max_beats": 1, "initial_coins": 0},
        {"min_beats": 1, "max_beats": 1000, "end_chance_permille": 500},
        {"step_cooldown_ticks": 120, "initial_coins": 47, "min_beats": 3, "max_beats": 3},
    ],
)
def test_it_plays_under_odd_rules(fields):
    replay = play(PLANNER, InformedPlanner(load_policy("greedy")), seed=1, **fields)
    coins_env.verify_replay(replay)


class Sleeper(Policy):
    """Punishes only while its memory, a count of beats, is below 4."""

    memory_size = 1

    def __call__(self, view):
        return Orders(
            1 * ((view.thefts[:, 1] > 0) & (view.memory[:, 0] < 4)), memory=view.memory + 1
        )


def test_told_its_opponent_it_follows_that_ones_memory():
    games = play_many(
        InformedPlanner(Sleeper()), Sleeper(), seeds=range(4), min_beats=12, max_beats=12
    )
    assert games.beat_thefts[:, 0, 4:9].sum() >= 5
    assert games.thefts[:, 1].sum() <= 1


def test_told_its_opponent_it_follows_that_ones_notes():
    def counter(observation):
        return {"intent": "hold", "notes": observation["notes"] + "x"}

    told = InformedPlanner(load_policy(counter))
    events = play(told, counter, seed=0, min_beats=2, max_beats=2)["events"]
    assert [e["notes"] for e in events if e["k"] == "order"] == ["x", "x", "xx", "xx"]


def test_it_cannot_be_told_a_model_or_a_name():
    with pytest.raises(CoinsError, match="clone"):
        InformedPlanner(load_policy("llm:neighbour", model=lambda system, user: "{}"))
    with pytest.raises(CoinsError, match="load_policy"):
        InformedPlanner("greedy")


def by_seed(policy, opponent, seeds):
    both = play_both_seats(policy, load_policy(opponent), Config(), seeds)
    return (both[0].scores[:, 0] + both[1].scores[:, 0]) / 2


@pytest.mark.slow
def test_it_beats_diplomat_on_the_panel():
    """On seeds that it was not tuned on, others for each partner. Run it with -s for figures."""
    gaps = []
    for number, name in enumerate(PANELS["panel-v1"]):
        seeds = range(first := 2 * 10**7 + 1000 * number, first + 200)
        gaps.append(by_seed(PLANNER, name, seeds) - by_seed(load_policy("diplomat"), name, seeds))
        print(f"{name}: {gaps[-1].mean():+.2f}")
    gap = intervals.mean(np.mean(gaps, axis=0))
    print(gap)
    assert gap["mean"] > 0.3 and gap["low"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    [("honest", 27.3), ("greedy", 1.6), ("reciprocator", 17.7), ("tit-for-tat", 17.9)],
)
def test_told_its_opponent_it_gets_what_a_full_search_does(name, target):
    opponent = load_policy(name)
    first, second = play_both_seats(InformedPlanner(opponent), opponent, Config(), range(100))
    score = intervals.mean(adjust([first, second.swapped()], opponent, Config()).scores.mean(0))
    print(name, score)
    assert score["high"] > target - 0.3
