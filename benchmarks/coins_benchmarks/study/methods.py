"""Agents that one method trained from several seeds: their files, their names and their method."""

import glob
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from coins_agents.specs import Spec, parse_spec
from coins_env import CoinsError

_SWEEP_FILE = "sweep.json"
_ENDINGS = r"(?P<ending>(?:[-/](?:partner|sampled))*)"
_SEED_NAME = re.compile(rf"(?:(?P<method>.+)/)?(?:seed[-_= ]?)?[0-9]+{_ENDINGS}", re.IGNORECASE)
_SWEEP_RUN_NAME = re.compile(rf"(?P<method>.+)-[0-9]+{_ENDINGS}")


def weights_file(spec: str | None) -> Path | None:
    """Return the file of a `learned:` or `sampled:` spec, and None for any other."""
    parsed = parse_spec(spec or "")
    return parsed.file if parsed.kind in ("learned", "sampled") else None


def expand_wildcards(spec: str, home: Path) -> list[str]:
    """Return a spec for each weights file that matches one with wildcards, or else the spec itself.

    A shell does not expand `learned:runs/*/policy.npz`, because of what stands before the path. A
    relative pattern is tried in `home`, and then in the working directory.
    """
    pattern = weights_file(spec)
    if pattern is None or not glob.has_magic(str(pattern)):
        return [spec]
    for folder in (home, Path()):
        for wanted in (glob.escape(str(pattern)), str(pattern)):  # a real name may have brackets
            names = glob.glob(wanted, root_dir=folder)  # noqa: PTH207  # it may be absolute
            files = [str(folder / name) for name in names]
            if files:
                files.sort(key=lambda file: re.sub("[0-9]+", lambda n: n[0].zfill(20), file))
                return [str(Spec(parse_spec(spec).kind, file)) for file in files]
    raise CoinsError(f"No file matches {spec}.")


def distinct_names(named_files: Iterable[tuple[str, Path]]) -> dict[tuple[str, Path], str]:
    """Return longer names for weights files whose own names clash, such as `method/seed-3`.

    They get as many of their folders in front as it takes. So does every file that is named for a
    seed, so that a method's agents are named alike. If no names clash, the result is empty.
    """
    unique = set(named_files)
    counts = Counter(name for name, _ in unique)
    if len(counts) == len(unique):
        return {}
    folders = {
        (name, file): _folders_above(name, file)
        for name, file in unique
        if counts[name] > 1 or _SEED_NAME.fullmatch(name)
    }
    for depth in range(1, max(map(len, folders.values())) + 1):
        names = {key: "/".join([*above[-depth:], key[0]]) for key, above in folders.items()}
        if len(set(names.values())) == len(names):
            return names
    return {}


def method_of(name: str, spec: str | None) -> str | None:
    """Return the method that trained an entrant from one of several seeds, or None.

    That is `method` for the names `method/seed-3` and `method/3`, for the weights in a folder
    `method/seed-3`, and for those of a sweep's run `method-3`.
    """
    file = weights_file(spec)
    found = _SEED_NAME.fullmatch(name)
    if not found and file and (file.parent.parent / _SWEEP_FILE).is_file():
        found = _SWEEP_RUN_NAME.fullmatch(name)
    if not found:
        return None
    method = found["method"]
    if not method and file:
        method = "".join(_folders_above(name, file)[-1:])
    return method + found["ending"] if method else None


def _folders_above(name: str, file: Path) -> tuple[str, ...]:
    """Return the folders on a file's path, without the last if the policy is named for it."""
    folders = file.parent.parts[1:]
    return folders if name.startswith(file.stem) else folders[:-1]
