"""Where the replies behind a study's games came from: which model served them, where and when."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coins_agents.llm.accounting import Decision
from coins_agents.llm.spending.store import ReplyStore
from coins_agents.llm.transcript import reply_id_of, with_origin


@dataclass
class Origins:
    """What is known of one player's replies. Each reply counts once, shared or not."""

    served_models: Counter[str] = field(default_factory=Counter)
    servers: set[str] = field(default_factory=set)
    versions: set[str] = field(default_factory=set)  # of this package
    first_reply: str | None = None
    last_reply: str | None = None
    without_system_text: int = 0
    after_timeout: int = 0  # replies that came only when the request was sent again

    def add(self, attempt: Mapping[str, Any]) -> None:
        """Count where and when one reply came from."""
        if "model" in attempt:
            self.served_models[attempt["model"]] += 1
        self.servers.update(filter(None, [attempt.get("server")]))
        self.versions.update(filter(None, [attempt.get("version")]))
        if time := attempt.get("receivedAt"):
            self.first_reply = min(self.first_reply or time, time)
            self.last_reply = max(self.last_reply or time, time)
        self.without_system_text += "systemInUser" in attempt
        self.after_timeout += "timeouts" in attempt


class OriginLog:
    """Collects each player's `Origins` from the decisions of finished games."""

    def __init__(self) -> None:
        self._origins: dict[str, Origins] = defaultdict(Origins)
        self._counted: set[tuple[str, str]] = set()
        self._to_look_up: list[tuple[str, Mapping[str, Any]]] = []  # only the store knows of these

    def add(self, decisions: Iterable[Decision]) -> None:
        """Count the origin of each reply in these decisions that has not been counted yet."""
        for decision in decisions:
            name = decision["policy"]
            for attempt in decision["attempts"]:
                reply_id = reply_id_of(attempt)
                if reply_id is None or (name, reply_id) in self._counted:
                    continue
                self._counted.add((name, reply_id))
                if "replyId" in attempt:
                    self._origins[name].add(attempt)
                else:
                    self._to_look_up.append((name, attempt))

    def by_player(self, replies: Path) -> dict[str, Origins]:
        """Return each player's origins. `replies` is the folder's reply store."""
        with closing(ReplyStore(replies)) as store:
            while self._to_look_up:
                name, attempt = self._to_look_up.pop()
                self._origins[name].add(with_origin(attempt, store))
        return self._origins
