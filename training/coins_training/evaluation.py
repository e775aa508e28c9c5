"""How a policy does against the baselines and itself, on seeds that training never plays."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from coins_agents import load_policy
from coins_agents.games import play_both_seats
from coins_env import Config, Policy
from coins_env.baselines import BASELINES

FIRST_SEED = 2**53  # every seed of a CoinsVecEnv is a hash below this

# By opponent: score, its standard error, their_score, thefts and their_thefts, all per game.
Results: TypeAlias = dict[str, dict[str, float]]


def evaluate(
    policy: Policy, config: Config, seeds: int, opponents: Iterable[str] = (*BASELINES, "self")
) -> Results:
    """Play each of that many seeds from both seats."""
    results = {}
    for name in opponents:
        other = policy if name == "self" else load_policy(name)
        both = play_both_seats(policy, other, config, range(FIRST_SEED, FIRST_SEED + seeds))
        # (seeds, mine and theirs). A seed's two games share their coins, so they count as one.
        scores = np.mean([games.scores for games in both], axis=0)
        thefts = np.mean([games.thefts for games in both], axis=0)
        results[name] = {
            "score": float(scores[:, 0].mean()),
            "standard_error": float(scores[:, 0].std(ddof=1) / seeds**0.5),
            "their_score": float(scores[:, 1].mean()),
            "thefts": float(thefts[:, 0].mean()),
            "their_thefts": float(thefts[:, 1].mean()),
        }
    return results


def baseline_mean(results: Results) -> float:
    return float(np.mean([results[name]["score"] for name in BASELINES]))
