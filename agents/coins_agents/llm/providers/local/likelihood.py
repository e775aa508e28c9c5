"""How likely a model finds each of the five replies, for many prompts at once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache, DynamicLayer

from coins_agents.llm.providers.local.template import chat_text
from coins_agents.llm.text.prompt import Prompt
from coins_env import CoinsError, Intent

Tokens = tuple[int, ...]
_TOKENS_A_PASS = 4096


class EncodedReplies(NamedTuple):
    """The tokens of a prompt with each reply after it, up to the token that sets it apart.

    What would follow that token is no choice any more, so a long name costs nothing.
    """

    options: list[Tokens]
    shared: int  # how many tokens they all start with

    def inputs(self) -> list[Tokens]:
        """Return the fewest rows of tokens that give every likelihood: one, for our framings."""
        stems = {option[:-1] for option in self.options}
        return [a for a in stems if not any(a != b and b[: len(a)] == a for b in stems)]


def _common_length(rows: Sequence[Tokens]) -> int:
    """Return how many tokens all the rows start with."""
    first = min(rows)
    last = max(rows)  # these two differ soonest
    return next((at for at, token in enumerate(first) if token != last[at]), len(first))


def _cache_name(output: Mapping[str, Any]) -> str:
    """Return the key of the attention cache in a model's output, or "" if rows cannot share it."""
    for name, cache in output.items():
        if isinstance(cache, DynamicCache) and {*map(type, cache.layers)} == {DynamicLayer}:
            return name
    return ""


class Scorer:
    """Computes a model's likelihoods of the five replies. It is for one thread at a time."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model = model
        self._tokenizer = tokenizer
        config = model.config.get_text_config()
        self._context = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        # Rounding differs with the shape of a batch. A lead this large is well clear of that.
        self.clear_lead = max(0.01, 64 * torch.finfo(model.dtype).eps)
        self._cache_name = _cache_name(self._run([(0,)], [0], use_cache=True))

    def encode(self, prompt: Prompt, replies: Sequence[str]) -> EncodedReplies:
        """Tokenize a prompt with each reply. Raises CoinsError if it is too long for the model."""
        asked = chat_text(self._tokenizer, prompt.messages())
        texts = [asked + reply for reply in replies]
        plain = not self._tokenizer.chat_template  # a template writes the special tokens itself
        encoded = self._tokenizer(texts, add_special_tokens=plain, truncation=False, verbose=False)
        rows = [tuple(row) for row in encoded["input_ids"]]
        if len(set(rows)) < len(rows):
            raise CoinsError("its tokenizer cannot tell the intents' names apart")
        options = [a[: 1 + max(_common_length([a, b]) for b in rows if b != a)] for a in rows]
        if (length := max(map(len, options)) - 1) > self._context:
            raise CoinsError(
                f"a prompt of {length} tokens is longer than its context of {self._context}. "
                "Use --framing compact, a shorter strategy or another model"
            )
        return EncodedReplies(options, _common_length(rows))

    def log_likelihoods(self, choices: Sequence[EncodedReplies]) -> NDArray[np.float64]:
        """Return the log-likelihood of each reply to each prompt, as (prompts, intents)."""
        rows = sorted((row, index) for index, each in enumerate(choices) for row in each.inputs())
        step = max(1, _TOKENS_A_PASS // max(len(row) for row, _ in rows))
        totals = np.empty((len(choices), len(Intent)))
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            spans = (range(choices[index].shared - 1, len(row)) for row, index in batch)
            places = sorted({place for span in spans for place in span})
            for (row, index), odds in zip(batch, self._next_tokens(batch, places), strict=True):
                for number, option in enumerate(choices[index].options):
                    if row[: len(option) - 1] == option[:-1]:
                        ahead = range(choices[index].shared, len(option))
                        totals[index, number] = sum(
                            odds[places.index(at - 1), option[at]].item() for at in ahead
                        )
        return totals

    def _next_tokens(self, batch: list[tuple[Tokens, int]], places: list[int]) -> torch.Tensor:
        """Return the next token's log-probabilities at `places`, as (rows, places, vocabulary).

        The tokens that all rows start with are read only once.
        """
        rows = [row for row, _ in batch]
        name = self._cache_name
        common = min(_common_length(rows), places[0]) if name and len(rows) > 1 else 0
        cache = {}
        if common:
            cache[name] = self._run([rows[0][:common]], [0], use_cache=True)[name]
            cache[name].batch_repeat_interleave(len(rows))
        rest = [row[common:] for row in rows]
        places = [place - common for place in places]
        logits = self._run(rest, places, use_cache=bool(cache), **cache).logits
        return torch.log_softmax(logits.float(), dim=-1).cpu()

    @torch.inference_mode()
    def _run(self, rows: Sequence[Tokens], places: list[int], **options: Any) -> Any:
        """Run the model on rows of tokens, and return its output with the logits at `places`."""
        width = max(map(len, rows))
        device = self._model.device
        # No token sees what comes after it, so filler on the right needs no mask.
        tokens = torch.tensor([row + row[-1:] * (width - len(row)) for row in rows], device=device)
        output = self._model(tokens, logits_to_keep=torch.tensor(places, device=device), **options)
        if output.logits.shape[1] != len(places):  # a few old models give every place
            output.logits = output.logits[:, places]
        return output
