"""One decision by a model: ask, ask once more, and otherwise play the reciprocator's move.

An attempt is one request to a model. It has `failure`, `latencyMs`, `inputTokens` and
`outputTokens`. Tokens are 0 where the server does not count them. `dollars`, `cachedTokens`,
`reasoningTokens`, `probabilities` and `"cutOff": true` appear where they apply. An attempt that was
kept from going out has `"sent": false`.

The `failure` is null, or one of these:

- `invalid`: the reply could not be read, or was cut off before its answer.
- `refused`: the model or a content filter declined, or the server answered another 4xx.
- `timeout`: no whole reply came in time.
- `throttled`: a 429, or a service's own code for a rate limit.
- `error`: a 5xx, a failed connection, a reply that the service broke off, an empty one with no sign
  that the model ran, or a body that is no model's answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from coins_agents.llm.providers.provider import AttemptError, Completion
from coins_agents.llm.text.framing import Framing
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.text.reply import InvalidReplyError, is_only_an_answer, parse_reply
from coins_agents.llm.text.thinking import split_thinking
from coins_env import Order, View
from coins_env.baselines import reciprocator
from coins_env.support.text import well_formed

THINKING_LIMIT = 2000  # characters in an `order` event; a transcript has all of it


@dataclass
class Attempt:
    """One request and how it ended: with an order, or with an error."""

    prompt: Prompt
    order: Order | None = None
    error: AttemptError | None = None
    completion: Completion | None = None  # None if the service failed
    key: str = ""  # of its reply in the store

    @classmethod
    def read(cls, prompt: Prompt, reply: Completion, names: Sequence[str], lenient: bool) -> Self:
        """Parse a reply into its order, or into why it has none. `names` are the intents'."""
        attempt = cls(prompt, completion=reply)
        if reply.declined:
            attempt.error = AttemptError("refused", "the model or its filter declined")
            return attempt
        # Text that was cut off may all be thinking, whose opening tag was in the chat template.
        may_be_draft = reply.cut_off and not thinking_of(reply)
        text = reply.text
        if reply.thinking.strip() and not text.strip() and not reply.cut_off:
            if not is_only_an_answer(reply.thinking, lenient):
                # The cause is part of the second try's prompt, by which stored replies are found.
                fix = "All of it came in the reasoning field: check the server's reasoning parser."
                attempt.error = AttemptError("invalid", "the reply was empty", fix=fix)
                return attempt
            text = reply.thinking  # where a server's parser has put the whole answer
        try:
            attempt.order = parse_reply(text, lenient and not may_be_draft, names)
        except InvalidReplyError as error:
            cut_off = AttemptError("invalid", "the reply was cut off", fix="Raise --max-tokens.")
            attempt.error = cut_off if reply.cut_off else AttemptError("invalid", str(error))
        return attempt

    @property
    def is_cut_off(self) -> bool:
        """Whether it has no order because the reply reached the length limit."""
        return bool(self.error and self.completion and self.completion.cut_off)

    @property
    def is_worth_retrying(self) -> bool:
        """Whether it failed in a way that a second try might not.

        A model that spent all its tokens on thinking would do so again.
        """
        if self.completion and self.is_cut_off:
            return bool(split_thinking(self.completion.text)[1].strip())
        return bool(self.error and not self.error.fatal)

    @property
    def problem(self) -> str | None:
        """The explanation of its error, or None if it has an order."""
        return well_formed(self.error.explain()) if self.error else None

    def to_json(self) -> dict[str, Any]:
        """Return its entry in the `attempts` of an `order` event."""
        reply = self.completion or Completion()
        if self.error and not self.completion:
            reply = (self.error.bill or reply)._replace(latency_ms=self.error.latency_ms)
        entry: dict[str, Any] = {
            "failure": self.error.failure if self.error else None,
            "latencyMs": reply.latency_ms,
            "inputTokens": reply.input_tokens,
            "outputTokens": reply.output_tokens,
        }
        optional = {
            "cachedTokens": reply.cached_tokens,
            "reasoningTokens": reply.reasoning_tokens,
            "cutOff": self.is_cut_off,
            "probabilities": reply.probabilities,
        }
        entry |= {name: value for name, value in optional.items() if value}
        if reply.dollars is not None:
            entry["dollars"] = reply.dollars
        if self.error and not self.error.sent:
            entry["sent"] = False
        return entry


class Turn:
    """One decision in progress. Send `prompt` and `add` the attempt, until it is `decided`.

    The prompt policy and TextEnv both use it, and differ only in where the reply comes from.
    """

    def __init__(self, view: View, room: int, framing: Framing, strategy: str) -> None:
        self.view = view
        self.room = room
        self._framing = framing
        self._strategy = strategy
        self.observation = view.to_json(room)
        self.prompt = framing.prompt(self.observation, strategy)
        self.tries: list[Attempt] = []

    @property
    def decided(self) -> bool:
        """Whether no further try is due."""
        return bool(self.tries) and (len(self.tries) == 2 or not self.tries[0].is_worth_retrying)

    def add(self, attempt: Attempt) -> None:
        """Record a try. After a first invalid reply, the prompt says what was wrong with it."""
        self.tries.append(attempt)
        if not self.decided and attempt.error and attempt.error.failure == "invalid":
            problem = attempt.error.cause
            self.prompt = self._framing.prompt(self.observation, self._strategy, problem)

    def order(self, attempts: Sequence[Attempt], with_thinking: bool = True) -> Order:
        """Return the order of the last try, or the fallback, with `attempts` listed in it.

        `attempts` are the tries, and any failures of the service that were waited out.
        """
        last = self.tries[-1]
        entries = [attempt.to_json() for attempt in attempts]
        extra: dict[str, Any] = {"attempts": entries}
        if self._framing.name != "standard":
            extra["framing"] = self._framing.name
        if with_thinking and last.completion and (thinking := thinking_of(last.completion)):
            extra["thinking"] = _end_of_thinking(thinking)
        if last.order:
            order = replace(last.order, source="llm" if len(entries) == 1 else "retry")
        else:
            order = fallback(self.view, self.room)
        return replace(order, latency_ms=sum(each["latencyMs"] for each in entries), extra=extra)


def fallback(view: View, room: int) -> Order:
    """Return the reciprocator's order, which is played when a model gives none."""
    return Order(reciprocator(view)[room], "fallback")


def thinking_of(reply: Completion) -> str:
    """Return a reply's thinking, whether it came in a field of its own or inside the text."""
    return reply.thinking.strip() or split_thinking(reply.text)[0]


def _end_of_thinking(thinking: str) -> str:
    """Return the last THINKING_LIMIT characters, which is where a model makes up its mind."""
    if len(thinking) > THINKING_LIMIT:
        thinking = f"…{thinking[1 - THINKING_LIMIT :]}"
    return well_formed(thinking)
