"""What spectators are told: each beat once it has closed, without notes or the seed."""

from collections.abc import Sequence
from typing import Any

from coins_agents.hosting.connection import Connection, encode
from coins_env.arena import ALIASES
from coins_env.replays.chronicle import Chronicle
from coins_env.replays.replay import Replay

_PRIVATE = ("notes", "thinking")
_ASKS_FOR_SEATS = encode({"type": "seats"})


class Spectators:
    """It keeps its own copy of the story, so a newcomer never sees a beat that is under way."""

    def __init__(self, chronicle: Chronicle) -> None:
        self.connections: set[Connection] = set()
        self._config, self._opening = chronicle.config, chronicle.opening
        self._frames: list[dict[str, Any]] = []
        self._events: list[dict[str, Any]] = []
        self._final = ""
        self._seats_told: dict[Connection, str] = {}  # the last `seats`, of those who have asked

    def greet(self, connection: Connection, policy_names: Sequence[str]) -> None:
        snapshot = {
            "type": "snapshot",
            "names": ALIASES,
            "policyNames": policy_names,
            "variant": self._config.variant,
            "config": self._config.to_json(),
            "frames": self._frames or [self._opening],
            "events": self._events,
        }
        connection.send(encode(snapshot if self._frames else snapshot | {"opening": True}))
        if self._final:
            connection.send(self._final)

    def hear(self, connection: Connection, data: str | bytes) -> None:
        """`seats` goes only to those who ask, as older clients expect a beat after a snapshot."""
        if isinstance(data, str) and "".join(data[:100].split()) == _ASKS_FOR_SEATS:
            self._seats_told.setdefault(connection, "")

    def tell_seats(self, policy_names: Sequence[str], joined: Sequence[bool]) -> None:
        seats = encode({"type": "seats", "policyNames": policy_names, "joined": joined})
        for connection, told in list(self._seats_told.items()):
            if connection not in self.connections:
                del self._seats_told[connection]
            elif told != seats and not connection.is_behind:
                connection.send(seats)
                self._seats_told[connection] = seats

    def tell_beat(self, chronicle: Chronicle, policy_names: Sequence[str]) -> None:
        frames = chronicle.frames[len(self._frames) :]
        events = [
            {key: value for key, value in event.items() if key not in _PRIVATE}
            for event in chronicle.events[len(self._events) :]
        ]
        self._frames += frames
        self._events += events
        beat = {"type": "beat", "policyNames": policy_names, "frames": frames, "events": events}
        self._tell(encode(beat))

    def tell_end(self, replay: Replay) -> None:
        ending = {key: replay[key] for key in ("policyNames", "results")}
        self._final = encode({"type": "final", **ending, "events": replay["events"][-1:]})
        self._tell(self._final)

    def _tell(self, text: str) -> None:
        for connection in self.connections:
            connection.send(text)
