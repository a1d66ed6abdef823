"""Separable filters, as in `scipy.ndimage` but on vectors and threads."""

import math
from typing import Literal

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.simd import LANES
from rayspace.core.threads import split


def gaussian(sigma: float, truncate: float = 4) -> Array:
    """The taps of a Gaussian of unit sum, out to `truncate` times σ."""
    radius = int(truncate * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def smoothed(images: Array, taps: Array, axis: int = -2, edge: Literal["symmetric", "reflect"] = "symmetric") -> Array:
    """Floats correlated with an odd number of `taps` along `axis` and the next. They go on as in `np.pad(edge)`."""
    axis, source = axis % images.ndim, frozen(np.ascontiguousarray(images))
    rows, cols = (np.pad(np.arange(length), len(taps) // 2, edge) for length in images.shape[axis : axis + 2])
    used, channels = np.flatnonzero(taps), math.prod(images.shape[axis + 2 :])
    out = np.empty(images.shape, images.dtype)
    arguments = (
        source,
        (rows, cols, used),
        taps[used].astype(out.dtype),
        out.reshape(-1, *out.shape[axis:][:2], channels),
    )
    split(_smooth, math.prod(images.shape[: axis + 1]), *arguments, work_bytes=out.nbytes * (2 + len(used) // 4))
    return out


@helper
def _sum(source: Array, places: Array, weights: Array, target: Array, to: int, count: int) -> None:
    """target[to : to + count] = Σ weights[n]·source[places[n] :], in two sums that do not wait for each other."""
    for j in range(0, count, 2 * LANES):
        first = second = simd.full(source, 0)
        rest = max(count - j - LANES, 0)
        for n in range(len(places)):
            weight, at = simd.item(weights, n), simd.item(places, n) + j
            first = simd.fma(weight, simd.load(source, at, count - j), first)
            second = simd.fma(weight, simd.load(source, at + LANES, rest), second)
        simd.store(target, to + j, count - j, first, False)
        simd.store(target, to + j + LANES, rest, second, False)


@kernel
def _smooth(start: int, stop: int, source: Array, tables: tuple[Array, ...], weights: Array, out: Array) -> None:
    (rows, cols, used), (_, height, width, channels) = tables, out.shape
    radius, length = (len(cols) - width) // 2, width * channels
    line, down, across = np.empty(len(cols) * channels, out.dtype), np.empty_like(used), used * channels
    for row in range(start, stop):
        i = row % height
        for n in range(len(used)):
            down[n] = (row - i + rows[i + used[n]]) * length
        _sum(source, down, weights, line, radius * channels, length)
        for j in range(radius):
            for end in (j, len(cols) - 1 - j):
                for c in range(channels):
                    line[end * channels + c] = line[(radius + cols[end]) * channels + c]
        _sum(line, across, weights, out, row * length, length)
