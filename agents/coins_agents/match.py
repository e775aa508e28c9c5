"""One game between two policies. `coins play` and the host both run on this."""

from collections.abc import Iterator, Sequence
from typing import Any

from coins_agents.specs import PolicyLike, load_policy
from coins_env import CoinsError, Config, Order, Policy
from coins_env.config import configure
from coins_env.game import Game
from coins_env.policy import ask
from coins_env.replay import Replay
from coins_env.seeds import check_seed, fresh_seed


def new_game(config: Config, seed: int | None) -> Game:
    return Game(config, fresh_seed() if seed is None else check_seed(seed))


def run_beats(game: Game, policies: Sequence[Policy]) -> Iterator[list[Order]]:
    """Play `game` to its end, yielding both seats' orders after each beat."""
    while not game.over:
        orders = [ask(policy, game.view(seat))[0] for seat, policy in enumerate(policies)]
        game.play(orders)
        yield orders


def play(
    first: PolicyLike,
    second: PolicyLike,
    *,
    seed: int | None = None,
    names: Sequence[str] | None = None,
    **settings: Any,
) -> Replay:
    """Play one game and return its replay. Takes `variant=` or `config=`, and any config field."""
    policies = [load_policy(first), load_policy(second)]
    names = [policy.name for policy in policies] if names is None else names
    if isinstance(names, str) or len(names) != 2 or not all(isinstance(n, str) for n in names):
        raise CoinsError("names must be two strings, one for each seat.")
    game = new_game(configure(**settings), seed)
    for _ in run_beats(game, policies):
        pass
    return game.replay(names)
