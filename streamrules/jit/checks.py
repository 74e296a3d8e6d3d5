"""The switch `STREAMRULES_CHECKS=1`, which makes kernels check their types and every index."""

import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils

CHECKED = os.environ.get("STREAMRULES_CHECKS", "0") not in ("", "0")


def with_fixed_types(compiled: Callable[..., Any], types: tuple[Any, ...]) -> Callable[..., Any]:
    """Wrap a kernel so that it refuses other types than those it was compiled for."""

    def checked(*arguments: Any) -> Any:
        if (given := tuple(map(numba.typeof, arguments))) != types:
            raise TypeError(f"a kernel compiled for {types} was given {given}")
        return compiled(*arguments)

    return checked


def check_span(context: Any, builder: Any, array: Any, first: Any, last: Any) -> None:
    """Emit a bounds check for an access that Numba's own checks do not see."""
    for index in (first, last) if CHECKED else ():
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(array.shape, 0))
