"""A tournament from start to report."""

import json
import os
from contextlib import suppress
from typing import Any, Unpack

from coins_agents.llm.spending.budget import Ledger, check_limits, stored_spending
from coins_benchmarks.analysis.adjustment import adjust_study
from coins_benchmarks.analysis.episodes_csv import write_episodes
from coins_benchmarks.analysis.figures import Summary
from coins_benchmarks.analysis.summary import summarise, whole_seeds
from coins_benchmarks.reports.pages import tournament_page
from coins_benchmarks.storage.folder import EPISODES, OUTPUTS, REPLIES, StudyFolder
from coins_benchmarks.storage.opening import claim, keep_earlier_results, write_manifest
from coins_benchmarks.study.entrants import Policies, enrol
from coins_benchmarks.study.estimate import cost_of, receipt
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table
from coins_benchmarks.study.runner import Study
from coins_benchmarks.study.settings import read_tournament
from coins_benchmarks.study.workers import workers_for
from coins_env import CoinsError, Config, ConfigFields
from coins_env.baselines import BASELINES
from coins_env.config import configure
from coins_env.support.errors import check_flag, require_extra
from coins_env.support.files import AnyPath, write_text
from coins_env.support.terminal import error_console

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
        given: dict[str, Any] = {"episodes": episodes, "seed": seed, "against": against or None}
        given |= {"adjusted": adjusted, "variant": variant, "config": config, **fields}
        chosen = read_tournament(policies, {}) | {k: v for k, v in given.items() if v is not None}
        chosen |= {"max_requests": max_requests, "max_cost": max_cost, "ray": ray}
        return run_tournament(out=out, repair_outages=repair_outages, **chosen)
    config = configure(variant=variant, config=config, **fields)
    entrants, opponents = enrol(policies, against)
    plan = Plan.of(entrants, opponents, config, 0 if seed is None else seed, episodes)
    check_limits(max_requests, max_cost)
    if ray:
        require_extra("cluster", "ray")
    adjusted = None if adjusted is None else check_flag("adjusted", adjusted)
    with claim(out, plan, check_flag("repair_outages", repair_outages)) as folder:
        ledger = Ledger(folder.path / REPLIES, max_requests, max_cost)
        plan, played = play_out(plan, folder, ledger, ray)
        judged = adjust_study(plan, table := whole_seeds(plan, played), adjusted)
        if summary := summarise(plan, played, judged.scores):
            summary["adjustment"] = judged.figures
        if summary and not folder.keeps_results:
            write_text(folder.path / "summary.json", json.dumps(summary, indent=2) + "\n")
            page = tournament_page(summary, plan, table, folder, judged.reviews)
            write_text(folder.path / "report.html", page)
    return summary


def play_out(
    plan: Plan, folder: StudyFolder, ledger: Ledger, ray: str | None = None
) -> tuple[Plan, Table]:
    """Play the missing games, and list all finished ones in `episodes.csv` even after an error.

    The plan that it returns knows who asked a model.
    """
    study = Study(plan, folder)
    study.load()
    outdated = False  # if a player fails, the earlier results may be of the code that it replaced
    try:
        with ledger:
            with workers_for(study.plan, ray) as workers:
                outdated = True
                study.play_free_games(workers)
                outdated = False
            study.play_paid_games(ledger)
    except BaseException as error:
        with suppress(OSError):  # a full disk may be what stopped the run
            _write_down(study, ledger, outdated)
        if not isinstance(error, CoinsError | OSError):
            raise
        cause = str(error).rstrip(".")
        kept = f"Finished games are kept in {folder.path}, with every reply: run it again to go on."
        raise CoinsError(f"{cause}. {kept}") from error.__cause__
    return study.plan, _write_down(study, ledger)


def _write_down(study: Study, ledger: Ledger, outdated: bool = False) -> Table:
    folder, table = study.folder, study.results.table(study.plan)
    if ledger.spending.requests:
        error_console.print(receipt(ledger.spending))
        with suppress(CoinsError):
            if (
                total := stored_spending(folder.path / REPLIES)
            ).dollars > ledger.spending.dollars + 1e-9:
                error_console.print(f"All the replies in the folder have cost {cost_of(total)}.")
    in_vain = study.games_left() and not ledger.spending.bought
    if in_vain and not outdated and keep_earlier_results(folder):
        return table
    for stale in OUTPUTS:
        (folder.path / stale).unlink(missing_ok=True)
    write_manifest(folder, study.plan)
    write_episodes(folder.path / EPISODES, study.plan, table)
    return table
