"""What replies cost: by the user's own price, or by the list that `genai-prices` ships with."""

import contextlib
import json
import os
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.text.prompt import Prompt
from coins_env.support.errors import require_extra

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_FRAME_TOKENS = 1000  # allowed for a chat template and a schema, which the server adds
# For estimates only: prompts are dense in numbers, and a reply may hold a say and notes.
_BYTES_A_TOKEN = 3
_USUAL_REPLY_TOKENS = 100


@dataclass(frozen=True)
class Price:
    """One model's rates, in dollars."""

    rates: "ModelPrice | None"  # None for a model in this process, which is free
    options: ModelOptions

    def of(self, reply: Completion) -> float:
        """Return what a reply cost, by its counts of tokens."""
        if self.rates is None:
            return 0.0
        from genai_prices import Usage

        # The library refuses parts that add up to more than their whole.
        cached = min(reply.cached_tokens, reply.input_tokens)
        usage = Usage(
            input_tokens=reply.input_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=min(reply.cache_write_tokens, reply.input_tokens - cached),
            output_tokens=reply.output_tokens,
            output_reasoning_tokens=min(reply.reasoning_tokens, reply.output_tokens),
        )
        return float(self.rates.calc_price(usage)["total_price"])

    def at_most(self, prompt: Prompt) -> float:
        """Return the most that a request can cost.

        No token is shorter than a byte, and no reply is longer than `max_tokens`.
        """
        read = _size_in_bytes(prompt) + len(json.dumps(self.options.extra_body)) + _FRAME_TOKENS
        written = self.options.max_tokens
        return max(
            self.of(
                Completion(
                    input_tokens=read,
                    output_tokens=written,
                    cached_tokens=cached,
                    cache_write_tokens=stored,
                    reasoning_tokens=thought,
                )
            )
            for cached, stored in ((0, 0), (read, 0), (0, read))
            for thought in (0, written)
        )

    def estimate(self, prompt: Prompt) -> float:
        """Return the likely cost of a request, with nothing cached.

        A model that is asked to think is taken to use half its length limit.
        """
        limit = self.options.max_tokens
        written = limit // 2 if self.options.reasoning_effort else min(limit, _USUAL_REPLY_TOKENS)
        return self.of(Completion("", _size_in_bytes(prompt) // _BYTES_A_TOKEN, written))


def price_of(options: ModelOptions) -> Price | None:
    """Return the price in the options, or else that in the installed list, or else None."""
    if not options.price and options.service in ("", "hf"):
        return Price(None, options) if options.model else None
    require_extra("llm", "genai_prices")
    from genai_prices import Usage, calc_price
    from genai_prices.types import ModelPrice

    if options.price:
        names = "input_mtok", "output_mtok", "cache_read_mtok"
        given = zip(names, options.price, strict=False)
        return Price(ModelPrice(**{name: Decimal(str(rate)) for name, rate in given}), options)
    name = options.model_name
    if options.service == "openai":
        url = options.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        with contextlib.suppress(LookupError):
            return Price(calc_price(Usage(), name, provider_api_url=url).model_price, options)
    # An address that the list does not know may be a proxy's, so the name decides.
    seller = "openrouter" if "/" in name else None
    if options.service == "bedrock":
        seller = "aws"
    with contextlib.suppress(LookupError):
        return Price(calc_price(Usage(), name, provider_id=seller).model_price, options)
    return None


def money(dollars: float) -> str:
    """Return dollars as text: to the cent, or to a hundredth of one for small sums."""
    if 0 < dollars < 0.0001:
        return "under $0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


def _size_in_bytes(prompt: Prompt) -> int:
    return len((prompt.system + prompt.user).encode())
