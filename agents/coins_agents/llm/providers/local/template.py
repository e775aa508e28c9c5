"""The text that a local model reads before its reply."""

import json
import re
from datetime import date
from typing import Any

from jinja2 import TemplateError

from coins_agents.llm.text.prompt import Messages, Prompt
from coins_agents.llm.text.thinking import ends_in_open_thinking

# Some chat templates write today's date. They get this one, so that a prompt never changes.
TEMPLATE_DATE = date(2025, 1, 1)
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(?:(["'])(?P<form>.*?)\1|[^()]*)\s*\)""")


def chat_text(tokenizer: Any, messages: Messages) -> str:
    """Return the text that an `hf:` model reads before its answer, to fine-tune on the same.

    `messages` are the system and user messages of a prompt. The tokenizer's chat template writes
    them with a fixed date. Thinking is turned off, and closed if the template opens it anyway.
    """
    prompt = Prompt(*(message["content"] for message in messages))
    if not tokenizer.chat_template:
        return f"{prompt.without_system().user}\n\n"
    options = {
        "tokenize": False,
        "add_generation_prompt": True,
        "enable_thinking": False,
        "chat_template": _CLOCK_CALL.sub(_fixed_date, tokenizer.get_chat_template()),
    }
    try:
        text = str(tokenizer.apply_chat_template(prompt.messages(), **options))
    except TemplateError:  # some models know no system role
        text = str(tokenizer.apply_chat_template(prompt.without_system().messages(), **options))
    closing_tag = ends_in_open_thinking(text)
    return f"{text}\n{closing_tag}\n\n" if closing_tag else text


def _fixed_date(call: re.Match[str]) -> str:
    """Return the string literal that stands in a template for a call of `strftime_now`."""
    return json.dumps(TEMPLATE_DATE.strftime(call["form"] or "%Y-%m-%d"))
