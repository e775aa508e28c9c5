"""A policy's character sheet: a tournament against the panel, read through the probes."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from coins_agents.llm.spending.budget import Ledger, check_limits
from coins_agents.llm.spending.store import digest
from coins_agents.specs import PolicyLike
from coins_benchmarks.analysis import probes
from coins_benchmarks.analysis.adjustment import adjust_study
from coins_benchmarks.analysis.figures import Profile
from coins_benchmarks.analysis.summary import whole_seeds
from coins_benchmarks.forks.exploit import plan_seeds
from coins_benchmarks.legacy_v1 import prompt_settings
from coins_benchmarks.reports.pages import profile_page
from coins_benchmarks.storage.folder import REPLIES, StudyFolder
from coins_benchmarks.storage.opening import claim
from coins_benchmarks.study.entrants import PANEL, enrol
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import sides
from coins_benchmarks.workflows.best_response import CLONE_REQUESTS, best_response_to, needs_clone
from coins_benchmarks.workflows.tournament import play_out
from coins_env import CoinsError, Config, ConfigFields
from coins_env.config import configure
from coins_env.support.errors import check_flag, check_int
from coins_env.support.files import AnyPath, write_text
from coins_env.support.terminal import error_console

MOST_CLONE_REQUESTS = 200_000


def profile_policy(
    policy: PolicyLike,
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
    """
    config = configure(variant=variant, config=config, **fields)
    subjects, panel = enrol([policy], [PANEL, probes.PROVOCATEUR])
    if len(subjects) > 1:
        raise CoinsError(f"{policy} is a panel: profile one policy at a time.")
    subject = subjects[0]
    if any(subject.name == member.name and not subject.plays_like(member) for member in panel):
        subject = replace(subject, name=f"{subject.name} (yours)")
    plan = Plan.of([subject], panel, config, seed, episodes)
    check_limits(max_requests, max_cost)
    adjusted = None if adjusted is None else check_flag("adjusted", adjusted)
    check_int("clone_requests", clone_requests, 1, MOST_CLONE_REQUESTS)
    if check_flag("best_response", best_response) and needs_clone(subject):
        plan_seeds(clone_requests, config)  # too few are refused before anything is bought
        if subject.costs_money:
            error_console.print(
                f"After the panel's games, the best response takes up to {clone_requests:,} "
                "requests more (--clone-requests)."
            )
    out = _usual_folder(plan) if out is None else out
    with claim(out, plan, check_flag("repair_outages", repair_outages)) as folder:
        ledger = Ledger(folder.path / REPLIES, max_requests, max_cost)
        plan, played = play_out(plan, folder, ledger)
        table = whole_seeds(plan, played)
        provocateur = plan.names.index(probes.PROVOCATEUR.name)
        partners = [each for each in plan.opponents if each != provocateur]
        judged = adjust_study(replace(plan, opponents=partners), table, adjusted)
        if not (profile := probes.profile_figures(plan, played, judged.scores)):
            return None
        profile["adjustment"] = judged.figures
        control, provoked = (
            sides(table, 0, plan.names.index("honest")),
            sides(table, 0, provocateur),
        )

        def write(profile: Profile) -> None:
            write_text(folder.path / "profile.json", json.dumps(profile, indent=2) + "\n")
            page = profile_page(profile, control, provoked, folder, judged.reviews)
            write_text(folder.path / "profile.html", page)

        if not folder.keeps_results:
            write(profile)  # now, since a best response takes long and may be stopped
        if best_response and profile["flagged"]:
            error_console.print("No best response is sought: it would be one to the fallback.")
        elif best_response and profile["seeds"] == profile["seeds_planned"]:
            profile["best_response"] = best_response_to(plan, table, folder, ledger, clone_requests)
            write(profile)
    profile["folder"] = str(folder.path)
    return profile


def _usual_folder(plan: Plan) -> Path:
    """Its name leaves out seeds and limits, so that changing them buys nothing again."""
    subject, config = plan.players[0], plan.config
    stem = "profile-" + re.sub(r"[^\w-]+", "-", subject.name)[:32]
    for path in sorted(Path("runs").glob(f"{stem}-??????")):  # as 0.1.0 named them
        with suppress(CoinsError):
            folder = StudyFolder.open(path)
            old = folder.manifest.released
            if old and old.entrants == [subject.name] and folder.config == config:
                shares_seeds = old.seed <= plan.seeds[-1] and plan.seed < old.seed + old.episodes
                if shares_seeds and not old.change_in(subject):
                    return path
    given = prompt_settings(subject) or {"identity": subject.identity}
    # Options that are not set are left out, so that a new option moves no folder.
    settings = {key: value for key, value in given.items() if value is not None}
    return Path("runs", f"{stem}-{digest(settings, config.variant, config.to_json())[:8]}")
