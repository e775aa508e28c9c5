"""Running jobs that wait, such as requests, on threads that can be abandoned.

The threads are daemons. An executor's are joined at exit, so one stalled request would hang Ctrl-C.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

Result = TypeVar("Result")

# One for each `scope` that this thread works within; set once that block has been left.
_scopes: ContextVar[tuple[threading.Event, ...]] = ContextVar("scopes", default=())


@contextmanager
def scope() -> Iterator[None]:
    """Mark the threads started in this block as unwanted once it is left, as by Ctrl-C.

    A job finds that out by calling `check_wanted`.
    """
    left = threading.Event()
    token = _scopes.set((*_scopes.get(), left))
    try:
        yield
    finally:
        left.set()
        _scopes.reset(token)


def check_wanted() -> None:
    """Raise CancelledError if the `scope` in which this thread was started has been left."""
    if any(left.is_set() for left in _scopes.get()):
        raise CancelledError


def start(job: Callable[[], Result]) -> Future[Result]:
    """Run `job` in the caller's context, on a thread that the caller is free to abandon."""
    future: Future[Result] = Future()

    def run() -> None:
        """Run the job, and put its result or its error in the future."""
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    return future


def for_each(job: Callable[[int], Result], count: int, threads: int) -> list[Result]:
    """Return `job(0)` to `job(count - 1)`, running up to `threads` of them at a time.

    After an error or Ctrl-C, no further job begins.
    """
    if min(count, threads) == 1:
        return [job(index) for index in range(count)]
    waiting = deque(range(count))
    results: dict[int, Result] = {}

    def work() -> None:
        """Run waiting jobs, one after another, until none is left."""
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = job(index)

    try:
        with scope():
            for worker in as_completed([start(work) for _ in range(min(count, threads))]):
                worker.result()
    finally:
        waiting.clear()
    return [results[index] for index in range(count)]
