"""The network's layers, without torch."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.simd import LANES
from rayspace.core.threads import split

WEIGHTS = Path(__file__).with_name("weights.npz")

# The pixels whose sums stay in the registers.
_RUN = 6 if simd.HAS_AVX512 else 3

# Winograd's F(4, 3) makes four rows of output with six filters of one row, in place of twelve. These three matrices
# mix the rows of input, the rows of a kernel, and the six results.
_BEFORE = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_AFTER = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_MIXES = {1: ([[1]], [[1]], [[1]]), 3: (_BEFORE, _KERNEL, _AFTER)}


def trained_layer(name: str, x: Array, outputs: int, side: int = 1, add: Array | None = None, zoom: float = 1) -> Array:
    """A `network.Layer`, with the weights that come with rayspace."""
    (count, rows, cols, channels), tables = x.shape, _tables(name, side)
    out = np.empty((count, int(rows * zoom), int(cols * zoom), outputs), np.float32)
    height, width = (rows // 2, cols // 2) if zoom < 1 else (rows, cols)
    # A filter of single pixels reads whole maps as readily as interleaved ones, which saves transposing them.
    is_planar = side == zoom == 1 and np.moveaxis(x, 3, 1).flags.c_contiguous
    sizes = (height, width, channels * (4 if zoom < 1 else 1), outputs * (4 if zoom > 1 else 1), side, int(is_planar))
    inputs = frozen(np.ascontiguousarray(np.moveaxis(x, 3, 1) if is_planar else x))
    extra, floor = frozen(np.empty(0, np.float32) if add is None else add), -np.inf if name.startswith("read") else 0
    arguments = (inputs, sizes, float(zoom), np.float32(floor), tables, extra, out)
    split(_convolve, count * -(-height // len(tables.after)), *arguments, work_bytes=out.size * side * sizes[2])
    return out


class _Tables(NamedTuple):
    before: Array
    filters: Array  # (groups of outputs, mixed rows, side · inputs, LANES)
    after: Array
    bias: Array


@functools.cache
def _tables(name: str, side: int) -> _Tables:
    with np.load(WEIGHTS) as file:
        matrix, bias = file[name].astype(float), file[f"{name}.bias"]
    spare, (before, mix, after) = -len(bias) % LANES, _MIXES[side]
    matrix = np.pad(matrix, ((0, spare), (0, 0))).reshape(-1, LANES, side, matrix.shape[1] // side)
    tables = (before, np.einsum("tr,gorn->gtno", mix, matrix), after, np.pad(bias, (0, spare)))
    return _Tables(*(np.array(table, np.float32, order="C") for table in tables))


@helper
def _place(row: int, pixel: int, channel: int, width: int, channels: int, is_block: bool) -> int:
    """Where a channel lies. If the pixel is a 2×2 block, its second half lies a row lower."""
    if not is_block:
        return (row * width + pixel) * channels + channel
    half, is_lower = channels // 2, 2 * channel >= channels
    return ((2 * row + is_lower) * width + pixel - is_lower) * half + channel


@helper
def _fetch(x: Array, sizes: Shape, is_block: bool, floor: float, image: int, i: int, lines: Array, to: int) -> None:
    """Row `i` of an image, which is zero outside."""
    height, width, inputs, _, _, is_planar = sizes
    pieces, length = (inputs, width) if is_planar else (width, inputs) if is_block else (1, width * inputs)
    for piece in range(pieces):
        for m in range(0, length, LANES):
            source = _place(image * height + i, piece, m, width, inputs, is_block)
            source = ((image * inputs + piece) * height + i) * width + m if is_planar else source
            values = simd.load(x, source, length - m) if 0 <= i < height else simd.full(x, 0)
            simd.store(lines, to + piece * length + m, length - m, simd.maximum(values, simd.full(x, floor)), False)


@helper
def _mixed(mix: Array, row: int, lines: Array, at: int, line: int, total: simd.Vector) -> simd.Vector:
    for n in range(mix.shape[1]):
        total = simd.fma(simd.item(mix, row * mix.shape[1] + n), simd.load(lines, at + n * line, LANES), total)
    return total


@helper
def _filter(line: Array, pixel: int, term: int, width: int, filters: Array, sums: Array) -> None:
    """One line through one group's filters. Its pixels lie `pixel` apart, and the terms of a sum `term`."""
    for j in range(0, width, _RUN):
        a = b = c = d = e = f = simd.full(line, 0)
        for n in range(len(filters)):
            w, at = simd.load(filters, n * LANES, LANES), j * pixel + n * term
            a = simd.fma(simd.item(line, at), w, a)
            b = simd.fma(simd.item(line, at + pixel), w, b)
            c = simd.fma(simd.item(line, at + 2 * pixel), w, c)
            if _RUN > 3:
                d = simd.fma(simd.item(line, at + 3 * pixel), w, d)
                e = simd.fma(simd.item(line, at + 4 * pixel), w, e)
                f = simd.fma(simd.item(line, at + 5 * pixel), w, f)
        for n, total in enumerate((a, b, c, d, e, f)):
            simd.store(sums, (j + n) * LANES, LANES, total, False)


@kernel
def _convolve(
    start: int, stop: int, x: Array, sizes: Shape, zoom: float, floor: float, t: _Tables, add: Array, out: Array
) -> None:
    """Each job is the rows of one image that one mix yields."""
    (height, width, inputs, outputs, side, is_planar), (tall, count) = sizes, t.after.shape
    line, span, jobs = -(-(width + side + 6) * inputs // LANES) * LANES, (width + 6) * LANES, -(-height // tall)
    rows, sums = simd.aligned(count * line, x.dtype), simd.aligned(count * span, x.dtype)
    lines = simd.aligned(count * line, x.dtype) if side > 1 else rows
    rows[:] = 0
    pixel, term = (1, width) if is_planar else (inputs, 1)
    for job in range(start, stop):
        image, top = job // jobs, job % jobs * tall
        for n in range(count):
            _fetch(x, sizes, zoom < 1, floor, image, top + n - side // 2, rows, n * line + side // 2 * inputs)
        for j in range(0, line * (side > 1), LANES):
            for n in range(count):
                simd.store(lines, n * line + j, LANES, _mixed(t.before, n, rows, j, line, simd.full(x, 0)), False)
        for group in range(len(t.filters)):
            for n in range(count):
                _filter(lines[n * line :], pixel, term, width, t.filters[group, n], sums[n * span :])
            bias, left = simd.load(t.bias, group * LANES, LANES), outputs - group * LANES
            for j in range(width):
                for i in range(min(tall, height - top)):
                    place = _place(image * height + top + i, j, group * LANES, width, outputs, zoom > 1)
                    total = simd.fma(1.0, simd.load(add, place, left), bias) if len(add) else bias
                    simd.store(out, place, left, _mixed(t.after, i, sums, j * LANES, span, total), False)
