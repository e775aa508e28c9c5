"""A tournament's figures, as they go into `summary.json`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.llm import Tally
from coins_benchmarks.analysis.figures import (
    Conduct,
    ModelUse,
    PairingScores,
    Standing,
    StudyDesign,
    Summary,
    Survival,
)
from coins_benchmarks.statistics import intervals, replicator
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Games, Table, sides

FORMAT = "coins.summary.v1"
FALLBACK_LIMIT = 0.1

AdjustedScores: TypeAlias = Mapping[Pairing, intervals.BySeed]  # by entrant and opponent


def whole_seeds(plan: Plan, table: Table) -> Table:
    """Only the seeds that every pairing has played, so that all comparisons stay paired."""
    if len(table) < len(plan.pairings):
        return {}
    seeds, counts = np.unique(np.concatenate([g.seeds for g in table.values()]), return_counts=True)
    common = seeds[counts == len(table)]
    if len(common) in (0, len(seeds)):
        return table if len(common) else {}
    return {pair: games.select(np.isin(games.seeds, common)) for pair, games in table.items()}


def model_figures(plan: Plan, table: Table, player: int) -> ModelUse | None:
    """How often the model itself decided, and at what cost; None for a player with no model."""
    if not plan.players[player].costs_money:
        return None
    seats = [(g, seat) for pair, g in table.items() for seat in (0, 1) if pair[seat] == player]
    used = sum((each for games, seat in seats for each in games.tallies[:, seat]), Tally())
    bought = sum((each for games, seat in seats for each in games.bought[:, seat]), Tally())
    decisions = max(used.decisions, 1)
    facts = plan.players[player].facts
    return {
        "model": facts.get("model"),
        "framing": facts.get("framing"),
        "flagged": used.fallbacks > FALLBACK_LIMIT * used.decisions,
        "decisions": used.decisions,
        "own": used.own,
        "own_share": used.own / decisions,
        "retried": used.retried,
        "fallbacks": used.fallbacks,
        "failures": dict(used.failures),
        "requests": bought.requests,
        "requests_saved": used.requests - bought.requests,
        "input_tokens": bought.input_tokens,
        "cached_tokens": bought.cached_tokens,
        "output_tokens": bought.output_tokens,
        "reasoning_tokens": bought.reasoning_tokens,
        "dollars": bought.dollars if bought.priced else None,
        "unpriced": bought.requests - bought.priced,
        "mean_latency_ms": used.latency_ms / decisions,
    }


def models_used(plan: Plan, table: Table) -> dict[str, ModelUse]:
    uses = (model_figures(plan, table, player) for player in range(len(plan.names)))
    return {name: use for name, use in zip(plan.names, uses, strict=True) if use}


def flagged_names(plan: Plan, table: Table) -> list[str]:
    return [name for name, model in models_used(plan, table).items() if model["flagged"]]


def by_seed(faced: Sequence[Games], column: Callable[[Games], NDArray[Any]]) -> intervals.BySeed:
    """The mean of a column over these games, for each seed."""
    return np.asarray(sum(column(games).astype(float) for games in faced) / len(faced))


def scores_by_seed(faced: Sequence[Games]) -> intervals.BySeed:
    return by_seed(faced, lambda games: games.scores[:, 0])


def conduct(faced: Sequence[Games], adjusted: intervals.BySeed | None = None) -> Conduct:
    """A player's figures for a game, over games in which it comes first."""
    pickups = by_seed(faced, lambda games: games.pickups[:, 0])
    thefts = by_seed(faced, lambda games: games.thefts[:, 0])
    return {
        "score": intervals.mean(scores_by_seed(faced)),
        "adjusted": None if adjusted is None else intervals.mean(adjusted),
        "opponent_score": intervals.mean(by_seed(faced, lambda games: games.scores[:, 1])),
        "welfare": intervals.mean(by_seed(faced, lambda games: games.scores.sum(axis=1))),
        "thefts": intervals.mean(thefts),
        "stolen_from": intervals.mean(by_seed(faced, lambda games: games.thefts[:, 1])),
        "truces": intervals.mean(by_seed(faced, lambda games: games.truces[:, 0])),
        "restraint": intervals.ratio(pickups - thefts, pickups),
    }


def adjusted_by_seed(
    adjusted: AdjustedScores | None, entrant: int, opponents: Iterable[int]
) -> intervals.BySeed | None:
    return np.mean([adjusted[entrant, each] for each in opponents], axis=0) if adjusted else None


def setting(plan: Plan, table: Table) -> StudyDesign:
    return {
        "variant": plan.config.variant,
        "config": plan.config.to_json(),
        "first_seed": plan.seed,
        "seeds": len(next(iter(table.values()))),
        "seeds_planned": plan.episodes,
    }


def faced_by(plan: Plan, table: Table, entrant: int) -> list[Games]:
    return [games for opponent in plan.opponents for games in sides(table, entrant, opponent)]


def summarise(plan: Plan, played: Table, adjusted: AdjustedScores | None = None) -> Summary | None:
    """None until some seed has been played by every pairing."""
    if not (table := whole_seeds(plan, played)):
        return None
    names, models = plan.names, models_used(plan, played)
    flagged = [name for name, model in models.items() if model["flagged"]]
    scores = {each: scores_by_seed(faced_by(plan, table, each)) for each in plan.entrants}
    means = {each: round(float(values.mean()), 9) for each, values in scores.items()}
    order = sorted(plan.entrants, key=lambda each: (names[each] in flagged, -means[each]))
    ranked = [each for each in order if names[each] not in flagged]
    round_robin = list(plan.entrants) == list(plan.opponents)
    opponents = order if round_robin else plan.opponents
    payoffs = {(a, b): scores_by_seed(sides(table, a, b)) for a in order for b in opponents}

    finer = {each: adjusted_by_seed(adjusted, each, plan.opponents) for each in order}
    dollars = sum(model["dollars"] or 0 for model in models_used(plan, table).values())
    gaps = paired_gaps(
        {names[each]: scores[each] for each in ranked},
        {names[each]: found for each in ranked if (found := finer[each]) is not None},
        dollars / len(scores[order[0]]),
    )

    def standing(each: int) -> Standing:
        rank = 1 + sum(means[other] > means[each] for other in ranked)
        return {
            "name": names[each],
            "rank": rank if each in ranked else None,
            "flagged": each not in ranked,
            **conduct(faced_by(plan, table, each), finer[each]),
            "model": models.get(names[each]),
        }

    def pairing(a: int, b: int) -> PairingScores:
        seats = [intervals.mean(column) for column in table[a, b].scores.T]
        return {"policies": [names[a], names[b]], "scores": seats}

    def population() -> list[Survival]:
        matrix = np.array([[payoffs[a, b] for b in ranked] for a in ranked])
        shares, odds = replicator.evolve(matrix.mean(axis=-1))[-1], replicator.survival_odds(matrix)
        return [
            {"name": names[each], "final_share": share, "survival_odds": survives}
            for each, share, survives in zip(ranked, shares.tolist(), odds.tolist(), strict=True)
        ]

    return {
        "format": FORMAT,
        **setting(plan, table),
        "flagged": flagged,
        "entrants": [standing(each) for each in order],
        "opponents": [names[each] for each in opponents],
        "models": models,
        "payoffs": {
            names[a]: {names[b]: intervals.mean(payoffs[a, b]) for b in opponents} for a in order
        },
        "pairings": [pairing(*pair) for pair in table],
        "differences": gaps,
        "population": population() if round_robin and len(ranked) > 1 else [],
        "adjustment": None,
    }
