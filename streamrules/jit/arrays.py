"""The array types that kernels see."""

import array
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[np.void]

if TYPE_CHECKING:
    Doubles: TypeAlias = array.array[float]
else:
    Doubles = array.array
"""A short array of doubles, built in a third of the time of a NumPy array."""

_Array = TypeVar("_Array", bound=NDArray[Any])


def enlarged(small: _Array, shape: tuple[int, ...], fill: float = 0) -> _Array:
    """Return the array padded to `shape`, with what it held in the leading corner."""
    if small.shape == shape:
        return small
    larger = np.full(shape, fill, small.dtype) if fill else np.zeros(shape, small.dtype)
    larger[tuple(map(slice, small.shape))] = small
    return cast("_Array", larger)
