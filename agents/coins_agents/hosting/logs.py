"""The host's log. The platform publishes it, so it holds no token, prompt, notes or seed."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator

from coins_env.support.text import printable

log = logging.getLogger("coins_agents.hosting")
# For whatever a client can cause again and again.
client_log = logging.getLogger("coins_agents.hosting.clients")

MOST_REPEATS = 50


class _PublicLog(logging.StreamHandler):  # type: ignore[type-arg]
    """One line a record on stderr, and only so many of any kind that a client can cause."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: Counter[tuple[str, int]] = Counter()  # by the line of source that logs

    def emit(self, record: logging.LogRecord) -> None:
        ours = record.name.startswith(("coins_agents", "coins_env"))
        # A library's arguments and tracebacks quote requests, whose query holds the token.
        text = record.getMessage() if ours else str(record.msg).partition("\n")[0]
        if record.exc_info and record.exc_info[0]:
            text += f" ({record.exc_info[0].__name__})"
        if record.name == client_log.name or not ours:
            self._seen[kind := (record.pathname, record.lineno)] += 1
            if self._seen[kind] > MOST_REPEATS:
                return
            if self._seen[kind] == MOST_REPEATS:
                text += " No more lines of this kind are logged."
        super().emit(logging.makeLogRecord({"msg": printable(text)}))


@contextlib.contextmanager
def public_log() -> Iterator[None]:
    handler = _PublicLog()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.setLevel(logging.INFO)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
