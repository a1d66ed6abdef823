"""Sums of views, each seen through its own shadow of one mask."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, resized
from rayspace.core.simd import LANES
from rayspace.core.threads import split

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BLOCK = 32768  # elements of each shot that stay in the cache while all the views pass
_PASS = 3  # views read side by side


class Shadow(NamedTuple):
    """Along one axis, the mask cells that each view and pixel sees, and their shares: both (views, pixels, taps)."""

    cell: Array
    weight: Array

    def cut(self, pixels: slice) -> "Shadow":
        return Shadow(self.cell[:, pixels], self.weight[:, pixels])


class MaskedSum(Operator):
    """y[k, i, j] = Σ weights[k, v, u]·m[k, v, u, i, j]·x[v, u, i, j], without ever forming m.

    m is `masks[k]`, (P, Q) or (P, Q, C), sampled by `rows[v, i]` and `cols[u, j]`. The sampling along the columns
    is done once and kept; the kernel does the one along the rows.
    """

    _cuda = "rayspace.optics.kernels.cuda.sums:mask"

    def __init__(self, masks: Array, rows: Shadow, cols: Shadow, weights: Array, shape: Shape) -> None:
        super().__init__(None, None, shape, (len(masks), *shape[2:]))
        self.masks, self.rows, self.cols, self.weights = masks, rows, cols, weights
        self._cache: dict[np.dtype, tuple[Array, ...]] = {}

    def _forward(self, x: Array, out: Array) -> None:
        split(_forward, self.input_shape[2], self._tables(x.dtype), frozen(x), out.reshape(-1), work_bytes=x.nbytes)

    def _adjoint(self, y: Array, out: Array) -> None:
        arguments = (self._tables(y.dtype), frozen(y), out.reshape(-1), out.nbytes > simd.STREAM_BYTES)
        split(_adjoint, self.input_shape[2], *arguments, work_bytes=out.nbytes)

    def _window(self, rows: slice, cols: slice) -> Window:
        shape = resized(self.input_shape, 2, rows, cols)
        return Window(MaskedSum(self.masks, self.rows.cut(rows), self.cols.cut(cols), self.weights, shape), rows, cols)

    def white(self) -> Array:
        """The output for a ray space of ones, (K, H, W, the masks' channels), without that ray space."""
        masks = self.masks.reshape(*self.masks.shape[:3], -1)
        images = np.zeros((*self.output_shape[:3], masks.shape[3]))
        for k, v in np.ndindex(self.weights.shape[:2]):
            down = sampling(self.rows.cell[v], self.rows.weight[v], masks.shape[1])
            weights = np.hstack(list(self.cols.weight * self.weights[k, v, :, None, None]))
            across = sampling(np.hstack(list(self.cols.cell)), weights, masks.shape[2])
            for c in range(masks.shape[3]):
                images[k, ..., c] += down @ np.ascontiguousarray((across @ masks[k, ..., c].T).T)
        return images

    def _tables(self, dtype: np.dtype) -> tuple[Array, ...]:
        """The used mask rows as each view column sees them, and for each (k, v, u) and (v, i) how to weigh them."""
        if dtype not in self._cache:
            used, row = np.unique(self.rows.cell, return_inverse=True)
            masks = np.ascontiguousarray(
                self.masks[:, used].reshape(len(self.masks), len(used), self.masks.shape[2], -1), dtype
            )
            _, view_cols, _, width = self.input_shape[:4]
            lines = np.empty((len(masks), view_cols, len(used), width, math.prod(self.input_shape[4:])), dtype)
            taps = (np.array(self.cols.cell, np.uint32, order="C"), np.array(self.cols.weight, dtype, order="C"))
            split(_sample_columns, len(used), masks, *taps, lines, work_bytes=4 * lines.nbytes)
            self._cache[dtype] = (
                lines.reshape(*lines.shape[:3], -1),
                row.reshape(self.rows.cell.shape) * math.prod(self.input_shape[3:]),
                np.array(self.rows.weight, dtype, order="C"),
                np.array(self.weights, dtype, order="C"),
            )
        return self._cache[dtype]


def sampling(cell: Array, weight: Array, cells: int) -> "csr_array":
    """The taps as a matrix, with a row for each place."""
    from scipy.sparse import csr_array

    starts = np.arange(0, cell.size + 1, cell.shape[-1])
    return csr_array((weight.ravel(), cell.ravel(), starts), (len(starts) - 1, cells))


@kernel
def _sample_columns(start: int, stop: int, masks: Array, index: Array, weight: Array, lines: Array) -> None:
    shots, view_cols, _, width, channels = lines.shape
    for k in range(shots):
        for p in range(start, stop):
            for c in range(channels):
                cells = masks[k, p, :, min(c, masks.shape[3] - 1)]
                for u in range(view_cols):
                    for j in range(width):
                        total = weight[u, j, 0] * cells[index[u, j, 0]]
                        for t in range(1, index.shape[2]):
                            total += weight[u, j, t] * cells[index[u, j, t]]
                        lines[k, u, p, j, c] = total


@helper
def _shadow(
    lines: Array, at: int, count: int, row: Array, share: Array, pixel: int, taps: int, weight: float
) -> simd.Vector:
    """The transmission of `count` elements of one pixel row of one view, times `weight`."""
    total = simd.full(lines, 0)
    for t in range(pixel * taps, pixel * taps + taps):
        total = simd.fma(weight * simd.item(share, t), simd.load(lines, at + simd.item(row, t), count), total)
    return total


@helper
def _add_views(tables: tuple[Array, ...], x: Array, y: Array, place: Shape, views: int, taps: int) -> None:
    """Add to row i of shot k the `views` views of column u that start at view row `first`."""
    lines, row, share, weights = tables
    k, first, u, i = place
    _, view_cols, used, width = lines.shape
    view_rows, height, _ = row.shape
    line, target = (k * view_cols + u) * used * width, (k * height + i) * width
    for j in range(0, width, LANES):
        count = width - j
        total = simd.load(y, target + j, count) if u or first else simd.full(y, 0)
        for v in range(first, first + views):
            source = ((v * view_cols + u) * height + i) * width + j
            simd.prefetch(x, source + 16 * LANES)
            weight = simd.item(weights, (k * view_rows + v) * view_cols + u)
            shadow = _shadow(lines, line + j, count, row, share, v * height + i, taps, weight)
            total = simd.fma(shadow, simd.load(x, source, count), total)
        simd.store(y, target + j, count, total, False)


@kernel
def _forward(start: int, stop: int, tables: tuple[Array, ...], x: Array, y: Array) -> None:
    shots, view_cols, _, width = tables[0].shape
    view_rows, _, taps = tables[1].shape
    block = max(_BLOCK // (shots * width), 1)
    for top in range(start, stop, block):
        for u in range(view_cols):
            for first in range(0, view_rows, _PASS):
                views = min(_PASS, view_rows - first)
                for i in range(top, min(top + block, stop)):
                    for k in range(shots):
                        if views == _PASS and taps == 2:  # constant counts unroll
                            _add_views(tables, x, y, (k, first, u, i), _PASS, 2)
                        else:
                            _add_views(tables, x, y, (k, first, u, i), views, taps)


@helper
def _fill_row(tables: tuple[Array, ...], y: Array, x: Array, place: Shape, shots: int, taps: int, stream: bool) -> None:
    """Write row i of view (v, u)."""
    lines, row, share, weights = tables
    v, u, i = place
    _, view_cols, used, width = lines.shape
    view_rows, height, _ = row.shape
    target = ((v * view_cols + u) * height + i) * width
    for begin in range(simd.first_lane(x, target, width), width, LANES):
        j, total = max(begin, 0), simd.full(x, 0)
        count = min(begin + LANES, width) - j
        for k in range(shots):
            weight = simd.item(weights, (k * view_rows + v) * view_cols + u)
            shadow = _shadow(
                lines, (k * view_cols + u) * used * width + j, count, row, share, v * height + i, taps, weight
            )
            total = simd.fma(shadow, simd.load(y, (k * height + i) * width + j, count), total)
        simd.store(x, target + j, count, total, stream)


@kernel
def _adjoint(start: int, stop: int, tables: tuple[Array, ...], y: Array, x: Array, stream: bool) -> None:
    shots, view_cols, _, width = tables[0].shape
    view_rows, _, taps = tables[1].shape
    block = max(_BLOCK // (2 * shots * width), 1)
    for top in range(start, stop, block):
        for u in range(view_cols):
            for v in range(view_rows):
                for i in range(top, min(top + block, stop)):
                    if shots == 1 and taps == 2:  # constant counts unroll
                        _fill_row(tables, y, x, (v, u, i), 1, 2, stream)
                    else:
                        _fill_row(tables, y, x, (v, u, i), shots, taps, stream)
    simd.fence()
