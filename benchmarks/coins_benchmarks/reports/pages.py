"""The tournament's report and the character sheet, each one self-contained page."""

from collections.abc import Iterable, Sequence
from typing import Any

import jinja2

from coins_benchmarks.reports import wording
from coins_benchmarks.statistics import replicator
from coins_benchmarks.statistics.intervals import Estimate
from coins_benchmarks.statistics.summary import Figures, faced_by
from coins_benchmarks.tournament.folder import Folder
from coins_benchmarks.tournament.games import Games, Table
from coins_benchmarks.tournament.plan import Plan
from coins_env.drawing.page import replay_page
from coins_env.replays.replay import Replay

SAMPLE_GAMES = 8
SAMPLE_TICKS = 20_000  # in all, to keep the page small


def tournament_page(summary: Figures, plan: Plan, table: Table, folder: Folder) -> str:
    from coins_benchmarks.reports import plots  # matplotlib loads slowly

    entrants = {wording.label(each["name"], summary): each for each in summary["entrants"]}
    alive = [each["name"] for each in summary["population"]]
    payoffs = {a: [summary["payoffs"][a][b]["mean"] for b in alive] for a in alive}
    cells = [cell["mean"] for row in summary["payoffs"].values() for cell in row.values()]
    samples = _samples(summary, plan, table, folder)
    return _render(
        "tournament.html",
        figures=summary,
        axis=_axis(each["score"] for each in summary["entrants"]),
        extreme=max(map(abs, cells)) or 1,
        intents={
            label: plots.intents_by_beat(faced_by(plan, table, plan.names.index(each["name"])))
            for label, each in entrants.items()
        },
        give_and_take=plots.give_and_take(entrants),
        population=plots.population(payoffs) if alive else None,
        replicator=replicator,
        viewer=replay_page(samples) if samples else None,
    )


def profile_page(profile: Figures, control: Sequence[Games], provoked: Sequence[Games]) -> str:
    from coins_benchmarks.reports import plots

    partners = [*profile["partners"].values(), profile["overall"]]
    shown = {"Beside honest": control, "Beside a partner that steals in one beat": provoked}
    return _render(
        "profile.html",
        figures=profile,
        axis=_axis(each["score"] for each in partners),
        intents={label: plots.intents_by_beat(games) for label, games in shown.items()},
    )


def _samples(summary: Figures, plan: Plan, table: Table, folder: Folder) -> dict[str, Replay]:
    """For each entrant, its game on the first seed that had the most truces, then thefts."""
    samples: dict[str, Replay] = {}
    ticks = 0
    for entrant in summary["entrants"][:SAMPLE_GAMES]:
        own = plan.names.index(entrant["name"])
        other = max(plan.opponents, key=lambda each: _drama(table[own, each]))
        games, names = table[own, other], (plan.names[own], plan.names[other])
        if (ticks := ticks + games.beats[0] * plan.config.ticks_per_beat) <= SAMPLE_TICKS:
            labels = [wording.label(name, summary) for name in names]
            replay = folder.replay(*names, int(games.seeds[0])) | {"policyNames": labels}
            samples[" against ".join(labels)] = replay
    return samples


def _drama(games: Games) -> tuple[int, int]:
    return int(games.truces[0].sum()), int(games.thefts[0].sum())


def _axis(estimates: Iterable[Estimate]) -> tuple[float, float]:
    """A range that holds zero and every interval."""
    ends = [0.0, *(end for e in estimates for end in (e["mean"], e["low"], e["high"]) if end)]
    return min(ends), max(max(ends), min(ends) + 1e-9)


def _render(template: str, **values: Any) -> str:
    from coins_benchmarks.reports.plots import INTENT_COLOURS

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(template).render(say=wording, colours=INTENT_COLOURS, **values)
