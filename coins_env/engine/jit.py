"""Compiling with numba.

numba's cache notices edits only to the file that a kernel is in. Kernels that call each other
therefore share a file, and an edit to anything else that they use needs `make clean`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",  # the config's ranges keep every divisor above zero
    "_nrt": False,  # kernels allocate nothing, so they need not count references to arrays
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It checks no bounds: validate before calling."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def unchecked(compiled: Function, *example: Any) -> Function:
    """A kernel's machine code for arguments of exactly the types in `example`.

    Looking at the types takes longer than a beat does, which matters for a batch of one.
    """
    return cast(Function, cast(Any, compiled).compile(tuple(map(numba.typeof, example))))
