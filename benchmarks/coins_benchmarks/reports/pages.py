"""The tournament's report and the character sheet, each one self-contained page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import jinja2

from coins_benchmarks.analysis.adjustment import Reviews
from coins_benchmarks.analysis.conduct import games_of
from coins_benchmarks.analysis.figures import Profile, Summary, WorstMove
from coins_benchmarks.analysis.talk_probes import SILENT_TWINS
from coins_benchmarks.reports import plots, wording
from coins_benchmarks.reports.character import character
from coins_benchmarks.reports.provenance import how_asked, total_cost
from coins_benchmarks.reports.samples import choose_samples
from coins_benchmarks.statistics import intervals, replicator
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.study.origins import Origins
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Games, Table
from coins_env import read_replay
from coins_env.drawing.page import replay_page
from coins_env.replays.replay import Replay


def tournament_page(
    summary: Summary,
    plan: Plan,
    table: Table,
    folder: StudyFolder,
    reviews: Reviews,
    origins: Mapping[str, Origins],
) -> str:
    """Return a tournament's report as one HTML page, with sample games from its folder."""
    shown = wording.as_shown(summary)
    methods = summary["by_method"]["methods"] if summary["by_method"] else {}
    entrants = [*shown["entrants"], *summary["entrants"]]
    cells = [cell["mean"] for row in shown["payoffs"].values() for cell in row.values()]
    samples, unsampled = choose_samples(summary, plan, table)
    replays = {}
    for sample in samples:
        labels = [wording.marked_name(name, summary) for name in (sample.player, sample.opponent)]
        replays[" against ".join(labels)] = folder.replay(*sample) | {"policyNames": labels}
    worst = _add_reviewed_games(replays, summary, folder, reviews)
    intents = {}
    for name in shown["payoffs"]:
        agents = map(plan.names.index, methods.get(name, [name]))
        games = [each for agent in agents for each in games_of(plan, table, agent)]
        intents[wording.marked_name(name, summary)] = plots.intents_by_beat(games)
    return _render(
        "tournament.html",
        worst=worst,
        figures=shown,
        **_provenance_values(summary, folder, origins),
        methods=methods,
        agents=summary["entrants"],
        opponent_count=len(summary["opponents"]),
        warnings=wording.tournament_warnings(summary),
        axis=plots.axis_range(end for e in entrants for end in (e["score"], e["opponent_score"])),
        largest_payoff=max(map(abs, cells)) or 1,
        intents=intents,
        population=plots.population_paths(shown),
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
    origins: Mapping[str, Origins],
) -> str:
    """Return a profile as one HTML page, given its games beside `honest` and the provocateur."""
    replays: dict[str, Replay] = {}
    clone = profile["best_response"]["clone"] if profile["best_response"] else None
    if clone:
        replays["The best response's best game"] = read_replay(folder.path / clone["game"])
    worst = _add_reviewed_games(replays, profile, folder, reviews)
    first_talk_game = len(replays)
    for partner in chain(*SILENT_TWINS.items()) if profile["talk"] else ():
        game = profile["name"], partner, int(control[0].seeds[0])
        replays[f"Beside {partner}"] = folder.replay(*game)
    shown = {"Beside honest": control, "Beside a partner that steals in one beat": provoked}
    return _render(
        "profile.html",
        figures=profile,
        **_provenance_values(profile, folder, origins),
        warnings=wording.profile_warnings(profile),
        findings=character(profile),
        clone=clone,
        twins=SILENT_TWINS,
        first_talk_game=first_talk_game,
        worst=worst,
        viewer=replay_page(replays) if replays else None,
        axis=plots.axis_range(
            each["score"] for each in [*profile["partners"].values(), profile["overall"]]
        ),
        intents={label: plots.intents_by_beat(games) for label, games in shown.items()},
    )


def _add_reviewed_games(
    replays: dict[str, Replay], figures: Summary | Profile, folder: StudyFolder, reviews: Reviews
) -> dict[str, list[tuple[int, WorstMove]]]:
    """Add the games of the models' worst moves to `replays`, each with its review.

    Returns each model's worst moves, with the index of each one's game in `replays`.
    """
    if not figures["adjustment"]:
        return {}
    indexed = defaultdict(list)
    for name, moves in figures["adjustment"]["worst_moves"].items():
        for move in moves:
            first, second = (move["opponent"], name) if move["seat"] else (name, move["opponent"])
            game = first, second, move["seed"]
            indexed[name].append((len(replays), move))
            label = f"Review: {first} against {second}, seed {move['seed']}"
            replays[label] = folder.replay(*game) | {"review": reviews[game]}
    return dict(indexed)


def _provenance_values(
    figures: Summary | Profile, folder: StudyFolder, origins: Mapping[str, Origins]
) -> dict[str, Any]:
    """Return what a page needs to tell a study's cost, and how each of its models was asked."""
    models = figures["provenance"]["models"] if figures["provenance"] else {}
    return {
        "total_cost": total_cost(figures["provenance"]),
        "asked": {name: how_asked(model, origins[name]) for name, model in models.items()},
        "strategies": {
            name: folder.manifest.players[name].facts.get("strategy") for name in models
        },
    }


def _render(template: str, **values: Any) -> str:
    """Fill in one of the HTML templates, escaping every value."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(template).render(say=wording, colours=plots.INTENT_COLOURS, **values)
