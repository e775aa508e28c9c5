"""Playing the jobs that a folder still lacks, within a budget of requests."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.progress import MofNCompleteColumn, Progress

from coins_agents import background
from coins_agents.llm import PromptPolicy, tally
from coins_benchmarks.reports.wording import counted
from coins_benchmarks.tournament.folder import Folder
from coins_benchmarks.tournament.plan import Job, Plan, play_job
from coins_env.support.terminal import error_console


@dataclass(frozen=True)
class Workers:
    """Where jobs are played."""

    start: Callable[[Job], Future[Any]]
    slots: int  # how many jobs without a model to keep going at once


@contextmanager
def this_machine(plan: Plan) -> Iterator[Workers]:
    def start(job: Job) -> Future[Any]:
        work = partial(play_job, *plan.arguments(job))
        if plan.model_seats(job):
            return background.start(work)
        done: Future[Any] = Future()
        done.set_result(work())
        return done

    yield Workers(start, slots=1)


def play_missing(plan: Plan, folder: Folder, workers: Workers) -> None:
    """Play and store each missing job.

    A game with a model starts only if the budget would cover a retry of its every decision, so the
    limit is never passed and no game is cut short. After an error, the games in flight still end
    and are stored before it is raised.
    """
    budget = allowed = math.inf if plan.max_requests is None else plan.max_requests
    waiting = deque(job for job in plan.jobs() if not folder.has(job))
    _announce(plan, waiting)
    prompts = [p.policy for p in plan.players if isinstance(p.policy, PromptPolicy)]
    model_slots = min((prompt.options.max_in_flight for prompt in prompts), default=1)
    running: dict[Future[Any], Job] = {}
    errors: list[BaseException] = []

    def may_start(job: Job) -> bool:
        slots = model_slots if plan.model_seats(job) else workers.slots
        return not errors and len(running) < slots and 2 * plan.requests(job) <= budget

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    quiet = not error_console.is_terminal
    with Progress(*columns, console=error_console, transient=True, disable=quiet) as progress:
        bar = progress.add_task("Games", total=sum(job.games for job in waiting))
        while True:
            while waiting and may_start(job := waiting[0]):
                budget -= 2 * plan.requests(job)
                running[workers.start(waiting.popleft())] = job
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if error := future.exception():
                    errors.append(error)
                    continue
                folder.save(job, future.result())
                progress.advance(bar, job.games)
                if plan.model_seats(job):
                    spent = sum(tally(future.result(), seat).requests for seat in (0, 1))
                    budget += 2 * plan.requests(job) - spent
    if errors:
        raise errors[0]
    if waiting:
        needed = 2 * plan.requests(waiting[0])
        advice = "Run the same command again" if needed <= allowed else "Allow more requests"
        error_console.print(
            f"Stopped with {counted(len(waiting), 'game')} to go: the next could take {needed} "
            f"requests, and {budget} of the {allowed} allowed are left. {advice} to go on."
        )


def _announce(plan: Plan, missing: deque[Job]) -> None:
    total, games = plan.episodes * len(plan.pairings), sum(job.games for job in missing)
    line = f"{counted(games, 'game')} to play"
    if games < total:
        line += f"; {total - games:,} are already in the folder"
    if requests := sum(map(plan.requests, missing)):
        line += f". Expect {requests:,} model requests, or up to {2 * requests:,} with retries"
    error_console.print(line + ".")
