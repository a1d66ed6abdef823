"""Weighted sums of whole views."""

import math

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, resized
from rayspace.core.simd import LANES
from rayspace.core.threads import serial_blas, split

_TILE = 8192  # elements of each image that stay in the cache between passes
_RUN = 128  # elements that stay in the first-level cache while the outputs take turns
_PASS = 6  # images read side by side: more of them evict each other, as they often lie a power of two apart


class ViewMix(Operator):
    """y[k] = Σ weights[k, v, u]·x[v, u], from a ray space of `shape` to (K, H, W[, C])."""

    def __init__(self, weights: Array, shape: Shape) -> None:
        super().__init__(None, None, shape, (len(weights), *shape[2:]))
        self.weights = weights

    def _forward(self, x: Array, out: Array) -> None:
        self._mix(self.weights.reshape(len(self.weights), -1), x, out)

    def _adjoint(self, y: Array, out: Array) -> None:
        self._mix(self.weights.reshape(len(self.weights), -1).T, y, out)

    def _window(self, rows: slice, cols: slice) -> Window:
        return Window(ViewMix(self.weights, resized(self.input_shape, 2, rows, cols)), rows, cols)

    def _mix(self, matrix: Array, source: Array, out: Array) -> None:
        size = math.prod(self.input_shape[2:])
        matrix = np.array(matrix, out.dtype, order="C")
        if min(matrix.shape) > _PASS:  # arithmetic sets the pace here, and memory below
            images = (source.reshape(-1, size), out.reshape(-1, size))
            with serial_blas():
                split(_multiply, -(-size // _TILE), matrix, *images, work_bytes=2 * (source.nbytes + out.nbytes))
        else:
            arguments = (
                matrix,
                frozen(source),
                out.reshape(-1),
                out.nbytes > simd.STREAM_BYTES and matrix.shape[1] <= _PASS,
            )
            split(_mix, -(-size // _TILE), *arguments, work_bytes=source.nbytes + out.nbytes)


def _multiply(start: int, stop: int, matrix: Array, source: Array, out: Array) -> None:
    for tile in range(start * _TILE, stop * _TILE, _TILE):
        np.matmul(matrix, source[:, tile : tile + _TILE], out=out[:, tile : tile + _TILE])


@helper
def _add(arrays: tuple[Array, ...], row: int, pair: bool, first: int, terms: int, span: Shape, stream: bool) -> None:
    """Add `terms` images, from `first` on, to the elements `span` of output `row` and, for a `pair`, of the next."""
    matrix, source, out = arrays
    outputs, inputs = matrix.shape
    size = len(source) // inputs
    for j in range(span[0], span[1], LANES):
        count, target = span[1] - j, row * size + j
        upper = simd.load(out, target, count) if first else simd.full(out, 0)
        lower = simd.load(out, target + size, count) if first and pair else simd.full(out, 0)
        for n in range(first, first + terms):
            if outputs <= 2 or (n - first + row // 2) % 2 == 0:  # pairs of outputs share the asking
                simd.prefetch(source, n * size + j + _RUN)
            values = simd.load(source, n * size + j, count)
            upper = simd.fma(simd.item(matrix, row * inputs + n), values, upper)
            if pair:
                lower = simd.fma(simd.item(matrix, (row + 1) * inputs + n), values, lower)
        simd.store(out, target, count, upper, stream)
        if pair:
            simd.store(out, target + size, count, lower, stream)


@kernel
def _mix(start: int, stop: int, matrix: Array, source: Array, out: Array, stream: bool) -> None:
    outputs, inputs = matrix.shape
    arrays, size = (matrix, source, out), len(source) // inputs
    run = _RUN if inputs > outputs else _TILE
    for tile in range(start * _TILE, stop * _TILE, _TILE):
        end = min(tile + _TILE, size)
        for first in range(0, inputs, _PASS):
            terms = min(_PASS, inputs - first)
            for begin in range(tile, end, run):
                span = (begin, min(begin + run, end))
                paired = outputs // 2 * 2 if terms == _PASS and not stream else 0
                for row in range(0, paired, 2):
                    _add(arrays, row, True, first, _PASS, span, stream)
                for row in range(paired, outputs):
                    _add(arrays, row, False, first, terms, span, stream)
    simd.fence()
