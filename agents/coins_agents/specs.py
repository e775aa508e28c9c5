"""From what a user calls a policy to the Policy itself."""

from typing import Any, TypeAlias

from coins_agents import learned
from coins_agents.function import Function, FunctionPolicy, import_policy
from coins_agents.partners import PARTNERS
from coins_env import CoinsError, Policy
from coins_env.baselines import BUILT_IN
from coins_env.errors import one_of

PolicyLike: TypeAlias = str | Policy | Function

SCRIPTED = BUILT_IN | PARTNERS


def load_policy(spec: PolicyLike, **model_options: Any) -> Policy:
    """The policy for a built-in name, `learned:FILE`, `py:module:function`, or an object."""
    if isinstance(spec, Policy):
        return spec
    if learned.is_sb3_model(spec):
        return learned.from_sb3(spec)
    if callable(spec):
        return FunctionPolicy(spec, getattr(spec, "__name__", "function"))
    if not isinstance(spec, str):
        raise CoinsError(f"A policy is a name, a function or a Policy, not {type(spec).__name__}.")
    kind, colon, target = spec.strip().partition(":")
    if not colon:
        name = one_of("policy", spec, [*SCRIPTED, *learned.SHIPPED])
        return SCRIPTED[name] if name in SCRIPTED else learned.shipped(name)
    if one_of("kind of policy", kind, ["learned", "py"]) == "learned":
        return learned.load(target)
    return load_policy(import_policy(target))
