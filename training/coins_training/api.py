"""`train`: from what a user asks for to a run or a sweep. The command calls it too."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, overload

import numpy as np
from torch import nn

from coins_env import CoinsError, Config
from coins_env.config import FIELDS
from coins_env.support.errors import check_flag, check_int
from coins_env.support.files import AnyPath
from coins_training import run, sweep
from coins_training.comparison import agents_of
from coins_training.loading import LoadedRecipe
from coins_training.recipe import Recipe, read_recipe
from coins_training.run import Callback, Run
from coins_training.sweep import Sweep, SweepPlan
from coins_training.user_code import spec_for

Recipes: TypeAlias = AnyPath | Sequence[AnyPath] | None

CODE_KEYS = ("algorithm", "network", "reward")


@overload
def train(
    recipe: Recipes = None,
    *,
    out: AnyPath,
    resume: bool = False,
    seeds: Iterable[int] | str,
    workers: int | None = None,
    ray: str | None = None,
    **keys: Any,
) -> Sweep: ...


@overload
def train(
    recipe: Recipes = None,
    *,
    out: AnyPath,
    resume: bool = False,
    callback: Callback | None = None,
    **keys: Any,
) -> Run: ...


def train(
    recipe: Recipes = None,
    *,
    out: AnyPath,
    resume: bool = False,
    callback: Callback | None = None,
    seeds: Iterable[int] | str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **keys: Any,
) -> Run | Sweep:
    """Train by a recipe, given by name or as a file, with any of its `keys` changed.

    A key replaces the recipe's whole value, also where that is a table. `algorithm` may be a
    subclass of `PPO`, `network` a function that makes a module, and `partner` a dict of the keys
    that differ for a second learner. `config` may be a `Config`, `reward` a function, and an
    opponent a `Policy`.

    With `resume`, the same call starts the run in `out` or continues it. Objects that cannot be
    imported must be passed again. After each stage of a single run, `callback` gets a dict with
    `steps` and all that goes to TensorBoard.

    With `seeds`, a recipe or a list of them is trained on each seed, and a `Sweep` is returned. It
    runs in this process, or in that many `workers`, or on the Ray cluster at the address `ray`. A
    script that uses workers needs `if __name__ == "__main__":`.
    """
    folder = Path(out).expanduser()
    resume = check_flag("resume", resume)
    sources = _as_list(recipe)
    passed: dict[str, Any] = {}
    changes = _as_in_a_file(keys, passed)
    if callback is not None and not callable(callback):
        raise CoinsError("callback must be a function of a dict of figures.")
    if is_sweep(folder, sources, resume, seeds, workers, ray):
        if callback:
            raise CoinsError("A callback is for one run. A sweep's runs write to TensorBoard.")
        if "seed" in changes or (workers is not None and ray is not None):
            raise CoinsError(
                "A sweep takes --seeds in place of --seed, and --workers or else --ray."
            )
        processes = 1 if workers is None else check_int("workers", workers, 1, 1024)
        plan = _plan(folder, sources, changes, seeds, resume)
        return sweep.train(plan, folder, passed, resume=resume, processes=processes, ray=ray)
    if sources:
        base = read_recipe(sources[0])
    elif resume and ((folder / run.RECIPE).exists() or not changes):
        base = run.read_stored_recipe(folder)
    else:
        base = read_recipe("default")

    def load(chosen: Recipe) -> LoadedRecipe:
        return LoadedRecipe.load(chosen, passed)

    run.train(base.changed(changes), folder, load, resume=resume, callback=callback)
    return run.read_run(folder, passed)


def load_run(folder: AnyPath, network: Any = None) -> Run:
    """Return the finished run in a folder, without training or writing anything.

    A network of the user's own is imported from where the run's recipe names it. If it cannot be,
    as when it was defined in a notebook, pass the function that makes it as `network`.
    """
    path = Path(folder).expanduser()
    passed = {}
    if network is not None and (path / run.RECIPE).is_file():
        learners = run.read_stored_recipe(path).learners
        passed = {getattr(learner, "network", ""): network for learner in learners}
    return run.read_run(path, passed)


def load_methods(folder: Path) -> dict[str, list[Any]]:
    """Return the trained policies in a folder, by method.

    A sweep has a method for each recipe. One run, or a folder of runs, is a method that is named
    for the folder. Second learners are a method of their own.
    """
    if (folder / run.SWEEP).is_file():
        planned = sweep.read_plan(folder).runs()
        names = {folder / label: name for label, (name, _) in planned.items()}
    else:
        inside = sorted(file.parent for file in folder.glob(f"*/{run.RECIPE}"))
        is_run = (folder / run.RECIPE).exists() or not inside
        names = dict.fromkeys([folder] if is_run else inside, folder.resolve().name)
    methods: dict[str, list[Any]] = {}
    for path, name in names.items():
        for agent in agents_of(run.read_run(path, {}), name):
            methods.setdefault(agent.method, []).append(agent.policy)
    return methods


def is_sweep(
    folder: Path,
    sources: Sequence[AnyPath],
    resume: bool,
    seeds: object,
    workers: int | None,
    ray: str | None,
) -> bool:
    """Return whether these options ask for a sweep, and refuse those that only half do."""
    needs_sweep = len(sources) > 1 or workers is not None or ray is not None
    if seeds is not None or (resume and (needs_sweep or (folder / run.SWEEP).exists())):
        return True
    if needs_sweep:
        raise CoinsError("Several recipes, --workers and --ray are for a sweep: give --seeds.")
    return False


def _plan(
    folder: Path,
    sources: Sequence[str | Path],
    changes: Mapping[str, Any],
    seeds: Iterable[int] | str | None,
    resume: bool,
) -> SweepPlan:
    """Return the sweep that is asked for. What is left out comes from the one being resumed."""
    kept = SweepPlan({"default": read_recipe("default")}, [])
    if resume and (seeds is None or (folder / run.SWEEP).exists() or not (sources or changes)):
        kept = sweep.read_plan(folder)
    named = {Path(str(source).strip()).stem.lower(): read_recipe(source) for source in sources}
    if len(named) < len(sources):
        raise CoinsError("Two of the recipes have the same name: each needs one of its own.")
    recipes = {name: each.changed(changes) for name, each in (named or kept.recipes).items()}
    return SweepPlan(recipes, sorted({*kept.seeds, *_as_seeds(seeds)}))


def _as_seeds(seeds: Iterable[int] | str | None) -> list[int]:
    """Return a sweep's seeds as checked integers."""
    if seeds is None:
        return []
    if isinstance(seeds, str):
        return sweep.parse_seeds(seeds)
    if not isinstance(seeds, Iterable):
        raise CoinsError(f"seeds takes the seeds themselves, as in range(10), not {seeds!r}.")
    return [check_int("A seed", seed, 0, 2**32 - 1) for seed in islice(seeds, sweep.MAX_RUNS + 1)]


