"""The gather through lenslets that image the pupil: each lenslet picks a place, and each pixel under it a direction."""

import math
from typing import NamedTuple

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, reached, resized
from rayspace.core.simd import SHORT
from rayspace.core.threads import split


class Footprints(NamedTuple):
    """One row for each lenslet. The pairs are (row, column)."""

    scene: Array  # (L, 2): the first pixel of the ray space under the lenslet
    stencil: Array  # (L, T, T): the weights of that pixel and the next ones
    sensor: Array  # (L, 2): the first pixel of its micro-image
    phase: Array  # (L, 2): which of the tables `spread` holds for it


class Spread(NamedTuple):
    """What all lenslets share. A phase is the fraction of a pixel at which a micro-image lies."""

    rows: Array  # (phases, V, J): the share of each view in each of J pixels
    cols: Array  # (phases, U, J)
    pupil: Array  # (V, U)
    trim: Array  # (n + 1, n + 1, J, J): a factor for each pixel, at the nearest of n coarser phases on each axis


class MicroImages(Operator):
    """Each lenslet adds trim ∘ rowsᵀ·(pupil ∘ b)·cols to the sensor, b being the views under its stencil, (V, U).

    The output is (1, *size[, C]).
    """

    _cuda = "rayspace.optics.kernels.cuda.lenslets:micro_images"

    def __init__(self, lenslets: Footprints, spread: Spread, shape: Shape, size: Shape) -> None:
        super().__init__(None, None, shape, (1, *size, *shape[4:]))
        chosen = _touching(lenslets, shape)
        order = lenslets.scene[:, 0] * np.int64(shape[3] + lenslets.stencil.shape[1]) + lenslets.scene[:, 1]
        chosen = chosen[order[chosen].argsort(kind="stable")]
        self.lenslets, self.spread = Footprints(*(table.take(chosen, 0) for table in lenslets)), spread
        self._first_rows = self.lenslets.scene[:, 0].copy()
        self._cache: dict[np.dtype, _Tables] = {}

    def _forward(self, x: Array, out: Array) -> None:
        split(_forward, out.shape[1], self._tables(x.dtype), frozen(x), out.reshape(-1), work_bytes=10 * out.nbytes)

    def _adjoint(self, y: Array, out: Array) -> None:
        split(_adjoint, out.shape[2], self._tables(y.dtype), frozen(y), out.reshape(-1), work_bytes=10 * y.nbytes)

    def _window(self, rows: slice, cols: slice) -> Window:
        shape = resized(self.input_shape, 2, rows, cols)
        near = self._first_rows.searchsorted((rows.start - self.lenslets.stencil.shape[1], rows.stop))
        moved = Footprints(*(table[slice(*near)] for table in self.lenslets))
        moved = moved._replace(scene=moved.scene - (rows.start, cols.start))
        corners = moved.sensor[_touching(moved, shape)].reshape(-1, 2)
        out_rows, out_cols = (
            reached(corner.min(initial=length), corner.max(initial=0) + table.shape[2], length)
            for corner, table, length in zip(corners.T, self.spread[:2], self.output_shape[1:3], strict=True)
        )
        moved = moved._replace(sensor=moved.sensor - (out_rows.start, out_cols.start))
        size = resized((0, 0), 0, out_rows, out_cols)
        return Window(MicroImages(moved, self.spread, shape, size), out_rows, out_cols)

    def _tables(self, dtype: np.dtype) -> "_Tables":
        def padded(table: Array) -> Array:
            return np.pad(table, ((0, 0), (0, 0), (0, -table.shape[2] % SHORT))).astype(dtype, order="C")

        if dtype not in self._cache:
            (rows, cols, pupil, trim), lenslets = self.spread, self.lenslets
            down, across = np.rint(lenslets.phase.T * ((len(trim) - 1) / len(rows)))
            places = np.empty((len(down), 7), np.int32)
            for column, values in enumerate([*lenslets.scene.T, *lenslets.sensor.T, *lenslets.phase.T]):
                places[:, column] = values
            places[:, 6] = down * len(trim) + across
            lit = rows.transpose(0, 2, 1) != 0
            first = lit.argmax(2)
            self._cache[dtype] = _Tables(
                (*self.input_shape[2:4], *self.output_shape[1:3], math.prod(self.input_shape[4:])),
                places,
                np.array(lenslets.stencil, dtype, order="C"),
                np.array(pupil, dtype, order="C"),
                padded(trim.reshape(-1, *trim.shape[2:])),
                np.array(rows.transpose(0, 2, 1), dtype, order="C"),
                np.stack([first, np.where(lit.any(2), lit.shape[2] - lit[..., ::-1].argmax(2), first)], -1),
                padded(cols),
                padded(cols.transpose(0, 2, 1)),
            )
        return self._cache[dtype]


