"""Bundles: frozen dataclasses of arrays, which kernels take as one argument.

Numba would unpack a tuple of twenty arrays at every call from Python, which costs more than most
rows do, and pass it on as some two hundred machine words, which doubles the time to compile. A
bundle writes down once where its arrays lie, and kernels look up those that they use. It keeps
those arrays alive, and a copy works out its own addresses.
"""

import ctypes
import dataclasses
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, dataclass_transform

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

_Member = TypeVar("_Member")
_NO_BYTES = ctypes.c_char * 0


class derived(Generic[_Member]):
    """A cached property that gives the same value to all threads that race for it.

    With `functools.cached_property`, a kernel could be left with the address of the loser's.
    """

    def __init__(self, make: Callable[[Any], _Member]) -> None:
        self._make = make

    def __get__(self, bundle: "Bundle | None", _owner: type) -> _Member:
        if bundle is None:
            return cast("_Member", self)
        member: _Member = vars(bundle).setdefault(self._make.__name__, self._make(bundle))
        return member


@dataclass_transform(frozen_default=True)
class Bundle:
    """A frozen dataclass of arrays, whole numbers and other bundles.

    Kernels also see a subclass's `derived` members. Those are never saved, copied or carried over
    by `replace`, so they suit scratch space and whatever follows from the fields.
    """

    _member_names: ClassVar[list[str]] = []

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        derived_names = [name for name, kind in vars(cls).items() if isinstance(kind, derived)]
        cls._member_names = [*cls.__annotations__, *derived_names, *cls._member_names]

    def __post_init__(self) -> None:
        # joblib, for one, hands its workers read-only arrays.
        for name, value in self.fields().items():
            if isinstance(value, np.ndarray) and not (
                type(value) is np.ndarray and value.flags.carray
            ):
                vars(self)[name] = np.array(value, order="C")

    def fields(self) -> dict[str, Any]:
        """Return the declared members by name, without the derived ones."""
        return {name: getattr(self, name) for name in type(self).__annotations__}

    def replace(self, **changes: Any) -> Self:
        """Return a bundle with some fields changed, which shares the other arrays."""
        return type(self)(**self.fields() | changes)

    def to_saved(self) -> dict[str, Any]:
        """Return copies of the arrays, in nested dicts."""
        return {
            name: part.to_saved() if isinstance(part, Bundle) else _copied(part)
            for name, part in self.fields().items()
        }

    def restored(self, saved: dict[str, Any]) -> Self:
        """Undo `to_saved`, refusing an array whose type or shape is not that of this bundle's."""
        parts = {}
        for name, blank in self.fields().items():
            if isinstance(blank, Bundle):
                parts[name] = blank.restored(saved[name])
            elif (saved[name].dtype, saved[name].shape) == (blank.dtype, blank.shape):
                # A file does not record that records are aligned, which is part of Numba's type.
                parts[name] = saved[name].view(blank.dtype)
            elif saved[name].dtype == blank.dtype:
                raise ValueError(
                    f"the array {name!r} has shape {saved[name].shape}, not {blank.shape}"
                )
            else:
                raise ValueError(f"the array {name!r} has the wrong type")
        return type(self)(**parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.fields().values())

    def _members(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._member_names}

    @derived
    def _words(self) -> list[int]:
        words: list[int] = []
        for member in self._members().values():
            if isinstance(member, np.ndarray):
                words += (_address_of(member), *member.shape, *member.strides)
            else:
                words += member._words if isinstance(member, Bundle) else [operator.index(member)]
        return words

    @derived
    def _directory(self) -> np.ndarray:
        return np.array(self._words, np.int64)

    @derived
    def _address(self) -> int:
        return _address_of(self._directory)

    @derived
    def _type(self) -> "_BundleType":
        members = {
            name: numba.int64 if isinstance(member, int) else numba.typeof(member)
            for name, member in self._members().items()
        }
        return _BundleType(f"{type(self).__module__}.{type(self).__name__}", members)


