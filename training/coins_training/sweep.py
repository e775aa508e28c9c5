"""Recipes trained on many seeds, each run in a folder of its own, and what they show together.

A sweep's folder holds an ordinary run for each recipe and seed, such as `aligned-0/`, and these
files:

- `sweep.json` (`coins.sweep.v1`) has `seeds`, `recipes` and `identities`. Once it is finished, it
  also has the keys of a `Comparison`. A second learner is the method `NAME-partner`.
- `curves.png` has the mean learning curves, with their intervals.
- `cross-play.png` has the matrix. `cross-play.csv` has it as `method`, `seed`, `opponent_method`,
  `opponent_seed` and `score`.
- `tournament.toml` enters every agent in a tournament, except those with a network of your own.
"""

import csv
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from coins_env import CoinsError
from coins_env.support.files import locked, read_json, write_text
from coins_env.support.observer import observer
from coins_env.support.text import spreadsheet_text
from coins_training import comparison, run, workers
from coins_training.comparison import CrossPlay, Scores, Stage, TrainedAgent
from coins_training.evaluation import PARTNER, SELF, SELF_SAMPLED
from coins_training.factory import new_trainer
from coins_training.games import game_of
from coins_training.loading import LoadedRecipe, check_unchanged
from coins_training.recipe import Recipe, check_same, make_recipe
from coins_training.user_code import is_code

FORMAT = "coins.sweep.v1"
CROSS_PLAY_PICTURE = "cross-play.png"
CROSS_PLAY_TABLE = "cross-play.csv"
TOURNAMENT = "tournament.toml"
MAX_RUNS = 100  # the cross-play matrix grows with the square of this


@dataclass(frozen=True)
class Sweep:
    """A finished sweep. A method is a recipe's name, or that and `-partner` for a second learner.

    `runs` goes by the names of the runs' folders. `policies` goes by names such as
    `aligned/seed-3`, and so do the policies' own names. `scores` and `curves` go by method, and
    have means and intervals over the training seeds.
    """

    folder: Path
    runs: dict[str, run.Run] = field(repr=False)
    policies: dict[str, Any] = field(repr=False)
    scores: dict[str, Scores] = field(repr=False)
    curves: dict[str, list[Stage]] = field(repr=False)
    cross_play: CrossPlay = field(repr=False)


@dataclass(frozen=True)
class SweepPlan:
    """Every recipe on every seed. A recipe's own `seed` is not used."""

    recipes: Mapping[str, Recipe]  # by name
    seeds: list[int]
    identities: dict[str, str] = field(default_factory=dict)  # of what they name, once begun

    def runs(self) -> dict[str, tuple[str, Recipe]]:
        """Return each run's recipe and that recipe's name, by the name of the run's folder."""
        if not 0 < len(self.recipes) * len(self.seeds) <= MAX_RUNS:
            raise CoinsError(f"A sweep may have up to {MAX_RUNS} runs: recipes times seeds.")
        if len({game_of(recipe) for recipe in self.recipes.values()}) > 1:
            raise CoinsError("The agents of a sweep play each other: give them all the same game.")
        for name, recipe in self.recipes.items():
            if len(recipe.learners) > 1 and f"{name}-partner" in self.recipes:
                raise CoinsError(
                    f"{name}-partner names {name}'s second learner: rename that recipe."
                )
        return {
            f"{name}-{seed}": (name, recipe.changed({"seed": seed}))
            for name, recipe in self.recipes.items()
            for seed in self.seeds
        }


