"""The one loop that plays policies, and the two public ways into it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from coins_agents import background
from coins_agents.llm import ModelOptions
from coins_agents.loading import load_policy
from coins_agents.specs import PolicyLike
from coins_env import CoinsError, Config, ConfigFields, Orders, Outcomes, Policy
from coins_env.config import configure
from coins_env.engine.rooms import Rooms
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.seeds import check_seeds

DEADLINE_SHARE = 0.6  # of the time allowed; the rest is for the last beat and the files
MAX_BEATS = 100_000_000  # games times max_beats: about 1 GB of outcomes
BATCH_ROOMS = 4096  # played together; more would outgrow the processor's caches


def play_beats(
    rooms: Rooms, policies: Sequence[Policy], deadline: float = math.inf
) -> Iterator[list[Orders]]:
    """Play every room to its end, or to the first close past `deadline`.

    After each beat it yields both seats' orders, for the rooms that were still playing.
    """
    intents = np.zeros((len(rooms), 2), np.uint8)
    waiting = [seat for seat, policy in enumerate(policies) if policy.blocks]
    while len(playing := np.flatnonzero(~rooms.ended)):
        seats = [partial(rooms.consult, policies[seat], seat, playing) for seat in (0, 1)]
        orders = _side_by_side(seats, waiting[-1]) if waiting else [seats[0](), seats[1]()]
        intents[playing, 0], intents[playing, 1] = orders[0].intents, orders[1].intents
        rooms.play_beat(intents)
        if time.monotonic() > deadline:
            rooms.stop("deadline")
        yield orders


def finish(rooms: Rooms, policies: Sequence[Policy], deadline: float = math.inf) -> Outcomes:
    """`play_beats`, for a caller that wants only how the games went."""
    for _ in play_beats(rooms, policies, deadline):
        pass
    return rooms.outcomes()


def play(
    first: PolicyLike,
    second: PolicyLike,
    *,
    seed: int | None = None,
    names: Sequence[str] | None = None,
    timeout: float | None = None,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Replay:
    """Play one game, with `first` in seat 0, and return its replay.

    A policy is anything that `load_policy` takes. With no `seed`, one is drawn. With a `timeout` in
    seconds, the game ends as `deadline` at the first beat close past 60% of it.
    """
    game = Game(_configure(variant, config, fields), seed)
    policies = [load_policy(first), load_policy(second)]
    names = [policy.name for policy in policies] if names is None else names
    if not isinstance(names, list | tuple) or [isinstance(n, str) for n in names] != [True, True]:
        raise CoinsError("names must be two strings, one for each seat.")
    finish(game, policies, deadline_for(timeout))
    return game.replay(names)


def play_many(
    first: PolicyLike,
    second: PolicyLike,
    *,
    seeds: Iterable[int],
    timeout: float | None = None,
    variant: str | None = None,
    config: Config | None = None,
    **fields: Unpack[ConfigFields],
) -> Outcomes:
    """Play a game on each seed, in batches. Each is the game that `play` gives for that seed.

    `timeout` is for all of them together. Games times `max_beats` may be up to 100 million.
    """
    config = _configure(variant, config, fields)
    checked = check_seeds(seeds, MAX_BEATS // max(config.max_beats, 24))
    policies, deadline = [load_policy(first), load_policy(second)], deadline_for(timeout)
    batches = np.split(checked, range(BATCH_ROOMS, len(checked), BATCH_ROOMS))
    return Outcomes.join([finish(Rooms(config, batch), policies, deadline) for batch in batches])


def play_both_seats(
    policy: Policy, opponent: Policy, config: Config, seeds: Sequence[int]
) -> list[Outcomes]:
    """A policy's games from seat 0 and from seat 1, with the policy in the first place in both."""
    first = play_many(policy, opponent, seeds=seeds, config=config)
    second = (
        first if opponent is policy else play_many(opponent, policy, seeds=seeds, config=config)
    )
    return [first, second.swapped()]


def deadline_for(timeout: float | None) -> float:
    """The deadline of a game that has `timeout` seconds from now, on the monotonic clock."""
    if timeout is None:
        return math.inf
    if not isinstance(timeout, int | float | np.integer | np.floating) or not timeout > 0:
        raise CoinsError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    return time.monotonic() + DEADLINE_SHARE * float(timeout)


def _side_by_side(seats: Sequence[Callable[[], Orders]], waiting: int) -> list[Orders]:
    """Ask the seat that waits on another thread, while the other decides on this one."""
    with background.scope():
        answer = background.start(seats[waiting])
        orders = [seats[1 - waiting](), answer.result()]
    return orders if waiting else orders[::-1]


def _configure(variant: str | None, config: Config | None, fields: Any) -> Config:
    if misplaced := [name for name in fields if name in ModelOptions.model_fields]:
        raise CoinsError(f"{misplaced[0]}= belongs to a policy: pass it to load_policy.")
    return configure(variant=variant, config=config, **fields)
