"""Reading Python's own objects in a kernel, through its C interface.

To turn a dict into an array in Python takes longer than to learn it. A kernel therefore takes a
dict, tuple, bytearray or class as it is, and only borrows it. Each operation has a plain version,
which says what it does and runs when compilation is off.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils

from streamrules.jit.arrays import Floats
from streamrules.jit.instructions import array_at, compiled_as

Object: TypeAlias = Any
"""A Python object, which a kernel can read only by the functions here."""
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _ObjectType(numba.types.Opaque):  # type: ignore[misc]
    """A pointer to a Python object."""


_OBJECT = _ObjectType("streamrules.object")
extending.register_model(_ObjectType)(extending.models.OpaqueModel)
extending.unbox(_ObjectType)(lambda _kind, pointer, _context: extending.NativeValue(pointer))


def type_of(argument: object) -> Any:
    """Return the type as which a kernel takes an argument."""
    is_object = argument is None or type(argument) in (dict, bytearray, type)
    if type(argument) is tuple:  # One of arrays is unpacked, as usual.
        is_object = _OBJECT in map(type_of, argument)
    return _OBJECT if is_object else numba.typeof(argument)


def _c_function(name: str, result: Any, *parameters: Any) -> Callable[[_Function], _Function]:
    """Replace a plain function with one of Python's C interface, unless compilation is off."""
    function = numba.types.ExternalFunction(name, result(*parameters))
    return lambda plain: plain if numba.config.DISABLE_JIT else function


@_c_function("PyTuple_GetItem", _OBJECT, _OBJECT, numba.intp)
def item_of(items: Object, position: int) -> Object:
    """Return one item of a tuple."""
    return items[position]


@_c_function("PyDict_Size", numba.intp, _OBJECT)
def size_of(mapping: Object) -> int:
    """Return the length of a dict."""
    return len(mapping)


@_c_function("PyLong_AsSsize_t", numba.intp, _OBJECT)
def as_index(value: Object) -> int:
    """Return an int as a kernel's own."""
    return int(value)


@_c_function("PyDict_SetItem", numba.intc, _OBJECT, _OBJECT, _OBJECT)
def store(mapping: Object, key: Object, value: Object) -> None:
    """Replace a dict's value for a key that it has."""
    mapping[key] = value


@_c_function("Py_IsNone", numba.intc, _OBJECT)
def is_none(value: Object) -> int:
    """Tell whether an object is None."""
    return value is None


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of a C function."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _has_type(_context: Any, _value: Any, _kind: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        python.decref(kind := python.object_type(values[0]))
        return builder.icmp_unsigned("==", kind, values[1])

    return numba.boolean(_OBJECT, _OBJECT), generate


@compiled_as(_has_type)
def has_type(value: Object, kind: Object) -> bool:
    """Tell whether an object is of exactly this class."""
    return type(value) is kind


def _next_entry(_context: Any, _mapping: Any, _position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        position = cgutils.alloca_once_value(builder, values[1])
        key, value = (cgutils.alloca_once(builder, python.pyobj) for _ in range(2))
        _call(builder, "PyDict_Next", ir.IntType(32), values[0], position, key, value)
        parts = [builder.load(part) for part in (position, key, value)]
        return context.make_tuple(builder, signature.return_type, parts)

    return numba.types.Tuple([numba.intp, _OBJECT, _OBJECT])(_OBJECT, numba.intp), generate


@compiled_as(_next_entry)
def next_entry(mapping: Object, position: int) -> tuple[int, Object, Object]:
    """Return the position to ask next, and a dict's next key and value. The first position is 0."""
    key, value = next(itertools.islice(mapping.items(), position, None))
    return position + 1, key, value


def _look_up(_context: Any, _mapping: Any, _key: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        value = _call(builder, "PyDict_GetItemWithError", python.pyobj, *values)
        is_absent = cgutils.is_null(builder, value)
        with cgutils.if_unlikely(builder, is_absent):
            python.err_clear()
        return builder.select(is_absent, python.borrow_none(), value)

    return _OBJECT(_OBJECT, _OBJECT), generate


@compiled_as(_look_up)
def look_up(mapping: Object, key: Object) -> Object:
    """Return a dict's value for exactly this key, or None."""
    try:
        return dict.get(mapping, key)
    except TypeError:
        return None


def _as_float(_context: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        number = python.float_as_double(values[0])
        result = cgutils.alloca_once_value(builder, number)
        may_have_failed = builder.fcmp_ordered("==", number, number.type(-1))
        with cgutils.if_unlikely(builder, may_have_failed):
            failed = cgutils.is_not_null(builder, python.err_occurred())
            builder.store(builder.select(failed, number.type(math.inf), number), result)
            python.err_clear()
        return builder.load(result)

    return numba.float64(_OBJECT), generate


@compiled_as(_as_float)
def as_float(value: Object) -> float:
    """Return any type of number as a float, and anything else as infinity."""
    try:
        return math.ldexp(value, 0)
    except (TypeError, ValueError, OverflowError):
        return math.inf


def _floats_in(_context: Any, _buffer: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        data = _call(builder, "PyByteArray_AsString", python.cstring, *values)
        n_bytes = _call(builder, "PyByteArray_Size", python.py_ssize_t, *values)
        return array_at(context, builder, data, n_bytes)

    return numba.float64[::1](_OBJECT), generate


@compiled_as(_floats_in)
def floats_in(buffer: bytearray) -> Floats:
    """View a bytearray as an array."""
    return np.frombuffer(buffer)
