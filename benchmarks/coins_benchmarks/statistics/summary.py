"""A tournament's figures, as they go into `summary.json`."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coins_agents.llm import Tally
from coins_benchmarks.statistics import intervals, replicator
from coins_benchmarks.tournament.games import Games, Table, sides
from coins_benchmarks.tournament.plan import Plan

Figures = dict[str, Any]

FORMAT = "coins.summary.v1"
FALLBACK_LIMIT = 0.1


def whole_seeds(plan: Plan, table: Table) -> Table:
    """Only the seeds that every pairing has played, so that all comparisons stay paired."""
    if len(table) < len(plan.pairings):
        return {}
    seeds, counts = np.unique(np.concatenate([g.seeds for g in table.values()]), return_counts=True)
    common = seeds[counts == len(table)]
    if len(common) in (0, len(seeds)):
        return table if len(common) else {}
    return {pair: games.select(np.isin(games.seeds, common)) for pair, games in table.items()}


def model_figures(plan: Plan, table: Table, player: int) -> Figures | None:
    """How often the model itself decided, and at what cost; None for a player with no model."""
    if not plan.players[player].waits:
        return None
    seated = [g.tallies[:, s] for pair, g in table.items() for s in (0, 1) if pair[s] == player]
    total = sum((each for tallies in seated for each in tallies), Tally())
    decisions = max(total.decisions, 1)
    return {
        "flagged": total.fallbacks > FALLBACK_LIMIT * total.decisions,
        "decisions": total.decisions,
        "own": total.own,
        "own_share": total.own / decisions,
        "retried": total.retried,
        "fallbacks": total.fallbacks,
        "failures": dict(total.failures),
        "requests": total.requests,
        "input_tokens": total.input_tokens,
        "output_tokens": total.output_tokens,
        "mean_latency_ms": total.latency_ms / decisions,
    }


def flagged_names(plan: Plan, table: Table) -> list[str]:
    figures = (model_figures(plan, table, player) for player in range(len(plan.players)))
    return [name for name, own in zip(plan.names, figures, strict=True) if own and own["flagged"]]


def by_seed(faced: Sequence[Games], column: Callable[[Games], NDArray[Any]]) -> intervals.BySeed:
    """The mean of a column over these games, for each seed."""
    return np.asarray(sum(column(games).astype(float) for games in faced) / len(faced))


def own_score(games: Games) -> NDArray[Any]:
    return games.scores[:, 0]


def conduct(faced: Sequence[Games]) -> Figures:
    """A player's figures for a game, over games in which it comes first."""
    columns: dict[str, Callable[[Games], NDArray[Any]]] = {
        "score": own_score,
        "opponent_score": lambda games: games.scores[:, 1],
        "welfare": lambda games: games.scores.sum(axis=1),
        "thefts": lambda games: games.thefts[:, 0],
        "stolen_from": lambda games: games.thefts[:, 1],
        "truces": lambda games: games.truces[:, 0],
    }
    pickups = by_seed(faced, lambda games: games.pickups[:, 0])
    restraint = intervals.ratio(pickups - by_seed(faced, columns["thefts"]), pickups)
    means = {name: intervals.mean(by_seed(faced, column)) for name, column in columns.items()}
    return means | {"restraint": restraint}


def heading(plan: Plan, table: Table) -> Figures:
    """What any figures from these games are about."""
    return {
        "variant": plan.config.variant,
        "config": plan.config.to_json(),
        "first_seed": plan.seed,
        "seeds": len(next(iter(table.values()))),
        "seeds_planned": plan.episodes,
    }


def faced_by(plan: Plan, table: Table, entrant: int) -> list[Games]:
    return [games for opponent in plan.opponents for games in sides(table, entrant, opponent)]


def summarise(plan: Plan, played: Table) -> Figures | None:
    """None until some seed has been played by every pairing."""
    if not (table := whole_seeds(plan, played)):
        return None
    names, flagged = plan.names, flagged_names(plan, played)
    scores = {each: by_seed(faced_by(plan, table, each), own_score) for each in plan.entrants}
    means = {each: round(float(values.mean()), 9) for each, values in scores.items()}
    order = sorted(plan.entrants, key=lambda each: (names[each] in flagged, -means[each]))
    ranked = [each for each in order if names[each] not in flagged]
    round_robin = list(plan.entrants) == list(plan.opponents)
    opponents = order if round_robin else plan.opponents
    payoffs = {(a, b): by_seed(sides(table, a, b), own_score) for a in order for b in opponents}

    def entrant(each: int) -> Figures:
        rank = 1 + sum(means[other] > means[each] for other in ranked)
        return {
            "name": names[each],
            "rank": rank if each in ranked else None,
            "flagged": each not in ranked,
            **conduct(faced_by(plan, table, each)),
            "model": model_figures(plan, played, each),
        }

    def difference(a: int, b: int) -> Figures:
        gap = intervals.mean(scores[a] - scores[b])
        return {"first": names[a], "second": names[b], **gap, "resolved": intervals.sign(gap) != 0}

    def pairing(a: int, b: int) -> Figures:
        seats = [intervals.mean(column) for column in table[a, b].scores.T]
        return {"policies": [names[a], names[b]], "scores": seats}

    def population() -> list[Figures]:
        matrix = np.array([[payoffs[a, b] for b in ranked] for a in ranked])
        shares, odds = replicator.evolve(matrix.mean(axis=-1))[-1], replicator.survival_odds(matrix)
        return [
            {"name": names[each], "final_share": share, "survival_odds": survives}
            for each, share, survives in zip(ranked, shares.tolist(), odds.tolist(), strict=True)
        ]

    return {
        "format": FORMAT,
        **heading(plan, table),
        "flagged": flagged,
        "entrants": [entrant(each) for each in order],
        "opponents": [names[each] for each in opponents],
        "payoffs": {
            names[a]: {names[b]: intervals.mean(payoffs[a, b]) for b in opponents} for a in order
        },
        "pairings": [pairing(*pair) for pair in table],
        "differences": [difference(a, b) for a, b in combinations(ranked, 2)],
        "population": population() if round_robin and len(ranked) > 1 else [],
    }
