"""Keeping several jobs going, and showing how far they are."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from typing import TypeVar

from rich.progress import MofNCompleteColumn, Progress, TextColumn

from coins_env.support.terminal import error_console

Job = TypeVar("Job")
Result = TypeVar("Result")

_GLANCE_SECONDS, _LOG_SECONDS = 0.5, 30


def as_they_end(
    jobs: Iterable[Job],
    start: Callable[[Job], Future[Result]],
    may_run: Callable[[list[Job]], bool],
    glance: Callable[[], None],
) -> Iterator[tuple[Job, Result]]:
    """Start jobs in order: one always, and more if they `may_run` together.

    After an error none starts, and those that are running end before it is raised.
    """
    waiting = deque(jobs)
    running: dict[Future[Result], Job] = {}
    errors: list[BaseException] = []
    while running or (waiting and not errors):
        while waiting and not errors and (not running or may_run([*running.values(), waiting[0]])):
            job = waiting.popleft()
            running[start(job)] = job
        for future in wait(running, _GLANCE_SECONDS, FIRST_COMPLETED).done:
            job = running.pop(future)
            if error := future.exception():
                errors.append(error)
            else:
                yield job, future.result()
        glance()
    if errors:
        raise errors[0]


@contextmanager
def progress_bar(total: int, status: Callable[[], tuple[int, str]]) -> Iterator[Callable[[], None]]:
    """Gives a function that shows `status`: the games done, and a remark. A log gets lines."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    remark = TextColumn("{task.fields[remark]}", markup=False)
    live = error_console.is_terminal or error_console.is_jupyter
    due = time.monotonic() + _LOG_SECONDS
    with Progress(*columns, remark, console=error_console, transient=True, disable=not live) as bar:
        task = bar.add_task("Games", total=total, remark="")

        def show() -> None:
            nonlocal due
            done, text = status()
            bar.update(task, completed=done, remark=text)
            if not live and time.monotonic() > due:
                error_console.print(f"{done:,} of {total:,} games. {text}".strip())
                due = time.monotonic() + _LOG_SECONDS

        yield show
