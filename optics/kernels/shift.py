"""Sums of views, each shifted by its own amount."""

import math
from typing import Any, NamedTuple

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import Taps
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, reached, resized
from rayspace.core.simd import LANES
from rayspace.core.threads import split

_RUN = 512  # elements of each line that stay in the first-level cache while the planes take turns
_PASS, _BLOCK = 9 if simd.HAS_AVX512 else 5, 16  # views that stream side by side, and for how many rows


class ShiftedSum(Operator):
    """y[k, i, j] = Σ weights[k, v, u]·x[v, u](i + rows[k, v], j + cols[k, u]), with x zero outside.

    `rows` and `cols` are the interpolation taps for output pixel 0, an even number of them.
    The output is (K, *size[, C]).
    """

    _cuda = "rayspace.optics.kernels.cuda.sums:shift"

    def __init__(self, rows: Taps, cols: Taps, weights: Array, shape: Shape, size: tuple[int, int]) -> None:
        super().__init__(None, None, shape, (len(weights), *size, *shape[4:]))
        self.rows, self.cols, self.weights = rows, cols, weights

    def _forward(self, x: Array, out: Array) -> None:
        tables = self._tables(x.dtype)
        split(_forward, out.shape[1], tables, frozen(x), out.reshape(-1), work_bytes=x.nbytes * len(out))

    def _adjoint(self, y: Array, out: Array) -> None:
        arguments = (self._tables(y.dtype), frozen(y), out.reshape(-1), out.nbytes > simd.STREAM_BYTES)
        split(_adjoint, out.shape[2], *arguments, work_bytes=out.nbytes * len(y))

    def _window(self, rows: slice, cols: slice) -> Window:
        def along(taps: Taps, part: slice, length: int) -> tuple[Taps, slice]:
            span = reached(part.start - taps.samples.max(), part.stop - taps.first.min(), length)
            return Taps(taps.first + span.start - part.start, taps.weight), span

        row_taps, out_rows = along(self.rows, rows, self.output_shape[1])
        col_taps, out_cols = along(self.cols, cols, self.output_shape[2])
        size = (out_rows.stop - out_rows.start, out_cols.stop - out_cols.start)
        shape = resized(self.input_shape, 2, rows, cols)
        return Window(ShiftedSum(row_taps, col_taps, self.weights, shape, size), out_rows, out_cols)

    def _tables(self, dtype: np.dtype) -> "_Tables":
        channels = math.prod(self.input_shape[4:])
        (height, width), (out_height, out_width) = self.input_shape[2:4], self.output_shape[1:3]
        taps = self.cols.weight.shape[2]
        # A shift past the whole row reads only zeros, so no line needs a wider margin than that.
        offset = self.cols._replace(first=self.cols.first.clip(-out_width - taps, width)).samples * channels
        factor = np.empty((*self.weights.shape, taps), dtype)
        for n in range(taps):  # NumPy is slow along a short last axis
            np.multiply(self.weights, self.cols.weight[:, None, :, n], out=factor[..., n])
        return _Tables(
            height,
            width * channels,
            out_height,
            out_width * channels,
            np.array(self.rows.first, np.int64, order="C"),
            np.array(self.rows.weight, dtype, order="C"),
            np.array(offset, np.int64, order="C"),
            factor,
        )


class _Tables(NamedTuple):
    """Widths and offsets count elements, channels included."""

    height: int
    width: int
    out_height: int
    out_width: int
    first: Array  # (K, V): the first input row of output row 0
    share: Array  # (K, V, taps): the weights of that row and the next ones
    offset: Array  # (K, U, taps)
    factor: Array  # (K, V, U, taps)


class _Scratch(NamedTuple):
    lines: Array  # a row of each view column, `stride` apart, after a `margin` of zeros
    stride: int
    margin: int
    beyond: int  # how far past its place a vector's taps read
    in_lines: Array  # (K, U, taps): where each tap lies in those lines,
    in_x: Array  # and in the ray space
    near: Array
    evens: Array
    odds: Array
    channels: int


