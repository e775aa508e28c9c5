"""Coins as a text game, for a harness that asks its own model: for one seat, or for both."""

import math
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, Unpack, cast

import numpy as np
from gymnasium.spaces import Space, Text
from pettingzoo import ParallelEnv

from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.prompt import Messages
from coins_agents.llm.text.strategy import DEFAULT_STRATEGY, tidy_strategy
from coins_agents.llm.turn import Attempt, Turn
from coins_agents.specs import PolicyLike, load_without_model
from coins_env import CoinsError, Config, ConfigFields, Order, View
from coins_env.config import configure
from coins_env.faces.episodes import METADATA, Episodes
from coins_env.faces.parallel import AGENTS, seat_of
from coins_env.faces.settings import Setting
from coins_env.intents import INTENT_NAMES
from coins_env.replays.game import Game
from coins_env.support.errors import check_flag, check_int
from coins_env.support.files import AnyPath
from coins_env.support.observer import observer

_NUMBER = (int, float, np.integer, np.floating)


class TextInfo(TypedDict):
    """The seat's totals so far and, after a step, what came of the reply."""

    score: int
    pickups: int
    thefts: int
    stolen_from: int
    beats: int
    valid: NotRequired[bool]
    problem: NotRequired[str | None]  # why it was not
    source: NotRequired[str | None]  # llm, retry or fallback; None if a second try is due
    intent: NotRequired[str | None]  # what was played, by its name in the rules
    reason: NotRequired[str]  # why the game ended, once it has


def prompt_messages(
    view: View, strategy: str = DEFAULT_STRATEGY, framing: AnyPath = "standard", room: int = 0
) -> Messages:
    """Return the chat messages that a prompt policy would send for one room of a view."""
    if not isinstance(view, View):
        raise CoinsError(f"This takes a View, not {type(view).__name__}: see View.from_json.")
    observation = view.to_json(check_int("room", room, 0, len(view) - 1))
    return read_framing(framing).prompt(observation, tidy_strategy(strategy)).messages()


def _check_penalty(penalty: object) -> float:
    """Return a penalty as a float, unless it is no finite number of 0 or more."""
    if isinstance(penalty, _NUMBER) and not isinstance(penalty, bool) and 0 <= penalty < math.inf:
        return float(penalty)
    raise CoinsError(f"invalid_penalty is what a reply loses: 0 or more, not {penalty!r}.")


class _TextEpisodes(Episodes):
    """The base class of the text environments: their settings, and how they read a reply."""

    metadata: dict[str, Any] = METADATA
    framing = Setting(read_framing)
    lenient = Setting(lambda flag: check_flag("lenient", flag))
    invalid_penalty = Setting(_check_penalty)

    def _begin_text_game(self, seed: int | None, options: Mapping[str, Any] | None) -> Game:
        """Start a game, and warn of any options, since none has an effect."""
        if options:
            observer().warning(
                f"reset ignores its options ({', '.join(map(str, options))}). To change a setting, "
                "assign it before the reset, as in env.strategy = text."
            )
        game = self._begin(seed)
        self._framing_in_play = self.framing
        return game

    def _read(self, turn: Turn, reply: object) -> Attempt:
        """Parse a reply to the turn's prompt."""
        if not isinstance(reply, str | None):
            raise CoinsError(f"step takes the reply's text, not {type(reply).__name__}.")
        names = self._framing_in_play.intents
        return Attempt.read(turn.prompt, Completion(reply or ""), names, self.lenient)

    def _penalty_for(self, attempt: Attempt) -> float:
        return self.invalid_penalty if attempt.error else 0.0

    def _render_if_human(self) -> None:
        if self.render_mode == "human":
            self.render()


def _step_info(game: Game, seat: int, attempt: Attempt, played: Order | None) -> TextInfo:
    """Return a seat's info after a reply. `played` is its order, if a beat was played."""
    info = {
        **game.totals(seat),
        "valid": attempt.error is None,
        "problem": attempt.error.cause if attempt.error else None,
        "source": played.source if played else None,
        "intent": INTENT_NAMES[played.intent] if played else None,
    }
    return cast(TextInfo, {**info, "reason": game.reason} if game.over else info)


