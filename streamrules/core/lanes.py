"""One vector operation for the hottest loops.

LLVM's own vectoriser gains little on loops of 2 to 36 numbers whose length it does not know: its
overlap checks and remainders cost more than the work. Arrays that are padded to whole LANES need
neither.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir

from streamrules.core.arrays import Floats

LANES = 4


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def _plain(target: Floats, scale: float, source: Floats, start: int) -> None:
    target[start : start + LANES] += scale * source[start : start + LANES]


def _vectorised(_context: Any, target: Any, _scale: Any, source: Any, _start: Any) -> Any:
    if target != numba.float64[::1] or source != numba.float64[::1]:
        return None

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def address(array: Any) -> Any:
            data = context.make_array(target)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [values[3]]), vector.as_pointer())

        scales = vector(ir.Undefined)
        for lane in range(LANES):
            scales = builder.insert_element(scales, values[1], ir.IntType(32)(lane))
        into = address(values[0])
        product = builder.fmul(scales, builder.load(address(values[2]), align=8))
        builder.store(builder.fadd(builder.load(into, align=8), product), into, align=8)
        return context.get_dummy_value()

    return numba.void(target, numba.float64, source, numba.int64), generate


add_lanes: Callable[[Floats, float, Floats, int], None] = (
    _plain if numba.config.DISABLE_JIT else numba.extending.intrinsic(_vectorised)
)
"""Add `scale` times `source` to `target`, in the LANES places from `start` on."""
