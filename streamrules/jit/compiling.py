"""Decorators that compile Python functions into kernels.

Kernels are compiled without Numba's reference counting. They cannot allocate, so their callers
hand them every array; in return, splitting a kernel into small functions costs nothing.
A computed index must not be negative. Fast-math stays off, because it breaks tests for NaN.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from streamrules.jit import bundle, instructions, objects, passes, vectors
from streamrules.jit.instructions import CHECKED


class _Announcer(event.Listener):  # type: ignore[misc]
    """Logs one line when Numba first compiles."""

    announced = False

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            logging.getLogger("streamrules").warning(
                "Compiling for first use. This takes some seconds; later runs reuse the result."
            )

    def on_end(self, _: object) -> None:
        pass


def announcing() -> contextlib.AbstractContextManager[None]:
    """Log one line, once per process, if anything is compiled inside the block."""
    return event.install_listener("numba:compile", _Announcer())  # type: ignore[no-any-return]


class Stopwatch(event.Listener):  # type: ignore[misc]
    """A clock that stands still while Numba compiles or loads a kernel."""

    def __init__(self) -> None:
        self._depth = 0
        self._lost = 0.0

    def on_start(self, _: object) -> None:
        if self._depth == 0:
            self._lost -= time.perf_counter()
        self._depth += 1

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._lost += time.perf_counter()

    def now(self) -> float:
        """Return the time in seconds, less all that was spent standing still."""
        return time.perf_counter() - self._lost

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Stand still during the block."""
        self.on_start(None)
        yield
        self.on_end(None)

    @contextlib.contextmanager
    def running(self) -> Iterator["Stopwatch"]:
        """Listen to Numba during the block."""
        with announcing(), event.install_listener("numba:compiler_lock", self):
            yield self


_Function = TypeVar("_Function", bound=Callable[..., Any])
_PART = {"pipeline_class": passes.PartCompiler, "no_cpython_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and cache it on disk wherever that is possible."""
    # Numba misses edits to a callee in another file. It names cache files after the function,
    # so a digest in that name retires them.
    modules = (inspect.getmodule(function), bundle, instructions, objects, passes, vectors)
    digest = hashlib.sha256(b"".join(map(_digest, modules)))
    function.__qualname__ += f"_{digest.hexdigest()[:8]}"
    compiled = _compile(function, pipeline_class=passes.WholeCompiler)
    if not numba.config.DISABLE_JIT:
        with contextlib.suppress(RuntimeError):  # No cache directory is writable.
            passes.cache_on_disk(compiled)
    return compiled


def inlined(function: _Function) -> _Function:
    """Compile a function into the kernels that call it."""
    return _compile(function, **_PART, forceinline=True)


def subroutine(function: _Function) -> _Function:
    """Compile a function for kernels to call, where copies of it would cost more than calls."""
    return _compile(function, **_PART)


def template(function: _Function) -> _Function:
    """Paste a function that takes kernels as arguments into its caller, which stays cacheable."""
    return _compile(function, inline="always")


def _compile(function: _Function, **options: Any) -> _Function:
    options |= {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast("_Function", numba.njit(boundscheck=CHECKED, **options)(function))


@functools.cache
def _digest(module: Any) -> bytes:
    """Hash a module's source, its constants, and the kernels and modules that it imports."""
    parts = [module.__loader__.get_data(module.__file__), repr(CHECKED).encode()]
    for value in vars(module).values():
        if isinstance(value, int | float):
            parts.append(repr(value).encode())
        elif isinstance(value, ModuleType) or numba.extending.is_jitted(value):
            home = inspect.getmodule(value)
            if home is not module and getattr(home, "__name__", "").startswith("streamrules."):
                parts.append(_digest(home))
    return hashlib.sha256(b"".join(parts)).digest()


def compiled_for(function: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """Return a kernel's code for the types of these arguments, which it then takes on trust."""
    if numba.config.DISABLE_JIT:
        return cast("Callable[..., Any]", function)
    types = tuple(map(objects.type_of, arguments))
    with announcing():
        compiled: Callable[..., Any] = function.compile(types)

    def checked(*arguments: Any) -> Any:
        if (given := tuple(map(objects.type_of, arguments))) != types:
            raise TypeError(f"a kernel compiled for {types} was given {given}")
        return compiled(*arguments)

    return checked if CHECKED else compiled


class _EntryPoints(dict[Callable[..., Any], Callable[..., Any]]):
    """Maps each kernel to its compiled code, which is found or compiled at its first call."""

    def __missing__(self, function: Any) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            self[function] = compiled_for(function, arguments)
            return self[function](*arguments)

        return first_call


direct = _EntryPoints()
"""`direct[kernel](...)` skips Numba's look-up by type, which costs far more than a row does.

The types of the first call are trusted from then on, unless the checks are on. Every caller must
therefore pass writable, contiguous arrays of the same types.
"""
