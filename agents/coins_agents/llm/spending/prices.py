"""What replies cost: by the user's own price, or by the list that `genai-prices` ships with."""

import contextlib
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product
from typing import TYPE_CHECKING

from coins_agents.llm.options import ModelOptions
from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.text.prompt import Prompt
from coins_env.support.errors import require_extra

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_FRAME_TOKENS = 1000  # allowed for a chat template and a schema, which the server adds
# For estimates only: prompts are dense in numbers, and a reply may hold a say and notes.
_BYTES_A_TOKEN = 3
_USUAL_REPLY_TOKENS = 100
_SELLERS = {
    "bedrock": "aws",
    "anthropic": "anthropic",
    "gemini": "google",
    "openrouter": "openrouter",
}


@dataclass
class Price:
    """One model's rates in dollars, and what its service has been seen to charge."""

    options: ModelOptions
    given: "ModelPrice | None" = None  # by the user
    listed: "ModelInfo | None" = None  # with neither, it is a free model in this process
    _markup: float = 1.0  # the most by which a charge has exceeded what the rates give
    _highest_charge: float = 0.0

    def of(self, reply: Completion) -> float:
        """Return what a reply costs by its counts of tokens, and the service tier that it names."""
        rates = self.given
        if self.listed:
            tier = reply.service_tier or (self.options.extra_body or {}).get("service_tier")
            rates = self.listed.get_prices(datetime.now(UTC), {"service_tier": str(tier)})
        if rates is None:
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
        return float(rates.calc_price(usage)["total_price"])

    def observe_charge(self, reply: Completion, dollars: float) -> None:
        """Raise later bounds, if a reply cost more than the rates that we asked for give."""
        expected = self.of(reply._replace(service_tier=""))
        if expected:
            self._markup = max(self._markup, dollars / expected)
        self._highest_charge = max(self._highest_charge, dollars)

    def at_most(self, prompt: Prompt) -> float:
        """Return the most that a request can cost.

        No token is shorter than a byte, and no reply is longer than `max_tokens`. A service may
        also answer at its default tier when a cheaper one was asked for.
        """
        read = _size_in_bytes(prompt) + len(json.dumps(self.options.extra_body)) + _FRAME_TOKENS
        written = self.options.max_tokens
        caching = ((0, 0), (read, 0), (0, read))
        worst_cases = (
            Completion(
                input_tokens=read,
                output_tokens=written,
                cached_tokens=cached,
                cache_write_tokens=stored,
                reasoning_tokens=thought,
                service_tier=tier,
            )
            for (cached, stored), thought, tier in product(caching, (0, written), ("", "default"))
        )
        return max(self._markup * max(map(self.of, worst_cases)), self._highest_charge)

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
        return Price(options) if options.model else None
    require_extra("llm", "genai_prices")
    from genai_prices import Usage, calc_price
    from genai_prices.types import ModelPrice

    if options.price:
        given = zip(("input_mtok", "output_mtok", "cache_read_mtok"), options.price, strict=False)
        return Price(options, ModelPrice(**{name: Decimal(str(rate)) for name, rate in given}))
    name = options.model_name
    seller = _SELLERS.get(options.service)
    if options.service == "openai":
        url = options.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        with contextlib.suppress(LookupError):
            return Price(options, listed=calc_price(Usage(), name, provider_api_url=url).model)
        # An address that the list does not know may be a proxy's, so the name decides.
        seller = "openrouter" if "/" in name else None
    with contextlib.suppress(LookupError):
        return Price(options, listed=calc_price(Usage(), name, provider_id=seller).model)
    return None


def money(dollars: float) -> str:
    """Return dollars as text: to the cent, or to a hundredth of one for small sums."""
    if 0 < dollars < 0.0001:
        return "under $0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


def _size_in_bytes(prompt: Prompt) -> int:
    return len((prompt.system + prompt.user).encode())
