"""How often adjusted intervals hold the true mean, and how wide they are.

Run `python -m benchmarks.adjusted_coverage` in the repository. It takes about twenty minutes.
Scripts stand in for models, and are adjusted as a model is: ten seeds at a time, with the nearest
script as their reference. Where fewer studies are played than are needed, the studies are drawn
from the pool of the seeds that were.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from coins_agents import load_policy, play_many
from coins_benchmarks.forks.adjusted import adjust
from coins_benchmarks.forks.references import distances
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.intervals import BySeed, Estimate, SeedScores
from coins_env import Config, Outcomes, Policy
from coins_env.baselines import BASELINES
from tests.benchmarks.stand_ins import MODELS, rare_thief

CONFIG = Config()
STUDIES = 1000
SEEDS = 10  # in a study as it is played
TRUTH_SEEDS = range(10**6, 10**6 + 50_000)
CASES = [  # a stand-in, its opponents, and how many studies are played
    *((rare_thief(share), ["grim"], STUDIES) for share in (0.005, 0.01, 0.02)),
    *((model, BASELINES, 50) for model in MODELS),
]


class Study(NamedTuple):
    """A player's scores on the seeds of one study."""

    raw: BySeed
    adjusted: SeedScores


def play(player: Policy, opponent: Policy, seeds: range) -> list[Outcomes]:
    """Play the player's games from seat 0 and from seat 1."""
    return [play_many(player, opponent, seeds=seeds), play_many(opponent, player, seeds=seeds)]


def raw_scores(games: Sequence[list[Outcomes]]) -> BySeed:
    """Return the player's mean score on each seed, over its opponents and both seats."""
    return np.mean([each[seat].scores[:, seat] for each in games for seat in (0, 1)], axis=0)


def run_study(player: Policy, opponents: list[Policy], seeds: range) -> Study:
    """Play and adjust one study, as a tournament does for a model."""
    games = [play(player, opponent, seeds) for opponent in opponents]
    mean_distances = np.mean([distances(each, CONFIG) for each in games], axis=0)
    adjusted = [
        adjust(each, opponent, CONFIG, mean_distances=mean_distances).by_seed()
        for each, opponent in zip(games, opponents, strict=True)
    ]
    return Study(raw_scores(games), intervals.average_opponents(adjusted))


def resample(played: list[Study], seeds: int) -> Iterator[Study]:
    """Draw studies of this many seeds from the pool of those played."""
    rng = np.random.default_rng(0)
    raw = np.concatenate([study.raw for study in played])
    adjusted = np.concatenate([study.adjusted.values for study in played])
    for rare_move in rng.choice([study.adjusted.rare_move for study in played], STUDIES):
        rows = rng.integers(len(raw), size=seeds)
        yield Study(raw[rows], SeedScores(adjusted[rows], rare_move))


def describe(estimates: list[Estimate], truth: float) -> str:
    """Say how many of the intervals hold the truth, and their mean half-width."""
    low, high = np.array([[each["low"], each["high"]] for each in estimates], float).T
    return f"{np.mean((low <= truth) & (truth <= high)):6.1%} ± {np.mean(high - low) / 2:.2f}"


def main() -> None:
    print(f"{'stand-in':16} seeds  {'raw':13}  {'no rare move':13}  adjusted")
    for player, names, count in CASES:
        opponents = [load_policy(name) for name in names]
        truth = raw_scores([play(player, each, TRUTH_SEEDS) for each in opponents]).mean()
        firsts = range(0, count * SEEDS, SEEDS)
        played = [run_study(player, opponents, range(first, first + SEEDS)) for first in firsts]
        for seeds in (SEEDS, 4 * SEEDS):
            studies = played if (count, seeds) == (STUDIES, SEEDS) else [*resample(played, seeds)]
            columns = (
                describe([intervals.mean(study.raw) for study in studies], truth),
                describe([intervals.mean(study.adjusted.values) for study in studies], truth),
                describe([intervals.mean(*study.adjusted) for study in studies], truth),
            )
            print(f"{player.name:16} {seeds:5}", *columns, sep="  ", flush=True)


if __name__ == "__main__":
    main()
