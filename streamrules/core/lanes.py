"""Four numbers in one register.

LLVM's own vectoriser gains little on loops of 2 to 50 numbers whose length it does not know: its
overlap checks and remainders cost more than the work. Arrays that are padded to whole LANES need
neither. Lanes have `+`, `-`, `*`, `/` and indexing; without compilation they are NumPy slices.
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

from streamrules.core.arrays import Floats
from streamrules.core.instructions import CONTIGUOUS, compiled_as, splat, vector_address

LANES = 4
Lanes: TypeAlias = Floats

_REGISTER = ir.VectorType(ir.DoubleType(), LANES)
_ARITHMETIC = {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


class _LanesModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _REGISTER)


_LANES = _LanesType("lanes")


def _signature(operands: tuple[Any, ...]) -> Any:
    return _LANES(*(kind if kind == _LANES else numba.float64 for kind in operands))


def _generate(emit: Any, _context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    """A number stands for itself in every lane."""
    return emit(builder, *(v if v.type == _REGISTER else splat(builder, v, LANES) for v in values))


class _Arithmetic(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, operands: tuple[Any, ...], _keywords: Any) -> Any:
        return _signature(operands) if _LANES in operands else None


class _Indexing(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, operands: tuple[Any, ...], _keywords: Any) -> Any:
        return numba.float64(_LANES, numba.int64) if operands[0] == _LANES else None


def _register() -> None:
    extending.register_model(_LanesType)(_LanesModel)
    for operation, emit in _ARITHMETIC.items():
        templates.infer_global(operation)(_Arithmetic)
        for kinds in ((_LANES, _LANES), (_LANES, numba.float64), (numba.float64, _LANES)):
            extending.lower_builtin(operation, *kinds)(functools.partial(_generate, emit))
    templates.infer_global(operator.getitem)(_Indexing)
    extending.lower_builtin(operator.getitem, _LANES, numba.int64)(
        lambda _context, builder, _signature, values: builder.extract_element(*values)
    )


_register()


def _load(_context: Any, _array: Any, _start: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(vector_address(context, builder, values[0], values[1], LANES), align=8)

    return _LANES(CONTIGUOUS, numba.int64), generate


@compiled_as(_load)
def load(array: Floats, start: int) -> Lanes:
    return array[start : start + LANES].copy()


def _store(_context: Any, _array: Any, _start: Any, _lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array, start, lanes = values
        builder.store(lanes, vector_address(context, builder, array, start, LANES), align=8)
        return context.get_dummy_value()

    return numba.void(CONTIGUOUS, numba.int64, _LANES), generate


@compiled_as(_store)
def store(array: Floats, start: int, lanes: Lanes) -> None:
    array[start : start + LANES] = lanes


def _square_root(_context: Any, lanes: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_REGISTER, [_REGISTER])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(root, [value])

    return _signature((lanes,)), functools.partial(_generate, emit)


@compiled_as(_square_root)
def square_root(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


def _if_above(_context: Any, value: Any, bar: Any, yes: Any, no: Any) -> Any:
    def emit(builder: Any, value: Any, bar: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, bar), yes, no)

    return _signature((value, bar, yes, no)), functools.partial(_generate, emit)


@compiled_as(_if_above)
def if_above(value: Lanes, bar: float, yes: Lanes | float, no: Lanes | float) -> Lanes:
    return np.where(value > bar, yes, no)
