"""How a study reaches a prompt policy, however deep inside a user's own policy that is asked."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coins_agents.llm.accounting import Decision
from coins_agents.llm.sources import ReplySource
from coins_agents.llm.spending.store import Question, digest
from coins_agents.llm.transcript import stored_attempt
from coins_agents.llm.turn import Attempt, Turn
from coins_env import View
from coins_env.view import origin_of


@dataclass(eq=False)
class RequestContext:
    """One call of an entrant in a study: whose requests they are, and what answers them."""

    entrant: str
    view: View
    source: ReplySource
    decisions: list[Decision] = field(default_factory=list)  # that were put to a model
    times_asked: Counter[str] = field(default_factory=Counter)  # for each question
    error: BaseException | None = None  # the first that a prompt policy raised

    def find_room(self, view: View, room: int) -> int | None:
        """Return the room of this call that is in the same position as a room of `view`."""
        own = self.view
        if view is own:
            return room
        alike = np.flatnonzero(
            (own.seat == view.seat[room])
            & (own.beats_played == view.beats_played[room])
            & (own.positions == view.positions[room]).all(axis=(1, 2))
            & (own.coins == view.coins[room]).all(axis=(1, 2, 3))
        )
        return max(alike.tolist(), key=lambda i: own.luck[i] == view.luck[room], default=None)


_current: ContextVar[RequestContext | None] = ContextVar("request context", default=None)
_active: list[RequestContext] = []  # for the threads that a wrapper starts, which inherit nothing
_lock = threading.Lock()


@contextmanager
def activated(context: RequestContext) -> Iterator[None]:
    """Send the model requests that are made in this block through `context`.

    A prompt policy's error is raised at the end, even if a wrapper caught or replaced it.
    """
    token = _current.set(context)
    _active.append(context)
    try:
        yield
    except Exception:
        if not context.error:
            raise
    finally:
        _active.remove(context)
        _current.reset(token)
    if context.error:
        raise context.error


class ContextMatch(NamedTuple):
    """The context that a prompt policy's decision belongs to, and the room within it."""

    context: RequestContext
    room: int | None  # of the context's view; None for a position that a wrapper has made up
    is_certain: bool = True  # False if only the position says that it is this context

    def question(self, turn: Turn, model_facts: object) -> Question:
        """Return the turn's next question, with the key under which its reply is stored.

        `model_facts` is whatever shapes a reply besides the prompt. The room's luck stands for
        its seed. A policy that asks the same again, as for a vote, gets another key.
        """
        context = self.context
        luck = None if self.room is None else float(context.view.luck[self.room])
        entrant = context.entrant if self.is_certain else ""
        seat = turn.observation["slot"]
        beat = turn.observation["beat"]
        key = digest(entrant, model_facts, luck, seat, beat, turn.prompt)
        with _lock:
            repeats = context.times_asked[key] if self.is_certain else 0
            context.times_asked[key] += 1
        return Question(turn.prompt, digest(key, repeats), context.entrant, seat, beat)

    def record(self, turn: Turn, source: str, attempts: Iterable[Attempt]) -> None:
        """Add a finished decision to those of the context."""
        decision = Decision(
            policy=self.context.entrant,
            seat=turn.observation["slot"],
            beat=turn.observation["beat"],
            source=source,
            attempts=[stored_attempt(attempt) for attempt in attempts],
        )
        self.context.decisions.append(decision)


def find_context(view: View, room: int) -> ContextMatch | None:
    """Return the study's context for a decision, or None if the game is no part of a study.

    On a thread that a wrapper has started, the view's origin tells which game it is from. A view
    that such a thread has made from JSON has no origin, and goes by its position.
    """
    active = list(_active)
    context = _current.get() or next((each for each in active if each.view is view), None)
    if context:
        return ContextMatch(context, context.find_room(view, room))
    candidates = [each for each in active if origin_of(view) in (None, origin_of(each.view))]
    matches = [ContextMatch(each, each.find_room(view, room), False) for each in candidates]
    if origin_of(view) is None:
        matches = [match for match in matches if match.room is not None]
    return min(matches, key=lambda match: match.context.times_asked.total(), default=None)
