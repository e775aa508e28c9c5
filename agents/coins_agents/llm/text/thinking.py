"""Telling a model's thinking from its answer, where both come in one text."""

import json
import re
from typing import Any

MAX_SCANS = 100  # of one reply; each may run to its end
_FENCE = re.compile(r"\s*(?:(?:`{3,}|~{3,})[\w+-]*\s*)?")  # its end is ignored, as all that follows
_NAME = r"[\w:-]{0,20}(?:think|thought|reason|reflect|analysis|scratch|monologue)[\w-]{0,20}"
# After the XML-like tags come those of Magistral, Kimi, OpenThoughts, Command, Gemma and gpt-oss.
_OPENING = (
    rf"<{_NAME}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel>thought|<\|channel\|>analysis<\|message\|>"
)
_CLOSING = (
    rf"</{_NAME}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|<channel\|>|(?:<\|end\|><\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
_OPENING_TAG = re.compile(_OPENING, re.IGNORECASE)
_CLOSING_TAG = re.compile(_CLOSING, re.IGNORECASE)
_LEADING_ELEMENT = re.compile(r"\s*<([\w:-]{1,40})>(.*?)</\1>", re.DOTALL)


def split_thinking(text: str) -> tuple[str, str]:
    """Return a model's thinking, and the rest of `text`.

    Thinking is all that comes before a closing tag such as `</think>` or `</reasoning>`. The
    opening tag may be missing, since some chat templates write it for the model. Thinking that
    never closes runs to the end.
    """
    thoughts = []
    for _ in range(MAX_SCANS):
        thought, text, is_last = _split_first_thought(text)
        thoughts.append(_OPENING_TAG.sub("", thought).strip())
        if is_last:
            return "\n".join(thoughts).strip(), text
    return "\n".join(thoughts).strip(), ""


def ends_in_open_thinking(text: str) -> str:
    """Return the closing tag that is due if `text` ends by opening a thinking tag, or else ""."""
    opened = re.search(rf"<({_NAME})>\s*\Z", text[-200:], re.IGNORECASE)
    return f"</{opened[1]}>" if opened else ""


def _split_first_thought(text: str) -> tuple[str, str, bool]:
    """Return the first piece of thinking, the rest, and whether the rest is free of thinking."""
    answer = without_code_fence(text)
    # A tag inside the leading object is only quoted, in its notes for instance.
    _, object_end = object_at(answer, 0)
    tags_from = len(text) - len(answer) + object_end
    opening = _OPENING_TAG.search(text, tags_from)
    closing = _CLOSING_TAG.search(text, tags_from)
    if closing:
        rest = text[closing.end() :]
        is_explanation = "{" not in rest and closing[0].lower() != "</think>"
        if opening and opening.start() < closing.start() and is_explanation:  # after the answer
            return text[opening.start() : closing.start()], text[: opening.start()], False
        return text[: closing.start()], rest, False
    if opening:
        return text[opening.start() :], text[: opening.start()], True
    # A tag that we do not know holds thinking too, if the reply starts with it and goes on.
    element = _LEADING_ELEMENT.match(text)
    if element and "{" in text[element.end() :] and element[1].lower() not in ("answer", "json"):
        return element[2], text[element.end() :], False
    return "", text, True


def without_code_fence(text: str) -> str:
    """Return `text` without its leading space, and without a code fence's opening."""
    return _FENCE.sub("", text, count=1)


def object_at(text: str, start: int) -> tuple[dict[str, Any], int]:
    """Return the JSON object that starts there, and where it ends: at 0 if there is none."""
    if not text.startswith("{", start):
        return {}, 0
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return {}, 0
