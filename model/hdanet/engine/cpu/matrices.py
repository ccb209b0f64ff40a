"""The one matrix product, in fp32 or int16. BLAS spends a third of its time repacking matrices as small as ours.

The factors' type decides. A 32-bit *word* holds one float, or two int16 that are neighbours along the summed axis, and
each step multiplies one word of the left factor with a vector of words of the right. LLVM turns the int16 step into
VNNI's `vpdpwssd`, AVX2's `vpmaddwd` or NEON's `smull`.

One rule keeps int16 safe: the rows of the left factor and the columns of the right are scaled to a Euclidean length of
at most `LENGTH`. Then no element exceeds 16 bits, and no sum 32. fp32 takes the same scales, and no harm from them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import DTypeLike, NDArray

from hdanet.engine.cpu import processor
from hdanet.engine.cpu.simd import (
    FLOATS,
    FUSE,
    I32,
    INDEX,
    INTEGERS,
    LANES,
    ROUNDER,
    address,
    aligned,
    full,
    instruction,
    load,
    maximum,
    routine,
    shuffle,
    spread,
    total,
)

LENGTH = 32000.0
type Factors = NDArray[Any]
"""fp32 or int16."""

_I16 = ir.IntType(16)
_HALVES = ir.VectorType(_I16, 2 * LANES)


class Rows(NamedTuple):
    """A matrix that lies row by row. It can be a left factor, an addend or a result."""

    data: Factors
    start: int
    step: int
    """From one row to the next. With 0, all rows are the same."""


class Panel(NamedTuple):
    """A right factor, or a result. In fp32 it lies as `Rows` does; in int16 each two rows are interleaved."""

    data: Factors
    start: int
    columns: int


class Transposed(NamedTuple):
    """A left factor: the transpose of the `Panel` with these fields."""

    data: Factors
    start: int
    rows: int


def panel(matrices: NDArray[Any], dtype: DTypeLike) -> Factors:
    """(..., rows, columns) -> as many `Panel`s, end to end."""
    result = aligned(*matrices.shape, dtype=dtype)
    if result.dtype == np.int16:
        matrices = np.rint(matrices).reshape(-1, 2, matrices.shape[-1]).swapaxes(1, 2)
    result[:] = matrices.reshape(result.shape)
    return result


def longest_column(matrices: NDArray[Any]) -> NDArray[Any]:
    """Of each of (..., rows, columns). Never 0, so that it can divide."""
    lengths: NDArray[Any] = np.linalg.norm(matrices.astype(np.float64), axis=-2).max(-1).clip(1e-12)
    return lengths


def _per_word(data: Any) -> int:
    return 2 if data.type.pointee == _I16 else 1


def _rounded(builder: ir.IRBuilder, value: Any) -> Any:
    """The nearest whole numbers are in the even lanes."""
    return builder.bitcast(builder.fadd(value, FLOATS(ROUNDER), flags=FUSE), _HALVES)


def _put(builder: ir.IRBuilder, data: Any, index: Any, first: Any, second: Any, interleave: bool = False) -> None:
    """Store two vectors as 32 elements of the array's type."""
    if _per_word(data) == 2:
        lanes = [2 * lane + 2 * LANES * which for which in range(2) for lane in range(LANES)]
        order = sorted(lanes, key=lambda lane: lane % (2 * LANES)) if interleave else lanes
        halves = shuffle(builder, _rounded(builder, first), _rounded(builder, second), order)
        builder.store(halves, address(builder, data, index, _HALVES), align=2)
    else:
        for offset, value in ((0, first), (LANES, second)):
            builder.store(value, address(builder, data, builder.add(index, INDEX(offset))), align=4)


@instruction(types.none)
def put(builder: ir.IRBuilder, data: Any, index: Any, first: Any, second: Any) -> None:
    """32 neighbouring elements of `Rows`."""
    _put(builder, data, index, first, second)


@instruction(types.none)
def put_two_rows(builder: ir.IRBuilder, out: Any, row: Any, column: Any, upper: Any, lower: Any) -> None:
    """16 columns of an even row of a `Panel`, and of the next."""
    _put_two_rows(builder, out, row, column, upper, lower)


def _put_two_rows(builder: ir.IRBuilder, out: Any, row: Any, column: Any, upper: Any, lower: Any) -> None:
    data, start, step = out
    at = builder.add(builder.add(start, builder.mul(row, step)), builder.mul(column, INDEX(_per_word(data))))
    if _per_word(data) == 2:
        _put(builder, data, at, upper, lower, interleave=True)
    else:
        builder.store(upper, address(builder, data, at), align=4)
        builder.store(lower, address(builder, data, builder.add(at, step)), align=4)


