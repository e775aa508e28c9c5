"""How a policy does against the baselines and itself, on seeds that training never plays."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from coins_agents import load_policy
from coins_agents.games import play_both_seats
from coins_agents.learned.network import TrainedPolicy
from coins_env import Config, Policy
from coins_env.baselines import BASELINES

FIRST_SEED = 2**53  # every seed that training plays is a hash below this
SELF = "self"
SELF_SAMPLED = "self-sampled"
PARTNER = "partner"

# By opponent: score, its standard error, their_score, thefts and their_thefts, all per game.
Results: TypeAlias = dict[str, dict[str, float]]


def evaluate(
    network: TrainedPolicy, config: Config, seeds: int, opponents: Iterable[str] | None = None
) -> Results:
    """Return results against `opponents`: by default the baselines, and itself in two ways.

    Two copies that play their best intents make none of the slips that start feuds in training.
    """
    if opponents is None:
        opponents = [*BASELINES, SELF, *([] if network.action_values else [SELF_SAMPLED])]
    results = {}
    for name in opponents:
        if name in (SELF, SELF_SAMPLED):
            itself = network.with_sampling(name == SELF_SAMPLED)
            results[name] = match(itself, itself, config, seeds)
        else:
            results[name] = match(network, load_policy(name), config, seeds)
    return results


def evaluate_learners(
    policies: Sequence[TrainedPolicy], config: Config, seeds: int
) -> list[Results]:
    """Return the results of each learner of a run. Two learners also play each other."""
    results = [evaluate(policy, config, seeds) for policy in policies]
    if len(policies) == 2:
        results[0][PARTNER] = match(policies[0], policies[1], config, seeds)
        results[1][PARTNER] = match(policies[1], policies[0], config, seeds)
    return results


def match(policy: Policy, other: Policy, config: Config, seeds: int) -> dict[str, float]:
    """Play that many unseen seeds from both seats, and return the means per game."""
    both = play_both_seats(policy, other, config, range(FIRST_SEED, FIRST_SEED + seeds))
    # (seeds, mine and theirs). A seed's two games share their coins, so they count as one.
    scores = np.mean([games.scores for games in both], axis=0)
    thefts = np.mean([games.thefts for games in both], axis=0)
    return {
        "score": float(scores[:, 0].mean()),
        "standard_error": float(scores[:, 0].std(ddof=1) / seeds**0.5),
        "their_score": float(scores[:, 1].mean()),
        "thefts": float(thefts[:, 0].mean()),
        "their_thefts": float(thefts[:, 1].mean()),
    }


def baseline_mean(results: Results) -> float:
    """Return the mean score against the baselines."""
    return float(np.mean([results[name]["score"] for name in BASELINES]))
