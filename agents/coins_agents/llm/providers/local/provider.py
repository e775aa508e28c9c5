"""A local model behind the interface of a server. Requests that come together share a pass."""

import atexit
import functools
import threading
import time
from concurrent.futures import Future
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.local.folder import fingerprint
from coins_agents.llm.providers.local.likelihood import EncodedReplies, Scorer
from coins_agents.llm.providers.local.loading import load
from coins_agents.llm.providers.provider import AttemptError, Completion
from coins_agents.llm.text.framing import Framing
from coins_agents.llm.text.probabilities import OTHER, UNLISTED
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError, Intent, Order
from coins_env.intents import INTENT_NAMES

_GATHER_SECONDS = 0.01  # a pass begins once no request has come for this long
_CACHED_PROMPTS = 20_000  # prompts. Short ones come up again and again.
_Query = tuple[Prompt, tuple[str, ...]]  # and the five replies
Scored = tuple[EncodedReplies, NDArray[np.float64]]


def _halt_at_exit(model: Any, busy: "threading.Lock") -> None:
    """Make any running pass of the model stop at its next layer when Python exits.

    A thread that is inside torch at the exit, as after Ctrl-C, would abort the process. So the
    exit takes the lock `busy`, which the pass gives up when it stops.
    """
    exiting = threading.Event()

    def between_layers(*_: object) -> None:
        if exiting.is_set():
            busy.release()
            threading.Event().wait()

    for layer in model.modules():
        layer.register_forward_pre_hook(between_layers)
    atexit.register(busy.acquire)
    atexit.register(exiting.set)  # the last registered runs first


class _SharedModel:
    """A model in memory. The thread that finds it free scores the prompts of all who wait."""

    def __init__(self, name: str) -> None:
        model, tokenizer = load(name)
        self.scorer = Scorer(model, tokenizer)
        self.revision = getattr(model.config, "_commit_hash", None)  # of a model from the hub
        self._busy = threading.Lock()
        _halt_at_exit(model, self._busy)
        self._waiting: dict[_Query, Future[Scored]] = {}
        self.score_in_batch = functools.lru_cache(_CACHED_PROMPTS)(self._score_in_batch)
        self.score_alone = functools.lru_cache(_CACHED_PROMPTS)(self._score_alone)

    def _score_in_batch(self, request: _Query) -> Scored:
        """Score a request, in one pass with all others that are waiting for the model."""
        answer = self._waiting.setdefault(request, Future())
        with self._busy:
            if not answer.done():
                self._score_waiting()
        return answer.result()

    def _score_alone(self, request: _Query) -> NDArray[np.float64]:
        with self._busy:
            return np.asarray(self.scorer.log_likelihoods([self.scorer.encode(*request)])[0])

    def _score_waiting(self) -> None:
        """Wait until no more prompts arrive, and score them all in one batch."""
        gathered = 0
        while gathered < len(self._waiting):
            gathered = len(self._waiting)
            time.sleep(_GATHER_SECONDS)
        choices = {}
        for request in list(self._waiting):
            try:
                choices[request] = self.scorer.encode(*request)
            except CoinsError as error:  # one prompt that is too long must not fail the rest
                self._waiting.pop(request).set_exception(error)
        likelihoods = self.scorer.log_likelihoods(list(choices.values())) if choices else ()
        for (request, choice), each in zip(choices.items(), likelihoods, strict=True):
            self._waiting.pop(request).set_result((choice, each))


_models: WeakValueDictionary[tuple[str, str], _SharedModel] = WeakValueDictionary()
_loading = threading.Lock()


class LocalProvider:
    """Plays the likeliest intent; with a temperature, one drawn by the seat's own luck."""

    def __init__(self, options: ModelOptions, framing: Framing) -> None:
        self._replies = tuple(framing.reply(Order(intent)) for intent in Intent)
        self._keeps_probabilities = options.logprobs
        self._temperature = options.temperature or 0.0
        self.server = (options.model_name, fingerprint(options))
        with _loading:
            self._model = _models.get(self.server) or _SharedModel(options.model_name)
            _models[self.server] = self._model
        revision = fingerprint(options) or self._model.revision
        self._served_model = f"{options.model_name}@{revision}" if revision else options.model_name

    def __call__(self, prompt: Prompt, luck: float, seconds: float) -> Completion:
        # The largest of the log-likelihoods plus Gumbel noise is a draw from the softmax.
        generator = np.random.default_rng(int(luck * 2**53))
        noise = self._temperature * generator.gumbel(size=len(Intent))
        try:
            choice, likelihoods = self._model.score_in_batch((prompt, self._replies))
            second, best = np.sort(likelihoods + noise)[-2:]
            if best - second < self._model.scorer.clear_lead:  # its batch could tip the choice
                likelihoods = self._model.score_alone((prompt, self._replies))
        except Exception as error:  # such as no memory left: never the model's own move
            raise AttemptError("error", str(error).partition("\n")[0], fatal=True) from error
        intent = int(np.argmax(likelihoods + noise))
        chosen = len(choice.options[intent]) - choice.shared
        probabilities = None
        if self._keeps_probabilities:
            by_intent = zip(INTENT_NAMES, softmax(likelihoods).tolist(), strict=True)
            probabilities = {UNLISTED: 0.0, OTHER: 0.0, **dict(by_intent)}
        return Completion(
            self._replies[intent],
            choice.shared,
            chosen,
            model=self._served_model,
            probabilities=probabilities,
        )
