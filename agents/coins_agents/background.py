"""Waiting on several slow things at once.

The threads are daemons. An executor's are joined at exit, so one stalled request would hang Ctrl-C.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from typing import TypeVar

Result = TypeVar("Result")


def start(job: Callable[[], Result]) -> Future[Result]:
    """Run `job` on a thread of its own, which the caller is free to abandon."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def for_each(job: Callable[[int], Result], count: int, threads: int) -> list[Result]:
    """`job(0)` to `job(count - 1)`, `threads` at a time. After an error or Ctrl-C, none begins."""
    if min(count, threads) == 1:
        return [job(index) for index in range(count)]
    waiting = deque(range(count))
    results: dict[int, Result] = {}

    def work() -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = job(index)

    try:
        for worker in as_completed([start(work) for _ in range(min(count, threads))]):
            worker.result()
    finally:
        waiting.clear()
    return [results[index] for index in range(count)]
