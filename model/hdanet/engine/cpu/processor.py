"""What the kernels need to know of the processor that Numba compiles for."""

from numba.core import codegen, config

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

INT16_IS_FASTER = "+avx2" in _FEATURES
"""x86 multiplies twice as many int16 as floats in one instruction. NEON multiplies as many."""


def block(vectors: int) -> tuple[int, int]:
    """The rows and vectors of a product that are summed at once, if it is this many vectors wide.

    The sums must stay in registers, with room for the factors. AVX-512 has 32 that hold a whole vector each, AVX2 has
    16 halves, and NEON 32 quarters.
    """
    if "+avx512f" not in _FEATURES:
        return 4, 1
    return 8, next(width for width in (2, 3, 1) if vectors % width == 0)
