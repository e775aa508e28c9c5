"""What spectators are sent: each beat once it has closed, without notes or the seed.

A spectator gets these frames. Their `frames` and `events` are the replay's, without the notes.

- `snapshot`, on connecting, has `names`, `policyNames`, `variant`, `config`, and the `frames` and
  `events` so far. Before the first beat it has `"opening": true` and the opening frame.
- `beat`, as each closes, has `policyNames`, and that beat's `frames` and `events`.
- `seats` has `policyNames`, and `joined` for each player. It comes once you have sent `{"type":
  "seats"}`, and then at each change.
- `pong` answers each `{"type": "ping"}`.
- `final` has `policyNames`, `results`, and the `end` event in `events`.
"""

from collections.abc import Sequence
from typing import Any

from coins_agents.hosting.connection import Connection
from coins_agents.hosting.protocol import encode
from coins_env.arena import ALIASES
from coins_env.replays.chronicle import Chronicle
from coins_env.replays.replay import Replay

_PRIVATE = ("notes", "thinking")
_ASKS_FOR_SEATS = encode({"type": "seats"})
_PING = encode({"type": "ping"})
_PONG = encode({"type": "pong"})


class Spectators:
    """The spectators' connections, and the part of the game that they may see.

    It keeps its own copy of the closed beats, so a newcomer never sees one that is under way.
    """

    def __init__(self, chronicle: Chronicle) -> None:
        self.connections: set[Connection] = set()
        self._config = chronicle.config
        self._opening = chronicle.opening
        self._frames: list[dict[str, Any]] = []
        self._events: list[dict[str, Any]] = []
        self._final = ""
        self._last_seats: dict[Connection, str] = {}  # the frame last sent to each who asked

    def send_snapshot(self, connection: Connection, policy_names: Sequence[str]) -> None:
        """Send a new spectator the game so far, and the result if there is one."""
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

    def receive(self, connection: Connection, data: str | bytes) -> None:
        """Subscribe a spectator to `seats` frames, or answer its `ping`; ignore any other frame.

        Neither is sent unasked, because older clients expect a beat after a snapshot. The ping is
        for pages, since a browser hides the WebSocket's own pings from them.
        """
        request = "".join(data[:100].split()) if isinstance(data, str) else None
        if request == _ASKS_FOR_SEATS:
            self._last_seats.setdefault(connection, "")
        elif request == _PING and not connection.is_behind:
            connection.send(_PONG)

    def send_seats(self, policy_names: Sequence[str], joined: Sequence[bool]) -> None:
        """Tell the subscribed spectators which players are connected, if that has changed."""
        seats = encode({"type": "seats", "policyNames": policy_names, "joined": joined})
        for connection, last in list(self._last_seats.items()):
            if connection not in self.connections:
                del self._last_seats[connection]
            elif last != seats and not connection.is_behind:
                connection.send(seats)
                self._last_seats[connection] = seats

    def send_beat(self, chronicle: Chronicle, policy_names: Sequence[str]) -> None:
        """Send every spectator the frames and events of the beat that has just closed."""
        frames = chronicle.frames[len(self._frames) :]
        events = [
            {key: value for key, value in event.items() if key not in _PRIVATE}
            for event in chronicle.events[len(self._events) :]
        ]
        self._frames += frames
        self._events += events
        beat = {"type": "beat", "policyNames": policy_names, "frames": frames, "events": events}
        self._broadcast(encode(beat))

    def send_end(self, replay: Replay) -> None:
        """Send every spectator the results, and keep them for those who come later."""
        ending = {key: replay[key] for key in ("policyNames", "results")}
        self._final = encode({"type": "final", **ending, "events": replay["events"][-1:]})
        self._broadcast(self._final)

    def _broadcast(self, text: str) -> None:
        """Send a frame to every spectator."""
        for connection in self.connections:
            connection.send(text)