class TextEnv(_TextEpisodes):
    """One seat's game as chat messages out and replies in, just as a prompt policy plays it.

    `opponent` is anything that `load_policy` takes, `strategy` is the text itself, and `framing`
    is a shipped name or a file. `lenient` looks for the reply's object anywhere in the text. Each
    invalid reply loses `invalid_penalty` from its step's reward, but not from the score.

    The messages that come with the last step need no answer.
    """

    opponent = Setting(load_without_model)
    strategy = Setting(tidy_strategy)
    seat = Setting(lambda seat: check_int("seat", seat, 0, 1))

    def __init__(
        self,
        *,
        opponent: PolicyLike = "reciprocator",
        strategy: str = DEFAULT_STRATEGY,
        framing: AnyPath = "standard",
        seat: int = 0,
        lenient: bool = False,
        invalid_penalty: float = 0.0,
        render_mode: str | None = None,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        super().__init__(configure(variant=variant, config=config, **fields), render_mode, True)
        self.opponent = opponent
        self.strategy = strategy
        self.framing = framing
        self.seat = seat
        self.lenient = lenient
        self.invalid_penalty = invalid_penalty
        self.framing.warn_if_given_away(self.strategy)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Messages, TextInfo]:
        """Start a game: on `seed`, or else on the seed that follows from the last.

        A `seat`, `strategy` or `framing` that has been assigned takes effect here.
        """
        game = self._begin_text_game(seed, options)
        self._seat_in_play = self.seat
        self._strategy_in_play = self.strategy
        game.names[self.seat] = "prompt"
        game.names[1 - self.seat] = self.opponent.name
        self._next_turn(game)
        return self._turn.prompt.messages(), cast(TextInfo, game.totals(self.seat))

    def step(self, reply: str) -> tuple[Messages, float, bool, bool, TextInfo]:
        """Read a reply. Returns the next messages, the reward, termination, truncation and info.

        A first invalid reply plays no beat: the messages ask again, and say what was wrong. After
        a second, the reciprocator's move is played.
        """
        game = self._running()
        seat = self._seat_in_play
        turn = self._turn
        attempt = self._read(turn, reply)
        # The opponent goes first, so that the step can be taken again if it raises.
        is_last_try = attempt.order or turn.tries
        theirs = game.consult(self.opponent, 1 - seat)[0] if is_last_try else None
        turn.add(attempt)
        mine = None
        reward = 0.0
        if theirs:
            mine = turn.order(turn.tries)
            reward = game.play([theirs, mine] if seat else [mine, theirs])[seat]
            self._next_turn(game)
        reward -= self._penalty_for(attempt)
        info = _step_info(game, seat, attempt, mine)
        return self._turn.prompt.messages(), reward, game.over, False, info

    def view(self) -> View:
        """Return what the seat sees, as a policy would get it, for instance to ask a teacher."""
        return self._started().view(self._seat_in_play)

    def _next_turn(self, game: Game) -> None:
        """Begin the seat's next decision."""
        view = game.view(self._seat_in_play)
        self._turn = Turn(view, 0, self._framing_in_play, self._strategy_in_play)
        self._render_if_human()


class _ReplySpace(Text):
    """The space of all texts. Its samples are short strings of letters and digits."""

    def contains(self, x: object) -> bool:
        return isinstance(x, str)


class _MessagesSpace(Space[Messages]):
    """The space of lists of chat messages."""

    def contains(self, x: object) -> bool:
        """Return whether `x` is a list of messages, each with a role and content."""
        return isinstance(x, list) and all(
            isinstance(message, dict) and message.keys() == {"role", "content"} for message in x
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _MessagesSpace)


def _check_strategies(given: object) -> dict[str, str]:
    """Return each agent's strategy, from one text for both or a dict with one for each."""
    by_agent: Mapping[str, Any] = (
        given if isinstance(given, Mapping) else dict.fromkeys(AGENTS, given)
    )
    if sorted(map(seat_of, by_agent)) != [0, 1]:
        raise CoinsError(f"strategy is one text, or a dict with the keys {' and '.join(AGENTS)}.")
    return {agent: tidy_strategy(by_agent[agent]) for agent in AGENTS}


