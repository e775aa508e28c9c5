"""Compiling with numba: two decorators, and three processor instructions that it does not offer.

numba's cache notices edits only to the file that a kernel is in. Kernels that call each other
therefore share a file, and an edit here, to `board.py` or to `state.py` needs `make clean`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic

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


def _count_bits(_typing: Any, bits: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return numba.int64(numba.int64), emit


def _lowest_bit(_typing: Any, bits: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return numba.int64(numba.int64), emit


def _choose(_typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return numba.int64(numba.boolean, numba.int64, numba.int64), emit


count_bits: Callable[[int], int] = intrinsic(_count_bits)
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
# `then if condition else otherwise`, with no branch for the processor to mispredict.
choose: Callable[[bool, int, int], int] = intrinsic(_choose)
