"""Where a sweep's runs are trained: in this process, in several, or on a Ray cluster."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from coins_agents import cluster
from coins_env import CoinsError
from coins_env.support.files import replacing
from coins_training import run
from coins_training.opponents import LoadedOpponents, check_unchanged, user_modules
from coins_training.recipe import Recipe

TURN_SECONDS = 120  # after which a Ray worker sends a run's files home, finished or not

Files = dict[str, bytes]  # by their paths within a run's folder


class Job(NamedTuple):
    recipe: Recipe
    folder: Path
    opponents: LoadedOpponents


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


def _train(job: Job, watch: run.Watcher = lambda *_: None) -> None:
    begun = (job.folder / run.RECIPE).exists()
    run.train(job.recipe, job.folder, resume=begun, watch=watch, opponents=job.opponents)


def _in_processes(jobs: list[Job], count: int, done: Callable[[Job], None]) -> None:
    context = multiprocessing.get_context("spawn")  # a fork of a process with torch can hang
    their_end, our_end = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _end_with, (their_end,)) as pool, our_end:
        started = {
            pool.submit(_load_and_train, job.recipe, job.folder, job.opponents.identities): job
            for job in jobs
        }
        for future in as_completed(started):
            try:
                future.result()
            except BrokenProcessPool:
                raise CoinsError("A worker was killed. Continue with --resume.") from None
            done(started[future])


def _end_with(pipe: Connection) -> None:
    """End this worker when the pipe closes: on an error, on Ctrl-C, or if the sweep is killed."""

    def await_close() -> None:
        pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=await_close, daemon=True).start()


def _load_and_train(recipe: Recipe, folder: Path, identities: Mapping[str, str]) -> None:
    """Load the opponents in this process, since not all can be pickled, and train."""
    opponents = LoadedOpponents.load(recipe)
    check_unchanged(identities, opponents.identities)
    _train(Job(recipe, folder, opponents))


def _on_ray(jobs: list[Job], address: str, done: Callable[[Job], None]) -> None:
    """Train on a cluster with no shared disk, sending each run's files there and back."""
    modules = [module for job in jobs for module in user_modules(job.recipe).values()]
    with cluster.join(address, modules) as joined:

        def start(job: Job) -> Future[Files]:
            return joined.start(_take_turn, job, _files_in(job.folder), TURN_SECONDS)

        turns = {start(job): job for job in jobs}
        while turns:
            for future in wait(turns, return_when=FIRST_COMPLETED).done:
                job = turns.pop(future)
                _write(future.result(), job.folder)
                if run.read_summary(job.folder):
                    done(job)
                else:
                    turns[start(job)] = job


class _TurnOverError(Exception):
    pass


def _take_turn(job: Job, files: Files, seconds: float) -> Files:
    """Train in a scratch folder, until the run ends or has made a checkpoint after `seconds`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, job.folder.name)
        _write(files, folder)
        saved = folder / run.CHECKPOINT
        end = time.time() + seconds

        def watch(*_: object) -> None:
            if saved.exists() and saved.stat().st_mtime > end:
                raise _TurnOverError

        with contextlib.suppress(_TurnOverError):
            _train(job._replace(folder=folder), watch)
        return {name: data for name, data in _files_in(folder).items() if files.get(name) != data}


def _files_in(folder: Path) -> Files:
    paths = [path for name in run.CONTENTS for path in (folder / name, *folder.glob(f"{name}/*"))]
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}


def _write(files: Files, folder: Path) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as draft:
            draft.write_bytes(data)
