"""Language models as players: a written strategy, a model to play it, and who really decided."""

from coins_agents.llm.accounting import Tally, tally
from coins_agents.llm.options import ModelOptions
from coins_agents.llm.policy import PromptPolicy
from coins_agents.llm.providers.local.template import chat_text
from coins_agents.llm.text_env import ParallelTextEnv, TextEnv, TextInfo, prompt_messages

__all__ = [
    "ModelOptions",
    "ParallelTextEnv",
    "PromptPolicy",
    "Tally",
    "TextEnv",
    "TextInfo",
    "chat_text",
    "prompt_messages",
    "tally",
]
