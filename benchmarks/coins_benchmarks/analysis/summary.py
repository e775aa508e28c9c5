"""A tournament's figures, as they go into `summary.json`."""

from collections.abc import Collection, Iterable

import numpy as np

from coins_agents.llm import Tally
from coins_benchmarks.analysis.conduct import AdjustedScores
from coins_benchmarks.analysis.factor_effects import compare_factors
from coins_benchmarks.analysis.figures import (
    MethodRanking,
    ModelUse,
    PairingScores,
    StudyDesign,
    Summary,
)
from coins_benchmarks.analysis.ranking import Groups, rank, self_play
from coins_benchmarks.statistics import intervals
from coins_benchmarks.study.methods import method_of
from coins_benchmarks.study.plan import Pairing, Plan
from coins_benchmarks.study.results import Table

FORMAT = "coins.summary.v1"
FALLBACK_LIMIT = 0.1


def summarise(plan: Plan, played: Table, adjusted: AdjustedScores | None = None) -> Summary | None:
    """Compute a tournament's figures; None until some seed has been played by every pairing."""
    table = whole_seeds(plan, played)
    if not table:
        return None
    models = models_used(plan, played)
    entrants = {plan.players[each].name: [each] for each in plan.entrants}
    opponents = {plan.players[each].name: [each] for each in plan.opponents}
    flagged = [name for name, model in models.items() if model["flagged"]]
    return {
        "format": FORMAT,
        **study_design(plan, table),
        "flagged": flagged,
        "models": models,
        **rank(plan, table, entrants, opponents, models, adjusted),
        "pairings": [_pairing_scores(plan, table, pairing) for pairing in table],
        "by_method": _rank_methods(plan, table, models, adjusted),
        "factors": compare_factors(plan, table, flagged, adjusted),
        "adjustment": None,
        "provenance": None,
    }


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


def study_design(plan: Plan, table: Table) -> StudyDesign:
    """Describe the config and the seeds of the games in the table."""
    return {
        "variant": plan.config.variant,
        "config": plan.config.to_json(),
        "first_seed": plan.seed,
        "seeds": len(next(iter(table.values()))),
        "seeds_planned": plan.episodes,
    }


def models_used(plan: Plan, played: Table) -> dict[str, ModelUse]:
    """Count the decisions, requests, tokens and dollars of each player that asks a model.

    Decisions are those of the games that the figures come from: the seeds that every pairing has
    played, if there are any. What was bought is counted over all the games.
    """
    counted = whole_seeds(plan, played) or played
    return {
        player.name: _model_use(plan, played, counted, index)
        for index, player in enumerate(plan.players)
        if player.costs_money
    }


def flagged_names(plan: Plan, table: Table) -> list[str]:
    """Return the players whose model fell back to a script too often to be ranked."""
    return [name for name, model in models_used(plan, table).items() if model["flagged"]]


def _model_use(plan: Plan, played: Table, counted: Table, player: int) -> ModelUse:
    """Count a player's decisions in the `counted` games, and its purchases in all those played."""
    decided, bought_for_counted = _total_tallies(counted, player)
    used, bought = _total_tallies(played, player)
    decisions = max(decided.decisions, 1)
    facts = plan.players[player].facts
    return {
        "model": facts.get("model"),
        "framing": facts.get("framing"),
        "flagged": decided.fallbacks > FALLBACK_LIMIT * decided.decisions,
        "decisions": decided.decisions,
        "own": decided.own,
        "own_share": decided.own / decisions,
        "retried": decided.retried,
        "fallbacks": decided.fallbacks,
        "failures": dict(decided.failures),
        "requests": bought.requests,
        "requests_saved": used.requests - bought.requests,
        "input_tokens": bought.input_tokens,
        "cached_tokens": bought.cached_tokens,
        "output_tokens": bought.output_tokens,
        "reasoning_tokens": bought.reasoning_tokens,
        "dollars": bought.dollars + bought.lost_dollars if bought.priced else None,
        "unpriced": bought.requests - bought.priced,
        "left_out_requests": bought.requests - bought_for_counted.requests,
        "left_out_dollars": bought.dollars - bought_for_counted.dollars if bought.priced else None,
        "mean_latency_ms": decided.latency_ms / decisions,
    }


def _total_tallies(table: Table, player: int) -> tuple[Tally, Tally]:
    """Add up a player's replies in these games: all that it used, and each shared one only once."""
    seats = [(g, seat) for pair, g in table.items() for seat in (0, 1) if pair[seat] == player]
    used = sum((each for games, seat in seats for each in games.tallies[:, seat]), Tally())
    bought = sum((each for games, seat in seats for each in games.bought[:, seat]), Tally())
    return used, bought


def _pairing_scores(plan: Plan, table: Table, pairing: Pairing) -> PairingScores:
    """Estimate each seat's mean score in one ordered pairing."""
    return {
        "policies": [player.name for player in plan.seated(pairing)],
        "scores": [intervals.mean(column) for column in table[pairing].scores.T],
    }


def _rank_methods(
    plan: Plan, table: Table, models: dict[str, ModelUse], adjusted: AdjustedScores | None
) -> MethodRanking | None:
    """Rank the entrants with each method's agents as one; None if no two share a method."""
    flagged = [name for name, model in models.items() if model["flagged"]]
    entrants = _group_by_method(plan, plan.entrants, flagged)
    opponents = _group_by_method(plan, plan.opponents, flagged)
    methods = {name: agents for name, agents in {**opponents, **entrants}.items() if agents[1:]}
    if not methods:
        return None
    return {
        **rank(plan, table, entrants, opponents, models, adjusted),
        "methods": {name: [plan.names[each] for each in methods[name]] for name in methods},
        "self_play": {
            name: self_play(table, agents)
            for name, agents in methods.items()
            if all((agent, agent) in table for agent in agents)
        },
    }


def _group_by_method(plan: Plan, players: Iterable[int], flagged: Collection[str]) -> Groups:
    """Put each method's agents together as `method/*`, and leave every other player by itself."""
    names = plan.names
    groups: dict[str, list[int]] = {}
    for player in players:
        method = method_of(names[player], plan.players[player].spec)
        alone = method is None or names[player] in flagged or f"{method}/*" in names
        groups.setdefault(names[player] if alone else f"{method}/*", []).append(player)
    return {name if agents[1:] else names[agents[0]]: agents for name, agents in groups.items()}
