"""Where a sweep's runs are trained: in this process, in several, or on a Ray cluster."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from coins_agents import cluster
from coins_env import CoinsError, Observer, observing
from coins_env.support.files import replacing
from coins_training import run
from coins_training.loading import LoadedRecipe, check_unchanged
from coins_training.recipe import Recipe
from coins_training.user_code import PASSED, split_spec

TURN_SECONDS = 120  # after which a Ray worker sends a run's files home, finished or not

Files = dict[str, bytes]  # by their paths within a run's folder


class Job(NamedTuple):
    """One run of a sweep."""

    loaded: LoadedRecipe
    folder: Path


def finish(jobs: list[Job], processes: int, ray: str | None, done: Callable[[Job], None]) -> None:
    """Train each run from wherever it has got to. The weights do not depend on where."""
    if ray and jobs:
        _on_ray(jobs, ray, done)
    elif min(processes, len(jobs)) > 1:
        _in_processes(jobs, min(processes, len(jobs)), done)
    else:
        for job in jobs:
            _train(job)
            done(job)


def _train(job: Job, after_checkpoint: Callable[[], None] = lambda: None) -> None:
    """Start or continue one run in this process."""
    run.train(
        job.loaded.recipe,
        job.folder,
        lambda _: job.loaded,
        resume=True,
        after_checkpoint=after_checkpoint,
    )


def _in_processes(jobs: list[Job], count: int, done: Callable[[Job], None]) -> None:
    """Train the runs in this many processes, calling `done` as each finishes."""
    context = multiprocessing.get_context("spawn")  # a fork of a process with torch can hang
    their_end, our_end = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _end_with, (their_end,)) as pool, our_end:
        started = {}
        for job in jobs:
            loaded = job.loaded
            passed = {s: each for s, each in loaded.code.items() if split_spec(s)[0] == PASSED}
            arguments = loaded.recipe, job.folder, cloudpickle.dumps(passed), loaded.identities
            started[pool.submit(_load_and_train, *arguments)] = job
        for future in as_completed(started):
            try:
                future.result()
            except BrokenProcessPool:
                raise CoinsError(
                    "A worker was killed. Continue with --resume. A script that uses workers must "
                    'call train under `if __name__ == "__main__":`.'
                ) from None
            done(started[future])


def _end_with(pipe: Connection) -> None:
    """End this worker when the pipe closes: on an error, on Ctrl-C, or if the sweep is killed."""

    def await_close() -> None:
        pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=await_close, daemon=True).start()


def _load_and_train(
    recipe: Recipe, folder: Path, pickled: bytes, identities: Mapping[str, str]
) -> None:
    """Load what the recipe names in this process, since not all can be pickled, and train.

    `pickled` has the objects that were passed from Python, which cannot be imported.
    """
    passed = pickle.loads(pickled)
    with observing(Observer()):  # the sweep reports for all its runs
        loaded = LoadedRecipe.load(recipe, passed)
        check_unchanged({s: i for s, i in identities.items() if s not in passed}, loaded.identities)
        _train(Job(replace(loaded, identities=dict(identities)), folder))


def _on_ray(jobs: list[Job], address: str, done: Callable[[Job], None]) -> None:
    """Train on a cluster with no shared disk, sending each run's files there and back."""
    with cluster.join(address, [each for job in jobs for each in job.loaded.modules]) as joined:

        def start(job: Job) -> Future[Files]:
            return joined.start(take_turn, job, read_files(job.folder), TURN_SECONDS)

        turns = {start(job): job for job in jobs}
        while turns:
            for future in wait(turns, return_when=FIRST_COMPLETED).done:
                job = turns.pop(future)
                write_files(future.result(), job.folder)
                if run.read_summary(job.folder):
                    done(job)
                else:
                    turns[start(job)] = job


class _TurnOverError(Exception):
    """Stops a run at a checkpoint, so that its files can be sent home."""


def take_turn(job: Job, files: Files, seconds: float) -> Files:
    """Train in a scratch folder, until the run ends or has made a checkpoint after `seconds`.

    Return the files that changed.
    """
    end = time.monotonic() + seconds

    def stop_if_late() -> None:
        if time.monotonic() > end:
            raise _TurnOverError

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, job.folder.name)
        write_files(files, folder)
        with contextlib.suppress(_TurnOverError):
            _train(job._replace(folder=folder), stop_if_late)
        return {name: data for name, data in read_files(folder).items() if files.get(name) != data}


def read_files(folder: Path) -> Files:
    """Return the contents of a run's files, in the order in which a run writes them."""
    paths = [path for name in run.CONTENTS for path in (folder / name, *folder.glob(f"{name}/*"))]
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}


def write_files(files: Files, folder: Path) -> None:
    """Write a run's files into its folder, each atomically."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as draft:
            draft.write_bytes(data)