def _touching(lenslets: Footprints, shape: Shape) -> Array:
    """The lenslets whose stencil overlaps the ray space."""
    (rows, cols), taps = lenslets.scene.T, lenslets.stencil.shape[1]
    return np.flatnonzero((rows > -taps) & (rows < shape[2]) & (cols > -taps) & (cols < shape[3]))


class _Tables(NamedTuple):
    """The kernels hold the T rows of the ray space under the current lenslets in a ring, with the views last.

    Each pixel of the ring is a block of (C, V, U padded to whole vectors), so that all arithmetic is on vectors.
    """

    sizes: Shape  # H, W, h, w, C
    lenslets: Array  # (L, 7): scene, sensor, phase and trim
    stencil: Array
    pupil: Array
    trim: Array  # (trims, J, J padded)
    rows: Array  # (phases, J, V)
    bands: Array  # (phases, J, 2): the views that each pixel row sees
    cols: Array  # (phases, U, J padded)
    cols_transposed: Array  # (phases, J, U padded)


@helper
def _layout(t: _Tables) -> tuple[int, int, int, int]:
    """T, and the elements of a row of views, of a block and of a row of the ring."""
    taps, line = t.stencil.shape[1], t.cols_transposed.shape[2]
    block = t.sizes[4] * len(t.pupil) * line
    return taps, line, block, (t.sizes[1] + 2 * taps) * block


@helper
def _exchange(t: _Tables, x: Array, ring: Array, row: int, transpose: bool) -> None:
    """Bring a row of the ray space into the ring, times the pupil; or, with `transpose`, write it back."""
    height, width, _, _, channels = t.sizes
    taps, line, block, ring_row = _layout(t)
    view_rows, view_cols = t.pupil.shape
    for left in range(0, width, 64):  # these blocks stay in the cache while the views pass
        for v in range(view_rows):
            for u in range(view_cols):
                weight, source = t.pupil[v, u], ((v * view_cols + u) * height + row) * width * channels
                for j in range(left * channels, (left + 64) * channels, simd.LANES):
                    simd.prefetch(x, source + 64 * channels + j)
                for c in range(channels):
                    target = row % taps * ring_row + taps * block + (c * view_rows + v) * line + u
                    for j in range(left, min(left + 64, width)):
                        if transpose:
                            simd.put(x, source + j * channels + c, weight * simd.item(ring, target + j * block))
                        else:
                            simd.put(ring, target + j * block, weight * simd.item(x, source + j * channels + c))


@helper
def _stencil(t: _Tables, lenslet: int, ring: Array, views: Array, transpose: bool) -> None:
    """Sum the blocks under a lenslet into `views`; or, with `transpose`, add `views` to each of them."""
    taps, _, block, ring_row = _layout(t)
    if not transpose:
        views[:] = 0
    for m in range(taps):
        start = (t.lenslets[lenslet, 0] + m) % taps * ring_row + (t.lenslets[lenslet, 1] + taps) * block
        for n in range(taps):
            weight, at = simd.item(t.stencil, (lenslet * taps + m) * taps + n), start + n * block
            for e in range(0, block if weight else 0, SHORT):
                here, there = simd.load_short(views, e, SHORT), simd.load_short(ring, at + e, SHORT)
                if transpose:
                    simd.store(ring, at + e, SHORT, simd.fma(weight, here, there), False)
                else:
                    simd.store(views, e, SHORT, simd.fma(weight, there, here), False)


@helper
def _product(numbers: Array, at: int, vectors: Array, first: int, stride: int, count: int) -> simd.Vector:
    """Σ numbers[at + n]·vectors[first + n·stride :] over `count` terms."""
    total = simd.full_short(vectors, 0)
    for n in range(count):
        total = simd.fma(simd.item(numbers, at + n), simd.load_short(vectors, first + n * stride, SHORT), total)
    return total


