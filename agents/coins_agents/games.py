"""One game between two policies. `coins play` and the host both run on this."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from coins_agents import background
from coins_agents.llm import ModelOptions
from coins_agents.specs import PolicyLike, load_policy
from coins_env import CoinsError, Config, Order, Orders, Policy
from coins_env.config import configure
from coins_env.policy import ask
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.seeds import check_seed, fresh_seed

DEADLINE_SHARE = 0.6  # of the time allowed; the rest is for the last beat and the files


def new_game(config: Config, seed: int | None) -> Game:
    return Game(config, fresh_seed() if seed is None else check_seed(seed))


def deadline_for(timeout: float | None) -> float:
    """The deadline of a game that has `timeout` seconds from now, on the monotonic clock."""
    if timeout is None:
        return math.inf
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise CoinsError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    return time.monotonic() + DEADLINE_SHARE * timeout


def run_beats(
    game: Game, policies: Sequence[Policy], deadline: float = math.inf
) -> Iterator[list[Order]]:
    """Play `game` to its end, or to the first close past `deadline`. Yields each beat's orders.

    A policy whose `waits` is true waits on something outside. One such is asked on another thread,
    while the other seat decides on the caller's.
    """
    while not game.over:
        answers: list[Callable[[], Orders]] = [
            partial(ask, policy, game.view(seat)) for seat, policy in enumerate(policies)
        ]
        if waiting := [seat for seat in (0, 1) if getattr(policies[seat], "waits", False)]:
            answers[waiting[-1]] = background.start(answers[waiting[-1]]).result
        orders = [answer()[0] for answer in answers]
        game.play(orders)
        if time.monotonic() > deadline:
            game.stop("deadline")
        yield orders


def play(
    first: PolicyLike,
    second: PolicyLike,
    *,
    seed: int | None = None,
    names: Sequence[str] | None = None,
    timeout: float | None = None,
    **settings: Any,
) -> Replay:
    """Play one game and return its replay. Takes `variant=` or `config=`, and any config field.

    With a `timeout`, the game ends as `deadline` at the first beat close past 60% of it.
    """
    if misplaced := [name for name in settings if name in ModelOptions.model_fields]:
        raise CoinsError(f"{misplaced[0]}= belongs to a policy: pass it to load_policy.")
    policies = [load_policy(first), load_policy(second)]
    names = [policy.name for policy in policies] if names is None else names
    if not isinstance(names, list | tuple) or [isinstance(n, str) for n in names] != [True, True]:
        raise CoinsError("names must be two strings, one for each seat.")
    game = new_game(configure(**settings), seed)
    for _ in run_beats(game, policies, deadline_for(timeout)):
        pass
    return game.replay(names)
