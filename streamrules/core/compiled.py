"""The one door to Numba.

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
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from streamrules.core.indexing import KernelCompiler
from streamrules.core.linking import PartCompiler

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PART: dict[str, Any] = {"pipeline_class": PartCompiler, "no_cpython_wrapper": True, "cache": False}
_SHARED_SOURCES = (
    "bundle",
    "compiled",
    "indexing",
    "lanes",
    "instructions",
    "literals",
    "numeric",
    "protocol",
    "schema",
)


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and cache it on disk wherever that is possible."""
    return _compile(function, pipeline_class=KernelCompiler)


def inlined(function: _Function) -> _Function:
    """Compile a function into the kernels that call it."""
    return _compile(function, **_PART, forceinline=True)


def subroutine(function: _Function) -> _Function:
    """Compile a function for kernels to call, where copies of it would cost more than calls."""
    return _compile(function, **_PART)


def template(function: _Function) -> _Function:
    """Paste a function that takes kernels as arguments into its caller, which stays cacheable."""
    return _compile(function, inline="always", cache=False)


def _compile(function: _Function, cache: bool = True, **options: Any) -> _Function:
    jit = functools.partial(
        numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    # Numba misses edits to a callee in another file. It names cache files after the function,
    # so a digest in that name retires them.
    function.__qualname__ += "_" + _sources_digest(Path(inspect.getfile(function)).parent)
    try:
        return cast("_Function", jit(cache=cache)(function))
    except RuntimeError:  # No cache directory is writable.
        return cast("_Function", jit()(function))


@functools.cache
def _sources_digest(folder: Path) -> str:
    shared = [Path(__file__).with_name(f"{name}.py") for name in _SHARED_SOURCES]
    sources = b"".join(path.read_bytes() for path in [*shared, *sorted(folder.glob("*.py"))])
    return hashlib.sha256(sources).hexdigest()[:8]


class _EntryPoints(dict[Callable[..., Any], Callable[..., Any]]):
    def __missing__(self, function: Any) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            with announcing():
                result = function(*arguments)
                compiled = not numba.config.DISABLE_JIT
                types = tuple(map(numba.typeof, arguments)) if compiled else ()
                self[function] = function.compile(types) if compiled else function
            return result

        return first_call


direct = _EntryPoints()
"""`direct[kernel](...)` skips Numba's look-up by type, which costs far more than a row does.

The types of the first call are trusted from then on. Every caller must therefore pass writable,
contiguous arrays of the same types.
"""


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            logging.getLogger("streamrules").warning(
                "Compiling for first use. This takes some seconds; later runs reuse the result."
            )

    def on_end(self, _: object) -> None:
        pass


@contextlib.contextmanager
def announcing() -> Iterator[None]:
    """Log one line, once per process, if anything is compiled inside the block."""
    with event.install_listener("numba:compile", _Announcer()):
        yield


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
        return time.perf_counter() - self._lost

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self.on_start(None)
        yield
        self.on_end(None)

    @contextlib.contextmanager
    def running(self) -> Iterator["Stopwatch"]:
        with announcing(), event.install_listener("numba:compiler_lock", self):
            yield self
