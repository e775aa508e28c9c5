import itertools

import numpy as np
import pytest

from coins_agents import load_policy
from coins_agents.games import play_both_seats
from coins_agents.planning.triggers import TriggerPolicy, TriggerRule
from coins_benchmarks.forks import references
from coins_benchmarks.forks.adjusted import RAW_SHARE, adjust
from coins_benchmarks.forks.evaluator import RolloutEvaluator, UnforkableError
from coins_benchmarks.statistics import intervals
from coins_env import Config, Intent, Order, Orders, Policy
from coins_env.baselines import BASELINES
from coins_env.support.observer import Observer, observing
from tests.benchmarks.stand_ins import MODELS, takes_back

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


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS[:6], ids=lambda model: model.name)
def test_intervals_cover_the_truth_with_far_less_variance(model):
    """Each ten seeds are adjusted as a study of their own. Run it with -s for the figures."""
    opponents, raw, adjusted = list(map(load_policy, BASELINES)), [], []
    for first in range(5000, 5200, 10):
        faced = {other: by_seat(model, other, range(first, first + 10)) for other in opponents}
        usual = np.mean([references.distances(both, STANDARD) for both in faced.values()], axis=0)
        found = [adjust(both, other, STANDARD, None, usual).scores for other, both in faced.items()]
        raw += list(np.mean([raw_scores(both) for both in faced.values()], axis=0))
        adjusted += list(np.mean(found, axis=(0, 1)))
    raw, adjusted, far = np.array(raw), np.array(adjusted), range(10**6, 10**6 + 16000)
    truth = np.mean([raw_scores(by_seat(model, other, far)) for other in opponents])
    assert abs(adjusted.mean() - truth) < 3 * (adjusted.var() / 200 + raw.var() / 16000) ** 0.5
    dice, covered = np.random.default_rng(0), []
    for seeds in (10, 40):
        found = [intervals.mean(dice.choice(adjusted, seeds)) for _ in range(2000)]
        covered.append(np.mean([e["low"] <= adjusted.mean() <= e["high"] for e in found]))
    print(f"{model.name}: variance / {raw.var() / adjusted.var():.1f}, coverage {covered}")
    assert min(covered) > 0.92 and raw.var() > 6 * adjusted.var()
