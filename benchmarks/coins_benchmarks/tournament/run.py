"""A tournament from start to report."""

import json
import os
from typing import Any

from coins_benchmarks.reports.pages import tournament_page
from coins_benchmarks.statistics.summary import Figures, summarise, whole_seeds
from coins_benchmarks.tournament.cluster import ray_cluster
from coins_benchmarks.tournament.entrants import Policies, enrol
from coins_benchmarks.tournament.episodes_csv import write_episodes
from coins_benchmarks.tournament.folder import Folder, claim, manifest_of
from coins_benchmarks.tournament.games import Table
from coins_benchmarks.tournament.plan import Plan
from coins_benchmarks.tournament.schedule import play_missing, this_machine
from coins_benchmarks.tournament.toml_file import read_tournament
from coins_env import CoinsError
from coins_env.baselines import BASELINES
from coins_env.config import configure
from coins_env.support.files import AnyPath, write_text

BUILT_IN_FIELD = (*BASELINES, "random", "champion", "diplomat")


def run_tournament(
    policies: Policies | AnyPath = BUILT_IN_FIELD,
    *,
    out: AnyPath,
    episodes: int | None = None,
    seed: int | None = None,
    against: Policies = (),
    max_requests: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> Figures | None:
    """Play whatever `out` still lacks, write its CSV, summary and report, and return the summary.

    `policies` is a list, a dict that names them, or the path of a TOML file, whose settings give
    way to those passed here. Takes `variant=` or `config=`, and any config field. Returns None if
    `max_requests` stopped it before any seed was played by every pairing.
    """
    if isinstance(policies, str | os.PathLike):
        given = {"episodes": episodes, "seed": seed, "against": against or None, **settings}
        chosen = read_tournament(policies, {}) | {k: v for k, v in given.items() if v is not None}
        return run_tournament(out=out, max_requests=max_requests, ray=ray, **chosen)
    config, seed = configure(**settings), 0 if seed is None else seed
    plan = Plan.of(enrol(policies), enrol(against), config, seed, episodes, max_requests)
    with claim(out, manifest_of(plan)) as folder:
        table = play_out(plan, folder, ray)
        if summary := summarise(plan, table):
            write_text(folder.path / "summary.json", json.dumps(summary, indent=2) + "\n")
            page = tournament_page(summary, plan, whole_seeds(plan, table), folder)
            write_text(folder.path / "report.html", page)
    return summary


def play_out(plan: Plan, folder: Folder, ray: str | None = None) -> Table:
    """Play the missing games, and list all finished ones in `episodes.csv` even after an error."""
    try:
        with ray_cluster(plan, ray) if ray else this_machine(plan) as workers:
            for stale in ("summary.json", "report.html", "profile.json", "profile.html"):
                (folder.path / stale).unlink(missing_ok=True)
            play_missing(plan, folder, workers)
    except CoinsError as error:
        kept = f"Finished games are kept in {folder.path}."
        raise CoinsError(f"{str(error).rstrip('.')}. {kept}") from error.__cause__
    finally:
        table = folder.table(plan.jobs())
        write_episodes(folder.path / "episodes.csv", plan, table)
    return table
