"""Passing a learner's state between kernels by address.

Numba passes a tuple of twenty arrays as some two hundred machine words. Doing that at every call
makes a learner take twice as long to compile.
"""

from typing import Any, TypeVar

import numba
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
)

_State = TypeVar("_State")


class _Reference(numba.types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target.instance_class.__module__}.{target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target

    def field(self, name: str) -> Any:
        member = self.target[self.target.fields.index(name)]
        return _Reference(member) if isinstance(member, numba.types.BaseNamedTuple) else member


class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.field(name) if name in reference.target.fields else None


def _load_field(_context: Any, builder: Any, reference: _Reference, value: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, value, 0, reference.target.fields.index(name))
    return address if isinstance(reference.field(name), _Reference) else builder.load(address)


def _address_of(_context: Any, state: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(state)(state), generate


def by_reference(state: _State) -> _State:
    """Return a stand-in for a named tuple, which lasts until the calling kernel returns."""
    return state


register_model(_Reference)(_ReferenceModel)
infer_getattr(_Fields)
lower_getattr_generic(_Reference)(_load_field)
if not numba.config.DISABLE_JIT:
    by_reference = intrinsic(_address_of)
