"""From what a user calls a policy to the Policy itself."""

import reprlib
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from coins_agents import learned
from coins_agents.scripted import SCRIPTED
from coins_agents.scripted.function import Function, FunctionPolicy, import_policy
from coins_agents.scripted.talker import TALKERS, read_talker
from coins_env import CoinsError, Policy, classic
from coins_env.support.errors import one_of


class SB3Model(Protocol):
    """A Stable-Baselines3 model, to a type checker that may not have that library."""

    def predict(self, observation: Any) -> Any: ...


PolicyLike: TypeAlias = str | Policy | Function | SB3Model

NAMES = (*SCRIPTED, *TALKERS, *learned.SHIPPED)
FORMS = "llm:PROMPT_FILE, learned:FILE, sampled:FILE, talker:FILE or py:module:function"
_FILE_KINDS = ("llm", "learned", "sampled", "talker")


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


def load_without_model(spec: PolicyLike, identity: str | None = None) -> Policy:
    """Return the policy for anything that `load_policy` takes, except an `llm:` spec."""
    if not isinstance(spec, str):
        policy = _from_object(spec, identity)
        if identity not in (None, policy.identity):
            raise CoinsError("identity= is for a function. A Policy or a model declares its own.")
        return policy
    kind, target = parse_spec(spec)
    if kind == "llm":
        raise CoinsError("A prompt needs a model to play it: give load_policy(spec, model=...).")
    if kind == "py":
        return _from_object(import_policy(target), identity)
    if kind == "talker":
        return _load_talker(Path(target).expanduser())
    if kind:
        return learned.load(target, sampled=kind == "sampled")
    name = one_of("policy", target, NAMES)
    if name in TALKERS:
        return _load_talker(TALKERS[name])
    return SCRIPTED[name] if name in SCRIPTED else learned.shipped(name)


def _load_talker(path: Path) -> Policy:
    """Return the talker in a file. Any file of its policy is looked for beside it first."""

    def load_script(text: str) -> Policy:
        spec = parse_spec(text).beside(path.parent)
        if spec.kind in ("talker", "llm"):
            raise CoinsError(f"A talker's policy is a script or a network, not {spec.kind}:.")
        return load_without_model(str(spec))

    return read_talker(path, load_script)


def _from_object(given: object, identity: str | None) -> Policy:
    """Return the policy for a Policy, a Stable-Baselines3 model or a function."""
    if isinstance(given, Policy):
        return given
    if isinstance(given, type) and issubclass(given, Policy):
        raise CoinsError(f"{given.__name__} is a class of policies: give an instance of it.")
    if isinstance(given, classic.Policy):
        raise CoinsError(f"{given.name!r} is a policy of the classic game, and cannot play Coins.")
    if learned.is_sb3_model(given):
        return learned.from_sb3(given)
    if callable(given):
        return FunctionPolicy(given, getattr(given, "__name__", "function"), identity)
    raise CoinsError(f"A policy is a name, a function or a Policy, not {type(given).__name__}.")
