"""Weighted sums of whole views."""

import math

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, resized
from rayspace.core.simd import SHORT
from rayspace.core.threads import serial_blas, split

_TILE = 16384  # elements of each image that stay in the cache between passes
_AHEAD = 384  # elements between a prefetch and its use
_PASS = 6  # images read side by side: more of them evict each other, as they often lie a power of two apart


class ViewMix(Operator):
    """y[k] = Σ weights[k, v, u]·x[v, u], from a ray space of `shape` to (K, H, W[, C])."""

    _cuda = "rayspace.optics.kernels.cuda.sums:mix"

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
def _add(arrays: tuple[Array, ...], row: int, rows: int, first: int, terms: int, span: Shape, stream: bool) -> None:
    """Add `terms` images, from `first` on, to the elements `span` of up to four outputs. Constant counts unroll."""
    matrix, source, out = arrays
    inputs, zero = matrix.shape[1], simd.full_short(out, 0)
    size = len(source) // inputs
    for j in range(span[0], span[1], SHORT):
        count, target = span[1] - j, row * size + j
        a = simd.load_short(out, target, count) if first else zero
        b = simd.load_short(out, target + size, count) if first and rows > 1 else zero
        c = simd.load_short(out, target + 2 * size, count) if first and rows > 2 else zero
        d = simd.load_short(out, target + 3 * size, count) if first and rows > 3 else zero
        for term in range(_PASS):
            if term == terms:
                break
            n = first + term
            simd.prefetch_short(source, n * size + j + _AHEAD)
            values, weight = simd.load_short(source, n * size + j, count), row * inputs + n
            a = simd.fma(simd.item(matrix, weight), values, a)
            b = simd.fma(simd.item(matrix, weight + inputs), values, b) if rows > 1 else b
            c = simd.fma(simd.item(matrix, weight + 2 * inputs), values, c) if rows > 2 else c
            d = simd.fma(simd.item(matrix, weight + 3 * inputs), values, d) if rows > 3 else d
        simd.store(out, target, count, a, stream)
        if rows > 1:
            simd.store(out, target + size, count, b, stream)
        if rows > 2:
            simd.store(out, target + 2 * size, count, c, stream)
        if rows > 3:
            simd.store(out, target + 3 * size, count, d, stream)


@kernel
def _mix(start: int, stop: int, matrix: Array, source: Array, out: Array, stream: bool) -> None:
    outputs, inputs = matrix.shape
    arrays, size = (matrix, source, out), len(source) // inputs
    for tile in range(start * _TILE, stop * _TILE, _TILE):
        span = (tile, min(tile + _TILE, size))
        for first in range(0, inputs, _PASS):
            terms, row = min(_PASS, inputs - first), 0
            while row < outputs:
                rows = 1 if stream else min(outputs - row, 4)  # streamed stores want one output at a time
                if rows == 4:
                    _add(arrays, row, 4, first, terms, span, False)
                elif rows == 3:
                    _add(arrays, row, 3, first, terms, span, False)
                elif rows == 2:
                    _add(arrays, row, 2, first, terms, span, False)
                else:
                    _add(arrays, row, 1, first, terms, span, stream)
                row += rows
    simd.fence()
