"""The prompt policy: a written strategy, played by a model."""

import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

from coins_agents import background
from coins_agents.llm import transcript
from coins_agents.llm.client import ModelClient, Request
from coins_agents.llm.context import ContextMatch, find_context
from coins_agents.llm.failures import AlwaysFallBack, FailureHandler, StopOnBadSetup
from coins_agents.llm.options import CONNECTION_OPTIONS, UNUSED_BY_LOCAL_MODELS, ModelOptions
from coins_agents.llm.providers.local.folder import fingerprint, own_framing
from coins_agents.llm.providers.provider import AttemptError, ModelFunction, without_secrets
from coins_agents.llm.spending.store import Question, digest
from coins_agents.llm.text.framing import Framing, read_framing
from coins_agents.llm.text.strategy import tidy_strategy
from coins_agents.llm.turn import Attempt, Turn, fallback
from coins_env import CoinsError, Order, Orders, Policy, View
from coins_env.support.files import AnyPath, check_writable

# These decide how a reply is read or worded, and the stored reply is the same whatever they are.
_NOT_IN_REPLY_KEYS = ("lenient", "max_tokens", "wording")
_SETTINGS = ("strategy", "options", "function", "transcript", "headers", "hosted", "framing")


@dataclass(eq=False)
class PromptPolicy(Policy):
    """A model playing a written strategy. Any number of threads may share one.

    A broken setup, such as a bad key or an unknown model, raises CoinsError. If the policy is
    `hosted`, nothing raises: it falls back, and reports why.

    Its `identity` follows from the strategy, the framing and the options that bear on play. A
    `function` cannot be told from an edited one, so it leaves the identity None unless
    `options.identity` names it. Assigning a field renews the identity and the facts.

    It can be pickled, and goes wherever a policy does: into a PettingZoo seat through `Agent`, or
    into `Coins-v0` as the opponent. The rooms of a batch send their requests together.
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
        self._given_identity: str | None = None
        self._describe()
        self._make_client()

    def __setattr__(self, name: str, value: Any) -> None:
        """Assign a field, and make anew all that follows from it. A bad value changes nothing."""
        if name not in _SETTINGS or "_client" not in vars(self):
            super().__setattr__(name, value)
            return
        if name == "strategy" and value == self.strategy:  # a host assigns it in every beat
            return
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **{name: value})
        del changed._client  # or each assignment below would come through here again
        changed._describe(None if name == "options" else read_framing(changed.framing))
        if name in ("strategy", "transcript"):  # the client goes on, with what it knows of failures
            changed._client = self._client
        else:
            changed._make_client()
        if changed._behaviour() != self._behaviour():
            changed._given_identity = None  # it was a promise about the old behaviour
        vars(self).update(vars(changed))

    def _describe(self, framing: Framing | None = None) -> None:
        """Check the fields, and derive from them the framing, the facts and the identity."""
        options = self.options
        if not isinstance(options, ModelOptions):
            raise CoinsError(f"options must be ModelOptions, not {type(options).__name__}.")
        if self.transcript:
            check_writable(self.transcript)
        self.strategy = tidy_strategy(self.strategy)
        self.framing = framing or read_framing(
            options.framing or own_framing(options) or "standard"
        )
        self._play_settings = _play_settings(options, self.framing)
        self.facts = {
            "strategy": self.strategy,
            "model": options.model,
            **self.framing.facts(),
            "settings": _settings_to_record(options),
        }
        self.framing.warn_if_given_away(self.strategy)
        self._function_token = _token_of(self.function)

    def _make_client(self) -> None:
        """Make the failure handler and the client, which connects now if that is wanted."""
        options = self.options
        failures: FailureHandler = AlwaysFallBack() if self.hosted else StopOnBadSetup(options)
        self._failures = failures
        self._client = ModelClient(options, self.framing, self.function, self.headers, failures)
        if self.connect or self.hosted:
            try:
                self._client.connect()
            except CoinsError as error:
                failures.handle_bad_setup(error)

    def _behaviour(self) -> tuple[object, ...]:
        """Return all that decides how this policy plays, for comparing."""
        return self.strategy, self._play_settings, self.function

    @property
    def identity(self) -> str | None:
        """A digest of all that decides its play, or None if that cannot be known."""
        is_subclass = type(self) is not PromptPolicy  # which may play otherwise
        if self._given_identity or is_subclass or (self.function and not self.options.identity):
            return self._given_identity
        return f"prompt-v1-{digest(self.strategy, self._play_settings)}"

    @identity.setter
    def identity(self, given: str | None) -> None:
        self._given_identity = given

    def __getstate__(self) -> dict[str, Any]:
        names = [*(each.name for each in fields(self)), "framing", "_given_identity"]
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled policy. It connects when first asked, with this process's keys."""
        vars(self).update(state, connect=False)
        self._describe(self.framing)
        self._make_client()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it holds nothing of any game

    def __call__(self, view: View) -> Orders:
        decide = partial(self._decide, view)
        return Orders.of(background.for_each(decide, len(view), self.options.max_in_flight))

    def _decide(self, view: View, room: int) -> Order:
        """Return the order for one room, and let the study know of any error."""
        study = find_context(view, room)
        try:
            return self._play_turn(Turn(view, room, self.framing, self.strategy), study)
        except CoinsError as error:
            if study:
                study.context.error = study.context.error or error
            self._failures.handle_error(error)
            return fallback(view, room)

    def _play_turn(self, turn: Turn, study: ContextMatch | None) -> Order:
        """Ask the model until the turn is decided, and return its order."""
        seen = turn.observation
        attempts: list[Attempt] = []  # with the failures that were waited out

        def record(attempt: Attempt) -> None:
            attempts.append(attempt)
            if self.transcript:
                place = (self.name, seen["slot"], seen["beat"], len(attempts))
                transcript.append(self.transcript, place, attempt)

        while not turn.decided:
            last = self._attempt(turn, study, record)
            record(last)
            turn.add(last)
        if last.error:
            where = f"{seen['alias']} fell back in beat {seen['beat']}"
            self._failures.handle_fallback(where, last, last.error)
        # In a study, an outage that was waited out leaves no trace in the game.
        order = turn.order(turn.tries if study else attempts, with_thinking=not self.hosted)
        if study:
            study.record(turn, order.source, turn.tries)
        return order

    def _attempt(
        self, turn: Turn, study: ContextMatch | None, on_retry: Callable[[Attempt], None]
    ) -> Attempt:
        """Get one reply to the turn's prompt: from the study's source, or else from the model."""
        question = study.question(turn, self._model_facts()) if study else Question(turn.prompt)
        is_reusable = not self.function or bool(self.options.identity or self._given_identity)
        request = Request(question, float(turn.view.luck[turn.room]), on_retry, is_reusable)
        client = self._client
        try:
            reply = study.context.source(request, client) if study else client.complete(request)
        except AttemptError as error:
            return Attempt(turn.prompt, error=error)
        attempt = client.read(turn.prompt, reply)
        attempt.key = question.key
        return attempt

    def _model_facts(self) -> dict[str, Any]:
        """Return what shapes a reply besides its prompt, for the reply's key in the store."""
        facts = {k: v for k, v in self._play_settings.items() if k not in _NOT_IN_REPLY_KEYS}
        if self.function:
            facts.setdefault("identity", self.identity or self._function_token)
        return facts


