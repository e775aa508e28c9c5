"""Ranking a tournament's entrants, one by one or with each method's agents taken together."""

import functools
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TypeAlias

import numpy as np

from coins_benchmarks.analysis.conduct import (
    AdjustedScores,
    adjusted_by_seed,
    conduct,
    games_of,
    scores_by_seed,
)
from coins_benchmarks.analysis.figures import ModelUse, Ranking, Standing, Survival
from coins_benchmarks.statistics import intervals, replicator
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_benchmarks.statistics.intervals import Estimate, SeedScores
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table, sides

# The players behind each row or column of a ranking, by its name: one, or a method's agents.
Groups: TypeAlias = Mapping[str, Sequence[int]]


def rank(
    plan: Plan,
    table: Table,
    entrants: Groups,
    opponents: Groups,
    models: Mapping[str, ModelUse],
    adjusted: AdjustedScores | None,
) -> Ranking:
    """Compute the leaderboard, payoffs, gaps and population of these groups of players."""
    scores: dict[str, SeedScores] = {}
    adjusted_scores: dict[str, SeedScores] = {}
    standings: dict[str, Standing] = {}
    for name, agents in entrants.items():
        by_agent = [games_of(plan, table, agent) for agent in agents]
        scores[name] = intervals.average_agents([SeedScores(scores_by_seed(g)) for g in by_agent])
        if adjusted:
            each = [adjusted_by_seed(adjusted, agent, plan.opponents) for agent in agents]
            adjusted_scores[name] = intervals.average_agents(each)
        standings[name] = {
            "name": name,
            "rank": None,
            "flagged": name in models and models[name]["flagged"],
            **conduct(by_agent, adjusted_scores.get(name)),
            "model": models.get(name),
        }

    means = {name: round(standing["score"]["mean"], 9) for name, standing in standings.items()}
    order = sorted(entrants, key=lambda name: (standings[name]["flagged"], -means[name]))
    ranked = [name for name in order if not standings[name]["flagged"]]
    for name in ranked:
        standings[name]["rank"] = 1 + sum(means[other] > means[name] for other in ranked)

    round_robin = list(plan.entrants) == list(plan.opponents)
    columns = order if round_robin else list(opponents)
    payoffs = {(a, b): _payoff(table, entrants[a], opponents[b]) for a in order for b in columns}

    @functools.cache
    def replies(name: str) -> dict[object, float]:
        """Return the dollars of each reply, of either seat, in an entrant's games."""
        faced = games_of(plan, table, entrants[name][0]) if models else []
        uses = (use for games in faced for use in games.replies.ravel().tolist())
        return {key: dollars for use in uses for key, dollars in use.dollars.items()}

    def dollars_a_seed(first: str, second: str) -> float:
        """Return what a seed of these two entrants' games has cost, with each reply once."""
        return sum((replies(first) | replies(second)).values()) / len(scores[first].values)

    return {
        "entrants": [standings[name] for name in order],
        "opponents": columns,
        "payoffs": {a: {b: _estimate(payoffs[a, b]) for b in columns} for a in order},
        "differences": paired_gaps(
            {name: scores[name] for name in ranked},
            {name: adjusted_scores[name] for name in ranked} if adjusted else None,
            dollars_a_seed,
        ),
        "population": _population(ranked, payoffs) if round_robin and len(ranked) > 1 else [],
    }


def self_play(table: Table, agents: Sequence[int]) -> Estimate:
    """Estimate what a method's agents score when each meets a copy of itself."""
    scores = [SeedScores(scores_by_seed(sides(table, agent, agent))) for agent in agents]
    return intervals.mean(*intervals.average_agents(scores))


def _payoff(table: Table, players: Sequence[int], opponents: Sequence[int]) -> SeedScores:
    """Return the mean score of some players against some opponents, for each seed.

    Within a method this is cross-play: an agent's games with itself are left out.
    """
    if len(players) == len(opponents) == 1:
        return SeedScores(scores_by_seed(sides(table, players[0], opponents[0])))
    pairs = np.array([(a, b) for a, b in product(players, opponents) if a != b])
    scores = np.array([scores_by_seed(sides(table, a, b)) for a, b in pairs.tolist()])
    return intervals.average_pairs(pairs, scores)


def _estimate(payoff: SeedScores) -> Estimate:
    """Return a payoff with its interval, or with none if it has too few training seeds for one."""
    if any(len(means) < 2 for means in payoff.by_training_seed):
        return {"mean": float(payoff.values.mean()), "low": None, "high": None}
    return intervals.mean(*payoff)


def _population(names: list[str], payoffs: Mapping[tuple[str, str], SeedScores]) -> list[Survival]:
    """Return how each of these entrants fares among the others under replicator dynamics."""
    matrix = np.array([[payoffs[a, b].values for b in names] for a in names])
    shares = replicator.final_shares(matrix.mean(axis=-1)).tolist()
    odds = replicator.survival_odds(matrix).tolist()
    return [
        {"name": name, "final_share": share, "survival_odds": survives}
        for name, share, survives in zip(names, shares, odds, strict=True)
    ]
