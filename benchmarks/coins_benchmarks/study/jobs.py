"""Keeping several jobs going at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

POLL_SECONDS = 0.5


def run_jobs(
    jobs: Iterable[Job],
    start: Callable[[Job], Future[Result]],
    may_run_together: Callable[[list[Job]], bool],
    on_poll: Callable[[], None],
) -> Iterator[tuple[Job, Result]]:
    """Start jobs in order, and yield each with its result as it ends.

    One job always runs, and more do if they may. After an error none starts, and those that are
    running end before it is raised. `on_poll` is called at least twice a second.
    """
    waiting = deque(jobs)
    running: dict[Future[Result], Job] = {}
    errors: list[BaseException] = []
    while running or waiting:
        while waiting and (not running or may_run_together([*running.values(), waiting[0]])):
            job = waiting.popleft()
            running[start(job)] = job
        for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
            job = running.pop(future)
            if error := future.exception():
                errors.append(error)
                waiting.clear()
            else:
                yield job, future.result()
        on_poll()
    if errors:
        raise errors[0]
