"""Processor instructions that numba would not choose by itself, for use inside kernels.

They are written in LLVM's own terms, which it translates for whatever processor it is on.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import boolean, float32, int64, void
from numba.core import cgutils
from numba.extending import intrinsic


def _count_bits(_typing: Any, bits: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return int64(int64), emit


def _lowest_bit(_typing: Any, bits: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return int64(int64), emit


def _choose(_typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return int64(boolean, int64, int64), emit


def _run(context: Any, builder: Any, kind: Any, array: Any, start: Any, length: int) -> Any:
    """A pointer to `length` elements of a C-ordered array, counted as if it were flat."""
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), length)
    return builder.bitcast(first, vector.as_pointer())


def _overlaps(_typing: Any, table: Any, start: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        masks = builder.load(_run(context, builder, table, args[0], args[1], 16), align=8)
        zeros = masks.type(None)
        each = builder.insert_element(zeros, args[2], ir.IntType(32)(0))
        each = builder.shuffle_vector(each, each, ir.VectorType(ir.IntType(32), 16)(None))
        hits = builder.icmp_signed("!=", builder.and_(masks, each), zeros)
        return builder.zext(builder.bitcast(hits, ir.IntType(16)), ir.IntType(64))

    return int64(table, int64, int64), emit


def _copy(_typing: Any, to: Any, at: Any, source: Any, start: Any, length: Any, scale: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        count = length.literal_value
        floats = ir.VectorType(ir.FloatType(), count)
        values = builder.load(_run(context, builder, source, args[2], args[3], count), align=1)
        if source.dtype != float32:
            values = builder.uitofp(values, floats)
        values = builder.fdiv(values, floats([float(scale.literal_value)] * count))
        builder.store(values, _run(context, builder, to, args[0], args[1], count), align=4)

    return void(to, int64, source, int64, length, scale), emit


def _prefetch(_typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        place = _run(context, builder, array, args[0], args[1], 1)
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(hint, [builder.bitcast(place, cgutils.voidptr_t), *map(number, (0, 3, 1))])

    return void(array, int64), emit


count_bits: Callable[[int], int] = intrinsic(_count_bits)
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
# `then if condition else otherwise`, with no branch for the processor to mispredict.
choose: Callable[[bool, int, int], int] = intrinsic(_choose)
# prefetch(array, at): start loading `array.flat[at]` into the cache. It may lie past the end.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
# overlaps(table, start, bits): bit i tells whether `table.flat[start + i] & bits`, for i below 16.
overlaps: Callable[[Any, int, int], int] = intrinsic(_overlaps)
# copy_scaled(to, at, source, start, length, scale), where the last two are constants:
# `to.flat[at:][:length] = source.flat[start:][:length] / scale`.
copy_scaled: Callable[[Any, int, Any, int, int, int], None] = intrinsic(prefer_literal=True)(_copy)
