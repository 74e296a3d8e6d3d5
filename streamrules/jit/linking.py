"""A compiler for the inner functions of kernels, which cuts the time to compile by 40%.

Numba optimises and assembles every function together with all that it calls, so code that is five
calls deep is processed five times. For functions that only kernels call, that work is never used.
Skipping it relies on Numba's internals, so other versions than the checked ones take the slow way.
"""

from typing import Any

import numba

from streamrules.jit.indexing import KernelCompiler

_CHECKED_VERSIONS = {(0, 68)}


class _LinkOnly(KernelCompiler):
    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library._optimize_functions = lambda _module: None
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        self.state.library = library
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers look the code up by its entry point, which may be any built-in that is unique.
        entry_point = list[None]().copy
        result.target_context.insert_user_function(entry_point, result.fndesc, [library])
        return result._replace(entry_point=entry_point)


PartCompiler: type = _LinkOnly if numba.version_info.short in _CHECKED_VERSIONS else KernelCompiler
