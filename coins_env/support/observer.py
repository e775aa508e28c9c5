"""The one way in which library code tells its user anything while it works."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.progress import MofNCompleteColumn, Progress, TextColumn

from coins_env.support.terminal import error_console
from coins_env.support.text import printable


class Observer:
    """Receives the library's messages and progress. This base class ignores them all.

    Subclass it, and pass an instance to `observing`. Its methods may be called from any thread.
    """

    def message(self, text: str) -> None:
        """Receive news of the work, such as what a study is about to buy."""

    def warning(self, text: str) -> None:
        """Receive a problem that did not stop the work, such as a fallback or a damaged file."""

    def progress(self, task: str, done: int, total: int, remark: str) -> None:
        """Receive how far a long task has come. It is called often, and not only on a change."""

    def task_ended(self, task: str) -> None:
        """Receive the end of a task, whether it was finished or stopped."""


class TerminalObserver(Observer):
    """The default observer, which writes to standard error.

    Warnings go through `logging`, so that a program which has set up a log finds them there.
    Progress is a bar in a terminal or a notebook, and elsewhere a line every `line_seconds`.
    """

    def __init__(self, line_seconds: float = 30) -> None:
        self._line_seconds = line_seconds
        self._bars: dict[str, Progress] = {}
        self._last_line_times: dict[str, float] = {}

    def message(self, text: str) -> None:
        """Print the text to standard error, without its control characters."""
        error_console.print("\n".join(map(printable, text.split("\n"))))

    def warning(self, text: str) -> None:
        """Log the text as a warning of the logger `coins_env`."""
        logging.getLogger("coins_env").warning("%s", printable(text))

    def progress(self, task: str, done: int, total: int, remark: str) -> None:
        """Update the task's bar or, outside a terminal, print a line if one is due."""
        if error_console.is_terminal or error_console.is_jupyter:
            bar = self._bars.get(task) or self._start_bar(task)
            bar.update(bar.task_ids[0], completed=done, total=total, remark=remark)
            return
        now = error_console.get_time()
        if now >= self._last_line_times.setdefault(task, now) + self._line_seconds:
            self.message(f"{task}: {done:,} of {total:,}. {remark}".strip())
            self._last_line_times[task] = now

    def task_ended(self, task: str) -> None:
        """Remove the task's bar, if it has one."""
        self._last_line_times.pop(task, None)
        if task in self._bars:
            self._bars.pop(task).stop()

    def _start_bar(self, task: str) -> Progress:
        """Show a new progress bar for a task, and return it."""
        columns = (
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[remark]}", markup=False),
        )
        bar = Progress(*columns, console=error_console, transient=True)
        bar.add_task(task, remark="")
        bar.start()
        self._bars[task] = bar
        return bar


_DEFAULT = TerminalObserver()
_current: ContextVar[Observer] = ContextVar("observer", default=_DEFAULT)


def observer() -> Observer:
    """Return the observer that the calling code should report to."""
    return _current.get()


@contextmanager
def observing(replacement: Observer) -> Iterator[None]:
    """Send what the library reports within this block to `replacement`.

    `with observing(Observer()):` silences it. Other threads of yours are not affected.

    Outside any such block, reports go to standard error, and warnings through the logger
    `coins_env`.
    """
    token = _current.set(replacement)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def tracking(task: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function `report(done, remark="")` that tells the observer of a task's progress."""
    current = observer()

    def report(done: int, remark: str = "") -> None:
        """Tell the observer that `done` of the task's total are finished."""
        current.progress(task, done, total, remark)

    try:
        report(0)
        yield report
    finally:
        current.task_ended(task)
