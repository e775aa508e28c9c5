"""`api.md`: every public name, with its signature and docstring."""

import importlib
import inspect
import re

from coins_agents.llm import ModelOptions
from coins_env import ConfigFields, Policy
from coins_env.faces.settings import Face
from coins_training.native import PPO
from docs.tools.reference import formats
from docs.tools.reference.parts import code_block, declared_fields, table

PACKAGES = {
    "coins_env": "environments.md",
    "coins_agents": "policies.md",
    "coins_agents.llm": "prompts.md",
    "coins_training": "training.md",
    "coins_training.native": "algorithms.md",
    "coins_benchmarks": "evaluation.md",
    "coins_benchmarks.export": "finetuning.md",
    "coins_env.classic": "classic.md",
}
# The public names that can have no docstring.
VALUES = {
    "OBSERVATION_FIELDS": "Each field's slice of the flat observation.",
    "OBSERVATION_VERSION": "The version of the flat observation.",
    "__version__": "The package's version, as text.",
    "SCRIPTS": "The four scripts, by name.",
    "STEPS": "The length of a game.",
    "VERSION": "The version of the classic game's rules and observation.",
    "League": "`league[a][b]` is the `Estimate` of a's reward per step against b.",
}
# Members that other modules of ours need, and that are not promised to users.
INTERNAL = {
    "Config": {"from_fields"},
    "ModelOptions": {"parse", "service", "label"},
}
# A subclass of one of these refers to it, and does not repeat its members.
BASES = (Policy, PPO)


def call_of(name, function):
    """Return how a function is called, with its defaults and without its types."""
    parameters = []
    for each in inspect.signature(function).parameters.values():
        is_long = each.default is not each.empty and len(repr(each.default)) > 40
        if each.name != "self":
            default = ... if is_long else each.default
            parameters.append(each.replace(annotation=each.empty, default=default))
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def own_bases(kind):
    """Return a class and those of its bases whose members it lists, the most basic first."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("coins_")]
    return [base for base in ours if base is kind or base not in BASES]


def is_internal(kind, name):
    """Return whether a member is left out of the reference, though its name looks public."""
    if kind.__name__ == "CoinsVecEnv":  # its other members are SB3's, or the trainers' own
        return name not in ("add_to_league", "opponents")
    return name in INTERNAL.get(kind.__name__, ())


def members_of(kind):
    """Yield a row for each public method and property of a class."""
    for name in dict.fromkeys(name for base in own_bases(kind) for name in vars(base)):
        member = getattr(kind, name, None)
        is_config_field = name in ConfigFields.__annotations__ or name == "variant"
        if name.startswith(("_", "model_")) or is_config_field or is_internal(kind, name):
            continue
        if inspect.isroutine(member) and not hasattr(member, "attrname"):
            yield f"`{call_of(name, member)}`", inspect.getdoc(member) or ""
        elif isinstance(member, property) or hasattr(member, "attrname"):
            yield f"`{name}`", inspect.getdoc(member) or ""


def entry_for(name, thing):
    """Yield the paragraphs on one public name."""
    yield f"### `{name}`"
    if name in VALUES:
        yield VALUES[name]
        return
    is_class = inspect.isclass(thing)
    if not is_class or any("__init__" in vars(base) for base in own_bases(thing)):
        call = call_of(name, thing)
        if not re.search(r"\b_[a-z]", call):  # such a class is made only by the library
            yield f"`{call}`"
    yield inspect.getdoc(thing)
    if is_class:
        yield from contents_of(thing)


def contents_of(kind):
    """Yield the paragraphs on a class's fields and members."""
    if kind in formats.all_shapes():
        yield f"[File formats](formats.md#{kind.__name__.lower()}) has its keys."
        return
    if kind is ModelOptions:
        yield "[The reference of keys](keys.md#model-options) explains each."
        return
    for base in BASES:
        if base in kind.__mro__[1:]:
            yield f"It is a [`{base.__name__}`](#{base.__name__.lower()})."
    fields = [line for base in own_bases(kind) for line in declared_fields(base)]
    if fields and not issubclass(kind, Face):  # an environment's fields are its arguments
        yield code_block(fields)
    if members := list(members_of(kind)):
        yield table(["Member", "Does or is"], members)


def page():
    """Yield the paragraphs of `api.md`."""
    yield "# Python reference"
    yield (
        "These are all the public names and members. Others are internal. Where a function takes "
        "`**fields`,\nthose are [config fields](rules.md#config). Bad input raises `CoinsError`."
    )
    for package, guide in PACKAGES.items():
        module = importlib.import_module(package)
        yield f"## {package}"
        yield f"{inspect.getdoc(module)} See [its guide]({guide})."
        for name in module.__all__:
            yield from entry_for(name, getattr(module, name))
