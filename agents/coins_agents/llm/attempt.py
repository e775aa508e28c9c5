"""One attempt at a decision, and how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from coins_agents.llm.providers.provider import AttemptError, Completion
from coins_agents.llm.text.prompt import Prompt
from coins_agents.llm.text.reply import InvalidReplyError, parse_reply, split_thinking
from coins_env import Order
from coins_env.support.text import well_formed


@dataclass
class Attempt:
    """It ends with an order or with an error. With no completion, the service failed."""

    prompt: Prompt
    order: Order | None = None
    error: AttemptError | None = None
    completion: Completion | None = None
    key: str = ""  # of its reply in the store

    @classmethod
    def read(
        cls,
        prompt: Prompt,
        completion: Completion,
        names: Sequence[str],
        lenient: bool,
        key: str = "",
    ) -> Self:
        attempt = cls(prompt, completion=completion, key=key)
        if completion.declined:
            attempt.error = AttemptError("refused", "the model or its filter declined")
            return attempt
        # Text that was cut off may all be thinking, whose opening tag was in the chat template.
        may_be_draft = completion.cut_off and not thinking_of(completion)
        try:
            attempt.order = parse_reply(completion.text, lenient and not may_be_draft, names)
        except InvalidReplyError as error:
            cut_off = AttemptError("invalid", "the reply was cut off", fix="Raise --max-tokens.")
            attempt.error = cut_off if completion.cut_off else AttemptError("invalid", str(error))
        return attempt

    @property
    def is_cut_off(self) -> bool:
        """Whether the length limit cost it its order."""
        return bool(self.error and self.completion and self.completion.cut_off)

    @property
    def deserves_another(self) -> bool:
        """A model that spent all its tokens on thinking would do so again."""
        if self.completion and self.is_cut_off:
            return bool(split_thinking(self.completion.text)[1].strip())
        return bool(self.error and not self.error.fatal)

    @property
    def problem(self) -> str | None:
        return well_formed(self.error.explain()) if self.error else None

    def to_json(self) -> dict[str, Any]:
        """Its entry in the order event's `attempts`."""
        reply = self.completion or Completion(latency_ms=self.error.latency_ms if self.error else 0)
        optional = {
            "cachedTokens": reply.cached_tokens,
            "reasoningTokens": reply.reasoning_tokens,
            "cutOff": self.is_cut_off,
        }
        return {
            "failure": self.error.failure if self.error else None,
            "latencyMs": reply.latency_ms,
            "inputTokens": reply.input_tokens,
            "outputTokens": reply.output_tokens,
            **{name: value for name, value in optional.items() if value},
            **({} if reply.dollars is None else {"dollars": reply.dollars}),
            **({"sent": False} if self.error and not self.error.sent else {}),
        }


def thinking_of(completion: Completion) -> str:
    """Whether it came in a field of its own or inside the text."""
    return completion.thinking.strip() or split_thinking(completion.text)[0]
