"""Recipes trained on many seeds, each run in a folder of its own, and what they show together."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coins_env import CoinsError
from coins_env.support.files import locked, read_json, write_text
from coins_env.support.observer import observer
from coins_training import comparison, run, workers
from coins_training.opponents import LoadedOpponents, check_unchanged
from coins_training.recipe import Recipe, check_same, make_recipe
from coins_training.seats import Seats

FORMAT = "coins.sweep.v1"
CROSS_PLAY = "cross-play.png"
MAX_RUNS = 100  # the cross-play matrix grows with the square of this


@dataclass(frozen=True)
class SweepPlan:
    """Every recipe on every seed. A recipe's own `seed` is not used."""

    recipes: Mapping[str, Recipe]  # by name
    seeds: list[int]
    identities: dict[str, str] = field(default_factory=dict)  # of the opponents, once begun

    @property
    def runs(self) -> dict[str, tuple[str, Recipe]]:
        """Each run's recipe and its name, by the name of the run's folder."""
        if not 0 < len(self.recipes) * len(self.seeds) <= MAX_RUNS:
            raise CoinsError(f"A sweep may have up to {MAX_RUNS} runs: recipes times seeds.")
        if len({recipe.game for recipe in self.recipes.values()}) > 1:
            raise CoinsError("The agents of a sweep play each other: give them all the same game.")
        return {
            f"{name}-{seed}": (name, make_recipe(recipe.model_dump() | {"seed": seed}))
            for name, recipe in self.recipes.items()
            for seed in self.seeds
        }


def parse_seeds(text: str) -> list[int]:
    """Return the seeds that the text lists: `0-3,7` is 0, 1, 2, 3 and 7."""
    seeds: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,10})\s*(?:[-–]\s*([0-9]{1,10})\s*)?", part)
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise CoinsError(f"--seeds takes numbers and ranges such as 0-9, not {part[:40]!r}.")
        seeds.update(span[: MAX_RUNS + 1])
    return sorted(seeds)


def read_plan(folder: Path) -> SweepPlan:
    if not (folder / run.SWEEP).is_file():
        raise CoinsError(f"There is no sweep to resume in {folder}: it has no {run.SWEEP}.")
    stored = read_json(folder / run.SWEEP, "sweep", 2**26)
    try:
        if stored["format"] != FORMAT:
            raise CoinsError(f"It is {stored['format']!r}; this release reads {FORMAT!r}.")
        recipes = {Path(name).name: make_recipe(keys) for name, keys in stored["recipes"].items()}
        return SweepPlan(
            recipes, [int(seed) for seed in stored["seeds"]], dict(stored["identities"])
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CoinsError(f"Cannot use {folder / run.SWEEP}. {error}") from None


def train(
    plan: SweepPlan,
    folder: Path,
    *,
    resume: bool = False,
    processes: int = 1,
    ray: str | None = None,
) -> comparison.Comparison:
    """Finish every run, and compare them. Resuming may add seeds."""
    if resume:
        plan = _continued(read_plan(folder), plan, folder)
    runs = plan.runs
    summaries = {label: run.read_summary(folder / label) for label in runs}
    left = {label: runs[label] for label, summary in summaries.items() if not summary}
    loaded = {name: LoadedOpponents.load(recipe) for name, recipe in dict(left.values()).items()}
    identities = {spec: i for each in loaded.values() for spec, i in each.identities.items()}
    check_unchanged({s: i for s, i in plan.identities.items() if s in identities}, identities)
    stored: dict[str, Any] = {
        "format": FORMAT,
        "seeds": plan.seeds,
        "recipes": {name: recipe.model_dump() for name, recipe in plan.recipes.items()},
        "identities": plan.identities | identities,
    }
    for name, opponents in loaded.items():  # what does not fit together leaves no folder behind
        opponents.make_seats(plan.recipes[name], Seats)
    with locked(folder, "training run"), run.writing_in(folder):
        if not resume:
            run.check_free(folder)
        for label, (_, recipe) in runs.items():
            if summaries[label] or (folder / label / run.RECIPE).exists():
                check_same(run.read_stored_recipe(folder / label), recipe, folder / label)
        if left:
            write_text(folder / run.SWEEP, json.dumps(stored, indent=1) + "\n")
        jobs = [workers.Job(r, folder / label, loaded[name]) for label, (name, r) in left.items()]
        finished: dict[str, run.RunSummary] = {}

        def collect(labels: Iterable[str]) -> None:
            for label in labels:
                summary = summaries[label] or run.read_summary(folder / label)
                assert summary
                finished[label] = summary
                mean = summary["baseline_mean"]
                observer().message(
                    f"{label} ({len(finished)} of {len(runs)}): baselines {mean:.2f}"
                )

        collect(label for label in runs if label not in left)
        workers.finish(jobs, processes, ray, lambda job: collect([job.folder.name]))
        found = comparison.compare(runs, finished, folder)
        comparison.draw_curves(found, folder / run.CURVES)
        comparison.draw_cross_play(found["cross_play"], folder / CROSS_PLAY)
        write_text(folder / run.SWEEP, json.dumps(stored | found, indent=1) + "\n")
    return found


def _continued(kept: SweepPlan, asked: SweepPlan, folder: Path) -> SweepPlan:
    if kept.recipes.keys() != asked.recipes.keys():
        raise CoinsError(
            f"{folder} holds another sweep, of {', '.join(kept.recipes)}. "
            "Give only --out and --resume to continue it."
        )
    for name, recipe in kept.recipes.items():
        check_same(recipe, asked.recipes[name], folder)
    return SweepPlan(kept.recipes, sorted({*kept.seeds, *asked.seeds}), kept.identities)
