"""Vectors of four numbers, which the processor works on with one instruction.

LLVM's own vectoriser gains little on loops of 2 to 50 numbers whose length it does not know: its
overlap checks and remainders cost more than the work. Arrays that are `padded` need neither.
Vectors have `+`, `-`, `*`, `/` and indexing; without compilation they are NumPy slices.
"""

import functools
import operator
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numba.core.typing import templates

from streamrules.jit.arrays import Floats
from streamrules.jit.instructions import CONTIGUOUS, compiled_as, splat, vector_address

VECTOR_SIZE = 4
"""Model files hold arrays padded to this size, so a change to it needs a new format."""
Vector: TypeAlias = Floats

_REGISTER = ir.VectorType(ir.DoubleType(), VECTOR_SIZE)
_ARITHMETIC = {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}


def padded(length: int) -> int:
    """Round a length up to a whole number of vectors."""
    return -(-length // VECTOR_SIZE) * VECTOR_SIZE


class _VectorType(numba.types.Type):  # type: ignore[misc]
    """Numba's type for a vector."""


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    """Tells Numba that a vector is held in one register."""

    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _REGISTER)


_VECTOR = _VectorType("vector")


def _signature(operands: tuple[Any, ...]) -> Any:
    return _VECTOR(*(kind if kind == _VECTOR else numba.float64 for kind in operands))


def _generate(emit: Any, _context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    """Emit a vector operation, with any plain number repeated across a vector."""
    return emit(
        builder, *(v if v.type == _REGISTER else splat(builder, v, VECTOR_SIZE) for v in values)
    )


class _Arithmetic(templates.AbstractTemplate):  # type: ignore[misc]
    """Types arithmetic that has a vector on either side."""

    def generic(self, operands: tuple[Any, ...], _keywords: Any) -> Any:
        return _signature(operands) if _VECTOR in operands else None


class _Indexing(templates.AbstractTemplate):  # type: ignore[misc]
    """Types the reading of one lane."""

    def generic(self, operands: tuple[Any, ...], _keywords: Any) -> Any:
        return numba.float64(_VECTOR, numba.int64) if operands[0] == _VECTOR else None


def _register() -> None:
    extending.register_model(_VectorType)(_VectorModel)
    for operation, emit in _ARITHMETIC.items():
        templates.infer_global(operation)(_Arithmetic)
        for kinds in ((_VECTOR, _VECTOR), (_VECTOR, numba.float64), (numba.float64, _VECTOR)):
            extending.lower_builtin(operation, *kinds)(functools.partial(_generate, emit))
    templates.infer_global(operator.getitem)(_Indexing)
    extending.lower_builtin(operator.getitem, _VECTOR, numba.int64)(
        lambda _context, builder, _signature, values: builder.extract_element(*values)
    )


_register()


def _load(_context: Any, _array: Any, _start: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(
            vector_address(context, builder, values[0], values[1], VECTOR_SIZE), align=8
        )

    return _VECTOR(CONTIGUOUS, numba.int64), generate


@compiled_as(_load)
def load(array: Floats, start: int) -> Vector:
    """Return the vector that starts at this place in an array."""
    return array[start : start + VECTOR_SIZE].copy()


def _store(_context: Any, _array: Any, _start: Any, _lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array, start, vector = values
        builder.store(vector, vector_address(context, builder, array, start, VECTOR_SIZE), align=8)
        return context.get_dummy_value()

    return numba.void(CONTIGUOUS, numba.int64, _VECTOR), generate


@compiled_as(_store)
def store(array: Floats, start: int, vector: Vector) -> None:
    """Write a vector into an array, from this place on."""
    array[start : start + VECTOR_SIZE] = vector


def _square_root(_context: Any, vector: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_REGISTER, [_REGISTER])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{VECTOR_SIZE}f64")
        return builder.call(root, [value])

    return _signature((vector,)), functools.partial(_generate, emit)


@compiled_as(_square_root)
def square_root(vector: Vector) -> Vector:
    """Return the square root of each lane."""
    return np.sqrt(vector)


def _if_above(_context: Any, value: Any, bar: Any, yes: Any, no: Any) -> Any:
    def emit(builder: Any, value: Any, bar: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, bar), yes, no)

    return _signature((value, bar, yes, no)), functools.partial(_generate, emit)


@compiled_as(_if_above)
def if_above(value: Vector, bar: float, yes: Vector | float, no: Vector | float) -> Vector:
    """Return `yes` in each lane whose value is above `bar`, and `no` in the others."""
    return np.where(value > bar, yes, no)
