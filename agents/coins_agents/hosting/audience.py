"""What spectators are told: each beat once it has closed, without notes or the seed."""

from collections.abc import Sequence
from typing import Any

from coins_agents.hosting.link import Link, encode
from coins_env.arena import ALIASES
from coins_env.replays.chronicle import Chronicle
from coins_env.replays.replay import Replay


class Audience:
    """It keeps its own copy of the story, so a newcomer never sees a beat that is under way."""

    def __init__(self, chronicle: Chronicle) -> None:
        self.links: set[Link] = set()
        self._config, self._opening = chronicle.config, chronicle.opening
        self._frames: list[dict[str, Any]] = []
        self._events: list[dict[str, Any]] = []
        self._final = ""

    def greet(self, link: Link, policy_names: Sequence[str]) -> None:
        snapshot = {
            "type": "snapshot",
            "names": ALIASES,
            "policyNames": policy_names,
            "variant": self._config.variant,
            "config": self._config.to_json(),
            "frames": self._frames or [self._opening],
            "events": self._events,
        }
        link.send(encode(snapshot if self._frames else snapshot | {"opening": True}))
        if self._final:
            link.send(self._final)

    def tell_beat(self, chronicle: Chronicle, policy_names: Sequence[str]) -> None:
        frames = chronicle.frames[len(self._frames) :]
        events = [
            {key: value for key, value in event.items() if key != "notes"}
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
        for link in self.links:
            link.send(text)
