"""Everything that touches Numba or llvmlite. Other packages compile their kernels through it."""
