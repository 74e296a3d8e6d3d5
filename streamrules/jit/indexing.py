"""A compiler pass that drops Numba's test for negative indices.

Numba lets any signed index count from the end, which takes a quarter of the instructions in a
typical kernel. Here only an index that is written as a negative constant does so.
"""

from typing import Any

from numba import types
from numba.core import ir, ir_utils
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
