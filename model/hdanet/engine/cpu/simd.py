"""Sixteen floats as one Numba value, which LLVM maps to AVX-512, AVX2 or NEON.

Numba's own vectoriser cannot keep a product's sums in registers. Arrays are read as flat here, and indices are not
checked: callers see to the shapes.
"""

import inspect
import math
import operator
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

LANES = 16

type Floats = NDArray[np.float32]
type Vector = Any

F32, I32, INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FLOATS, INTEGERS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
FUSE = ("contract",)  # lets a * b + c become one instruction
ROUNDER = 1.5 * 2**23  # adding this to a float leaves the nearest whole number in its lowest bits


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """An entry point: compiled on first use, cached on disk, and run without the GIL. It allocates nothing."""
    # Numba's cache notices changes to the kernel's own file only. The name makes it notice those to its parts.
    here = Path(__file__).parent
    sources = (*sorted(here.glob("*.py")), here.parent / "corrections.py", here.parents[1] / "smoothness.py")
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):x}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", _nrt=False)
    with suppress(RuntimeError):  # no folder to cache in: it is compiled at every start
        compiled.enable_caching()
    return cast(Function, compiled)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, numba.njit(function, error_model="numpy", _nrt=False, no_cpython_wrapper=True))


class VectorType(types.Type):  # type: ignore[misc]
    pass


VECTOR = VectorType("vector")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def instruction(returns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a Numba function of one that emits LLVM code.

    That one gets arrays as pointers, floats as fp32, tuples as they were, and whole constants as constants.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            def plain(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.BaseNamedTuple):
                    return kind.instance_class(*map(plain, kind, cgutils.unpack_tuple(builder, value)))
                if isinstance(kind, types.Array):
                    assert kind.layout == "C"
                    data = context.make_array(kind)(context, builder, value).data
                    return builder.bitcast(data, context.get_data_type(kind.dtype).as_pointer())
                if isinstance(kind, types.IntegerLiteral):
                    return INDEX(kind.literal_value)
                if isinstance(kind, types.Integer | types.Float):
                    return context.cast(
                        builder, value, kind, types.float32 if kind in types.real_domain else types.int64
                    )
                return None if kind == types.none else value

            return emit(builder, *map(plain, signature.args, values))

        def resolve(_: Any, *kinds: Any) -> Any:
            return returns(*kinds), generate

        resolve.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return cast(Callable[..., Any], intrinsic(prefer_literal=True)(resolve))

    return define


def address(builder: ir.IRBuilder, array: Any, index: Any, kind: ir.Type = FLOATS) -> Any:
    """Of a value of that kind, which starts at an element of the array."""
    return builder.bitcast(builder.gep(array, [index], inbounds=True), kind.as_pointer())


def spread(builder: ir.IRBuilder, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, INTEGERS(None))


def shuffle(builder: ir.IRBuilder, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Those lanes of a and b, end to end."""
    order = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(order))


def _call(builder: ir.IRBuilder, name: str, returns: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, **options)


@instruction(VECTOR)
def load(builder: ir.IRBuilder, array: Any, index: Any) -> Any:
    return builder.load(address(builder, array, index), align=4)


@instruction(types.none)
def store(builder: ir.IRBuilder, array: Any, index: Any, value: Any) -> None:
    builder.store(value, address(builder, array, index), align=4)


@instruction(VECTOR)
def full(builder: ir.IRBuilder, value: Any) -> Any:
    return spread(builder, value)


@instruction(VECTOR)
def maximum(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
    a, b = spread(builder, a), spread(builder, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(VECTOR)
def minimum(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
    a, b = spread(builder, a), spread(builder, b)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@instruction(types.float32)
def total(builder: ir.IRBuilder, x: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", F32, F32(-0.0), x, fastmath=("reassoc",))


@instruction(VECTOR)
def exp2(builder: ir.IRBuilder, x: Any) -> Any:
    """2 ** x to 4 parts in a million, for x up to 60. Below -60 it stays, so that no later product is subnormal."""
    x = builder.select(builder.fcmp_ordered(">", FLOATS(-60.0), x), FLOATS(-60.0), x)
    shifted = builder.fadd(x, FLOATS(ROUNDER))
    fraction = builder.fsub(x, builder.fsub(shifted, FLOATS(ROUNDER)))
    *lower, highest = np.polynomial.Chebyshev.interpolate(np.exp2, 4, (-0.5, 0.5)).convert(
        kind=np.polynomial.Polynomial
    )
    power = FLOATS(float(highest))
    for term in reversed(lower):
        power = builder.fadd(builder.fmul(power, fraction, flags=FUSE), FLOATS(float(term)), flags=FUSE)
    exponent = builder.shl(builder.bitcast(shifted, INTEGERS), INTEGERS(23))
    return builder.bitcast(builder.add(builder.bitcast(power, INTEGERS), exponent), FLOATS)


def _define(operators: tuple[Any, ...], name: str) -> None:
    @instruction(VECTOR)
    def apply(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
        return getattr(builder, name)(spread(builder, a), spread(builder, b), flags=FUSE)

    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if VECTOR in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")


@routine
def lerp(start: Vector, end: Vector, share: Vector) -> Vector:
    return start + (end - start) * share


def aligned(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector among them straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
