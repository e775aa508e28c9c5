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

from coins_env.kernels.jit import kernel
from coins_env.support.arrays import Floats

LANES = 64  # inputs that are looked at, and outputs that are summed, at once in vector registers


class Layer:
    """A dense layer: `values @ weight.T + bias`, and then a ReLU if asked.

    The weight has the shape (outputs, inputs).
    """

    def __init__(self, weight: Floats, bias: Floats, relu: bool = False) -> None:
        self._outputs, self._inputs = weight.shape
        self._floor = np.float32(0 if relu else -np.inf)
        wide = np.pad(weight, ((0, 0), (0, max(LANES - self._inputs, 0))))
        table = np.pad(np.c_[wide, bias], ((0, -len(bias) % LANES), (0, 0)))
        # (blocks of outputs, inputs and then the bias, LANES), starting on a cache line
        storage = np.empty(table.size + 16, np.float32)
        aligned_start = -storage.ctypes.data % 64 // storage.itemsize
        self._blocks = storage[aligned_start : aligned_start + table.size]
        self._blocks = self._blocks.reshape(-1, table.shape[1], LANES)
        self._blocks[...] = table.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1)

    def __call__(self, values: Floats) -> Floats:
        """Return the outputs, (rooms, outputs), for these inputs, (rooms, inputs)."""
        if values.shape[1:] != (self._inputs,):  # the kernel checks no bounds
            raise ValueError(f"This layer takes {self._inputs} inputs, not {values.shape[1:]}.")
        if self._inputs < LANES:
            values = np.hstack([values, np.zeros((len(values), LANES - self._inputs), np.float32)])
        out = np.empty((len(values), len(self._blocks), LANES), np.float32)
        _apply_layer(np.ascontiguousarray(values, np.float32), self._blocks, self._floor, out)
        return out.reshape(len(values), len(self._blocks) * LANES)[:, : self._outputs]


@kernel
def _apply_layer(values: Floats, blocks: Floats, floor: np.float32, out: Floats) -> None:
    """Fill `out` with the layer's outputs for each row of `values`, none less than `floor`."""
    for block in range(len(blocks)):
        for room in range(len(values)):
            _sum_rows(out[room, block], blocks[block], values[room], values.shape[1], floor)


@intrinsic  # type: ignore[untyped-decorator]
def _sum_rows(typing: Any, out: Any, rows: Any, factors: Any, count: Any, floor: Any) -> Any:
    """Generate the vector code that computes one block of `LANES` outputs for one room.

    `out[:] = maximum(rows[count] + sum(factors[n] * rows[n] for n in range(count)), floor)`

    numba passes `typing` and the other arguments' types, and callers leave `typing` out. `count`
    is at least LANES. As a plain loop it takes three times as long, because numba keeps the sum in
    memory.
    """

    def build(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        """Emit the LLVM instructions of `_sum_rows`."""
        vector = ir.VectorType(ir.FloatType(), LANES)
        count = arguments[3]
        out, rows, factors = (
            context.make_array(kind)(context, b, array).data
            for kind, array in zip(signature.args[:3], arguments, strict=False)
        )
        lanes = count.type(LANES)
        one = count.type(1)

        def vector_at(data: Any, index: Any) -> Any:
            """Emit a load of `LANES` floats, starting at `data[index]`."""
            return b.load(b.bitcast(b.gep(data, [index]), vector.as_pointer()), align=4)

        def broadcast(value: Any) -> Any:
            """Emit a vector that holds `value` in each of its lanes."""
            first = b.insert_element(vector(None), value, one.type(0))
            return b.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

        total = cgutils.alloca_once_value(b, vector_at(rows, b.mul(count, lanes)))
        left = cgutils.alloca_once(b, count.type)  # a bit for each factor that is still to add
        with cgutils.for_range_slice(b, count.type(0), count, lanes) as (first, _):
            # The last load starts early, so as not to read past the end, and drops what it repeats.
            last = b.sub(count, lanes)
            start = b.select(b.icmp_signed("<", first, last), first, last)
            nonzero = b.fcmp_unordered("!=", vector_at(factors, start), vector(None))
            b.store(b.lshr(b.bitcast(nonzero, count.type), b.sub(first, start)), left)
            with cgutils.for_range(b, b.ctpop(b.load(left))):
                bits = b.load(left)
                n = b.add(first, b.cttz(bits, cgutils.true_bit))
                b.store(b.and_(bits, b.sub(bits, one)), left)
                factor = broadcast(b.load(b.gep(factors, [n])))
                term = b.fmul(factor, vector_at(rows, b.mul(n, lanes)), flags=["contract"])
                b.store(b.fadd(b.load(total), term, flags=["contract"]), total)
        result = b.load(total)
        least = broadcast(arguments[4])
        result = b.select(b.fcmp_ordered("<", result, least), least, result)
        b.store(result, b.bitcast(out, vector.as_pointer()), align=4)

    return types.none(out, rows, factors, types.int64, floor), build
