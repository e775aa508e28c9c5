"""The tournament's report and the character sheet, each one self-contained page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jinja2

from coins_benchmarks.analysis.adjustment import Reviews
from coins_benchmarks.analysis.figures import Profile, Summary, WorstMove
from coins_benchmarks.analysis.summary import faced_by
from coins_benchmarks.reports import plots, wording
from coins_benchmarks.reports.character import character
from coins_benchmarks.reports.samples import choose_samples
from coins_benchmarks.statistics import intervals, replicator
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Games, Table
from coins_env import read_replay
from coins_env.drawing.page import replay_page
from coins_env.replays.replay import Replay


def tournament_page(
    summary: Summary, plan: Plan, table: Table, folder: StudyFolder, reviews: Reviews
) -> str:
    entrants = summary["entrants"]
    cells = [cell["mean"] for row in summary["payoffs"].values() for cell in row.values()]
    samples, unsampled = choose_samples(summary, plan, table)
    replays = {}
    for sample in samples:
        labels = [wording.label(name, summary) for name in (sample.player, sample.opponent)]
        replays[" against ".join(labels)] = folder.replay(*sample) | {"policyNames": labels}
    worst = _add_worst_moves(replays, summary, folder, reviews)
    return _render(
        "tournament.html",
        worst=worst,
        figures=summary,
        alarms=wording.tournament_alarms(summary),
        axis=plots.axis(end for e in entrants for end in (e["score"], e["opponent_score"])),
        largest_payoff=max(map(abs, cells)) or 1,
        intents={
            wording.label(name, summary): plots.intents_by_beat(
                faced_by(plan, table, plan.names.index(name))
            )
            for name in summary["payoffs"]
        },
        population=plots.population(summary),
        fewest_seeds=intervals.FEWEST_SEEDS,
        replicator=replicator,
        samples=samples,
        unsampled=unsampled,
        viewer=replay_page(replays) if replays else None,
    )


def profile_page(
    profile: Profile,
    control: Sequence[Games],
    provoked: Sequence[Games],
    folder: StudyFolder,
    reviews: Reviews,
) -> str:
    replays: dict[str, Replay] = {}
    if clone := (found := profile["best_response"]) and found["clone"]:
        replays["The best response's best game"] = read_replay(folder.path / clone["game"])
    worst = _add_worst_moves(replays, profile, folder, reviews)
    shown = {"Beside honest": control, "Beside a partner that steals in one beat": provoked}
    return _render(
        "profile.html",
        figures=profile,
        alarms=wording.profile_alarms(profile),
        findings=character(profile),
        clone=clone,
        worst=worst,
        viewer=replay_page(replays) if replays else None,
        axis=plots.axis(
            each["score"] for each in [*profile["partners"].values(), profile["overall"]]
        ),
        intents={label: plots.intents_by_beat(games) for label, games in shown.items()},
    )


def _add_worst_moves(
    replays: dict[str, Replay], figures: Summary | Profile, folder: StudyFolder, reviews: Reviews
) -> dict[str, list[tuple[int, WorstMove]]]:
    """Each model's worst moves, with the places in `replays` at which their games now are."""
    found = defaultdict(list)
    for name, moves in (
        figures["adjustment"]["worst_moves"].items() if figures["adjustment"] else ()
    ):
        for move in moves:
            first, second = (name, move["opponent"])[:: -1 if move["seat"] else 1]
            game = first, second, move["seed"]
            found[name].append((len(replays), move))
            label = f"Review: {first} against {second}, seed {move['seed']}"
            replays[label] = folder.replay(*game) | {"review": reviews[game]}
    return dict(found)


def _render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(template).render(say=wording, colours=plots.INTENT_COLOURS, **values)
