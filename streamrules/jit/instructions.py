"""Processor instructions that Numba does not offer: vector comparisons, bit counts and moves.

Each operation has a plain version, which says what it does and runs when compilation is off.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from streamrules.jit.arrays import Doubles, Floats

CHECKED = os.environ.get("STREAMRULES_CHECKS", "0") not in ("", "0")
"""Whether kernels check their types and every index."""


def check_span(context: Any, builder: Any, array: Any, first: Any, last: Any) -> None:
    """Emit a bounds check for an access that Numba's own checks do not see."""
    for index in (first, last) if CHECKED else ():
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(array.shape, 0))


_Function = TypeVar("_Function", bound=Callable[..., Any])

CONTIGUOUS = numba.float64[::1]
SPAN = 16
"""How many numbers are compared with a value at once."""


def compiled_as(typer: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Replace a plain function with a Numba intrinsic, unless compilation is off."""

    def choose(plain: _Function) -> _Function:
        compiled = not numba.config.DISABLE_JIT
        return cast("_Function", numba.extending.intrinsic(typer)) if compiled else plain

    return choose


def array_at(context: Any, builder: Any, address: Any, n_bytes: Any) -> Any:
    """Emit an array of the doubles that lie in so many bytes at an address."""
    array, size = context.make_array(CONTIGUOUS)(context, builder), n_bytes.type(8)
    data = builder.bitcast(address, ir.DoubleType().as_pointer())
    length = builder.udiv(n_bytes, size)
    context.populate_array(
        array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
    )
    return array._getvalue()


def _reinterpret(_context: Any, buffer: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source = context.make_array(buffer)(context, builder, values[0])
        return array_at(context, builder, source.data, builder.mul(source.nitems, source.itemsize))

    return CONTIGUOUS(buffer), generate


@compiled_as(_reinterpret)
def as_array(buffer: Doubles) -> Floats:
    """View a buffer as an array. Numba's `np.frombuffer` would need reference counting."""
    return np.frombuffer(buffer)


def splat(builder: Any, value: Any, length: int) -> Any:
    """Emit a vector that has one value in every lane."""
    vector = ir.VectorType(value.type, length)(ir.Undefined)
    for lane in range(length):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def vector_address(context: Any, builder: Any, array: Any, start: Any, length: int) -> Any:
    """Emit the address of so many numbers of an array, as a pointer to a vector."""
    parts = context.make_array(CONTIGUOUS)(context, builder, array)
    check_span(context, builder, parts, start, builder.add(start, start.type(length - 1)))
    first = builder.gep(parts.data, [start])
    return builder.bitcast(first, ir.VectorType(ir.DoubleType(), length).as_pointer())


def _compare(_context: Any, _array: Any, _start: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array, start, value = values
        numbers = builder.load(vector_address(context, builder, array, start, SPAN), align=8)
        below = builder.fcmp_ordered("<", numbers, splat(builder, value, SPAN))
        return builder.zext(builder.bitcast(below, ir.IntType(SPAN)), ir.IntType(64))

    return numba.int64(CONTIGUOUS, numba.int64, numba.float64), generate


@compiled_as(_compare)
def bits_below(array: Floats, start: int, value: float) -> int:
    """Return a bit for each of SPAN numbers, which is set if that number is below the value."""
    return sum(1 << place for place in range(SPAN) if array[start + place] < value)


def _population(_context: Any, _bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _context, builder, _sig, values: builder.ctpop(*values)


@compiled_as(_population)
def count_bits(bits: int) -> int:
    """Return how many bits are set."""
    return int(bits).bit_count()


def _trailing_zeros(_context: Any, _bits: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return numba.int64(numba.int64), generate


@compiled_as(_trailing_zeros)
def lowest_bit(bits: int) -> int:
    """Return the place of the lowest bit that is set."""
    return int(bits & -bits).bit_length() - 1


def _memmove(upwards: bool) -> Callable[..., Any]:
    def typer(_context: Any, array: Any, _start: Any, _stop: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            parts, (start, stop) = (
                context.make_array(array)(context, builder, values[0]),
                values[1:],
            )
            check_span(context, builder, parts, start, stop)
            line = builder.extract_value(parts.strides, 0)
            low = cgutils.pointer_add(builder, parts.data, builder.mul(start, line))
            high = cgutils.pointer_add(builder, low, line)
            target, source = (high, low) if upwards else (low, high)
            cgutils.raw_memmove(builder, target, source, builder.sub(stop, start), line)
            return context.get_dummy_value()

        signature = numba.void(array, numba.int64, numba.int64)
        return (signature, generate) if array.layout == "C" else None

    return typer


@compiled_as(_memmove(upwards=True))
def shift_up(array: np.ndarray, start: int, stop: int) -> None:
    """Move `array[start:stop]` one place towards the end."""
    array[start + 1 : stop + 1] = array[start:stop]


@compiled_as(_memmove(upwards=False))
def shift_down(array: np.ndarray, start: int, stop: int) -> None:
    """Move the items after `start`, up to `stop`, one place towards the front."""
    array[start:stop] = array[start + 1 : stop + 1]


def _prefetch(_context: Any, _array: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(CONTIGUOUS)(context, builder, values[0]).data
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [data.type, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [data, word(1), word(3), word(1)])  # To write, soon, as data.
        return context.get_dummy_value()

    return numba.void(CONTIGUOUS), generate


@compiled_as(_prefetch)
def prefetch(array: Floats) -> None:
    """Start to bring the array's first numbers into the cache."""
