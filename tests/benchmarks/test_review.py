import json
from pathlib import Path

import numpy as np
import pytest

from coins_agents import learned, load_policy, play
from coins_benchmarks import review_replay, run_tournament
from coins_env import CoinsError, Intent, Orders, Policy, verify_replay, write_replay
from coins_env.baselines import Scripted
from tests.benchmarks.paid import SHORT, Model


def with_blunder(name, beat, intent):
    sound = load_policy(name)
    return Scripted(
        lambda view: np.where(view.beats_played + 1 == beat, intent, sound(view).intents), name
    )


@pytest.mark.parametrize(
    ("sound", "opponent", "beat", "intent"),
    [
        ("grim", "grim", 1, Intent.TAKE_THEIRS),
        ("reciprocator", "one-strike-harsh", 2, Intent.TAKE_THEIRS),
        ("greedy", "greedy", 1, Intent.HOLD),
        ("diplomat", "tit-for-tat", 12, Intent.HOLD),
    ],
)
def test_a_planted_blunder_is_the_costliest_move(sound, opponent, beat, intent):
    replay = play(opponent, with_blunder(sound, beat, intent), seed=3, max_beats=12)
    found = review_replay(replay, opponent, seat=1)
    worst = max(found["beats"], key=lambda move: move["cost"])
    assert (worst["beat"], worst["played"], worst["costly"]) == (beat, intent.name.lower(), True)
    assert worst["worth"][worst["played"]] == {"mean": 0, "error": 0}


def test_luck_is_what_the_coins_gave_beyond_the_mean():
    replay = play("always-mine", "grim", seed=5, min_beats=6, max_beats=6)
    found = review_replay(replay, "grim", reference="always-mine")
    assert found["seat"] == 0
    assert found["score"] - found["luck"] == pytest.approx(6.4, abs=0.4)  # its mean in such games


def test_the_wrong_opponent_is_refused_by_the_first_beat_that_differs(coins):
    write_replay(play("honest", with_blunder("greedy", 4, Intent.GUARD), seed=0), "game.json")
    done = coins("review", "game.json", "--opponent", "greedy")
    assert done.code and "in beat 4 it plays take_any, and the game on seed 0 has guard" in done.err
    assert "--opponent" in coins("review", "game.json").err
    assert "nothing free" in coins("review", "game.json", "--opponent", "llm:neighbour").err


class Slow(Policy):
    """Plays as `greedy`, and declares that it takes long over it."""

    name = "slow"
    microseconds = 1000

    def __call__(self, view):
        return Orders(np.full(len(view), Intent.TAKE_ANY))


SLOW = Slow()


def test_a_long_game_gets_fewer_and_shorter_forks_and_is_told_so(coins):
    write_replay(play("honest", SLOW, seed=0, min_beats=26, max_beats=26), "game.json")
    done = coins("review", "game.json", "--opponent", f"py:{__name__}:SLOW", "--seat", 0)
    said = " ".join(done.out.split())
    assert "got 8 forks, played for 24 beats" in said and "Luck is not given" in said
    assert "depends on who plays on" in said


def test_a_folders_game_is_reviewed_without_its_model(coins):
    learned.save(learned.load("diplomat"), "mine.npz")
    field = {"model": Model().prompt(), "net": "learned:mine.npz", "code": lambda _: "hold"}
    run_tournament(field, out="cup", episodes=1, adjusted=False, **SHORT)

    def reviewed(*names):
        return coins("review", "cup", *names, "--seed", 0, "--json", "--out", "game.json")

    assert [each["seat"] for each in json.loads(reviewed("net", "model").out)] == [1]
    saved = json.loads(Path("game.json").read_text())
    verify_replay(saved)
    assert len(saved["review"][0]["beats"]) == 3
    assert [each["seat"] for each in json.loads(reviewed("net", "net").out)] == [0, 1]
    assert "nothing free to fork" in reviewed("model", "model").err
    assert "--opponent py:" in reviewed("model", "code").err
    learned.save(learned.load("champion"), "mine.npz")
    assert "has changed" in reviewed("net", "model").err


def test_a_replay_that_is_not_true_is_not_reviewed():
    replay = play("honest", "greedy", seed=0, **SHORT)
    with pytest.raises(CoinsError, match="differs at tick"):
        review_replay(replay | {"seed": 1}, "greedy")