def _as_list(recipe: Recipes) -> list[str | Path]:
    """Return the names and the files of the recipes."""
    if recipe is None:
        return []
    several: Sequence[Any] = recipe if isinstance(recipe, list | tuple) else [recipe]
    if not all(isinstance(each, str | PathLike) for each in several):
        raise CoinsError("A recipe is a name or a file. Give its keys as keywords.")
    return [each if isinstance(each, str) else Path(each) for each in several]


def _as_in_a_file(keys: Mapping[str, Any], passed: dict[str, Any]) -> dict[str, Any]:
    """Return recipe keys with only what TOML can hold. Objects go into `passed`, by their specs."""
    changes: dict[str, Any] = {}
    for key, value in keys.items():
        if key == "partner" and isinstance(value, Mapping):
            changes[key] = _as_in_a_file(value, passed)
        elif key == "config" and isinstance(value, Config):
            changes["variant"] = value.variant
            changes[key] = {name: getattr(value, name) for name in FIELDS}
            if value.talk:
                changes["talk"] = True  # which a recipe refuses
        elif key == "network" and isinstance(value, nn.Module):
            raise CoinsError(
                f"network takes a function of `inputs` and `actions` that makes a new module, "
                f"such as the class {type(value).__name__}, and not a module itself."
            )
        elif key == "algorithm" and not isinstance(value, str | type):
            raise CoinsError("algorithm takes a subclass of PPO itself, or a name.")
        else:
            changes[key] = _plain(value, passed if key in (*CODE_KEYS, "opponents") else None)
    return changes


def _plain(value: Any, passed: dict[str, Any] | None) -> Any:
    """Return a value in Python's plain types. With `passed`, a policy or code becomes a spec."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key, passed): _plain(item, passed) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, passed) for item in value]
    if passed is not None and callable(value):
        return spec_for(value, passed)
    return value
