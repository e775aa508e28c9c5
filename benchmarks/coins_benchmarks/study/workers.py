"""Playing batches of games that need no model, on this machine or on a Ray cluster."""

import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

from coins_agents import cluster
from coins_agents.games import play_beats
from coins_agents.specs import parse_spec
from coins_benchmarks.storage.game_files import OrderTexts, Record
from coins_benchmarks.study.entrants import Entrant
from coins_benchmarks.study.plan import Plan
from coins_env import Config, Orders
from coins_env.engine.rooms import Rooms
from coins_env.seeds import seed_range

LARGEST_BATCH = 2500  # games
SMALLEST_BATCH = 25
_BATCHES_A_SLOT = 4  # so that no worker is left with the last long one


class Workers(NamedTuple):
    """What plays batches of games: this process, or a cluster."""

    start: Callable[[tuple[Entrant, Entrant], Config, range], Future[Record]]
    slots: int  # how many batches to keep going at once

    def batch_size(self, games: int) -> int:
        """Return how many games a batch should have, if that many are to be played in all."""
        share = games if self.slots == 1 else games // (_BATCHES_A_SLOT * self.slots)
        return min(max(share, SMALLEST_BATCH), LARGEST_BATCH)


def play_batch(seated: tuple[Entrant, Entrant], config: Config, seeds: range) -> Record:
    """Play a pairing's games. Raises ModelForbidden, with nothing sent, if one asks a model."""
    rooms = Rooms(config, seed_range(seeds.start, len(seeds)))
    texts: list[list[OrderTexts]] = [[] for _ in seeds] if config.talk else []
    playing = np.arange(len(seeds))
    policies = [each.without_requests() for each in seated]
    for beat, orders in enumerate(play_beats(rooms, policies), 1):
        if config.talk:
            for row, each in _texts_of(orders, beat):
                texts[playing[row]].append(each)
            playing = np.flatnonzero(~rooms.ended)
    sources = [each[0].source for each in orders]
    return Record(seeds.start, rooms.outcomes().intents, sources, texts=texts)


def _texts_of(by_seat: Sequence[Orders], beat: int) -> Iterator[tuple[int, OrderTexts]]:
    """Yield the row and the texts of each order of one beat that has a say or notes."""
    for seat, orders in enumerate(by_seat):
        for row, order in enumerate(orders.details):
            if order.say or order.notes:
                texts = OrderTexts(
                    seat=seat, beat=beat, source=order.source, say=order.say, notes=order.notes
                )
                yield row, texts


@contextmanager
def workers_for(plan: Plan, ray: str | None) -> Iterator[Workers]:
    """Give the workers of the Ray cluster at the address `ray`, or else this process."""
    if not ray:
        yield Workers(_play_here, slots=1)
        return
    with cluster.join(ray, _users_modules(plan)) as joined:
        yield Workers(partial(joined.start, play_batch), slots=max(2 * joined.cpus, 2))


def _play_here(seated: tuple[Entrant, Entrant], config: Config, seeds: range) -> Future[Record]:
    """Play a batch at once on this thread, and return its record as a finished future."""
    done: Future[Record] = Future()
    done.set_result(play_batch(seated, config, seeds))
    return done


def _users_modules(plan: Plan) -> Iterator[ModuleType | None]:
    """Yield the modules that workers may lack: those that specs name, and any not installed."""
    for kind, target in (parse_spec(player.spec) for player in plan.players if player.spec):
        if kind == "py":
            yield sys.modules.get(target.partition(":")[0].removesuffix(".py"))
    installed = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and module.__name__ == name:
            file = vars(module).get("__file__") or ""
            if file.endswith(".py") and not file.startswith(installed):
                yield module
