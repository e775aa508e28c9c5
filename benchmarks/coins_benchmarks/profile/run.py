"""A policy's character sheet: a tournament against the panel, read through the probes."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from coins_agents.games import play_both_seats
from coins_agents.llm.ledger import NotBought, check_limits
from coins_agents.llm.meter import Metered
from coins_agents.llm.store import digest
from coins_agents.specs import PolicyLike
from coins_benchmarks.profile import probes
from coins_benchmarks.reports.pages import profile_page
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.figures import BestResponse, Profile
from coins_benchmarks.statistics.summary import whole_seeds
from coins_benchmarks.tournament.claim import claim
from coins_benchmarks.tournament.entrants import PANEL, Entrant, enrol
from coins_benchmarks.tournament.folder import Folder
from coins_benchmarks.tournament.games import sides
from coins_benchmarks.tournament.plan import Plan
from coins_benchmarks.tournament.released import prompt_settings
from coins_benchmarks.tournament.run import play_out
from coins_env import CoinsError, Config, ConfigFields
from coins_env.config import configure
from coins_env.support.errors import check_flag, require_extra
from coins_env.support.files import AnyPath, write_text
from coins_env.support.terminal import error_console

BEST_RESPONSE_SEEDS = range(4000)
_TOO_MANY_BEATS = "A best response takes millions of beats: too many to ask of a model."


def profile_policy(
    policy: PolicyLike,
    *,
    out: AnyPath | None = None,
    episodes: int | None = None,
    seed: int = 0,
    best_response: bool = False,
    max_requests: int | None = None,
    max_cost: float | None = None,
    repair_outages: bool = False,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Profile | None:
    """Play a policy against the panel, write `profile.json` and `profile.html`, and return it.

    `out` is kept, grown and limited as in `run_tournament`. By default it is a folder under `runs/`
    that is named for the policy and the config. `best_response` also trains a learner against the
    policy. Returns None if a limit stopped it before any seed was complete.
    """
    config = configure(variant=variant, config=config, **fields)
    subjects, panel = enrol([policy], [PANEL, probes.PROVOCATEUR])
    if len(subjects) > 1:
        raise CoinsError(f"{policy} is a panel: profile one policy at a time.")
    subject = subjects[0]
    if any(subject.name == member.name and not subject.plays_like(member) for member in panel):
        subject = replace(subject, name=f"{subject.name} (yours)")
    if best_response:
        require_extra("train", "torch", "stable_baselines3")
        if subject.waits:
            raise CoinsError(_TOO_MANY_BEATS)
    plan = Plan.of([subject], panel, config, seed, episodes)
    check_limits(max_requests, max_cost)
    out = _usual_folder(plan) if out is None else out
    with claim(out, plan, check_flag("repair_outages", repair_outages)) as folder:
        plan, played = play_out(plan, folder, max_requests, max_cost)
        if not (profile := probes.profile_figures(plan, played)):
            return None
        if best_response:
            profile["best_response"] = _best_response(subject, config)
        table, partners = whole_seeds(plan, played), ("honest", probes.PROVOCATEUR.name)
        control, provoked = (sides(table, 0, plan.names.index(name)) for name in partners)
        write_text(folder.path / "profile.json", json.dumps(profile, indent=2) + "\n")
        write_text(folder.path / "profile.html", profile_page(profile, control, provoked))
    profile["folder"] = str(folder.path)
    return profile


def _usual_folder(plan: Plan) -> Path:
    """Its name leaves out seeds and limits, so that changing them buys nothing again."""
    subject, config = plan.players[0], plan.config
    stem = "profile-" + re.sub(r"[^\w-]+", "-", subject.name)[:32]
    for path in sorted(Path("runs").glob(f"{stem}-??????")):  # as 0.1.0 named them
        with suppress(CoinsError):
            folder = Folder.open(path)
            old = folder.manifest.released
            if old and old.entrants == [subject.name] and folder.config == config:
                shares_seeds = old.seed <= plan.seeds[-1] and plan.seed < old.seed + old.episodes
                if shares_seeds and not old.change_in(subject):
                    return path
    given = prompt_settings(subject) or {"identity": subject.identity}
    # Options that are not set are left out, so that a new option moves no folder.
    settings = {key: value for key, value in given.items() if value is not None}
    return Path("runs", f"{stem}-{digest(settings, config.variant, config.to_json())[:8]}")


def _best_response(subject: Entrant, config: Config) -> BestResponse:
    """What a learner trained against this policy alone scores, on seeds it never trained on."""
    from coins_training import best_response

    error_console.print("Training a best response, which takes a minute or more.")
    unpaid = Metered(subject, subject.name, None)
    try:
        both = play_both_seats(best_response(unpaid, config), unpaid, config, BEST_RESPONSE_SEEDS)
    except NotBought:
        raise CoinsError(_TOO_MANY_BEATS) from None
    lower_bound, own = ((both[0].scores + both[1].scores) / 2).T
    return {"lower_bound": intervals.mean(lower_bound), "own_score": intervals.mean(own)}
