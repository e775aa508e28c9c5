"""A script with lines to say at given events, and the file that describes one.

A talker is a TOML file with `version = 1` and a `policy`, which is a script, a network or a `py:`
function. `start`, `after_theft` and `after_robbed` each hold a line of up to 48 characters, or a
list of which one is drawn by the seed and the beat.

A line about a theft goes with the next beat's order, so it is heard two beats after the theft.
Where a talker has no line, it says whatever its `policy` does.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from coins_env import CoinsError, Orders, Policy, View
from coins_env.observations.json_observation import SAY_LIMIT
from coins_env.policy import ask
from coins_env.support.errors import check_keys, first_problem
from coins_env.support.files import read_toml

TALKERS = {path.stem: path for path in sorted(Path(__file__).with_name("talkers").glob("*.toml"))}
_MAX_BYTES = 2**16
_MICROSECONDS = 10  # that lines add to a decision


def _check_line(text: str) -> str:
    """Return a line without its outer spaces, unless a say could not hold it."""
    if not 0 < len(text.strip()) <= SAY_LIMIT:
        raise ValueError(f"a line has 1 to {SAY_LIMIT} characters, not {len(text.strip())}")
    return text.strip()


_Wordings = Annotated[
    tuple[Annotated[str, AfterValidator(_check_line)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class Lines(BaseModel, frozen=True, defer_build=True):
    """For each event, the wordings of which one is drawn."""

    start: _Wordings = ()
    after_theft: _Wordings = ()  # its own
    after_robbed: _Wordings = ()


class _TalkerFile(Lines, frozen=True, defer_build=True):
    version: Literal[1] = 1
    policy: Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class Talker(Policy):
    """Makes the moves of `policy`, and says its lines with them.

    A line for a theft goes with the order of the next beat. If both cogs stole, it speaks of its
    own theft.
    """

    policy: Policy
    lines: Lines
    name: str

    def __post_init__(self) -> None:
        """Take over the traits of the policy that makes the moves."""
        inner = self.policy
        lines = self.lines.model_dump(mode="json")
        digest = hashlib.sha256(json.dumps(lines).encode()).hexdigest()[:16]
        vars(self).update(
            identity=f"{inner.identity} saying {digest}" if inner.identity else None,
            facts={"moves_of": inner.name, "lines": lines},
            memory_size=inner.memory_size,
            microseconds=inner.microseconds + _MICROSECONDS,
            blocks=inner.blocks,
            costs_money=inner.costs_money,
            hears=inner.hears,
        )

    def __call__(self, view: View) -> Orders:
        orders = ask(self.policy, view)
        says = self._choose_lines(view)
        if not any(says):
            return orders
        spoken = (
            replace(orders[room], say=say) if say else orders[room] for room, say in enumerate(says)
        )
        return Orders.of(spoken, orders.memory)

    def _choose_lines(self, view: View) -> list[str]:
        """Return what to say in each room, or "" where no event with a line has happened."""
        played = view.beats_played
        just_stole = (view.last_theft_beat == played[:, None]) & (played[:, None] > 0)
        events = (
            (just_stole[:, 1], self.lines.after_robbed),
            (just_stole[:, 0], self.lines.after_theft),
            (played == 0, self.lines.start),
        )
        # The last digits of the luck, since the policy itself may go by its size.
        draws = (view.luck * 2**24).astype(np.int64)
        says = np.full(len(view), "", object)
        for happened, wordings in events:
            if wordings:
                says[happened] = np.array(wordings, object)[draws[happened] % len(wordings)]
        return list(says)


def read_talker(path: Path, load: Callable[[str], Policy]) -> Talker:
    """Return the talker that a TOML file describes. `load` gives the policy that it names."""
    table = {
        key.lower(): value for key, value in read_toml(path, "talker file", _MAX_BYTES).items()
    }
    try:
        check_keys("key", table, _TalkerFile.model_fields)
        file = _TalkerFile.model_validate(table)
        lines = Lines.model_validate(file.model_dump())
        if lines == Lines():
            raise CoinsError(f"It has no line: give one of {', '.join(Lines.model_fields)}.")
        return Talker(load(file.policy), lines, path.stem)
    except ValidationError as error:
        problem = first_problem(error).replace("Value error, ", "")
        raise CoinsError(f"In {path}: {problem}.") from None
    except CoinsError as error:
        raise CoinsError(f"In {path}: {error}") from None
