"""A policy's character sheet: a tournament against the panel, read through the probes."""

import json
import re
from pathlib import Path
from typing import Any

from coins_agents.games import play_both_seats
from coins_agents.specs import PolicyLike
from coins_benchmarks.profile import probes
from coins_benchmarks.reports.pages import profile_page
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.summary import (
    Figures,
    conduct,
    heading,
    model_figures,
    whole_seeds,
)
from coins_benchmarks.tournament.entrants import PANEL, Entrant, digest, enrol
from coins_benchmarks.tournament.folder import claim, manifest_of
from coins_benchmarks.tournament.games import sides
from coins_benchmarks.tournament.plan import Plan
from coins_benchmarks.tournament.run import play_out
from coins_env import CoinsError, Config
from coins_env.config import configure
from coins_env.support.errors import require_extra
from coins_env.support.files import AnyPath, write_text
from coins_env.support.terminal import error_console

FORMAT = "coins.profile.v1"
BEST_RESPONSE_SEEDS = range(4000)


def profile_policy(
    policy: PolicyLike,
    *,
    out: AnyPath | None = None,
    episodes: int | None = None,
    seed: int = 0,
    best_response: bool = False,
    max_requests: int | None = None,
    **settings: Any,
) -> Figures | None:
    """Write `profile.json` and `profile.html` in `out`, and return the figures.

    `out` is kept and continued as a tournament's folder is. By default it is one under `runs/`
    that is named for the policy and the settings. Returns None if `max_requests` stopped it before
    any seed was complete.
    """
    subjects, panel = enrol([policy]), enrol([PANEL, probes.PROVOCATEUR])
    if len(subjects) > 1:
        raise CoinsError(f"{policy} is a panel: profile one policy at a time.")
    subject = subjects[0]
    if any(subject.name == m.name and subject.policy is not m.policy for m in panel):
        subject = Entrant(subject.policy, f"{subject.name} (yours)")
    if best_response:
        require_extra("train", "torch", "stable_baselines3")
        if subject.waits:
            raise CoinsError("A best response takes millions of beats: too many to ask of a model.")
    plan = Plan.of([subject], panel, configure(**settings), seed, episodes, max_requests)
    manifest = manifest_of(plan)
    if out is None:
        slug = re.sub(r"[^\w-]+", "-", subject.name)[:32]
        out = Path("runs", f"profile-{slug}-{digest(manifest.model_dump_json().encode())[:6]}")
    with claim(out, manifest) as folder:
        played = play_out(plan, folder)
        if not (table := whole_seeds(plan, played)):
            return None
        faced = {plan.names[each]: sides(table, 0, each) for each in plan.opponents}
        provoked, control = faced.pop(probes.PROVOCATEUR.name), faced["honest"]
        model = model_figures(plan, played, 0)
        figures = {
            "format": FORMAT,
            "name": subject.name,
            "panel": PANEL,
            **heading(plan, table),
            "flagged": [subject.name] if model and model["flagged"] else [],
            "model": model,
            "overall": conduct([games for both in faced.values() for games in both]),
            "partners": {name: conduct(both) for name, both in faced.items()},
            "first_strike": probes.first_strike(control),
            "after_one_theft": probes.retaliation(provoked, control, several=False),
            "after_several_thefts": probes.retaliation(provoked, control, several=True),
            "endgame": probes.endgame(control, plan.config),
            "best_response": _best_response(subject, plan.config) if best_response else None,
        }
        write_text(folder.path / "profile.json", json.dumps(figures, indent=2) + "\n")
        write_text(folder.path / "profile.html", profile_page(figures, control, provoked))
    return figures | {"folder": str(folder.path)}


def _best_response(subject: Entrant, config: Config) -> Figures:
    """What a learner trained against this policy alone scores, on seeds it never trained on."""
    from coins_training import best_response

    error_console.print("Training a best response, which takes a minute or more.")
    both = play_both_seats(best_response(subject, config), subject, config, BEST_RESPONSE_SEEDS)
    lower_bound, own = ((both[0].scores + both[1].scores) / 2).T
    return {"lower_bound": intervals.mean(lower_bound), "own_score": intervals.mean(own)}
