"""The decorators that compile functions with numba."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",  # the config's ranges keep every divisor above zero
    "_nrt": False,  # kernels allocate nothing, so they need not count references to arrays
    "no_cfunc_wrapper": True,
}
# numba's cache notices edits only to a kernel's own file. So a kernel is cached under a name that
# holds a checksum of the files whose helpers and constants may be compiled into it.
_PACKAGE = Path(__file__).parent.parent
_SHARED = (
    "kernels/*.py",
    "engine/*.py",
    "observations/flat.py",
    "arena.py",
    "intents.py",
    "seeds.py",
)
_SHARED_FILES = [path for pattern in _SHARED for path in sorted(_PACKAGE.glob(pattern))]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SHARED_FILES))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It checks no bounds: validate before calling."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def unchecked(compiled: Function, *example: Any) -> Function:
    """Return a kernel's machine code for the types in `example`, which skips all type checks.

    Checking the types takes longer than a beat does, which matters for a batch of one.
    """
    return cast(Function, cast(Any, compiled).compile(tuple(map(numba.typeof, example))))
