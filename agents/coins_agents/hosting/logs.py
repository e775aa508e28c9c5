"""The host's log. The platform publishes it, so it holds no token, prompt, notes or seed."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from coins_env.support.observer import Observer, observing
from coins_env.support.text import printable

log = logging.getLogger("coins_agents.hosting")
log.setLevel(logging.INFO)
client_log = log.getChild("clients")  # for whatever a client can cause again and again

MAX_REPEATS = 50


class _LogObserver(Observer):
    """Writes what the library reports, such as a prompt's fallbacks, to the host's log."""

    def message(self, text: str) -> None:
        log.info("%s", text)

    def warning(self, text: str) -> None:
        log.warning("%s", text)


class _RepeatFilter(logging.Filter):
    """Lets through only the first MAX_REPEATS records from each line of source."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        """Let a line through, unless its place in the code has logged MAX_REPEATS already."""
        origin = record.pathname, record.lineno
        self._counts[origin] += 1
        if self._counts[origin] == MAX_REPEATS:
            record.msg += " No more lines of this kind are logged."
        return self._counts[origin] <= MAX_REPEATS


class _LineFormatter(logging.Formatter):
    """Formats a record as the time and one line without control characters."""

    def format(self, record: logging.LogRecord) -> str:
        return f"{time.strftime('%H:%M:%S')} {printable(record.getMessage())}"


def _drop_details(record: logging.LogRecord) -> bool:
    """Cut another library's record to its first line and its error's type, and let it through.

    Its arguments and traceback may quote a request, whose query holds a token.
    """
    record.msg = str(record.msg).partition("\n")[0]
    record.args = ()
    if record.exc_info and record.exc_info[0]:
        record.msg += f" ({record.exc_info[0].__name__})"
    return True


@contextlib.contextmanager
def public_log(stream: TextIO) -> Iterator[None]:
    """Write the host's log, the observer's reports and other libraries' logs to `stream`."""
    repeats = _RepeatFilter()
    with contextlib.ExitStack() as stack:
        for logger in (log, logging.root):
            handler = logging.StreamHandler(stream)
            handler.setFormatter(_LineFormatter())
            if logger is logging.root:
                handler.filters = [_drop_details, repeats]
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        log.propagate = False  # the root logger is left to other libraries
        stack.callback(setattr, log, "propagate", True)
        client_log.addFilter(repeats)
        stack.callback(client_log.removeFilter, repeats)
        stack.enter_context(observing(_LogObserver()))
        yield
