"""The replies that have been bought, in one SQLite file (`coins.replies.v1`)."""

import contextlib
import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError
from coins_env.support.files import replacing
from coins_env.support.observer import observer

VERSION = 1
_TABLES = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS system_texts (digest TEXT PRIMARY KEY, text TEXT);
CREATE TABLE IF NOT EXISTS replies (
    key TEXT, entrant TEXT, seat INTEGER, beat INTEGER,
    system TEXT,  -- a digest from system_texts
    user TEXT,
    reply TEXT,  -- a JSON object
    checksum INTEGER  -- the CRC-32 of key and reply
);
CREATE INDEX IF NOT EXISTS replies_by_key ON replies (key);
-- Requests that timed out or were billed, and gave no reply. They move into the reply that follows.
CREATE TABLE IF NOT EXISTS lost_requests (key TEXT, timeouts INTEGER, dollars REAL);
CREATE INDEX IF NOT EXISTS lost_requests_by_key ON lost_requests (key);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_FIND = """
SELECT coalesce(text, ''), user, reply, checksum FROM replies
LEFT JOIN system_texts ON digest = system WHERE key = ? ORDER BY replies.rowid DESC
"""
_SUM_LOST = "SELECT total(timeouts), total(dollars) FROM lost_requests WHERE key = ?"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SMALLEST_ROW = 200  # bytes


class Question(NamedTuple):
    """A prompt and, in a study, what is stored with its reply."""

    prompt: Prompt
    key: str = ""
    entrant: str = ""
    seat: int = 0
    beat: int = 0


