import itertools

import numpy as np
import pytest

from coins_agents import load_policy
from coins_agents.games import play_both_seats
from coins_agents.planning.triggers import TriggerPolicy, TriggerRule
from coins_benchmarks.forks import references
from coins_benchmarks.forks.adjusted import RAW_SHARE, adjust
from coins_benchmarks.forks.evaluator import RolloutEvaluator, UnforkableError
from coins_env import Config, Intent, Order, Orders, Policy
from coins_env.baselines import Scripted
from coins_env.support.observer import Observer, observing
from tests.benchmarks.stand_ins import takes_back

STANDARD = Config()


def by_seat(player, opponent, seeds, config=STANDARD):
    first, second = play_both_seats(player, opponent, config, seeds)
    return [first, second.swapped()]


def raw_scores(both):
    return (both[0].scores[:, 0] + both[1].scores[:, 1]) / 2


class Grudging(Policy):
    """Its anger is in its memory, and fades."""

    name, memory_size = "grudging", 1

    def __call__(self, view):
        robbed = (view.last_theft_beat[:, 1] == view.beats_played) & (view.beats_played > 0)
        anger = 0.7 * view.memory[:, 0] + robbed
        return Orders(1 * (anger > 0.3), memory=anger[:, None])


@pytest.mark.parametrize("opponent", [load_policy("greedy"), Grudging()], ids=lambda p: p.name)
def test_the_mean_stays_and_most_of_the_luck_goes(opponent):
    both = by_seat(takes_back, opponent, range(30))
    adjusted = adjust(both, opponent, STANDARD).scores.mean(axis=0)
    truth = raw_scores(by_seat(takes_back, opponent, range(1000, 4000))).mean()
    assert abs(adjusted.mean() - truth) < 3 * adjusted.std() / 30**0.5 + 0.2
    assert adjusted.var() < raw_scores(both).var() / 3


def test_a_wrong_reference_is_made_up_for():
    short, greedy, honest = (
        Config(min_beats=6, max_beats=6),
        *map(load_policy, ["greedy", "honest"]),
    )
    both = by_seat(greedy, honest, range(20), short)
    adjusted = adjust(both, honest, short, reference=honest).scores
    truth = raw_scores(by_seat(greedy, honest, range(2000), short)).mean()
    assert adjusted.mean() == pytest.approx(truth, abs=0.7)
    assert truth > raw_scores(by_seat(honest, honest, range(2000), short)).mean() + 3


def test_each_seed_carries_its_own_error_of_the_references_mean():
    honest = load_policy("honest")
    both = by_seat(honest, honest, range(12))
    scores = adjust(both, honest, STANDARD, honest).scores
    raw = np.stack([both[0].scores[:, 0], both[1].scores[:, 1]])
    from_forks = (scores - RAW_SHARE * raw) / (1 - RAW_SHARE)
    assert 0.2 < from_forks.std() < 0.7  # about 4.5 / sqrt(128)


def test_a_seed_has_no_say_in_its_own_reference():
    honest = load_policy("honest")
    calm, bold = (by_seat(load_policy(name), honest, [0, 1]) for name in ("honest", "greedy"))
    mixed = [type(a).join([a.select([0]), b.select([1])]) for a, b in zip(calm, bold, strict=True)]
    chosen = references.nearest_on_other_seeds(references.distances(mixed, STANDARD))
    usual = [references.candidate(STANDARD, index).name.split(",")[0] for index in chosen]
    assert usual == ["take_any", "honest"]


def test_an_opponents_notes_go_into_the_forks():
    class Counting(Policy):
        """Holds for as long as its notes keep count of the beats."""

        def __call__(self, view):
            pairs = zip(view.notes, view.beats_played, strict=True)
            return Orders.of(Order(4 if len(n) == b else 2, notes=n + "x") for n, b in pairs)

    short, hold = Config(min_beats=3, max_beats=3), Counting()
    both = by_seat(load_policy("random"), hold, range(2), short)
    plain = TriggerPolicy(TriggerRule(Intent.HOLD))
    object.__setattr__(plain, "name", hold.name)
    assert (adjust(both, hold, short).scores == adjust(both, plain, short).scores).all()


def test_long_games_get_fewer_forks_and_endless_ones_none():
    honest = load_policy("honest")
    long, endless = Config(min_beats=110, max_beats=110), Config(min_beats=1000, max_beats=1000)
    assert adjust(by_seat(honest, honest, [0], long), honest, long).fewer_forks
    assert not adjust(by_seat(honest, honest, [0]), honest, STANDARD).fewer_forks
    with pytest.raises(UnforkableError, match="too long"):
        adjust(by_seat(honest, honest, [0], endless), honest, endless)


def test_an_opponent_that_declares_itself_slow_is_not_forked():
    honest = load_policy("honest")
    with pytest.raises(UnforkableError, match="'planner' is too slow"):
        adjust(by_seat(honest, honest, [0]), load_policy("planner"), STANDARD)


def test_slow_forks_give_one_warning_and_the_same_scores():
    warnings = []

    class Listening(Observer):
        def warning(self, text):
            warnings.append(text)

    def scores(seconds_a_beat):
        clock = itertools.count(step=seconds_a_beat).__next__
        evaluator = RolloutEvaluator(STANDARD, 0, load_policy("honest"), load_policy("grim"), clock)
        with observing(Listening()):
            return evaluator.reference_scores(np.arange(3), 8).tolist()

    on_time = scores(0)
    assert not warnings
    assert scores(16) == on_time
    (warning,) = warnings
    assert all(part in warning for part in ("'grim'", "microseconds", "--no-adjusted"))


def test_a_rare_move_is_measured_by_what_it_would_do_against_that_opponent():
    def rare_move(name, reference=None):
        opponent = load_policy(name)
        both = by_seat(load_policy("always-mine"), opponent, range(10))
        return adjust(both, opponent, STANDARD, reference).rare_move

    opens_with_theft = Scripted(lambda view: 2 * (view.beats_played == 0), "once")
    grim, seeds = load_policy("grim"), range(2000)
    peace = raw_scores(by_seat(load_policy("always-mine"), grim, seeds)).mean()
    feud = raw_scores(by_seat(opens_with_theft, grim, seeds)).mean()
    assert peace - feud > rare_move("grim") > (peace - feud) / 2  # the reference fights back
    assert rare_move("honest") < rare_move("grim") / 4
    assert rare_move("grim", reference=load_policy("always-mine")) == 0  # it plays its own
