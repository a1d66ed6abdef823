"""Sums of views, each shifted by its own amount."""

import math

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import Taps
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, reached, resized
from rayspace.core.simd import LANES
from rayspace.core.threads import split

_RUN = 512  # elements of each line that stay in the first-level cache while the planes take turns


class ShiftedSum(Operator):
    """y[k, i, j] = Σ weights[k, v, u]·x[v, u](i + rows[k, v], j + cols[k, u]), with x zero outside.

    `rows` and `cols` are the interpolation taps for output pixel 0. The output is (K, *size[, C]).
    """

    def __init__(self, rows: Taps, cols: Taps, weights: Array, shape: Shape, size: tuple[int, int]) -> None:
        super().__init__(None, None, shape, (len(weights), *size, *shape[4:]))
        self.rows, self.cols, self.weights = rows, cols, weights

    def _forward(self, x: Array, out: Array) -> None:
        tables = self._tables(x.dtype)
        split(_forward, out.shape[1], *tables, frozen(x), out.reshape(-1), work_bytes=x.nbytes * len(out))

    def _adjoint(self, y: Array, out: Array) -> None:
        arguments = (*self._tables(y.dtype), frozen(y), out.reshape(-1), out.nbytes > simd.STREAM_BYTES)
        split(_adjoint, out.shape[2], *arguments, work_bytes=out.nbytes * len(y))

    def _window(self, rows: slice, cols: slice) -> Window:
        def along(taps: Taps, part: slice, length: int) -> tuple[Taps, slice]:
            span = reached(part.start - taps.index.max(), part.stop - taps.first.min(), length)
            return Taps(taps.first + span.start - part.start, taps.weight), span

        row_taps, out_rows = along(self.rows, rows, self.output_shape[1])
        col_taps, out_cols = along(self.cols, cols, self.output_shape[2])
        size = (out_rows.stop - out_rows.start, out_cols.stop - out_cols.start)
        shape = resized(self.input_shape, 2, rows, cols)
        return Window(ShiftedSum(row_taps, col_taps, self.weights, shape, size), out_rows, out_cols)

    def _tables(self, dtype: np.dtype) -> tuple[object, ...]:
        channels = math.prod(self.input_shape[4:])
        (height, width), (out_height, out_width) = self.input_shape[2:4], self.output_shape[1:3]
        # A shift past the whole row reads only zeros, so no line needs a wider margin than that.
        offset = self.cols.index.clip(-out_width, width) * channels
        factor = self.weights[..., None] * self.cols.weight[:, None]
        return (
            (height, width * channels, out_height, out_width * channels),
            np.array(self.rows.first, np.int64, order="C"),
            np.array(self.rows.weight, dtype, order="C"),
            np.array(offset, np.int64, order="C"),
            np.array(factor, dtype, order="C"),
        )


@helper
def _padding(low: int, high: int, read: int, held: int) -> tuple[int, int]:
    """The margin before a line of `held` elements, and the distance between lines, for reads at shifts low to high."""
    margin = max(-low, 0)
    # An odd number of cache lines keeps the lines from evicting each other.
    return margin, ((margin + max(held, high + read) + 2 * LANES) // 16 | 1) * 16


@helper
def _gather(lines: Array, j: int, places: Array, place: int, factors: Array, factor: int, terms: int) -> simd.Vector:
    """Σ factors[factor + n]·lines[places[place + n] + j] over an even number of terms, in two independent sums."""
    even, odd = simd.zeros(lines), simd.zeros(lines)
    for n in range(0, terms, 2):
        first, second = simd.item(places, place + n), simd.item(places, place + n + 1)
        even = simd.fma(simd.item(factors, factor + n), simd.load(lines, first + j, LANES), even)
        odd = simd.fma(simd.item(factors, factor + n + 1), simd.load(lines, second + j, LANES), odd)
    return simd.fma(1.0, even, odd)


@kernel
def _forward(
    start: int, stop: int, sizes: Shape, first: Array, share: Array, offset: Array, factor: Array, x: Array, y: Array
) -> None:
    height, width, out_height, out_width = sizes
    shots, view_rows, view_cols, taps = factor.shape
    margin, stride = _padding(offset.min(), offset.max(), out_width, width)
    lines = np.zeros(view_cols * stride, x.dtype)
    places = (offset + margin + np.arange(view_cols).reshape(1, -1, 1) * stride).reshape(shots, -1)
    terms = view_cols * taps
    for k in range(shots):
        y[(k * out_height + start) * out_width : (k * out_height + stop) * out_width] = 0
    # Each input row is copied between zeros once, and then goes through all planes while it is in the cache.
    for r in range(max(start + first.min(), 0), min(stop + first.max() + share.shape[2], height)):
        for v in range(view_rows):
            for u in range(view_cols):
                source = ((v * view_cols + u) * height + r) * width
                for j in range(0, width, LANES):
                    simd.store(lines, u * stride + margin + j, LANES, simd.load(x, source + j, width - j), False)
            ahead = (((v + 1) % view_rows) * view_cols * height + r + (v + 1) // view_rows) * width
            for begin in range(0, out_width, _RUN):
                end = min(begin + _RUN, out_width)
                for k in range(shots):
                    top = r - first[k, v]
                    low, high = max(top - stop + 1, 0), min(top - start + 1, share.shape[2])
                    for j in range(begin, end if low < high else begin, LANES):
                        for u in range(k, view_cols, shots):
                            simd.prefetch(x, ahead + u * height * width + j)
                        total = _gather(lines, j, places, k * terms, factor, (k * view_rows + v) * terms, terms)
                        for t in range(low, high):
                            target, count = (k * out_height + top - t) * out_width + j, out_width - j
                            simd.store(y, target, count, simd.fma(share[k, v, t], total, simd.load(y, target, count)), False)


@kernel
def _adjoint(
    start: int,
    stop: int,
    sizes: Shape,
    first: Array,
    share: Array,
    offset: Array,
    factor: Array,
    y: Array,
    x: Array,
    stream: bool,
) -> None:
    height, width, out_height, out_width = sizes
    shots, view_rows, view_cols, taps = factor.shape
    margin, stride = _padding(-offset.max(), -offset.min(), width, out_width)
    lines = np.zeros(shots * stride, x.dtype)
    places = (margin - offset + np.arange(shots).reshape(-1, 1, 1) * stride).transpose(1, 0, 2).copy().reshape(view_cols, -1)
    factors = factor.transpose(1, 2, 0, 3).copy()
    terms = shots * taps
    for r in range(start, stop):
        for v in range(view_rows):
            for k in range(shots):
                top = r - first[k, v]
                for j in range(0, out_width, LANES):
                    total = simd.zeros(x)
                    for t in range(max(top - out_height + 1, 0), min(top + 1, share.shape[2])):
                        source = (k * out_height + top - t) * out_width + j
                        total = simd.fma(share[k, v, t], simd.load(y, source, out_width - j), total)
                    simd.store(lines, k * stride + margin + j, LANES, total, False)
            run = max(4096 // (shots * LANES), 1) * LANES
            for begin in range(0, width, run):
                for u in range(view_cols):
                    for j in range(begin, min(begin + run, width), LANES):
                        total = _gather(lines, j, places, u * terms, factors, (v * view_cols + u) * terms, terms)
                        simd.store(x, ((v * view_cols + u) * height + r) * width + j, width - j, total, stream)
    simd.fence()
