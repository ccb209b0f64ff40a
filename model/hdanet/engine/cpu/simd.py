"""Sixteen floats as one Numba value, and a small matrix product. LLVM maps them to AVX2, AVX-512 or NEON.

Numba's own vectoriser cannot keep a product's sums in registers, and BLAS spends a third of its time repacking
matrices as small as ours. Arrays here are flat fp32 and indices are not checked: callers see to the shapes.
"""

import inspect
import operator
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 16
# Rows of a product that are summed at once: eight registers of sums keep both multiply-add units busy.
ROWS = 8 if binding.get_host_cpu_features().get("avx512f") else 4

Floats: TypeAlias = NDArray[np.float32]
Vector: TypeAlias = Any
Matrix: TypeAlias = tuple[Floats, int, int, int]
"""An array, where the matrix starts in it, and the steps to the next row and to the next column."""
Box: TypeAlias = tuple[int, int, int, int]
"""Top, bottom, left and right."""
Function = TypeVar("Function", bound=Callable[..., Any])

_F32, _I32 = ir.FloatType(), ir.IntType(32)
_VECTOR, _INTEGERS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)
_FUSE = ("contract",)  # lets a * b + c become one instruction


def kernel(function: Function) -> Function:
    """An entry point: compiled on first use, cached on disk, and run without the GIL. It allocates nothing."""
    # Numba's cache notices changes to the kernel's own file only. The name makes it notice those to this one.
    function.__qualname__ += f"_{zlib.crc32(Path(__file__).read_bytes()):x}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", _nrt=False)
    with suppress(RuntimeError):  # no folder to cache in: it is compiled at every start
        compiled.enable_caching()
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, numba.njit(function, error_model="numpy", _nrt=False, no_cpython_wrapper=True))


class VectorType(types.Type):  # type: ignore[misc]
    pass


VECTOR = VectorType("vector")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(returns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a Numba function of one that emits LLVM code. That one gets arrays as pointers, and tuples as lists."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            def plain(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.BaseTuple):
                    return list(map(plain, kind, cgutils.unpack_tuple(builder, value)))
                if isinstance(kind, types.Array):
                    assert (kind.dtype, kind.layout) == (types.float32, "C")
                    return context.make_array(kind)(context, builder, value).data
                return context.cast(builder, value, kind, types.float32) if isinstance(kind, types.Float) else value

            return emit(builder, *map(plain, signature.args, values))

        def resolve(_: Any, *kinds: Any) -> Any:
            return returns(*kinds), generate

        resolve.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return cast(Callable[..., Any], intrinsic(resolve))

    return define


def _at(builder: ir.IRBuilder, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index], inbounds=True), _VECTOR.as_pointer())


def _spread(builder: ir.IRBuilder, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _call(builder: ir.IRBuilder, name: str, returns: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, **options)


@_instruction(VECTOR)
def load(builder: ir.IRBuilder, array: Any, index: Any) -> Any:
    return builder.load(_at(builder, array, index), align=4)


@_instruction(types.none)
def store(builder: ir.IRBuilder, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _at(builder, array, index), align=4)


@_instruction(VECTOR)
def full(builder: ir.IRBuilder, value: Any) -> Any:
    return _spread(builder, value)


@_instruction(VECTOR)
def maximum(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction(types.float32)
def total(builder: ir.IRBuilder, x: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", _F32, _F32(-0.0), x, fastmath=("reassoc",))


@_instruction(VECTOR)
def exp2(builder: ir.IRBuilder, x: Any) -> Any:
    """2 ** x to 4 parts in a million. x is held to ±60, so that no later product is a slow subnormal number."""
    for comparison, bound in (("<", -60.0), (">", 60.0)):
        x = builder.select(builder.fcmp_ordered(comparison, x, _VECTOR(bound)), _VECTOR(bound), x)
    shifted = builder.fadd(x, _VECTOR(1.5 * 2**23))  # which leaves the nearest whole number in the lowest bits
    fraction = builder.fsub(x, builder.fsub(shifted, _VECTOR(1.5 * 2**23)))
    *lower, highest = np.polynomial.Chebyshev.interpolate(np.exp2, 4, (-0.5, 0.5)).convert(
        kind=np.polynomial.Polynomial
    )
    power = _VECTOR(float(highest))
    for term in reversed(lower):
        power = builder.fadd(builder.fmul(power, fraction, flags=_FUSE), _VECTOR(float(term)), flags=_FUSE)
    exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS(23))
    return builder.bitcast(builder.add(builder.bitcast(power, _INTEGERS), exponent), _VECTOR)


def _define(operators: tuple[Any, ...], name: str) -> None:
    @_instruction(VECTOR)
    def apply(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
        return getattr(builder, name)(_spread(builder, a), _spread(builder, b), flags=_FUSE)

    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if VECTOR in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")


@_instruction(types.none)
def _multiply_block(builder: ir.IRBuilder, a: Any, b: Any, c: Any, out: Any, depth: Any) -> None:
    """out = a @ b + c, for ROWS rows and LANES columns, with the sums in registers throughout."""

    def index(matrix: Any, row: Any, column: Any = None) -> Any:
        start = builder.add(matrix[1], builder.mul(matrix[2], row))
        return start if column is None else builder.add(start, builder.mul(matrix[3], column))

    rows = [depth.type(row) for row in range(ROWS)]
    sums = [
        cgutils.alloca_once_value(builder, builder.load(_at(builder, c[0], index(c, row)), align=4)) for row in rows
    ]
    unrolled = depth.type(4)
    with cgutils.for_range_slice(builder, depth.type(0), depth, unrolled) as (first, _):
        for step in range(unrolled.constant):
            k = builder.add(first, depth.type(step))
            right = builder.load(_at(builder, b[0], index(b, k)), align=4)
            for row, slot in zip(rows, sums, strict=True):
                left = _spread(builder, builder.load(builder.gep(a[0], [index(a, row, k)], inbounds=True)))
                product = builder.fmul(left, right, flags=_FUSE)
                builder.store(builder.fadd(builder.load(slot), product, flags=_FUSE), slot)
    for row, slot in zip(rows, sums, strict=True):
        builder.store(builder.load(slot), _at(builder, out[0], index(out, row)), align=4)


@routine
def multiply(a: Matrix, b: Matrix, c: Matrix, out: Matrix, rows: int, depth: int, columns: int) -> None:
    """out = a @ b + c. `rows` is a multiple of 8, `depth` of 4, and `columns` of 16.

    The column step of b, c and out is that from one group of 16 columns to the next, since those lie together.
    """
    for group in range(columns // LANES):
        for row in range(0, rows, ROWS):
            _multiply_block(
                (a[0], a[1] + row * a[2], a[2], a[3]),
                (b[0], b[1] + group * b[3], b[2]),
                (c[0], c[1] + row * c[2] + group * c[3], c[2]),
                (out[0], out[1] + row * out[2] + group * out[3], out[2]),
                depth,
            )


def packed(matrices: Any) -> Floats:
    """(..., depth, columns) -> (..., columns / 16, depth, 16), which `multiply` reads in one sweep."""
    groups = np.stack(np.split(np.asarray(matrices), matrices.shape[-1] // LANES, -1), -3)
    result = aligned(*groups.shape)
    result[:] = groups
    return result


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line, so that no vector in it straddles two."""
    raw = np.empty(np.prod(shape) + LANES, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][: np.prod(shape)].reshape(shape)