@helper
def _padding(low: int, high: int, read: int, held: int) -> tuple[int, int]:
    """The margin before a line of `held` elements, and the distance between lines, for reads at shifts low to high."""
    margin = max(-low, 0)
    # An odd number of cache lines keeps the lines from evicting each other.
    return margin, ((margin + max(held, high + read) + 2 * LANES) // 16 | 1) * 16


@helper
def _gather(lines: Array, j: int, places: Array, place: int, factors: Array, factor: int, terms: int) -> simd.Vector:
    """Σ factors[factor + n]·lines[places[place + n] + j] over an even number of terms, in two independent sums."""
    even, odd = simd.full(lines, 0), simd.full(lines, 0)
    for n in range(0, terms, 2):
        first, second = simd.item(places, place + n), simd.item(places, place + n + 1)
        even = simd.fma(simd.item(factors, factor + n), simd.load(lines, first + j, LANES), even)
        odd = simd.fma(simd.item(factors, factor + n + 1), simd.load(lines, second + j, LANES), odd)
    return simd.fma(1.0, even, odd)


@helper
def _pairs(lines: Array, j: int, places: Array, place: int, factors: Array, factor: int, terms: int) -> tuple[Any, Any]:
    """The two sums of `_gather`, with half its loads.

    An odd tap lies one pixel after its even one, so the odd sum for a pixel is that which the next pixel returns.
    """
    even, odd = simd.full(lines, 0), simd.full(lines, 0)
    for n in range(0, terms, 2):
        values = simd.load(lines, simd.item(places, place + n) + j, LANES)
        even = simd.fma(simd.item(factors, factor + n), values, even)
        odd = simd.fma(simd.item(factors, factor + n + 1), values, odd)
    return even, odd


@helper
def _add_row(t: _Tables, x: Array, y: Array, scratch: _Scratch, band: Shape, place: Shape) -> None:
    """Add row r of the views (v, u0) to (v, u1) to the rows `band` of every plane."""
    lines, stride, margin, beyond, in_lines, in_x, near, evens, odds, channels = scratch
    r, v, u0, u1 = place
    shots, view_rows, view_cols, taps = t.factor.shape
    view, terms = t.height * t.width, (u1 - u0) * taps
    source = v * view_cols * view + r * t.width
    # Rows are copied between zeros. For few planes the copy would not pay, so from `inner` to `outer` there is none.
    inner, outer = (margin, t.width - beyond) if shots <= 2 else (t.width, 0)
    for j in range(0, t.width, LANES):
        if j < inner + beyond or j > outer - margin - LANES:
            for u in range(u0, u1):
                values = simd.load(x, source + u * view + j, t.width - j)
                simd.store(lines, u * stride + margin + j, LANES, values, False)
    for begin in range(0, t.out_width, _RUN):
        for k in range(shots):
            top = r - t.first[k, v]
            low, high = max(top - band[1] + 1, 0), min(top - band[0] + 1, t.share.shape[2])
            places, factors = (k * view_cols + u0) * taps, ((k * view_rows + v) * view_cols + u0) * taps
            if low >= high:
                continue
            end = min(begin + _RUN, t.out_width)
            for j in range(begin, end + channels, LANES):
                if inner <= j < outer:
                    for u in range(u0, u1):
                        simd.prefetch(x, source + u * view + j + 16 * LANES)
                    even, odd = _pairs(x, source + j, in_x, places, t.factor, factors, terms)
                elif near.size:
                    at = 2 * (k * near.shape[1] + j // LANES)
                    skipped = max(simd.item(near, at) - u0, 0) * taps
                    rest = min(simd.item(near, at + 1) - u0, u1 - u0) * taps - skipped
                    even, odd = _pairs(lines, j, in_lines, places + skipped, t.factor, factors + skipped, rest)
                else:
                    even, odd = _pairs(lines, j, in_lines, places, t.factor, factors, terms)
                simd.store(evens, j - begin, LANES, even, False)
                simd.store(odds, j - begin, LANES, odd, False)
            for j in range(begin, end, LANES):
                total = simd.fma(1.0, simd.load(evens, j - begin, LANES), simd.load(odds, j - begin + channels, LANES))
                for n in range(low, high):
                    target, count = (k * t.out_height + top - n) * t.out_width + j, t.out_width - j
                    simd.store(y, target, count, simd.fma(t.share[k, v, n], total, simd.load(y, target, count)), False)


@kernel
def _near(t: _Tables, channels: int) -> Array:
    """The first and the last view column, plus one, that reach each vector of each plane. It is empty if most do."""
    near = np.zeros((len(t.offset), (t.out_width > 2 * t.width) * ((t.out_width + channels) // LANES + 1), 2), np.int64)
    near[:, :, 0] = t.offset.shape[1]
    for k, u, n in np.ndindex(t.offset.shape):
        offset = int(t.offset[k, u, n])
        for j in range(max(-offset, 0) // LANES, min((t.width - offset) // LANES + 1, near.shape[1])):
            near[k, j, 0], near[k, j, 1] = min(near[k, j, 0], u), u + 1
    return near


@kernel
def _forward(start: int, stop: int, t: _Tables, x: Array, y: Array) -> None:
    shots, view_rows, view_cols, _ = t.factor.shape
    margin, stride = _padding(t.offset.min(), t.offset.max(), t.out_width, t.width)
    in_lines, in_x = t.offset.copy(), t.offset.copy()
    for k, u, n in np.ndindex(t.offset.shape):
        in_lines[k, u, n] += u * stride + margin
        in_x[k, u, n] += u * t.height * t.width
    lines, beyond = np.zeros(view_cols * stride, x.dtype), max(t.offset.max(), 0) + LANES
    channels = t.offset[0, 0, 1] - t.offset[0, 0, 0]
    evens, odds = simd.aligned(_RUN + channels + LANES, x.dtype), simd.aligned(_RUN + channels + LANES, x.dtype)
    scratch = _Scratch(lines, stride, margin, beyond, in_lines, in_x, _near(t, channels), evens, odds, channels)
    for k in range(shots):
        y[(k * t.out_height + start) * t.out_width : (k * t.out_height + stop) * t.out_width] = 0
    group, block = (_PASS, _BLOCK) if shots <= 2 else (view_cols, 1)
    low, high = max(start + t.first.min(), 0), min(stop + t.first.max() + t.share.shape[2], t.height)
    for top in range(low // block * block, high, block):  # blocks, and so the order of sums, do not follow the threads
        for v in range(view_rows):
            for u in range(0, view_cols, group):
                for r in range(max(top, low), min(top + block, high)):
                    _add_row(t, x, y, scratch, (start, stop), (r, v, u, min(u + group, view_cols)))


@kernel
def _adjoint(start: int, stop: int, t: _Tables, y: Array, x: Array, stream: bool) -> None:
    shots, view_rows, view_cols, taps = t.factor.shape
    margin, stride = _padding(-t.offset.max(), -t.offset.min(), t.width, t.out_width)
    lines, terms = np.zeros(shots * stride, x.dtype), shots * taps
    places = np.empty((view_cols, shots, taps), np.int64)
    factors = np.empty((view_rows, view_cols, shots, taps), x.dtype)
    for k, v, u, n in np.ndindex(t.factor.shape):
        places[u, k, n], factors[v, u, k, n] = k * stride + margin - t.offset[k, u, n], t.factor[k, v, u, n]
    run = max(4096 // (shots * LANES), 1) * LANES
    for r in range(start, stop):
        for v in range(view_rows):
            for k in range(shots):
                top = r - t.first[k, v]
                for j in range(0, t.out_width, LANES):
                    total = simd.full(x, 0)
                    for n in range(max(top - t.out_height + 1, 0), min(top + 1, t.share.shape[2])):
                        source = (k * t.out_height + top - n) * t.out_width + j
                        total = simd.fma(t.share[k, v, n], simd.load(y, source, t.out_width - j), total)
                    simd.store(lines, k * stride + margin + j, LANES, total, False)
            for begin in range(0, t.width, run):
                for u in range(view_cols):
                    target = ((v * view_cols + u) * t.height + r) * t.width
                    place, factor = u * terms, (v * view_cols + u) * terms
                    for j in range(begin, min(begin + run, t.width), LANES):
                        if terms == 4:  # one cubic plane; a constant count keeps its tables in registers
                            total = _gather(lines, j, places, place, factors, factor, 4)
                        else:
                            total = _gather(lines, j, places, place, factors, factor, terms)
                        simd.store(x, target + j, t.width - j, total, stream)
    simd.fence()
