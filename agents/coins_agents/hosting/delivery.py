"""Getting a finished game's two files to their places, or at least onto this disk."""

import asyncio
import secrets
import time
from pathlib import Path

from coins_agents.hosting.connection import encode
from coins_agents.hosting.logs import log
from coins_agents.hosting.places import File, Place
from coins_env import CoinsError
from coins_env.replays.replay import Replay

SECONDS_AFTER_STOP = 4.0  # that each upload may still take once the host is told to stop


class Delivery:
    """A file that has no place, or cannot reach it, is kept in a new folder under runs/."""

    def __init__(self, replay_to: Place | None, results_to: Place | None) -> None:
        # The platform takes the results as the sign that all is done, so they go last.
        self._places = {"replay": replay_to, "results": results_to}
        self._folder = Path("runs", time.strftime(f"hosted-%Y%m%d-%H%M%S-{secrets.token_hex(2)}"))
        paths = [
            place.path.resolve() for place in (replay_to, results_to) if isinstance(place, File)
        ]
        if len(set(paths)) < len(paths):
            raise CoinsError("The replay and the results need a file each.")
        for place in self._places.values():
            if isinstance(place, File):
                place.prepare()

    async def deliver(self, replay: Replay, stop: asyncio.Future[None]) -> bool:
        """Whether both files went where they should."""
        all_well = True
        for what, place in self._places.items():
            text = encode(replay if what == "replay" else replay["results"]) + "\n"
            spare = File(what, self._folder / f"{what}.json")
            if not await _write(place or spare, text, stop):
                all_well = False
                if place:
                    await _write(spare, text, stop)
        return all_well


async def _write(place: Place, text: str, stop: asyncio.Future[None]) -> bool:
    writing = asyncio.create_task(place.write(text))
    await asyncio.wait([writing, stop], return_when=asyncio.FIRST_COMPLETED)
    try:
        await asyncio.wait_for(writing, SECONDS_AFTER_STOP)
    except TimeoutError:
        log.error("Gave up sending the %s to %s: the host is stopping.", place.what, place)
    except (CoinsError, OSError) as error:
        log.error("The %s did not arrive. %s", place.what, error)
    else:
        log.info("Wrote the %s to %s", place.what, place)
        return True
    return False
