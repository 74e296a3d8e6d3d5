"""Changes to Numba's compiler passes, which make kernels faster to run and to compile.

Numba lets any signed index count from the end, which takes a quarter of the instructions in a
typical kernel. Here only an index that is written as a negative constant does so. Passes that
kernels do not need are skipped too, but only in the versions of Numba that have been checked.
"""

from typing import Any

import numba
from llvmlite.binding import Linkage
from numba import types
from numba.core import ir, ir_utils
from numba.core.caching import FunctionCache
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites


def _unsigned(state: Any, index: Any, kind: Any) -> Any:
    """Return an index's type as unsigned, unless the index is a negative constant."""
    definition = ir_utils.guard(ir_utils.get_definition, state.func_ir, index)
    if isinstance(kind, types.Integer):
        from_end = isinstance(definition, ir.Const) and definition.value < 0
        return kind if from_end else types.uintp
    if isinstance(kind, types.BaseTuple) and getattr(definition, "op", "") == "build_tuple":
        parts = zip(definition.items, kind, strict=True)
        return types.BaseTuple.from_types([_unsigned(state, *part) for part in parts])
    return kind


class _UnsignedIndices(FunctionPass):  # type: ignore[misc]
    """Retypes the indices of every access to an array."""

    _name = "streamrules_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            indexes = isinstance(node, ir.SetItem) or getattr(node, "op", "") == "getitem"
            if indexes and isinstance(signature.args[0], types.Array):
                array, kind, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(
                    args=(array, _unsigned(state, node.index, kind), *value)
                )
        return True


register_pass(mutates_CFG=False, analysis_only=False)(_UnsignedIndices)


class KernelCompiler(CompilerBase):  # type: ignore[misc]
    """Numba's own pipeline, with unsigned indices."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, NopythonRewrites)
        passes.finalize()
        return [passes]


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
