"""A user's own classes and functions, and the `py:` specs by which a recipe names them."""

import hashlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from coins_agents.scripted.function import import_policy
from coins_agents.specs import parse_spec
from coins_env import CoinsError
from coins_env.support.errors import unknown

# The module in the spec of whatever cannot be imported: it has to be passed to `train` again.
PASSED = "__main__"


def is_code(text: object) -> bool:
    """Return whether this is a spec that starts with `py:`."""
    return isinstance(text, str) and text.partition(":")[0].strip().lower() == "py"


def split_spec(spec: str) -> tuple[str, str]:
    """Return the module or file, and the name in it, of `py:module:name`."""
    place, _, name = parse_spec(spec).target.rpartition(":")
    return place.strip(), name.strip()


def with_full_path(spec: str, home: Path) -> str:
    """Return `py:file.py:name` with the file's whole path, from `home` or the working folder."""
    place, name = split_spec(spec)
    if not place or not name:
        raise CoinsError(f"Write your own code as py:file.py:Name, not {spec[:100]!r}.")
    if place.endswith(".py"):
        for folder in (home, Path()):
            file = folder / Path(place).expanduser()
            if file.is_file():
                return f"py:{file.resolve()}:{name}"
    return f"py:{place}:{name}"


def spec_for(thing: object, taken: dict[str, Any]) -> str:
    """Return a spec for an object that was passed from Python, and note the object in `taken`."""
    name = getattr(thing, "__name__", None) or getattr(thing, "name", type(thing).__name__)
    module = getattr(thing, "__module__", None) or PASSED
    if getattr(sys.modules.get(module), name, None) is not thing:
        module = PASSED
    elif module.startswith("coins_training.native."):
        module = "coins_training.native"  # the public path
    spec = f"py:{module}:{name.replace(':', '-')}"
    while taken.setdefault(spec, thing) is not thing:
        spec += "_"
    return spec


def import_code(spec: str) -> Any:
    """Return what `py:module:name` or `py:/path/of/file.py:name` refers to."""
    place, name = split_spec(spec)
    if place == PASSED and not hasattr(sys.modules[PASSED], name):
        raise CoinsError(
            f"{name} was passed to this run from Python, and cannot be imported. "
            "Make the same call again, with the same object."
        )
    if not Path(place).is_absolute():
        return import_policy(parse_spec(spec).target)
    found = {key: value for key, value in vars(_import_file(place)).items() if callable(value)}
    if name not in found:
        raise unknown(f"name in {place}:", name, found)
    return found[name]


def module_of(spec: str) -> ModuleType | None:
    """Return the user's module that an imported spec names, or None for our own or a script."""
    place, _ = split_spec(spec)
    if place == PASSED or place.startswith("coins_training."):
        return None
    if Path(place).is_absolute():
        return _import_file(place)
    return sys.modules[place.removesuffix(".py")]


def file_digest(module: ModuleType | None) -> str | None:
    """Return a digest of a module's file, if it has one."""
    file = module and vars(module).get("__file__")
    return _digest(Path(file).read_bytes()) if file else None


def source_digest(thing: Any) -> str | None:
    """Return a digest of a class's or a function's own source, if Python can find that."""
    try:
        return _digest(inspect.getsource(thing).encode())
    except (OSError, TypeError):
        return None


def _digest(text: bytes) -> str:
    return hashlib.sha256(b"\n".join(text.splitlines())).hexdigest()[:16]


def _import_file(path: str) -> ModuleType:
    """Return the module in a file, under a name that no other file or version of it has."""
    file = Path(path)
    try:
        source = file.read_bytes()
        name = f"user_code_{_digest(path.encode() + source)}"
        if name not in sys.modules:
            if str(file.parent) not in sys.path:  # so that it can import its neighbours
                sys.path.append(str(file.parent))
            _run_as_module(source, path, name)
    except Exception as error:
        raise CoinsError(f"Cannot import {path}: {type(error).__name__}: {error}") from error
    return sys.modules[name]


def _run_as_module(source: bytes, path: str, name: str) -> None:
    """Run source code as a new module of this name, which stays imported unless it fails."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
