"""The prompt policy: a written strategy, played by a model."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

from coins_agents import background
from coins_agents.llm import transcript
from coins_agents.llm.attempt import Attempt
from coins_agents.llm.client import Client
from coins_agents.llm.context import Tab, tab_for
from coins_agents.llm.options import PLUMBING, ModelOptions
from coins_agents.llm.providers.http import SPEND_LIMIT
from coins_agents.llm.providers.local.folder import fingerprint, own_framing
from coins_agents.llm.providers.provider import AttemptError, Completion, ModelFunction, token_of
from coins_agents.llm.providers.rate_limit import log
from coins_agents.llm.spending.budget import NotBought
from coins_agents.llm.spending.store import digest
from coins_agents.llm.text.framing import read_framing
from coins_agents.llm.text.prompt import Observation
from coins_agents.llm.text.strategy import tidy_strategy
from coins_agents.llm.turn import Turn, fallback
from coins_env import CoinsError, Order, Orders, Policy, View
from coins_env.support.files import AnyPath, check_writable
from coins_env.support.observer import observer

# A run stops once this many new replies are cut off, if they are also this share of all.
MANY_CUT_OFFS, CUT_OFF_SHARE = 4, 0.2


@dataclass(eq=False)
class PromptPolicy(Policy):
    """A model playing a written strategy. Any number of threads may share one.

    A broken setup, such as a bad key or an unknown model, raises CoinsError. If the policy is
    `hosted`, nothing raises: it falls back, and logs why.

    Its `identity` follows from the strategy, the framing and the options that bear on play. A
    `function` cannot be told from an edited one, so it leaves the identity None unless
    `options.identity` names it.
    """

    strategy: str = field(repr=False)
    options: ModelOptions = field(default_factory=ModelOptions)
    _: KW_ONLY
    name: str = "prompt"
    function: ModelFunction | None = None  # asked in place of `options.model`
    transcript: AnyPath | None = None  # appended to
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # sent with each request
    hosted: bool = False
    connect: bool = True  # at once; otherwise keys are looked for at the first request

    waits = True

    def __post_init__(self) -> None:
        self.strategy = tidy_strategy(self.strategy)
        self.framing = read_framing(self.options.framing or own_framing(self.options) or "standard")
        self._set_up()

    def _set_up(self) -> None:
        if self.transcript:
            check_writable(self.transcript)
        # Defaults are left out, so that a new option changes no identity and no stored key.
        self._playing = self.options.model_dump(
            exclude={*PLUMBING, "framing"}, exclude_defaults=True
        )
        if (framing := self.framing) != read_framing("standard"):
            self._playing["wording"] = digest(framing.system, framing.user, framing.hint)
            self._playing["intents"] = framing.intents
        if weights := fingerprint(self.options):
            self._playing["weights"] = weights
        self.facts = {"strategy": self.strategy, "model": self.options.model, **framing.facts()}
        self._given_identity: str | None = None
        self._function_token = token_of(self.function)
        self._causes_logged: set[str] = set()
        self._replies = self._cut_offs = 0
        self._client = Client(self.options, self.framing, self.function, self.headers, self.hosted)
        self._for_good: AttemptError | None = None  # after this, a hosted policy sends nothing
        try:
            if self.connect or self.hosted:
                self._client.connect()
        except CoinsError as error:
            if not self.hosted:
                raise
            self._for_good = AttemptError(
                "refused", "the model is not set up", fatal=True, sent=False
            )
            log.error("%s", error)

    @property
    def identity(self) -> str | None:
        """A digest of all that decides its play, or None if that cannot be known."""
        is_subclass = type(self) is not PromptPolicy  # which may play otherwise
        if self._given_identity or is_subclass or (self.function and not self.options.identity):
            return self._given_identity
        return f"prompt-v1-{digest(self.strategy, self._playing)}"

    @identity.setter
    def identity(self, given: str | None) -> None:
        self._given_identity = given

    def __getstate__(self) -> dict[str, Any]:
        names = *(each.name for each in fields(self)), "framing", "_given_identity"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Connect anew when first asked, with the keys of the process that this has arrived in."""
        vars(self).update(state, connect=False)
        self._set_up()
        self.identity = state["_given_identity"]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it holds nothing of any game

    def __call__(self, view: View) -> Orders:
        decide = partial(self._decide, view)
        return Orders.of(background.for_each(decide, len(view), self.options.max_in_flight))

    def _decide(self, view: View, room: int) -> Order:
        try:
            turn = Turn(view, room, self.framing, self.strategy)
        except CoinsError as error:  # a framing that fails only in this position
            if not self.hosted:
                raise
            log.warning("%s", error)
            return fallback(view, room)
        seen, tab, ended = turn.seen, None if self.hosted else tab_for(view, room), []

        def note(attempt: Attempt) -> None:
            ended.append(attempt)
            if self.transcript:
                place = self.name, seen["slot"], seen["beat"], len(ended)
                transcript.append(self.transcript, place, attempt)

        try:
            while not turn.decided:
                note(last := self._attempt(turn, tab, note))
                turn.take(last)
            if last.error:
                self._give_up(seen, last)
        except CoinsError as error:
            if tab:
                tab.call.stop = tab.call.stop or error
            raise
        # In a study, an outage that was waited out leaves no trace in the game.
        attempts = [attempt for attempt in ended if attempt.completion or not tab]
        order = turn.order(attempts, with_thinking=not self.hosted)
        if tab:
            tab.record(seen["slot"], seen["beat"], order.source, attempts)
        return order

    def _attempt(self, turn: Turn, tab: Tab | None, note: Callable[[Attempt], None]) -> Attempt:
        prompt, seen = turn.prompt, turn.seen
        if self._for_good:
            return Attempt(prompt, error=self._for_good)
        ledger = tab.call.meter.ledger if tab else None
        read = partial(
            Attempt.read, prompt, names=self.framing.intents, lenient=self.options.lenient
        )

        def buy() -> Completion:
            self._check_cut_offs()
            reply = self._client.complete(
                prompt, turn.luck, ledger, lambda e: note(Attempt(prompt, error=e))
            )
            self._replies += 1
            self._cut_offs += reply.cut_off and read(reply).is_cut_off
            return reply

        if not tab:
            try:
                return read(buy())
            except AttemptError as error:
                return Attempt(prompt, error=error)
        question = tab.question(self._model_facts(), seen["slot"], seen["beat"], prompt)
        if ledger and (order := tab.call.adopted):
            adopted = Completion(self.framing.reply(order), latency_ms=order.latency_ms)
            ledger.adopt(question, adopted)
            return read(adopted)
        limit = self.options.max_tokens
        reply = (
            ledger.reply(question, limit, buy if tab.call.meter.buy else None) if ledger else None
        )
        if reply is None:
            dollars = self._client.price.estimate(prompt) if self._client.price else None
            names = tab.call.meter.name, self._client.name
            reusable = not self.function or bool(self.options.identity or self._given_identity)
            raise NotBought(*names, seen["beat"], dollars, reusable, self.options.max_in_flight)
        return read(reply, key=question.key)

    def _model_facts(self) -> dict[str, Any]:
        """What shapes a reply, besides its prompt. One that ended in time fits any length limit."""
        facts = {
            k: v for k, v in self._playing.items() if k not in ("lenient", "max_tokens", "wording")
        }
        if self.function:
            facts.setdefault("identity", self.identity or self._function_token)
        return facts

    def _check_cut_offs(self) -> None:
        cut_offs, replies = self._cut_offs, self._replies
        if not self.hosted and cut_offs >= max(MANY_CUT_OFFS, CUT_OFF_SHARE * replies):
            self._replies = self._cut_offs = 0  # or a second run could never begin
            raise CoinsError(
                f"{cut_offs} of {replies} replies from {self._client.name} were cut off at "
                f"{self.options.max_tokens} tokens, thinking included: raise --max-tokens "
                "(in Python, max_tokens=), or lower --reasoning-effort."
            )

    def _give_up(self, seen: Observation, attempt: Attempt) -> None:
        """Stop the game if the setup is at fault; otherwise log the fallback."""
        where, error = f"{seen['alias']} fell back in beat {seen['beat']}", attempt.error
        assert error
        if self.hosted:
            log.warning("%s: %s.", where, error.cause)
            if error.fatal and SPEND_LIMIT in error.cause:  # it holds for the rest of the episode
                self._for_good = replace(error, sent=False, latency_ms=0)
        elif not attempt.completion and (
            error.fatal or (error.fix and not self._client.last_reply)
        ):
            raise self._client.unusable(error)
        elif error.cause not in self._causes_logged:  # the tally counts the rest
            self._causes_logged.add(error.cause)
            told = error if attempt.completion else replace(error, fix="")
            observer().warning(f"{where}: {told.explain()}")
