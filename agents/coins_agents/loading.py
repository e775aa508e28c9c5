"""Loading any policy, a prompt included, from what a user calls it."""

from typing import Unpack

from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.options import ModelKeywords
from coins_agents.llm.providers.provider import ModelFunction
from coins_agents.llm.text.strategy import read_strategy
from coins_agents.specs import PolicyLike, load_without_model, parse_spec
from coins_env import Policy
from coins_env.support.files import AnyPath


def load_policy(
    spec: PolicyLike,
    *,
    model: str | ModelFunction | None = None,
    transcript: AnyPath | None = None,
    **model_options: Unpack[ModelKeywords],
) -> Policy:
    """Return the policy for a spec, a function of the JSON observation, or an SB3 model.

    A spec is a built-in name, `llm:FILE`, `learned:FILE`, `sampled:FILE` or `py:module:name`.
    Only `llm:` uses the rest. `model` is `bedrock:ID`, `openai:NAME`, or a function from the system
    and user texts to the reply. The further options are the fields of `llm.ModelOptions`.

    `identity` names a function's behaviour, as `Policy.identity` does, or a model function's.
    """
    function = model if callable(model) else None
    options = ModelOptions.parse({"model": None if function else model, **model_options})
    if isinstance(spec, str) and parse_spec(spec).kind == "llm":
        name, strategy = read_strategy(parse_spec(spec).target)
        return PromptPolicy(strategy, options, name=name, function=function, transcript=transcript)
    return load_without_model(spec, options.identity)
