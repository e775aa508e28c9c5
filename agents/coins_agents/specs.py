"""From what a user calls a policy to the Policy itself."""

import reprlib
from typing import Any, TypeAlias

from coins_agents import learned
from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.backend import ModelFunction
from coins_agents.llm.strategy import read_strategy
from coins_agents.scripted.function import Function, FunctionPolicy, import_policy
from coins_agents.scripted.partners import PARTNERS
from coins_env import CoinsError, Policy
from coins_env.baselines import BUILT_IN
from coins_env.support.errors import one_of
from coins_env.support.files import AnyPath

PolicyLike: TypeAlias = str | Policy | Function

SCRIPTED = BUILT_IN | PARTNERS


def load_policy(
    spec: PolicyLike,
    *,
    model: str | ModelFunction | None = None,
    transcript: AnyPath | None = None,
    **model_options: Any,
) -> Policy:
    """The policy for a built-in name, `llm:FILE`, `learned:FILE`, `py:module:name`, or an object.

    Only `llm:` uses the rest. `model` is `bedrock:ID`, `openai:NAME`, or a function from the system
    and user texts to the reply. The further options are the fields of `llm.ModelOptions`.
    """
    function = model if callable(model) else None
    options = ModelOptions.parse({"model": None if function else model, **model_options})
    if isinstance(spec, Policy):
        return spec
    if isinstance(spec, type) and issubclass(spec, Policy):
        raise CoinsError(f"{spec.__name__} is a class of policies: give an instance of it.")
    if learned.is_sb3_model(spec):
        return learned.from_sb3(spec)
    if callable(spec):
        return FunctionPolicy(spec, getattr(spec, "__name__", "function"))
    if not isinstance(spec, str):
        raise CoinsError(f"A policy is a name, a function or a Policy, not {type(spec).__name__}.")
    kind, colon, target = spec.strip().partition(":")
    if not colon:
        if "." in spec:  # no name has one
            raise CoinsError(
                f"Say what kind of policy {reprlib.repr(spec)} is: "
                "llm:PROMPT_FILE, learned:FILE or py:module:function."
            )
        name = one_of("policy", spec, [*SCRIPTED, *learned.SHIPPED])
        return SCRIPTED[name] if name in SCRIPTED else learned.shipped(name)
    kind = one_of("kind of policy", kind, ["llm", "learned", "py"])
    if kind == "llm":
        name, strategy = read_strategy(target)
        return PromptPolicy(strategy, options, name=name, function=function, transcript=transcript)
    if kind == "learned":
        return learned.load(target)
    return load_policy(import_policy(target))
