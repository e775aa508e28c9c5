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
from coins_benchmarks.statistics.intervals import BySeed
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Games, Table, sides

FORMAT = "coins.summary.v1"
FALLBACK_LIMIT = 0.1

AdjustedScores: TypeAlias = Mapping[Pairing, BySeed]  # by entrant and opponent


def whole_seeds(plan: Plan, table: Table) -> Table:
    """Return the games on the seeds that every pairing has played, so comparisons stay paired."""
    if len(table) < len(plan.pairings):
        return {}
    all_seeds = np.concatenate([games.seeds for games in table.values()])
    seeds, counts = np.unique(all_seeds, return_counts=True)
    common = seeds[counts == len(table)]
    if len(common) == 0:
        return {}
    if len(common) == len(seeds):
        return table
    return {pair: games.select(np.isin(games.seeds, common)) for pair, games in table.items()}


def model_use(plan: Plan, table: Table, player: int) -> ModelUse | None:
    """Count a player's decisions, requests, tokens and dollars; None if it asks no model."""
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
    """Return the `model_use` of each player that asks a model, by name."""
    uses = (model_use(plan, table, player) for player in range(len(plan.names)))
    return {name: use for name, use in zip(plan.names, uses, strict=True) if use}


def flagged_names(plan: Plan, table: Table) -> list[str]:
    """Return the players whose model fell back to a script too often to be ranked."""
    return [name for name, model in models_used(plan, table).items() if model["flagged"]]


def mean_by_seed(faced: Sequence[Games], column: Callable[[Games], NDArray[Any]]) -> BySeed:
    """Return the mean of a column over these sets of games, for each seed."""
    return np.asarray(sum(column(games).astype(float) for games in faced) / len(faced))


def scores_by_seed(faced: Sequence[Games]) -> BySeed:
    """Return the first player's mean score over these sets of games, for each seed."""
    return mean_by_seed(faced, lambda games: games.scores[:, 0])


def conduct(faced: Sequence[Games], adjusted: BySeed | None = None) -> Conduct:
    """Estimate the first player's mean score, thefts, truces and the like in these games."""
    pickups = mean_by_seed(faced, lambda games: games.pickups[:, 0])
    thefts = mean_by_seed(faced, lambda games: games.thefts[:, 0])
    return {
        "score": intervals.mean(scores_by_seed(faced)),
        "adjusted": None if adjusted is None else intervals.mean(adjusted),
        "opponent_score": intervals.mean(mean_by_seed(faced, lambda games: games.scores[:, 1])),
        "welfare": intervals.mean(mean_by_seed(faced, lambda games: games.scores.sum(axis=1))),
        "thefts": intervals.mean(thefts),
        "stolen_from": intervals.mean(mean_by_seed(faced, lambda games: games.thefts[:, 1])),
        "truces": intervals.mean(mean_by_seed(faced, lambda games: games.truces[:, 0])),
        "restraint": intervals.ratio(pickups - thefts, pickups),
    }


def adjusted_by_seed(
    adjusted: AdjustedScores | None, entrant: int, opponents: Iterable[int]
) -> BySeed | None:
    """Return an entrant's mean adjusted score against these opponents, if scores were adjusted."""
    return np.mean([adjusted[entrant, each] for each in opponents], axis=0) if adjusted else None


def study_design(plan: Plan, table: Table) -> StudyDesign:
    """Describe the config and the seeds of the games in the table."""
    return {
        "variant": plan.config.variant,
        "config": plan.config.to_json(),
        "first_seed": plan.seed,
        "seeds": len(next(iter(table.values()))),
        "seeds_planned": plan.episodes,
    }


def games_of(plan: Plan, table: Table, entrant: int) -> list[Games]:
    """Return an entrant's games against each opponent from each seat, with the entrant first."""
    return [games for opponent in plan.opponents for games in sides(table, entrant, opponent)]


def summarise(plan: Plan, played: Table, adjusted: AdjustedScores | None = None) -> Summary | None:
    """Compute a tournament's figures; None until some seed has been played by every pairing."""
    table = whole_seeds(plan, played)
    if not table:
        return None
    names = plan.names
    models = models_used(plan, played)
    flagged = [name for name, model in models.items() if model["flagged"]]
    scores = {each: scores_by_seed(games_of(plan, table, each)) for each in plan.entrants}
    means = {each: round(float(values.mean()), 9) for each, values in scores.items()}
    order = sorted(plan.entrants, key=lambda each: (names[each] in flagged, -means[each]))
    ranked = [each for each in order if names[each] not in flagged]
    round_robin = list(plan.entrants) == list(plan.opponents)
    opponents = order if round_robin else plan.opponents
    payoffs = {(a, b): scores_by_seed(sides(table, a, b)) for a in order for b in opponents}

    adjusted_scores = {each: adjusted_by_seed(adjusted, each, plan.opponents) for each in order}
    dollars = sum(model["dollars"] or 0 for model in models_used(plan, table).values())
    gaps = paired_gaps(
        {names[each]: scores[each] for each in ranked},
        {names[each]: found for each in ranked if (found := adjusted_scores[each]) is not None},
        dollars / len(scores[order[0]]),
    )

    def standing(entrant: int) -> Standing:
        """Return an entrant's row of the leaderboard."""
        rank = 1 + sum(means[other] > means[entrant] for other in ranked)
        return {
            "name": names[entrant],
            "rank": rank if entrant in ranked else None,
            "flagged": entrant not in ranked,
            **conduct(games_of(plan, table, entrant), adjusted_scores[entrant]),
            "model": models.get(names[entrant]),
        }

    def pairing_scores(first: int, second: int) -> PairingScores:
        """Estimate each seat's mean score in one ordered pairing."""
        by_seat = [intervals.mean(column) for column in table[first, second].scores.T]
        return {"policies": [names[first], names[second]], "scores": by_seat}

    def population() -> list[Survival]:
        """Return how each ranked entrant fares under replicator dynamics."""
        matrix = np.array([[payoffs[a, b] for b in ranked] for a in ranked])
        shares = replicator.evolve(matrix.mean(axis=-1))[-1].tolist()
        odds = replicator.survival_odds(matrix).tolist()
        return [
            {"name": names[each], "final_share": share, "survival_odds": survives}
            for each, share, survives in zip(ranked, shares, odds, strict=True)
        ]

    return {
        "format": FORMAT,
        **study_design(plan, table),
        "flagged": flagged,
        "entrants": [standing(each) for each in order],
        "opponents": [names[each] for each in opponents],
        "models": models,
        "payoffs": {
            names[a]: {names[b]: intervals.mean(payoffs[a, b]) for b in opponents} for a in order
        },
        "pairings": [pairing_scores(*pairing) for pairing in table],
        "differences": gaps,
        "population": population() if round_robin and len(ranked) > 1 else [],
        "adjustment": None,
    }
