"""Processor instructions that numba would not choose by itself, for use inside kernels.

They are written in LLVM's own terms, which it translates for whatever processor it is on. Each
definition returns the instruction's numba signature, and the function that emits its LLVM code.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import boolean, float32, int64, void
from numba.core import cgutils
from numba.extending import intrinsic


def _count_bits(_typing: Any, bits: Any) -> Any:
    """Define `count_bits(bits)`, which returns how many bits are set."""

    def emit_count_bits_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return int64(int64), emit_count_bits_code


def _lowest_bit(_typing: Any, bits: Any) -> Any:
    """Define `lowest_bit(bits)`, which returns the index of the lowest set bit."""

    def emit_lowest_bit_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return int64(int64), emit_lowest_bit_code


def _choose(_typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """Define `choose`: `then if condition else otherwise`, with no branch to mispredict."""

    def emit_choose_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return int64(boolean, int64, int64), emit_choose_code


def _vector_pointer(
    context: Any, builder: Any, kind: Any, array: Any, start: Any, length: int
) -> Any:
    """Emit a pointer to `length` elements of a C-ordered array, from flat index `start`."""
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), length)
    return builder.bitcast(first, vector.as_pointer())


def _overlaps(_typing: Any, table: Any, start: Any, bits: Any) -> Any:
    """Define `overlaps`, whose bit i says if `table.flat[start + i] & bits`, for i below 16."""

    def emit_overlaps_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        masks = builder.load(
            _vector_pointer(context, builder, table, args[0], args[1], 16), align=8
        )
        zeros = masks.type(None)
        each = builder.insert_element(zeros, args[2], ir.IntType(32)(0))
        each = builder.shuffle_vector(each, each, ir.VectorType(ir.IntType(32), 16)(None))
        hits = builder.icmp_signed("!=", builder.and_(masks, each), zeros)
        return builder.zext(builder.bitcast(hits, ir.IntType(16)), ir.IntType(64))

    return int64(table, int64, int64), emit_overlaps_code


def _copy_scaled(
    _typing: Any, to: Any, at: Any, source: Any, start: Any, length: Any, scale: Any
) -> Any:
    """Define `copy_scaled`: `to.flat[at:][:length] = source.flat[start:][:length] / scale`.

    `length` and `scale` must be constants.
    """

    def emit_copy_scaled_code(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        count = length.literal_value
        floats = ir.VectorType(ir.FloatType(), count)
        values = builder.load(
            _vector_pointer(context, builder, source, args[2], args[3], count), align=1
        )
        if source.dtype != float32:
            values = builder.uitofp(values, floats)
        values = builder.fdiv(values, floats([float(scale.literal_value)] * count))
        builder.store(
            values, _vector_pointer(context, builder, to, args[0], args[1], count), align=4
        )

    return void(to, int64, source, int64, length, scale), emit_copy_scaled_code


def _prefetch(_typing: Any, array: Any, at: Any) -> Any:
    """Define `prefetch`, which starts to load `array.flat[at]` into the processor's cache.

    `at` may lie past the end.
    """

    def emit_prefetch_code(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        place = _vector_pointer(context, builder, array, args[0], args[1], 1)
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(hint, [builder.bitcast(place, cgutils.voidptr_t), *map(number, (0, 3, 1))])

    return void(array, int64), emit_prefetch_code


count_bits: Callable[[int], int] = intrinsic(_count_bits)
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
choose: Callable[[bool, int, int], int] = intrinsic(_choose)
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
overlaps: Callable[[Any, int, int], int] = intrinsic(_overlaps)
copy_scaled: Callable[[Any, int, Any, int, int, int], None] = intrinsic(prefer_literal=True)(
    _copy_scaled
)
