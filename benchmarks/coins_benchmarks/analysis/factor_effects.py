"""Comparing a tournament's model entrants along each factor, with the other factors held equal."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from coins_benchmarks.analysis.conduct import (
    AdjustedScores,
    adjusted_by_seed,
    conduct,
    games_of,
    mean_by_seed,
    scores_by_seed,
)
from coins_benchmarks.analysis.factors import MAIN_FACTORS, Level, factor_levels
from coins_benchmarks.analysis.figures import FactorComparison, LevelFigures
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_benchmarks.statistics.intervals import SeedScores
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table

Levels = Mapping[str, Level]  # of one factor, by entrant


def compare_factors(
    plan: Plan, table: Table, flagged: Collection[str], adjusted: AdjustedScores | None
) -> list[FactorComparison]:
    """Compare the levels of each factor that is crossed with the others.

    Flagged entrants are left out. So is a factor that never changes alone.
    """
    factors = {
        factor: levels
        for factor, levels in _all_levels(plan, flagged).items()
        if len(set(levels.values())) > 1
    }
    matched = {factor: _matched_entrants(factor, factors) for factor in factors}
    return [
        _compare_levels(plan, table, factor, by_level, adjusted)
        for factor, by_level in matched.items()
        if by_level
    ]


def _all_levels(plan: Plan, flagged: Collection[str]) -> Mapping[str, Levels]:
    """Return each factor's levels, talk's included, for the models that are not flagged."""
    stored = plan.to_manifest().players
    numbers = {plan.names[each]: each for each in plan.entrants}
    models = {n: stored[n] for n in numbers if stored[n].asks_model and n not in flagged}
    talk = {name: _has_talk(plan, numbers[name]) for name in models}
    return {**factor_levels(models), "talk": talk}


def _has_talk(plan: Plan, entrant: int) -> bool:
    """Return an entrant's own setting of talk, or else the study's."""
    return plan.config_of((entrant, entrant)).talk


def _opponents_that_follow(plan: Plan, by_level: Mapping[str, list[str]]) -> list[int]:
    """Return the opponents against which each of these entrants plays at its own level of talk."""
    entrants = [plan.names.index(name) for names in by_level.values() for name in names]
    return [
        opponent
        for opponent in plan.opponents
        if all(plan.config_of((each, opponent)).talk == _has_talk(plan, each) for each in entrants)
    ]


def _determines(first: Levels, second: Levels) -> bool:
    """Return whether entrants that share a level of the first factor share one of the second."""
    return len({(first[name], second[name]) for name in first}) == len(set(first.values()))


def _matched_entrants(factor: str, factors: Mapping[str, Levels]) -> dict[str, list[str]]:
    """Return the entrants at each level that have a match, in all else, at every other level.

    An option that is fixed for each model counts as a part of that model.
    """
    own = factors[factor]
    parts = [factor]
    if factor == "model":
        options = factors.keys() - {*MAIN_FACTORS, "talk"}
        parts += [option for option in options if _determines(own, factors[option])]
    others = [levels for other, levels in factors.items() if other not in parts]
    cells: dict[tuple[Level, ...], dict[Level, str]] = defaultdict(dict)
    for name, level in own.items():
        cells[tuple(levels[name] for levels in others)].setdefault(level, name)
    by_level = defaultdict(list)
    for cell in cells.values():
        if len(cell) == len(set(own.values())):
            for level, name in cell.items():
                by_level["not set" if level is None else str(level)].append(name)
    return by_level


def _compare_levels(
    plan: Plan,
    table: Table,
    factor: str,
    by_level: Mapping[str, list[str]],
    adjusted: AdjustedScores | None,
) -> FactorComparison:
    """Return each level's figures, as means over its entrants, and the gaps between levels."""
    if factor == "talk":
        plan = replace(plan, opponents=_opponents_that_follow(plan, by_level))
    scores = {}
    thefts = {}
    adjusted_scores = {}
    levels = []
    for level, names in by_level.items():
        entrants = [plan.names.index(name) for name in names]
        games = [each for entrant in entrants for each in games_of(plan, table, entrant)]
        scores[level] = SeedScores(scores_by_seed(games))
        thefts[level] = SeedScores(mean_by_seed(games, lambda each: each.thefts[:, 0]))
        if adjusted:
            each = [adjusted_by_seed(adjusted, entrant, plan.opponents) for entrant in entrants]
            adjusted_scores[level] = intervals.average_opponents(each)
        figures = conduct([games], adjusted_scores.get(level))
        levels.append(LevelFigures(level=level, entrants=names, **figures))
    return {
        "factor": factor,
        "levels": levels,
        "differences": paired_gaps(scores, adjusted_scores or None),
        "theft_differences": paired_gaps(thefts),
    }