def parse_seeds(text: str) -> list[int]:
    """Return the seeds that the text lists: `0-3,7` is 0, 1, 2, 3 and 7."""
    seeds: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,10})\s*(?:[-–]\s*([0-9]{1,10})\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span:
            raise CoinsError(f"--seeds takes numbers and ranges such as 0-9, not {part[:40]!r}.")
        seeds.update(span[: MAX_RUNS + 1])
    return sorted(seeds)


def read_plan(folder: Path) -> SweepPlan:
    """Return the plan of the sweep in this folder."""
    if not (folder / run.SWEEP).is_file():
        raise CoinsError(f"There is no sweep to resume in {folder}: it has no {run.SWEEP}.")
    stored = read_json(folder / run.SWEEP, "sweep", 2**28)
    try:
        if stored["format"] != FORMAT:
            raise CoinsError(f"It is {stored['format']!r}; this release reads {FORMAT!r}.")
        recipes = {Path(name).name: make_recipe(keys) for name, keys in stored["recipes"].items()}
        seeds = [int(seed) for seed in stored["seeds"]]
        return SweepPlan(recipes, seeds, dict(stored["identities"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CoinsError(f"Cannot use {folder / run.SWEEP}. {error}") from None


def train(
    plan: SweepPlan,
    folder: Path,
    passed: Mapping[str, Any],
    *,
    resume: bool = False,
    processes: int = 1,
    ray: str | None = None,
) -> Sweep:
    """Finish every run, and compare them. `passed` has the objects that came from Python.

    With `resume`, go on with the sweep in the folder if there is one. That may add seeds.
    """
    begun = resume and (folder / run.SWEEP).exists()
    if begun:
        plan = _continued(read_plan(folder), plan, folder)
    runs = plan.runs()
    finished = [label for label in runs if run.read_summary(folder / label)]
    left = {label: runs[label] for label in runs if label not in finished}
    loaded = {
        name: LoadedRecipe.load(recipe, passed) for name, recipe in dict(left.values()).items()
    }
    for each in loaded.values():
        new_trainer(each)  # bad input leaves no folder behind
    identities = {spec: i for each in loaded.values() for spec, i in each.identities.items()}
    check_unchanged({s: i for s, i in plan.identities.items() if s in identities}, identities)
    stored: dict[str, Any] = {
        "format": FORMAT,
        "seeds": plan.seeds,
        "recipes": {name: recipe.all_keys() for name, recipe in plan.recipes.items()},
        "identities": plan.identities | identities,
    }

    def report(job: workers.Job) -> None:
        finished.append(job.folder.name)
        observer().message(f"{len(finished)} of {len(runs)}, {_describe_run(job.folder)}")

    with locked(folder, "training run"), run.writing_in(folder):
        if not begun:
            run.check_free(folder)
        for label, (_, recipe) in runs.items():
            if label in finished or (folder / label / run.RECIPE).exists():
                check_same(run.read_stored_recipe(folder / label), recipe, folder / label)
        if left:
            write_text(folder / run.SWEEP, json.dumps(stored, indent=1) + "\n")
        jobs = [
            workers.Job(replace(loaded[name], recipe=recipe), folder / label)
            for label, (name, recipe) in left.items()
        ]
        workers.finish(jobs, processes, ray, report)
        return _compare({label: name for label, (name, _) in runs.items()}, folder, passed, stored)


def _compare(
    recipe_names: Mapping[str, str], folder: Path, passed: Mapping[str, Any], stored: dict[str, Any]
) -> Sweep:
    """Compare the finished runs, given the name of each one's recipe, and write what that shows."""
    runs = {label: run.read_run(folder / label, passed) for label in recipe_names}
    by_method: dict[str, list[TrainedAgent]] = {}
    for label, each in runs.items():
        for agent in comparison.agents_of(each, recipe_names[label]):
            by_method.setdefault(agent.method, []).append(agent)
    agents = [agent for group in by_method.values() for agent in group]
    found = comparison.compare(agents)
    game = game_of(agents[0].recipe)
    comparison.draw_curves(found["curves"], game.unit, folder / run.CURVES)
    comparison.draw_cross_play(found["cross_play"], game.decimals - 1, folder / CROSS_PLAY_PICTURE)
    write_text(folder / CROSS_PLAY_TABLE, _cross_play_csv(agents, found["cross_play"]))
    if agents[0].recipe.game == "coins":
        write_text(folder / TOURNAMENT, _tournament_file(agents))
    write_text(folder / run.SWEEP, json.dumps(stored | found, indent=1) + "\n")
    policies = {agent.policy.name: agent.policy for agent in agents}
    return Sweep(folder, runs, policies, **found)


def _cross_play_csv(agents: list[TrainedAgent], cross_play: CrossPlay) -> str:
    """Return the cross-play matrix with a row for each ordered pair of agents."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["method", "seed", "opponent_method", "opponent_seed", "score"])
    for agent, scores in zip(agents, cross_play["scores"], strict=True):
        for other, score in zip(agents, scores, strict=True):
            names = (
                spreadsheet_text(agent.method),
                agent.seed,
                spreadsheet_text(other.method),
                other.seed,
            )
            writer.writerow([*names, round(score, 4)])
    return text.getvalue()


def _tournament_file(agents: list[TrainedAgent]) -> str:
    """Return a tournament's TOML file, with an entrant for each agent that plays without code."""
    entrants = []
    for agent in agents:
        if not is_code(getattr(agent.recipe, "network", "")):
            kind = "sampled" if agent.recipe.sampled else "learned"
            entrants.append({"name": agent.policy.name, "policy": f"{kind}:{agent.file}"})
    recipe = agents[0].recipe
    tables = "".join(f"\n[[entrant]]\n{tomli_w.dumps(entrant)}" for entrant in entrants)
    return tomli_w.dumps({"variant": recipe.variant, "config": recipe.config}) + tables


def _describe_run(folder: Path) -> str:
    """Return a finished run's name and its main scores."""
    summary = run.read_summary(folder)
    assert summary
    results = summary["results"]
    scores = [f"baselines {summary['baseline_mean']:.2f}"]
    scores += [
        f"{n} {results[n]['score']:.2f}" for n in (SELF, SELF_SAMPLED, PARTNER) if n in results
    ]
    return f"{folder.name}: {', '.join(scores)}"


def _continued(kept: SweepPlan, asked: SweepPlan, folder: Path) -> SweepPlan:
    """Return the stored plan with any further seeds, if the recipes are the same."""
    if kept.recipes.keys() != asked.recipes.keys():
        raise CoinsError(
            f"{folder} holds another sweep, of {', '.join(kept.recipes)}. "
            "Give only --out and --resume to continue it."
        )
    for name, recipe in kept.recipes.items():
        check_same(recipe, asked.recipes[name], folder)
    return SweepPlan(kept.recipes, sorted({*kept.seeds, *asked.seeds}), kept.identities)
