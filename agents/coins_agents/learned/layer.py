"""A dense layer that skips inputs of zero, and rounds a row the same way in any batch.

Most of an observation is zero, and so are most outputs of a ReLU. Skipping them makes the shipped
agents twice as fast as one BLAS product would, whose rounding also depends on the batch's size.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from coins_env.engine.jit import kernel
from coins_env.support.arrays import Floats

LANES = 64  # outputs that are summed at once, in the processor's vector registers


class Layer:
    """`values @ weight.T + bias`, for a weight of (outputs, inputs)."""

    def __init__(self, weight: Floats, bias: Floats) -> None:
        self._outputs, self._inputs = weight.shape
        table = np.pad(np.c_[weight, bias], ((0, -len(bias) % LANES), (0, 0)))
        # (blocks of outputs, inputs and then the bias, LANES), starting on a cache line
        spare = np.empty(table.size + 16, np.float32)
        self._blocks = spare[-spare.ctypes.data % 64 // 4 :][: table.size]
        self._blocks = self._blocks.reshape(-1, self._inputs + 1, LANES)
        self._blocks[...] = table.reshape(-1, LANES, self._inputs + 1).transpose(0, 2, 1)

    def __call__(self, values: Floats) -> Floats:
        if values.shape[1:] != (self._inputs,):  # the kernel checks no bounds
            raise ValueError(f"This layer takes {self._inputs} inputs, not {values.shape[1:]}.")
        out = np.empty((len(values), len(self._blocks), LANES), np.float32)
        _multiply(np.ascontiguousarray(values, np.float32), self._blocks, out)
        return out.reshape(len(values), len(self._blocks) * LANES)[:, : self._outputs]


@kernel
def _multiply(values: Floats, blocks: Floats, out: Floats) -> None:
    for block in range(len(blocks)):
        for room in range(len(values)):
            total, so_far = out[room, block], blocks[block, -1]
            for first in range(0, values.shape[1], 64):
                inputs, nonzero = values[room, first : first + 64], 0
                for bit in range(len(inputs)):
                    nonzero |= (inputs[bit] != 0) << bit
                _add_rows(total, so_far, blocks[block, first:], inputs, nonzero)
                so_far = total


@intrinsic  # type: ignore[untyped-decorator]
def _add_rows(typing: Any, out: Any, start: Any, rows: Any, factors: Any, bits: Any) -> Any:
    """`out[:] = start + sum(factors[n] * rows[n] for each n that is set in bits)`

    As a plain loop it takes three times as long, because numba keeps the sum in memory.
    """

    def build(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)
        out, start, rows, factors = (
            context.make_array(kind)(context, b, array).data
            for kind, array in zip(signature.args[:4], arguments, strict=False)
        )
        out, start, rows = (b.bitcast(data, vector.as_pointer()) for data in (out, start, rows))
        total = cgutils.alloca_once_value(b, b.load(start, align=4))
        left = cgutils.alloca_once_value(b, arguments[4])
        with cgutils.for_range(b, b.ctpop(arguments[4])):
            bits = b.load(left)
            n = b.cttz(bits, cgutils.true_bit)
            b.store(b.and_(bits, b.sub(bits, bits.type(1))), left)
            factor = b.insert_element(vector(None), b.load(b.gep(factors, [n])), n.type(0))
            factor = b.shuffle_vector(factor, factor, ir.VectorType(cgutils.int32_t, LANES)(None))
            term = b.fmul(factor, b.load(b.gep(rows, [n]), align=4), flags=["contract"])
            b.store(b.fadd(b.load(total), term, flags=["contract"]), total)
        b.store(b.load(total), out, align=4)

    return types.none(out, start, rows, factors, bits), build