def _copied(array: np.ndarray) -> np.ndarray:
    """Copy an array. `array.copy()` would leave stray memory in the padding of records."""
    duplicate = np.zeros(array.shape, array.dtype)
    duplicate[...] = array
    return duplicate


def _address_of(array: Any) -> int:
    """Return where an array lies. `array.ctypes.data` takes several times as long."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array))


class _BundleType(numba.types.Type):  # type: ignore[misc]
    """A pointer to a bundle's words."""

    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.members = members
        self.offsets: dict[str, int] = {}
        self.length = 0
        for key, kind in members.items():
            self.offsets[key] = self.length
            self.length += (
                kind.length if isinstance(kind, _BundleType) else 1 + 2 * getattr(kind, "ndim", 0)
            )
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, tuple(self.members.items())


class _BundleModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    """Tells Numba that a bundle is held as one pointer."""

    def __init__(self, manager: Any, kind: _BundleType) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


class _Members(AttributeTemplate):  # type: ignore[misc]
    """Tells Numba the type of each member of a bundle."""

    key = _BundleType

    def generic_resolve(self, kind: _BundleType, name: str) -> Any:
        return kind.members.get(name)


def _type_of(bundle: Bundle, _context: Any) -> _BundleType:
    return bundle._type


def _interned(c: Any, text: str) -> Any:
    """Emit code that makes a Python string only once. Making it at each call would cost a row."""
    module, pointer = c.builder.module, c.pyapi.pyobj
    kept = cgutils.add_global_variable(module, pointer, module.get_unique_name("interned"))
    kept.initializer, kept.linkage = pointer(None), "internal"
    with cgutils.if_unlikely(c.builder, cgutils.is_null(c.builder, c.builder.load(kept))):
        kind = ir.FunctionType(pointer, [c.pyapi.cstring])
        intern = cgutils.get_or_insert_function(module, kind, "PyUnicode_InternFromString")
        c.builder.store(c.builder.call(intern, [c.context.insert_const_string(module, text)]), kept)
    return c.builder.load(kept)


def _unbox(kind: _BundleType, bundle: Any, c: Any) -> Any:
    """Emit code that turns a Python bundle into the address of its words."""
    pointer = cgutils.alloca_once(c.builder, c.context.get_value_type(kind), zfill=True)
    address = c.pyapi.object_getattr(bundle, _interned(c, "_address"))
    failed = cgutils.is_null(c.builder, address)
    with c.builder.if_then(c.builder.not_(failed)):
        words = c.builder.bitcast(c.pyapi.long_as_voidptr(address), pointer.type.pointee)
        c.builder.store(words, pointer)
        c.pyapi.decref(address)
    return extending.NativeValue(c.builder.load(pointer), is_error=failed)


def _load_member(context: Any, builder: Any, kind: _BundleType, words: Any, name: str) -> Any:
    """Emit code that reads one member of a bundle from its words."""
    member = kind.members[name]
    start = cgutils.gep_inbounds(builder, words, kind.offsets[name])

    def word(position: int) -> Any:
        value = builder.load(cgutils.gep_inbounds(builder, start, position))
        # Or LLVM would read it again after each write to any array.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(member, _BundleType):
        return start
    if not isinstance(member, numba.types.Array):
        return word(0)
    array, item = context.make_array(member)(context, builder), context.get_data_type(member.dtype)
    size = context.get_constant(numba.intp, context.get_abi_sizeof(item))
    context.populate_array(
        array,
        data=builder.inttoptr(word(0), item.as_pointer()),
        shape=[word(1 + axis) for axis in range(member.ndim)],
        strides=[*(word(1 + member.ndim + axis) for axis in range(member.ndim - 1)), size],
        itemsize=size,
        meminfo=None,
    )
    return array._getvalue()


extending.typeof_impl.register(Bundle)(_type_of)
extending.register_model(_BundleType)(_BundleModel)
extending.unbox(_BundleType)(_unbox)
extending.infer_getattr(_Members)
extending.lower_getattr_generic(_BundleType)(_load_member)