def digest(*facts: object) -> str:
    """Return a hash of any JSON values, as 32 hex digits."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def reply_id(key: str, reply: Completion) -> str:
    """Return the id of a reply, which tells it from any other that is bought under its key."""
    facts = [key, reply.latency_ms, reply.input_tokens, reply.output_tokens]
    if reply.received_at:
        facts += [reply.received_at, reply.text]
    return digest(*facts)[:16]


class ReplyStore:
    """The file of replies, for one thread at a time. It is made when something is written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._writing = False

    def find(self, key: str) -> tuple[Prompt, Completion] | None:
        """Return the latest sound reply under `key`, with its prompt."""
        return next(self._find_all(key), None)

    def find_by_id(self, key: str, wanted: str | None) -> tuple[Prompt, Completion] | None:
        """Return the reply with that id, with its prompt. Return None if it is lost or in doubt."""
        found = [each for each in self._find_all(key) if reply_id(key, each[1]) == wanted]
        return found[0] if len({reply.text for _, reply in found}) == 1 else None

    def lost_dollars(self) -> float:
        """Return what was billed for failed requests that no reply has followed yet."""
        if not list(self._read("SELECT 1 FROM sqlite_master WHERE name = 'lost_requests'")):
            return 0.0
        return float(sum(dollars for (dollars,) in self._read("SELECT dollars FROM lost_requests")))

    def replies(self) -> Iterator[Completion]:
        """Yield every sound reply."""
        for key, reply, checksum in self._read("SELECT key, reply, checksum FROM replies"):
            if checksum == _checksum(key, reply):
                yield _parse_completion(reply)

    def open_for_writing(self) -> sqlite3.Connection:
        """Make the file and its tables, so that a full disk shows before anything is bought."""
        with self._naming_errors("save replies in"):
            self._db = self._db or _connect(self.path)
            if not self._writing:
                # With a write-ahead log, a commit waits for no disk and still survives a kill.
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
                self._db.executescript(_TABLES)
                self._writing = True
        return self._db

    def save(self, question: Question, completion: Completion) -> Completion:
        """Add a reply to the file, and return it with the counts of the requests lost before it.

        Any earlier reply under its key stays, for the games that were played with it.
        """
        (system, user), key, entrant, seat, beat = question
        name = digest(system)
        with self._naming_errors("save replies in"), self.open_for_writing() as db:
            timeouts, dollars = db.execute(_SUM_LOST, [key]).fetchone()
            completion = completion._replace(timeouts=int(timeouts), lost_dollars=dollars)
            reply = json.dumps(completion._asdict())
            db.execute("DELETE FROM lost_requests WHERE key = ?", [key])
            db.execute("INSERT OR IGNORE INTO system_texts VALUES (?, ?)", (name, system))
            row = (key, entrant, seat, beat, name, user, reply, _checksum(key, reply))
            db.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        return completion

    def save_lost_request(self, key: str, timed_out: bool, dollars: float) -> None:
        """Add a request that gave no reply, but timed out or was billed."""
        with self._naming_errors("save replies in"), self.open_for_writing() as db:
            db.execute("INSERT INTO lost_requests VALUES (?, ?, ?)", (key, timed_out, dollars))

    def close(self) -> None:
        """Close the database. It is opened again when it is next used."""
        if self._db:
            if self._writing:  # back to one plain file, which opens on a full or read-only disk
                with contextlib.suppress(sqlite3.Error):
                    self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
            self._db.close()
        self._db = None
        self._writing = False

    def repair(self) -> None:
        """If the file is damaged, set it aside and carry over what can still be read of it."""
        if not self.path.exists() or self._is_sound():
            return
        names = (Path(f"{self.path}.damaged{number or ''}") for number in count())
        aside = next(name for name in names if not name.exists())
        with self._naming_errors("repair"), replacing(self.path) as draft:
            kept = _salvage(self.path, draft)
            self.path.rename(aside)
            for ending in ("-wal", "-shm"):
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
        observer().warning(
            f"{self.path} was damaged, and is now {aside.name}. {kept:,} replies were recovered; "
            "any others are lost."
        )

    def _find_all(self, key: str) -> Iterator[tuple[Prompt, Completion]]:
        """Yield each sound reply under `key` with its prompt, the latest first."""
        for system, user, reply, checksum in list(self._read(_FIND, key)):
            if checksum == _checksum(key, reply):
                yield Prompt(system, user), _parse_completion(reply)
            else:
                observer().warning(f"{self.path} holds a damaged reply, which counts as missing.")

    def _is_sound(self) -> bool:
        """Return whether the file passes SQLite's check for damage."""
        with self._naming_errors("read"), contextlib.closing(_connect(self.path)) as db:
            try:
                if db.execute("PRAGMA user_version").fetchone() == (VERSION,):
                    db.execute(_FIND, [""])  # a damaged name of a column passes the check below
                return bool(db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
            except UnicodeDecodeError:
                return False
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF in _DAMAGE:
                    return False
                raise  # a lock or a permission, for instance

    def _read(self, query: str, *values: str) -> Iterator[tuple[Any, ...]]:
        """Yield the rows of a query, or nothing if there is no file yet."""
        with self._naming_errors("read"):
            if not self._db and self.path.exists():
                self._db = _connect(self.path)
            version = self._db.execute("PRAGMA user_version").fetchone()[0] if self._db else 0
            if version > VERSION:
                raise CoinsError(f"{self.path} was written by a newer coins-env: upgrade it.")
            if self._db and version:
                yield from self._db.execute(query, values)

    @contextlib.contextmanager
    def _naming_errors(self, action: str) -> Iterator[None]:
        """Turn the block's errors into a CoinsError that names the file and the `action`."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            hint = " The disk may be full." if "I/O" in str(error) else ""
            raise CoinsError(f"Cannot {action} {self.path}: {error}.{hint}") from None


def _connect(path: Path) -> sqlite3.Connection:
    """Open a database for use from any thread."""
    db = sqlite3.connect(path, check_same_thread=False)
    db.text_factory = lambda data: data.decode(errors="replace")  # the checksum tells of damage
    return db


def _checksum(key: str, reply: str) -> int:
    return zlib.crc32(f"{key}{reply}".encode())


def _parse_completion(reply: str) -> Completion:
    fields = json.loads(reply)
    return Completion(**{name: fields[name] for name in Completion._fields if name in fields})


def _salvage(damaged: Path, fresh: Path) -> int:
    """Copy the readable rows of a damaged store to a fresh one, and return how many replies.

    Rows are looked up one by one, since a scan would end at the first bad page.
    """
    max_rows = damaged.stat().st_size // _SMALLEST_ROW
    with contextlib.closing(_connect(damaged)) as old, contextlib.closing(_connect(fresh)) as new:
        new.executescript(_TABLES)
        with contextlib.suppress(sqlite3.DatabaseError):
            old.execute("PRAGMA writable_schema = ON")  # or a file cut short is refused whole
        for table, width in (("system_texts", 2), ("replies", 8), ("lost_requests", 3)):
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * width)})"
            for number in range(1, max_rows + 1):
                rows = []
                with contextlib.suppress(sqlite3.DatabaseError, UnicodeDecodeError):
                    rows = old.execute(
                        f"SELECT * FROM {table} WHERE rowid = ?", [number]
                    ).fetchall()
                new.executemany(insert, (row for row in rows if len(row) == width))
        new.commit()
        return int(new.execute("SELECT count(*) FROM replies").fetchone()[0])
