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

from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.local.folder import fingerprint
from coins_agents.llm.providers.local.likelihood import Choice, Scorer
from coins_agents.llm.providers.local.loading import load
from coins_agents.llm.providers.provider import AttemptError, Completion
from coins_agents.llm.text.framing import Framing
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError, Intent, Order

_GATHER_SECONDS = 0.01  # a pass begins once no request has come for this long
_REMEMBERED = 20_000  # prompts. Short ones come up again and again.
Request = tuple[Prompt, tuple[str, ...]]  # and the five replies
Scored = tuple[Choice, NDArray[np.float64]]


def _halt_at_exit(model: Any, busy: "threading.Lock") -> None:
    """A thread that is inside torch when Python ends aborts the process, as after Ctrl-C.

    So the exit takes `busy`, and a pass that holds it hands it over at its next layer.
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
    """A model in memory, for any number of threads. Whoever finds it free serves all who wait."""

    def __init__(self, name: str) -> None:
        model, tokenizer = load(name)
        self.scorer = Scorer(model, tokenizer)
        self._busy = threading.Lock()
        _halt_at_exit(model, self._busy)
        self._waiting: dict[Request, Future[Scored]] = {}
        self.in_batch = functools.lru_cache(_REMEMBERED)(self._in_batch)
        self.alone = functools.lru_cache(_REMEMBERED)(self._alone)

    def _in_batch(self, request: Request) -> Scored:
        answer = self._waiting.setdefault(request, Future())
        with self._busy:
            if not answer.done():
                self._serve()
        return answer.result()

    def _alone(self, request: Request) -> NDArray[np.float64]:
        with self._busy:
            return np.asarray(self.scorer.log_likelihoods([self.scorer.encode(*request)])[0])

    def _serve(self) -> None:
        gathered = 0
        while gathered < (gathered := len(self._waiting)):
            time.sleep(_GATHER_SECONDS)
        batch, choices = list(self._waiting), {}
        for request in batch:
            try:
                choices[request] = self.scorer.encode(*request)
            except CoinsError as error:  # one prompt that is too long must not fail the rest
                self._waiting.pop(request).set_exception(error)
        likelihoods = self.scorer.log_likelihoods(list(choices.values())) if choices else ()
        for (request, choice), each in zip(choices.items(), likelihoods, strict=True):
            self._waiting.pop(request).set_result((choice, each))


_models: WeakValueDictionary[tuple[str, str], _SharedModel] = WeakValueDictionary()
_loading = threading.Lock()


class LocalBackend:
    """Plays the likeliest intent; with a temperature, one drawn by the seat's own luck."""

    def __init__(self, options: ModelOptions, framing: Framing) -> None:
        self._replies = tuple(framing.reply(Order(intent)) for intent in Intent)
        self._temperature = options.temperature or 0.0
        self.server = options.model_name, fingerprint(options)
        with _loading:
            self._model = _models.get(self.server) or _SharedModel(options.model_name)
            _models[self.server] = self._model

    def __call__(self, prompt: Prompt, luck: float) -> Completion:
        # The largest of the log-likelihoods plus Gumbel noise is a draw from the softmax.
        noise = self._temperature * np.random.default_rng(int(luck * 2**53)).gumbel(
            size=len(Intent)
        )
        try:
            choice, likelihoods = self._model.in_batch((prompt, self._replies))
            second, best = np.sort(likelihoods + noise)[-2:]
            if best - second < self._model.scorer.clear_lead:  # its batch could tip the choice
                likelihoods = self._model.alone((prompt, self._replies))
        except Exception as error:  # such as no memory left: never the model's own move
            raise AttemptError("error", str(error).partition("\n")[0], fatal=True) from error
        intent = int(np.argmax(likelihoods + noise))
        chosen = len(choice.options[intent]) - choice.shared
        return Completion(self._replies[intent], choice.shared, chosen)