@kernel
def _forward(start: int, stop: int, t: _Tables, x: Array, y: Array) -> None:
    height, _, _, out_width, channels = t.sizes
    taps, line, block, ring_row = _layout(t)
    (_, tall, view_rows), (_, view_cols, wide) = t.rows.shape, t.cols.shape
    ring, views = np.zeros(taps * ring_row, x.dtype), np.empty(block, x.dtype)
    mixed, pixels = np.empty(tall * line, x.dtype), np.empty(wide, x.dtype)
    y[start * out_width * channels : stop * out_width * channels] = 0
    loaded = -taps
    for lenslet in range(len(t.lenslets)):
        row, _, top, left, down, across, trim = t.lenslets[lenslet]
        first, last = max(start - top, 0), min(stop - top, tall)
        if first >= last:
            continue
        for new in range(max(loaded, row), row + taps):
            if 0 <= new < height:
                _exchange(t, x, ring, new, False)
            else:
                ring[new % taps * ring_row :][:ring_row] = 0
        loaded = row + taps
        _stencil(t, lenslet, ring, views, False)
        direct = channels == 1 and 0 <= left <= out_width - wide
        for c in range(channels):
            for i in range(first, last):
                low, high = simd.item(t.bands, 2 * (down * tall + i)), simd.item(t.bands, 2 * (down * tall + i) + 1)
                for e in range(0, line, SHORT):
                    shares, source = (down * tall + i) * view_rows + low, (c * view_rows + low) * line + e
                    simd.store(
                        mixed, i * line + e, SHORT, _product(t.rows, shares, views, source, line, high - low), False
                    )
            for i in range(first, last):
                target = ((top + i) * out_width + left) * channels + c
                for e in range(0, wide, SHORT):
                    total = _product(mixed, i * line, t.cols, across * view_cols * wide + e, wide, view_cols)
                    factor = simd.load_short(t.trim, (trim * tall + i) * wide + e, SHORT)
                    # A grey row away from the edges takes whole vectors; any other takes single values.
                    if direct:
                        total = simd.fma(factor, total, simd.load_short(y, target + e, SHORT))
                        simd.store(y, target + e, SHORT, total, False)
                    else:
                        simd.store(pixels, e, SHORT, simd.fma(factor, total, simd.full_short(x, 0)), False)
                for j in range(max(-left, 0), 0 if direct else min(out_width - left, tall)):
                    simd.put(y, target + j * channels, simd.item(y, target + j * channels) + simd.item(pixels, j))


@helper
def _flush(t: _Tables, x: Array, ring: Array, first: int, last: int, band: Shape) -> None:
    """Write the finished rows `first` to `last` of the ray space, and clear their places in the ring."""
    taps, _, _, ring_row = _layout(t)
    for row in range(first, last):
        if band[0] <= row < band[1]:
            _exchange(t, x, ring, row, True)
        ring[row % taps * ring_row :][:ring_row] = 0


@kernel
def _adjoint(start: int, stop: int, t: _Tables, y: Array, x: Array) -> None:
    _, _, out_height, out_width, channels = t.sizes
    taps, line, block, ring_row = _layout(t)
    (_, tall, view_rows), wide = t.rows.shape, t.cols.shape[2]
    ring, views, pixels = np.zeros(taps * ring_row, x.dtype), np.empty(block, x.dtype), np.empty(tall * wide, x.dtype)
    done = start - taps + 1
    for lenslet in range(len(t.lenslets)):
        row, _, top, left, down, across, trim = t.lenslets[lenslet]
        if not start - taps < row < stop:
            continue
        _flush(t, x, ring, done, row, (start, stop))
        done, views[:] = row, 0
        first, last = max(-top, 0), min(out_height - top, tall)
        direct = channels == 1 and 0 <= left <= out_width - wide
        for c in range(channels):
            for i in range(first, last):
                source, factors = ((top + i) * out_width + left) * channels + c, (trim * tall + i) * wide
                for e in range(0, wide, SHORT):
                    light = simd.load_short(y, source + e, SHORT) if direct else simd.full_short(x, 0)
                    light = simd.fma(simd.load_short(t.trim, factors + e, SHORT), light, simd.full_short(x, 0))
                    simd.store(pixels, i * wide + e, SHORT, light, False)
                for j in range(max(-left, 0), 0 if direct else min(out_width - left, tall)):
                    simd.put(pixels, i * wide + j, simd.item(t.trim, factors + j) * simd.item(y, source + j * channels))
            for i in range(first, last):
                for e in range(0, line, SHORT):
                    total = _product(pixels, i * wide, t.cols_transposed, across * tall * line + e, line, tall)
                    for v in range(
                        simd.item(t.bands, 2 * (down * tall + i)), simd.item(t.bands, 2 * (down * tall + i) + 1)
                    ):
                        at, share = (c * view_rows + v) * line + e, simd.item(t.rows, (down * tall + i) * view_rows + v)
                        simd.store(views, at, SHORT, simd.fma(share, total, simd.load_short(views, at, SHORT)), False)
        _stencil(t, lenslet, ring, views, True)
    _flush(t, x, ring, done, stop, (start, stop))
