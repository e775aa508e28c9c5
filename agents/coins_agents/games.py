"""The one loop that plays policies, and the two public ways into it."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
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
from coins_env.support.arrays import Ints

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
    while not rooms.ended.all():
        playing = np.flatnonzero(~rooms.ended)
        orders = _ask_both_seats(rooms, policies, playing)
        for seat in (0, 1):
            intents[playing, seat] = orders[seat].intents
        rooms.play_beat(intents)
        if time.monotonic() > deadline:
            rooms.stop("deadline")
        yield orders


def finish(rooms: Rooms, policies: Sequence[Policy], deadline: float = math.inf) -> Outcomes:
    """Play every room to its end or to `deadline`, and return how the games went."""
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
    is_pair = isinstance(names, list | tuple) and len(names) == 2
    if not is_pair or not all(isinstance(name, str) for name in names):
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
    policies = [load_policy(first), load_policy(second)]
    deadline = deadline_for(timeout)
    batches = np.split(checked, range(BATCH_ROOMS, len(checked), BATCH_ROOMS))
    return Outcomes.join([finish(Rooms(config, batch), policies, deadline) for batch in batches])


def play_both_seats(
    policy: Policy, opponent: Policy, config: Config, seeds: Sequence[int]
) -> list[Outcomes]:
    """Play `policy` in seat 0 and then in seat 1. Return both outcomes, with it first in each."""
    first = play_many(policy, opponent, seeds=seeds, config=config)
    if opponent is policy:
        return [first, first.swapped()]
    second = play_many(opponent, policy, seeds=seeds, config=config)
    return [first, second.swapped()]


def deadline_for(timeout: float | None) -> float:
    """Return the monotonic time past which a game that has `timeout` seconds should end."""
    if timeout is None:
        return math.inf
    if not isinstance(timeout, int | float | np.integer | np.floating) or not timeout > 0:
        raise CoinsError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    return time.monotonic() + DEADLINE_SHARE * float(timeout)


def _ask_both_seats(rooms: Rooms, policies: Sequence[Policy], playing: Ints) -> list[Orders]:
    """Return both seats' orders for the rooms `playing`.

    A policy that blocks is asked on another thread, while the other decides on this one.
    """
    first, second = (partial(rooms.consult, policies[seat], seat, playing) for seat in (0, 1))
    if policies[1].blocks:
        with background.scope():
            answer = background.start(second)
            return [first(), answer.result()]
    if policies[0].blocks:
        with background.scope():
            answer = background.start(first)
            second_orders = second()
            return [answer.result(), second_orders]
    return [first(), second()]


def _configure(variant: str | None, config: Config | None, fields: Any) -> Config:
    """Return the config that a caller's keywords give. Refuse a model's option among them."""
    for name in fields:
        if name in ModelOptions.model_fields:
            raise CoinsError(f"{name}= belongs to a policy: pass it to load_policy.")
    return configure(variant=variant, config=config, **fields)
