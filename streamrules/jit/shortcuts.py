"""Skipping compiler passes that Numba runs for any function, and that kernels do not need.

This relies on Numba's internals, so other versions than the checked ones take the slow way.
"""

from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core.caching import FunctionCache

from streamrules.jit.indexing import KernelCompiler

_CHECKED_VERSIONS = {(0, 68)}


class _OptimiseOnce(KernelCompiler):
    """Optimises a kernel once. Numba does so three times, to prune reference counts."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        library = self.state.library = codegen.create_library(function.__qualname__)

        def optimise() -> None:
            builder = codegen._pass_builder()
            builder.getModulePassManager().run(library._final_module, builder)

        library.enable_object_caching()
        library._optimize_functions = lambda module: None
        library._optimize_final_module = optimise
        return super().compile_extra(function)


class _LinkOnly(KernelCompiler):
    """Compiles the inner functions of kernels.

    Numba optimises and assembles every function together with all that it calls, so code that is
    five calls deep is processed five times. If only kernels call it, that work is never used.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)

        def finish() -> None:
            for part in library._final_module.functions:
                if not part.is_declaration and part.linkage == Linkage.external:
                    part.linkage = Linkage.linkonce_odr
            library._shared_module, library._finalized = library._final_module, True

        library._optimize_functions = lambda _module: None
        library._optimize_final_module = lambda: None
        library._finalize_final_module = finish
        self.state.library = library
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers look the code up by its entry point, which may be any built-in that is unique.
        entry_point = list[None]().copy
        result.target_context.insert_user_function(entry_point, result.fndesc, [library])
        return result._replace(entry_point=entry_point)


class _LoadOnly(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first importing all that Numba can compile, which takes longer."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


_CHECKED = numba.version_info.short in _CHECKED_VERSIONS
WholeCompiler: type = _OptimiseOnce if _CHECKED else KernelCompiler
PartCompiler: type = _LinkOnly if _CHECKED else KernelCompiler


def cache_on_disk(kernel: Any) -> None:
    """Make a kernel keep its compiled code on disk, between runs."""
    if _CHECKED:
        kernel._cache = _LoadOnly(kernel.py_func)
    else:
        kernel.enable_caching()
