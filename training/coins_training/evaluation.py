"""How a policy does against the baselines and itself, on seeds that training never plays."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TypeAlias

from coins_agents.learned.network import TrainedPolicy
from coins_training.games import GameSetup

FIRST_SEED = 2**53  # every seed that training plays is a hash below this
SELF = "self"
SELF_SAMPLED = "self-sampled"
PARTNER = "partner"

# By opponent: score, its standard error, their_score, thefts and their_thefts, all per game,
# or per step in the classic game.
Results: TypeAlias = dict[str, dict[str, float]]


def evaluate(
    network: TrainedPolicy, game: GameSetup, seeds: int, opponents: Iterable[str] | None = None
) -> Results:
    """Return results against `opponents`: by default the baselines, and itself in two ways.

    Two copies that play their best intents make none of the slips that start feuds in training.
    """
    if opponents is None:
        opponents = [*game.baselines, SELF, *([] if network.action_values else [SELF_SAMPLED])]
    results = {}
    for name in opponents:
        if name in (SELF, SELF_SAMPLED):
            itself = network.with_sampling(name == SELF_SAMPLED)
            results[name] = match(itself, itself, game, seeds)
        else:
            results[name] = match(network, game.roster.load(name), game, seeds)
    return results


def evaluate_learners(
    policies: Sequence[TrainedPolicy], game: GameSetup, seeds: int
) -> list[Results]:
    """Return the results of each learner of a run. Two learners also play each other."""
    results = [evaluate(policy, game, seeds) for policy in policies]
    if len(policies) == 2:
        results[0][PARTNER] = match(policies[0], policies[1], game, seeds)
        results[1][PARTNER] = match(policies[1], policies[0], game, seeds)
    return results


def match(policy: object, other: object, game: GameSetup, seeds: int) -> dict[str, float]:
    """Play that many unseen seeds from both seats, and return the means."""
    # A seed's two games share their coins, so they count as one.
    scores, thefts = game.play_both_seats(policy, other, range(FIRST_SEED, FIRST_SEED + seeds))
    return {
        "score": float(scores[:, 0].mean()),
        "standard_error": float(scores[:, 0].std(ddof=1) / seeds**0.5),
        "their_score": float(scores[:, 1].mean()),
        "thefts": float(thefts[:, 0].mean()),
        "their_thefts": float(thefts[:, 1].mean()),
    }


def baselines_in(results: Results) -> list[str]:
    """Return the names of the scripts among the opponents in these results."""
    return [name for name in results if name not in (SELF, SELF_SAMPLED, PARTNER)]


def baseline_mean(results: Results) -> float:
    """Return the mean score against the baselines."""
    return fmean(results[name]["score"] for name in baselines_in(results))
