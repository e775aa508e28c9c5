"""A policy's profile: a tournament against the panel, with probes of how it behaves."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from coins_agents.llm.spending.budget import Budget
from coins_agents.llm.spending.store import digest
from coins_agents.specs import PolicyLike
from coins_benchmarks import legacy_v1
from coins_benchmarks.analysis import probes
from coins_benchmarks.analysis.adjustment import AdjustedStudy, adjust_study
from coins_benchmarks.analysis.figures import Profile
from coins_benchmarks.analysis.provenance import provenance
from coins_benchmarks.analysis.summary import whole_seeds
from coins_benchmarks.forks.exploit import plan_seeds
from coins_benchmarks.reports.pages import profile_page
from coins_benchmarks.storage.game_files import config_for_keys
from coins_benchmarks.study.entrants import PANEL, PANELS, Entrant, enrol
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table, sides
from coins_benchmarks.study.settings import StudySettings
from coins_benchmarks.workflows.best_response import CLONE_REQUESTS, best_response_to, needs_clone
from coins_benchmarks.workflows.studies import StudyRun, run_study
from coins_env import CoinsError, Config, ConfigFields
from coins_env.support.errors import check_flag, check_int
from coins_env.support.files import AnyPath, write_text
from coins_env.support.observer import observer

MAX_CLONE_REQUESTS = 200_000


def profile_policy(
    policy: PolicyLike | Entrant,
    *,
    out: AnyPath | None = None,
    episodes: int | None = None,
    seed: int = 0,
    best_response: bool = False,
    clone_requests: int = CLONE_REQUESTS,
    adjusted: bool | None = None,
    max_requests: int | None = None,
    max_cost: float | None = None,
    repair_outages: bool = False,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Profile | None:
    """Play a policy against the panel, write `profile.json` and `profile.html`, and return it.

    `out` is kept, grown and limited as in `run_tournament`. By default it is a folder under `runs/`
    that is named for the policy and the config. `adjusted` is as there too. Returns None if a limit
    stopped it before any seed was complete.

    `best_response` also looks for the best way to play against the policy. A model is cloned for
    that, which takes up to `clone_requests` requests beyond those of the panel's games.

    With `talk=True` it also meets three talkers and their silent twins, to see what words change.
    """
    settings = StudySettings(adjusted=adjusted, variant=variant, config=config, fields=fields)
    plan = _plan_against_panel(policy, settings.to_config(), seed, episodes)
    budget = Budget(max_requests, max_cost)
    check_int("clone_requests", clone_requests, 1, MAX_CLONE_REQUESTS)
    if check_flag("best_response", best_response) and plan.config.talk:
        raise CoinsError("A best response is sought among moves, not words: leave talk off for it.")
    if best_response and needs_clone(plan.players[0]):
        plan_seeds(clone_requests, plan.config)  # too few are refused before anything is bought
        if plan.players[0].costs_money:
            observer().message(
                f"After the panel's games, the best response takes up to {clone_requests:,} "
                "requests more (--clone-requests)."
            )
    with run_study(
        plan, _default_folder(plan) if out is None else out, budget, repair_outages
    ) as run:
        table = whole_seeds(run.plan, run.played)
        panel = [plan.names.index(name) for name in PANELS[PANEL]]
        adjustment = adjust_study(replace(run.plan, opponents=panel), table, settings.adjusted)
        profile = probes.profile_figures(run.plan, run.played, adjustment.scores)
        if profile is None:
            return None
        profile["adjustment"] = adjustment.figures
        profile["provenance"] = run.provenance()
        if run.replaces_results:  # now, since a best response takes long and may be stopped
            _write_profile(profile, run, table, adjustment)
        if best_response and profile["flagged"]:
            observer().message("No best response is sought: it would be one to the fallback.")
        elif best_response and profile["seeds"] == profile["seeds_planned"]:
            profile["best_response"] = best_response_to(run, table, budget, clone_requests)
            profile["provenance"] = provenance(run.plan, run.played, run.origins, run.folder)
            _write_profile(profile, run, table, adjustment)
    profile["folder"] = str(run.folder.path)
    return profile


def _plan_against_panel(
    policy: PolicyLike | Entrant, config: Config, seed: int, episodes: int | None
) -> Plan:
    """Return the plan in which a policy, as player 0, meets the panel and the probes' partners."""
    subjects, panel = enrol([policy], probes.partners_for(config))
    if len(subjects) > 1:
        raise CoinsError(f"{policy} is a panel: profile one policy at a time.")
    subject = subjects[0]
    if any(subject.name == member.name and not subject.plays_like(member) for member in panel):
        subject = replace(subject, name=f"{subject.name} (yours)")
    return Plan.of([subject], panel, config, seed, episodes)


def _write_profile(
    profile: Profile, run: StudyRun, table: Table, adjustment: AdjustedStudy
) -> None:
    """Write `profile.json` and `profile.html`."""
    control = sides(table, 0, run.plan.names.index("honest"))
    provoked = sides(table, 0, run.plan.names.index(probes.PROVOCATEUR))
    write_text(run.folder.path / "profile.json", json.dumps(profile, indent=2) + "\n")
    page = profile_page(profile, control, provoked, run.folder, adjustment.reviews, run.origins)
    write_text(run.folder.path / "profile.html", page)


def _default_folder(plan: Plan) -> Path:
    """Return the folder under `runs/` that is named for the plan's policy and config.

    Seeds and limits are no part of the name, so that changing them buys nothing again.
    """
    subject = plan.players[0]
    stem = Path("runs", "profile-" + re.sub(r"[^\w-]+", "-", subject.name)[:32])
    given = subject.prompt_settings() or {"identity": subject.identity}
    # Options that are not set are left out, so that a new option moves no folder.
    settings = {key: value for key, value in given.items() if value is not None}
    suffix = digest(settings, plan.config.variant, config_for_keys(plan.config))[:8]
    return legacy_v1.find_profile_folder(plan, stem) or Path(f"{stem}-{suffix}")
