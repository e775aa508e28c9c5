"""Measure the time that games between two prompts take beyond the model's own.

The tests' stand-in server takes 0.5 s a reply, so 16 beats cannot take less than 8 s. It has a
process of its own, as a real one would.
"""

import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

from coins_agents import load_policy, play
from coins_agents.llm import tally
from tests.agents.model_server import ModelServer

REPLY_SECONDS = 0.5
BEATS = 16
AT_ONCE = (1, 32)  # games


def measure(server: ModelServer, route: str, games: int) -> None:
    """Play `games` games at once against the stand-in server, and print how long they took."""
    with ThreadPoolExecutor(games) as pool:
        start = time.perf_counter()
        cpu_start = time.process_time()
        pair = [load_policy(f"llm:{n}", **server.options(route)) for n in ("neighbour", "sheriff")]
        replays = list(
            pool.map(lambda n: play(*pair, seed=n, min_beats=BEATS, max_beats=BEATS), range(games))
        )
        seconds = time.perf_counter() - start
        cpu = time.process_time() - cpu_start
    own = sum(tally(replay, seat).own for replay in replays for seat in (0, 1))
    print(
        f"{route}, {games} at once: {seconds:.2f} s ({cpu:.2f} s of CPU), "
        f"{own} of {2 * BEATS * games} decisions by the model"
    )


if __name__ == "__main__":
    os.environ.pop("AWS_PROFILE", None)
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="stand-in",
        AWS_SECRET_ACCESS_KEY="stand-in",
        OPENAI_API_KEY="",
    )
    stand_in = ModelServer(delay=REPLY_SECONDS)
    multiprocessing.get_context("fork").Process(target=stand_in.serve_forever, daemon=True).start()
    play("reciprocator", "greedy")  # the engine compiles on first use
    for route in ("chat", "converse"):
        for games in AT_ONCE:
            measure(stand_in, route, games)
