"""From what a user calls a policy to the Policy itself."""

import reprlib
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, Unpack

from coins_agents import learned
from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.backend import ModelFunction
from coins_agents.llm.options import ModelKeywords
from coins_agents.llm.strategy import read_strategy
from coins_agents.scripted import SCRIPTED
from coins_agents.scripted.function import Function, FunctionPolicy, import_policy
from coins_env import CoinsError, Policy
from coins_env.support.errors import one_of
from coins_env.support.files import AnyPath


class Model(Protocol):
    """A Stable-Baselines3 model, to a type checker that may not have that library."""

    def predict(self, observation: Any) -> Any: ...


PolicyLike: TypeAlias = str | Policy | Function | Model

NAMES = (*SCRIPTED, *learned.SHIPPED)
FORMS = "llm:PROMPT_FILE, learned:FILE, sampled:FILE or py:module:function"
_FILE_KINDS = ("llm", "learned", "sampled")


class Spec(NamedTuple):
    """`kind:target`, or a bare name, whose kind is empty."""

    kind: str
    target: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.target}" if self.kind else self.target

    @property
    def file(self) -> Path | None:
        """Where it would be read from, if it is of a kind that has a file."""
        return Path(self.target).expanduser() if self.kind in _FILE_KINDS else None

    def beside(self, *folders: Path) -> "Spec":
        """With the whole path of its file, if one of these folders has it."""
        places = (folder / self.file for folder in folders if self.file)
        return next((Spec(self.kind, str(p.resolve())) for p in places if p.is_file()), self)


def parse_spec(text: str) -> Spec:
    """Letter case and spaces round the parts do not matter. A name is not looked up yet."""
    kind, colon, target = (part.strip() for part in text.partition(":"))
    if colon:
        return Spec(one_of("kind of policy", kind, [*_FILE_KINDS, "py"]), target)
    if "." in text:  # no name has one
        raise CoinsError(f"Say what kind of policy {reprlib.repr(text)} is: {FORMS}.")
    return Spec("", kind.lower())


def load_policy(
    spec: PolicyLike,
    *,
    model: str | ModelFunction | None = None,
    transcript: AnyPath | None = None,
    **model_options: Unpack[ModelKeywords],
) -> Policy:
    """The policy for a spec, a function of the JSON observation, or a Stable-Baselines3 model.

    A spec is a built-in name, `llm:FILE`, `learned:FILE`, `sampled:FILE` or `py:module:name`.
    Only `llm:` uses the rest. `model` is `bedrock:ID`, `openai:NAME`, or a function from the system
    and user texts to the reply. The further options are the fields of `llm.ModelOptions`.

    `identity` names a function's behaviour, as `Policy.identity` does, or a model function's.
    """
    function = model if callable(model) else None
    options = ModelOptions.parse({"model": None if function else model, **model_options})
    if not isinstance(spec, str):
        policy = _from_object(spec, options.identity)
        if options.identity not in (None, policy.identity):
            raise CoinsError("identity= is for a function. A Policy or a model declares its own.")
        return policy
    kind, target = parse_spec(spec)
    if kind == "llm":
        name, strategy = read_strategy(target)
        return PromptPolicy(strategy, options, name=name, function=function, transcript=transcript)
    if kind == "py":
        return _from_object(import_policy(target), options.identity)
    if kind:
        return learned.load(target, sampled=kind == "sampled")
    name = one_of("policy", target, NAMES)
    return SCRIPTED[name] if name in SCRIPTED else learned.shipped(name)


def _from_object(given: object, identity: str | None) -> Policy:
    if isinstance(given, Policy):
        return given
    if isinstance(given, type) and issubclass(given, Policy):
        raise CoinsError(f"{given.__name__} is a class of policies: give an instance of it.")
    if learned.is_sb3_model(given):
        return learned.from_sb3(given)
    if callable(given):
        return FunctionPolicy(given, getattr(given, "__name__", "function"), identity)
    raise CoinsError(f"A policy is a name, a function or a Policy, not {type(given).__name__}.")