class ParallelTextEnv(_TextEpisodes, ParallelEnv[str, Messages, str]):  # type: ignore[misc]
    """Both seats' game as chat messages out and replies in, on PettingZoo's parallel API.

    `strategy` is one text for both agents, or a dict by agent. The rest is as for `TextEnv`, but a
    step is always a beat: an invalid reply gets no second try, and falls back at once.
    """

    strategy = Setting(_check_strategies)

    def __init__(
        self,
        *,
        strategy: str | Mapping[str, str] = DEFAULT_STRATEGY,
        framing: AnyPath = "standard",
        lenient: bool = False,
        invalid_penalty: float = 0.0,
        render_mode: str | None = None,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        super().__init__(configure(variant=variant, config=config, **fields), render_mode, True)
        self.metadata = {**METADATA, "name": "coins_text_v0", "is_parallelizable": True}
        self.strategy = strategy
        self.framing = framing
        self.lenient = lenient
        self.invalid_penalty = invalid_penalty
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.observation_spaces = {agent: _MessagesSpace() for agent in AGENTS}
        self.action_spaces = {agent: _ReplySpace(max_length=80) for agent in AGENTS}
        for text in set(self.strategy.values()):
            self.framing.warn_if_given_away(text)

    def observation_space(self, agent: str) -> Space[Messages]:
        """Return the space of an agent's messages."""
        return self.observation_spaces[AGENTS[seat_of(agent)]]

    def action_space(self, agent: str) -> Text:
        """Return the space of an agent's replies, which holds any text."""
        return self.action_spaces[AGENTS[seat_of(agent)]]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Messages], dict[str, TextInfo]]:
        """Start a game, and return each agent's messages and info."""
        game = self._begin_text_game(seed, options)
        self._strategies_in_play = dict(self.strategy)
        game.names = ["prompt", "prompt"]
        self.agents = list(AGENTS)
        infos = {agent: cast(TextInfo, game.totals(seat)) for seat, agent in enumerate(AGENTS)}
        return self._next_turns(game), infos

    def step(
        self, actions: Mapping[str, str]
    ) -> tuple[
        dict[str, Messages], dict[str, float], dict[str, bool], dict[str, bool], dict[str, TextInfo]
    ]:
        """Play a beat on both replies, and return what PettingZoo's `step` does."""
        game = self._running()
        if not isinstance(actions, Mapping) or sorted(map(seat_of, actions)) != [0, 1]:
            raise CoinsError(f"step takes a dict with a reply for {' and '.join(AGENTS)}.")
        attempts = [self._read(self._turns[agent], actions[agent]) for agent in AGENTS]
        orders = []
        for turn, attempt in zip(self._turns.values(), attempts, strict=True):
            turn.add(attempt)
            orders.append(turn.order(turn.tries))
        points = game.play(orders)
        if game.over:
            self.agents = []
        rewards = {}
        infos = {}
        for seat, agent in enumerate(AGENTS):
            rewards[agent] = points[seat] - self._penalty_for(attempts[seat])
            infos[agent] = _step_info(game, seat, attempts[seat], orders[seat])
        terminations = dict.fromkeys(AGENTS, game.over)
        return self._next_turns(game), rewards, terminations, dict.fromkeys(AGENTS, False), infos

    def view(self, agent: str) -> View:
        """Return what `agent` sees, as a policy would get it."""
        return self._started().view(seat_of(agent))

    def _next_turns(self, game: Game) -> dict[str, Messages]:
        """Begin both agents' next decision, and return their messages."""
        self._turns = {
            agent: Turn(game.view(seat), 0, self._framing_in_play, self._strategies_in_play[agent])
            for seat, agent in enumerate(AGENTS)
        }
        self._render_if_human()
        return {agent: turn.prompt.messages() for agent, turn in self._turns.items()}
