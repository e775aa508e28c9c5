"""The base class of the classic game's policies, and the checks on what they return."""

from abc import ABC, abstractmethod
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from coins_env.classic.rules import check_actions
from coins_env.policy import MEMORY_LIMIT
from coins_env.policy import Policy as CoinsPolicy
from coins_env.support.arrays import Floats, Ints
from coins_env.support.errors import CoinsError, check_int


class Policy(ABC):
    """Chooses one seat's actions in the classic game. Subclass it, and write `act`.

    - `name` labels it in tables and messages.
    - `memory_size` is how many floats it keeps for each room. They are zeros as an episode starts.
    - `size` is the one size of board that it can play, or None if it can play all.

    The object remembers nothing between calls, and draws on no randomness but `luck`. It can
    therefore play any number of rooms, in any batches, with the same results.
    """

    name: str = "policy"
    memory_size: int = 0
    size: int | None = None

    @abstractmethod
    def act(
        self, observations: Floats, memory: Floats, luck: NDArray[np.float64]
    ) -> tuple[Ints, Floats]:
        """Return an action for each room, and the memory to be given back in the next step.

        `observations` are (rooms, 4 × size²), and `memory` is (rooms, memory_size). `luck` has a
        uniform random number in [0, 1) for each room.
        """

    def __call__(self, *_: object) -> NoReturn:
        """Raise CoinsError. Coins calls its policies, so this one has been given to that game."""
        raise CoinsError(
            f"{self.name!r} is a policy of the classic game, and cannot play Coins. "
            "Give it to coins_env.classic, or call its act()."
        )


def check_policy(policy: object, size: int | None) -> Policy:
    """Return `policy` if it can play the classic game on this board, or raise CoinsError."""
    if isinstance(policy, CoinsPolicy):
        raise CoinsError(f"{policy.name!r} is a policy of Coins, and cannot play the classic game.")
    if not isinstance(policy, Policy):
        raise CoinsError(f"This takes a coins_env.classic.Policy, not {type(policy).__name__}.")
    if size and policy.size not in (None, size):
        raise CoinsError(f"{policy.name!r} plays a board of size {policy.size}, not {size}.")
    check_int(f"The memory_size of {policy.name!r}", policy.memory_size, 0, MEMORY_LIMIT)
    return policy


def ask(
    policy: Policy, observations: Floats, memory: Floats, luck: NDArray[np.float64]
) -> tuple[Ints, Floats]:
    """Call a policy's `act`, and return checked copies of its actions and its memory."""
    answer = policy.act(observations, memory.copy(), luck)
    try:
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise CoinsError("It must return a pair: its actions and its memory.")
        actions = check_actions(answer[0], luck.shape)
        if np.shape(answer[1]) != memory.shape:
            raise CoinsError(f"Its memory must be {memory.shape}, not {np.shape(answer[1])}.")
        remembered = np.array(answer[1], np.float32)
        if not np.isfinite(remembered).all():
            raise CoinsError("Its memory must be finite numbers.")
    except CoinsError as error:
        raise CoinsError(f"Policy {policy.name!r} gave a bad answer. {error}") from None
    return actions.astype(np.int64), remembered
