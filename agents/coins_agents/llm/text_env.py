"""Coins as a text game, for a harness that asks its own model."""

from typing import Any, NotRequired, TypedDict, Unpack, cast

from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.prompt import Messages
from coins_agents.llm.text.strategy import DEFAULT_STRATEGY, tidy_strategy
from coins_agents.llm.turn import Attempt, Turn
from coins_agents.specs import PolicyLike, load_without_model
from coins_env import CoinsError, Config, ConfigFields, View
from coins_env.config import configure
from coins_env.faces.episodes import METADATA, Episodes
from coins_env.faces.settings import Setting
from coins_env.intents import INTENT_NAMES
from coins_env.replays.game import Game
from coins_env.support.errors import check_flag, check_int
from coins_env.support.files import AnyPath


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


class TextEnv(Episodes):
    """One seat's game as chat messages out and replies in, just as a prompt policy plays it.

    `opponent` is anything that `load_policy` takes, `strategy` is the text itself, and `framing`
    is a shipped name or a file. `lenient` looks for the reply's object anywhere in the text.
    """

    metadata = METADATA
    opponent = Setting(load_without_model)
    strategy = Setting(tidy_strategy)
    framing = Setting(read_framing)
    seat = Setting(lambda seat: check_int("seat", seat, 0, 1))
    lenient = Setting(lambda flag: check_flag("lenient", flag))

    def __init__(
        self,
        *,
        opponent: PolicyLike = "reciprocator",
        strategy: str = DEFAULT_STRATEGY,
        framing: AnyPath = "standard",
        seat: int = 0,
        lenient: bool = False,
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
        self.framing.warn_if_given_away(self.strategy)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Messages, TextInfo]:
        """Start a game: on `seed`, or else on the seed that follows from the last.

        A `seat`, `strategy` or `framing` that has been assigned takes effect here.
        """
        game = self._begin(seed)
        self._playing = (self.seat, self.framing, self.strategy)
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
        seat, framing, _ = self._playing
        turn = self._turn
        if not isinstance(reply, str | None):
            raise CoinsError(f"step takes the reply's text, not {type(reply).__name__}.")
        attempt = Attempt.read(turn.prompt, Completion(reply or ""), framing.intents, self.lenient)
        reward = 0.0
        played = dict.fromkeys(["source", "intent"])
        # The opponent goes first, so that the step can be taken again if it raises.
        is_last_try = attempt.order or turn.tries
        theirs = game.consult(self.opponent, 1 - seat)[0] if is_last_try else None
        turn.add(attempt)
        if theirs:
            mine = turn.order(turn.tries)
            reward = game.play([theirs, mine] if seat else [mine, theirs])[seat]
            played = {"source": mine.source, "intent": INTENT_NAMES[mine.intent]}
            self._next_turn(game)
        info = {
            **game.totals(seat),
            "valid": attempt.error is None,
            "problem": attempt.error.cause if attempt.error else None,
            **played,
            **({"reason": game.reason} if game.over else {}),
        }
        return self._turn.prompt.messages(), reward, game.over, False, cast(TextInfo, info)

    def view(self) -> View:
        """Return what the seat sees, as a policy would get it, for instance to ask a teacher."""
        return self._started().view(self._playing[0])

    def _next_turn(self, game: Game) -> None:
        seat, framing, strategy = self._playing
        self._turn = Turn(game.view(seat), 0, framing, strategy)
        if self.render_mode == "human":
            self.render()
