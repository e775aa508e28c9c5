"""A tournament from start to report."""

import json
import os
from typing import Unpack

from coins_agents.llm.spending.budget import Budget
from coins_benchmarks.analysis.adjustment import adjust_study
from coins_benchmarks.analysis.figures import Summary
from coins_benchmarks.analysis.summary import summarise, whole_seeds
from coins_benchmarks.reports.pages import tournament_page
from coins_benchmarks.study.entrants import Policies
from coins_benchmarks.study.settings import StudySettings, read_study_file
from coins_benchmarks.workflows.studies import run_study
from coins_env import Config, ConfigFields
from coins_env.baselines import BASELINES
from coins_env.support.files import AnyPath, write_text

BUILT_IN_FIELD = (*BASELINES, "random", "champion", "diplomat")


def run_tournament(
    policies: Policies | AnyPath = BUILT_IN_FIELD,
    *,
    out: AnyPath,
    episodes: int | None = None,
    seed: int | None = None,
    against: Policies = (),
    adjusted: bool | None = None,
    max_requests: int | None = None,
    max_cost: float | None = None,
    repair_outages: bool = False,
    ray: str | None = None,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Summary | None:
    """Play whatever `out` still lacks, write its CSV, summary and report, and return the summary.

    `policies` is a list, a dict that names them, or the path of a TOML file, whose settings give
    way to those passed here. They meet each other, or only those that they are to play `against`,
    on `episodes` seeds from `seed` on: by default 1,000 from 0, or 10 if one asks a model.

    `adjusted` says whether to give scores with the luck taken out as well. By default that is done
    if an entrant asks a model.

    `max_requests` and `max_cost`, in dollars, are never passed in this call. The summary is then of
    the seeds that every pairing has played, or None if there is none. A service that stays down
    raises CoinsError. Either way every reply is kept, and the same call goes on from there.

    `repair_outages` buys again the moves that version 0.1.0 left to a script when a service failed.
    `ray` is the address of a Ray cluster, which plays the games that need no model.
    """
    if isinstance(policies, str | os.PathLike):
        settings = read_study_file(policies, {})
    else:
        settings = StudySettings(policies)
    given = StudySettings(None, against or None, episodes, seed, adjusted, variant, config, fields)
    budget = Budget(max_requests, max_cost)
    return hold_tournament(settings.overridden_by(given), out, budget, repair_outages, ray)


def hold_tournament(
    settings: StudySettings, out: AnyPath, budget: Budget, repair_outages: bool, ray: str | None
) -> Summary | None:
    """Do the work of `run_tournament`, from settings that have been merged."""
    with run_study(settings.to_plan(), out, budget, repair_outages, ray) as run:
        table = whole_seeds(run.plan, run.played)
        adjusted = adjust_study(run.plan, table, settings.adjusted)
        summary = summarise(run.plan, run.played, adjusted.scores)
        if summary is None:
            return None
        summary["adjustment"] = adjusted.figures
        summary["provenance"] = run.provenance()
        if run.replaces_results:
            write_text(run.folder.path / "summary.json", json.dumps(summary, indent=2) + "\n")
            page = tournament_page(
                summary, run.plan, table, run.folder, adjusted.reviews, run.origins
            )
            write_text(run.folder.path / "report.html", page)
    return summary