@instruction(types.none)
def transpose(builder: ir.IRBuilder, source: Any, out: Any, columns: Any) -> None:
    """16 of the `Rows` become 16 columns of a `Panel`. `columns`, the source's, is a constant multiple of 32."""
    per_word = _per_word(source.data)

    def at(matrix: Any, row: int, column: int) -> Any:
        index = builder.add(builder.add(matrix.start, builder.mul(matrix[2], INDEX(row))), INDEX(column))
        return address(builder, matrix.data, index, INTEGERS)

    for first in range(0, columns.constant, LANES * per_word):
        words = [builder.load(at(source, row, first), align=4) for row in range(LANES)]
        for _ in range(4):  # each perfect shuffle swaps one bit of the row's number with one of the lane's
            words = [
                shuffle(builder, upper, lower, (half + lane // 2 + lane % 2 * LANES for lane in range(LANES)))
                for upper, lower in zip(words[: LANES // 2], words[LANES // 2 :], strict=True)
                for half in (0, LANES // 2)
            ]
        for row, vector in enumerate(words):
            builder.store(vector, at(out, first + row * per_word, 0), align=4)


def _step(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
    """sums + left · right, word by word."""
    if sums.type == FLOATS:
        return builder.fadd(sums, builder.fmul(left, right, flags=FUSE), flags=FUSE)
    wide = ir.VectorType(I32, 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(words, _HALVES), wide) for words in (left, right)))
    even, odd = (shuffle(builder, products, products, range(first, 2 * LANES, 2)) for first in range(2))
    return builder.add(sums, builder.add(even, odd))


def emit_product(
    builder: ir.IRBuilder, a: Any, b: Any, gain: Any, addend: Any, out: Any, rows: Any, depth: Any, columns: Any
) -> None:
    """out = gain · a @ b + addend, which may be None.

    `rows` is a multiple of 8, `depth` of a word, and `columns` a constant multiple of 16 (of 32 for `Rows` of int16).
    """
    assert (a.data.type, type(b)) == (b.data.type, Panel)
    per_word = _per_word(a.data)
    kind = INTEGERS if per_word == 2 else FLOATS
    height, width = processor.block(columns.constant // LANES)
    if isinstance(out, Rows) and _per_word(out.data) == 2 and width % 2:  # which are stored two vectors at a time
        height, width = height // 2, 2

    def index(start: Any, *terms: tuple[Any, Any]) -> Any:
        for factors in terms:
            start = builder.add(start, builder.mul(*(INDEX(x) if isinstance(x, int) else x for x in factors)))
        return start

    def left(row: Any, k: Any) -> Any:
        terms = ((row, a.step), (k, 1)) if isinstance(a, Rows) else ((k, a.rows), (row, per_word))
        return spread(builder, builder.load(address(builder, a.data, index(a.start, *terms), kind.element), align=4))

    def right(k: Any, column: Any) -> Any:
        return builder.load(address(builder, b.data, index(b.start, (k, b.columns), (column, per_word)), kind), align=4)

    def result(sums: Any, row: Any, column: Any) -> Any:
        value = builder.fmul(builder.sitofp(sums, FLOATS) if per_word == 2 else sums, spread(builder, gain), flags=FUSE)
        if addend is None:
            return value
        at = address(builder, addend.data, index(addend.start, (row, addend.step), (column, 1)))
        return builder.fadd(value, builder.load(at, align=4), flags=FUSE)

    with (
        cgutils.for_range_slice(builder, INDEX(0), columns, INDEX(width * LANES)) as (first_column, _),
        cgutils.for_range_slice(builder, INDEX(0), rows, INDEX(height)) as (first_row, _),
    ):
        ys, xs = (
            [index(first_row, (i, 1)) for i in range(height)],
            [index(first_column, (j, LANES)) for j in range(width)],
        )
        slots = [[cgutils.alloca_once_value(builder, kind(None)) for _ in xs] for _ in ys]
        # Not unrolled: given two steps in a row, LLVM splits half of Intel's `vpdpwssd` into two instructions.
        with cgutils.for_range_slice(builder, INDEX(0), depth, INDEX(per_word)) as (k, _):
            vectors = [right(k, x) for x in xs]
            for y, row_slots in zip(ys, slots, strict=True):
                word = left(y, k)
                for slot, vector in zip(row_slots, vectors, strict=True):
                    builder.store(_step(builder, builder.load(slot), word, vector), slot)
        values = [[result(builder.load(slots[i][j]), y, x) for j, x in enumerate(xs)] for i, y in enumerate(ys)]
        if isinstance(out, Rows) and _per_word(out.data) == 2:
            for i, j in np.ndindex(height, width // 2):
                _put(builder, out.data, index(out.start, (ys[i], out.step), (xs[2 * j], 1)), *values[i][2 * j :][:2])
        else:
            for i, j in np.ndindex(height // 2, width):
                _put_two_rows(builder, out, ys[2 * i], xs[j], values[2 * i][j], values[2 * i + 1][j])


multiply = instruction(types.none)(emit_product)


@routine
def quantise(source: Rows, rows: int, columns: int, out: Factors) -> float:
    """fp32 rows -> a left factor with a step of 64, by the rule above. Gives what one unit of it stands for.

    64 elements of each row are read, of which those past `columns` are to be ignored.
    """
    most = check = full(0.0)
    for row in range(rows):
        at, squares = source.start + row * source.step, full(0.0)
        for column in range(0, columns, LANES):
            value = load(source.data, at + column)
            squares += value * value
        most, check = maximum(squares, most), check + squares
    most += check * 0.0  # `maximum` and int16 would both lose a NaN
    unit = np.sqrt(total(most) + np.float32(1e-20)) * np.float32(1 / LENGTH)
    gain = full(np.float32(1) / unit)
    for row in range(rows):
        for column in range(0, 64, 2 * LANES):
            at = source.start + row * source.step + column
            put(out, row * 64 + column, load(source.data, at) * gain, load(source.data, at + LANES) * gain)
    return unit  # type: ignore[no-any-return]