def _play_settings(options: ModelOptions, framing: Framing) -> dict[str, Any]:
    """Return the settings that bear on play.

    Defaults are left out, so that a new option changes no identity and no stored key.
    """
    settings = options.model_dump(exclude={*CONNECTION_OPTIONS, "framing"}, exclude_defaults=True)
    if framing != read_framing("standard"):
        settings["wording"] = digest(framing.system, framing.user, framing.hint)
        settings["intents"] = framing.intents
    if weights := fingerprint(options):
        settings["weights"] = weights
    return settings


def _settings_to_record(options: ModelOptions) -> dict[str, Any]:
    """Return every option that can shape an answer, defaults included, with no secret in it."""
    unrecorded = CONNECTION_OPTIONS - {"request_timeout", "logprobs"} | {"model", "framing"}
    if options.service == "hf":
        unrecorded |= UNUSED_BY_LOCAL_MODELS
    settings = options.model_dump(mode="json", exclude=set(unrecorded))
    if weights := fingerprint(options):
        settings["weights"] = weights
    key = os.environ.get(options.key_variable or "")
    return dict(without_secrets(settings, key))


_tokens: WeakKeyDictionary[object, dict[object, str]] = WeakKeyDictionary()


def _token_of(function: ModelFunction | None) -> str:
    """Return a random name that stays with this very function, or method, while it lives.

    A notebook's autoreload edits a function by giving it new code, which gets a new name.
    """
    token = secrets.token_hex(16)
    owner = getattr(function, "__self__", function)
    version = (getattr(function, "__func__", None), getattr(function, "__code__", None))
    try:
        return _tokens.setdefault(owner, {}).setdefault(version, token)
    except TypeError:  # it cannot be hashed, or weakly held
        return token
