"""How likely each intent was, from the log-probabilities that a server lists for its tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from coins_agents.llm.text.reply import loose_name
from coins_agents.llm.text.thinking import split_thinking, without_code_fence
from coins_env.intents import INTENT_NAMES

UNLISTED = "unlisted"  # the probability of the tokens that the server's lists left out
OTHER = "other"  # that of listed tokens which start no intent's name, or several
_INTENT_VALUE = re.compile(r'"intent"\s*:\s*"\s*')
_OUTSIDE_THE_LIST = -9999


class Token(NamedTuple):
    """A token of a reply, with the log-probability of each token that is listed for its place."""

    text: str
    logprobs: dict[str, float]  # the token itself is among them


def intent_tokens(tokens: Sequence[Token]) -> tuple[Sequence[Token], int] | None:
    """Find where a reply names its intent. Return None if it names none.

    Otherwise return the tokens from there on, and how many characters of the first of them come
    before the name.
    """
    text = "".join(token.text for token in tokens)
    _, answer = split_thinking(text)
    answer_start = max(text.rfind(answer), 0)
    values = list(_INTENT_VALUE.finditer(text, answer_start, answer_start + len(answer)))
    if not values:
        return None
    # As in `parse_reply`: the object that the answer starts with, or else the last.
    start = values[0 if without_code_fence(answer).startswith("{") else -1].end()
    for index, end in enumerate(accumulate(len(token.text) for token in tokens)):
        if end > start:
            return tokens[index:], start - (end - len(tokens[index].text))
    return None


def intent_probabilities(
    tokens: Sequence[Token], offset: int, names: Sequence[str]
) -> dict[str, float]:
    """Return the probability of each intent that the lists tell, and of UNLISTED and OTHER.

    They add up to 1. `tokens` and `offset` are from `intent_tokens`, and `names` are the framing's.
    The reply's own tokens are followed until one intent is left, since names may start alike. An
    intent that no listed token leads to alone is left out.
    """
    endings = {
        f'{loose_name(name)}"': intent for name, intent in zip(names, INTENT_NAMES, strict=True)
    }
    lead = tokens[0].text[:offset]
    found: dict[str, float] = defaultdict(float, {UNLISTED: 0.0, OTHER: 0.0})
    written = ""
    reach = 1.0  # the probability of `written`
    for token in tokens:
        listed = {
            text: math.exp(min(logprob, 0))
            for text, logprob in token.logprobs.items()
            if logprob > _OUTSIDE_THE_LIST
        }
        found[UNLISTED] += reach * max(1 - sum(listed.values()), 0)
        next_reach = 0.0
        for text, probability in listed.items():
            begun = written + text
            intents = _intents_begun(begun[offset:], endings) if begun.startswith(lead) else []
            if text == token.text and len(intents) > 1:
                next_reach = reach * probability
            else:
                found[intents[0] if len(intents) == 1 else OTHER] += reach * probability
        written += token.text
        reach = next_reach
        if not reach:
            break
    found[OTHER] += reach  # if the reply broke off within the name
    return dict(found)


def _intents_begun(value: str, endings: dict[str, str]) -> list[str]:
    """Return the intents whose name, with its closing quote, a JSON string could go on to be."""
    plain = re.sub("[- ]", "_", value.lstrip().lower())
    return [
        intent
        for ending, intent in endings.items()
        if ending.startswith(plain) or plain.startswith(ending)
    ]
