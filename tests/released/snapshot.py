"""Describes the public names and commands: python -m tests.released.snapshot FILE.json"""

import importlib
import inspect
import json
import sys
from pathlib import Path

import typer

from coins_env import cli

PACKAGES = ["coins_env", "coins_agents", "coins_agents.llm", "coins_training", "coins_benchmarks"]
PACKAGES += ["coins_benchmarks.export", "coins_env.classic", "coins_training.native"]
# CoinsVecEnv inherits these from the trainers' own class. No manual has ever named them.
UNPROMISED = {"play_beat", "observe_into", "start_again", "save", "restore", "would_play_as_it_did"}


def parameters(function):
    """Returns the names that can be given by position, those by keyword, and the defaults."""
    try:
        all_of = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    own = [p for p in all_of if p.name != "self" and not p.name.startswith("_")]
    named = [p for p in own if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    plain = (type(None), int, float, str)
    return {
        "positional": [p.name for p in own if p.kind <= p.POSITIONAL_OR_KEYWORD],
        "required": [p.name for p in named if p.default is p.empty],
        "keywords": [p.name for p in named] + ["**" for p in own if p.kind == p.VAR_KEYWORD],
        "defaults": {p.name: repr(p.default) for p in named if isinstance(p.default, plain)},
    }


def members(kind):
    """Yields the name of each public attribute that our own code gives to a class."""
    for base in kind.__mro__:
        if base.__module__.startswith("coins_"):
            names = [*vars(base), *vars(base).get("__annotations__", ())]
            yield from (name for name in names if not name.startswith(("_", "model_")))


def describe(packages):
    """Returns each public name with its parameters, or with None if it takes none."""
    found = {}
    for package in packages:
        module = importlib.import_module(package)
        for name in module.__all__:
            thing = getattr(module, name)
            found[f"{package}.{name}"] = parameters(thing) if callable(thing) else None
            keys = set(members(thing)) if inspect.isclass(thing) else set()
            for key in keys - UNPROMISED if name == "CoinsVecEnv" else keys:
                member = getattr(thing, key, None)
                is_method = inspect.isroutine(member)
                found[f"{package}.{name}.{key}"] = parameters(member) if is_method else None
    for name, command in typer.main.get_command(cli.build_app()).commands.items():
        for option in command.params:
            flags = [flag for flag in (*option.opts, *option.secondary_opts) if flag[0] == "-"]
            found |= dict.fromkeys(f"coins {name} {flag}" for flag in flags)
    return found


def breaks(released, now):
    """Yields each way in which a call that a release took would now fail or mean something else."""
    for name, old in released.items():
        if name not in now:
            yield f"{name} is gone"
        elif old and (new := now[name]):
            if new["positional"][: len(old["positional"])] != old["positional"]:
                yield f"{name} takes other arguments by position"
            for key in set(old["keywords"]) - set(new["keywords"]):
                yield f"{name} no longer takes {key}"
            for key in set(new["required"]) - set(old["required"]):
                yield f"{name} now needs {key}"
            for key, default in old["defaults"].items():
                if new["defaults"].get(key) not in (default, "None"):  # None stands for the same
                    yield f"{name} has another default for {key}"


if __name__ == "__main__":
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(describe(PACKAGES).items())]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
