"""Whether a config is a prisoner's dilemma, with `honest` to cooperate and `greedy` to defect."""

from typing import Any

from coins_agents import play_many
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.summary import Figures, by_seed, heading, own_score
from coins_benchmarks.tournament.entrants import enrol
from coins_benchmarks.tournament.games import sides
from coins_benchmarks.tournament.plan import Plan
from coins_env.config import configure

HONEST, GREEDY = 0, 1


def check_dilemma(*, episodes: int = 5000, seed: int = 0, **settings: Any) -> Figures:
    """The four payoffs, the conditions on them, and a verdict: `yes`, `no` or `unresolved`.

    Takes `variant=` or `config=`, and any config field.
    """
    plan = Plan.of(enrol(["honest", "greedy"]), [], configure(**settings), seed, episodes)
    seeds = range(plan.seed, plan.seed + plan.episodes)
    table: Any = {
        (a, b): play_many(plan.players[a], plan.players[b], seeds=seeds, config=plan.config)
        for a, b in plan.pairings
    }
    t, r, p, s = (
        by_seed(sides(table, *pair), own_score)
        for pair in ((GREEDY, HONEST), (HONEST, HONEST), (GREEDY, GREEDY), (HONEST, GREEDY))
    )
    payoffs = {"temptation": t, "reward": r, "punishment": p, "sucker": s}
    gaps = {"T > R": t - r, "R > P": r - p, "P > S": p - s, "2R > T + S": 2 * r - t - s}
    conditions = {name: intervals.mean(gap) for name, gap in gaps.items()}
    holds = {name: _holds(gap) for name, gap in conditions.items()}
    return {
        **heading(plan, table),
        "payoffs": {name: intervals.mean(values) for name, values in payoffs.items()},
        "conditions": {name: {**gap, "holds": holds[name]} for name, gap in conditions.items()},
        "dilemma": next(word for word in ("no", "unresolved", "yes") if word in holds.values()),
    }


def _holds(gap: intervals.Estimate) -> str:
    """The conditions are strict, so a gap of exactly nothing on every seed fails."""
    if gap["high"] is not None and gap["high"] <= 0:
        return "no"
    return "yes" if intervals.sign(gap) > 0 else "unresolved"
