"""What each view sees of a stack of partly transparent pictures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import centres, cubic_taps
from rayspace.core.jit import helper, kernel
from rayspace.core.simd import LANES
from rayspace.core.threads import map_threads, split

_CLEAR = 2e-3  # a row of a plane that is nowhere more opaque is skipped


def composite(
    alpha: Array, layers: Sequence[Sequence[ArrayLike]], disparities: Array, corner: tuple[int, int], shape: Shape
) -> Array:
    """Lay `layers`, (K, N, rows, columns), over one another from the first to the last: (N, V, U, H, W).

    Each is shifted by its disparity with cubic taps, and continues its edges.
    `corner` is where the centre view's first pixel lies.
    """
    rows, cols = (
        cubic_taps(first + disparities[:, None] * centres(views))
        for first, views in zip(corner, shape[:2], strict=True)
    )
    stack = np.empty((len(alpha), 1 + len(layers[0]), *alpha.shape[1:]), np.float32)

    def premultiply(k: int) -> None:
        for target, values in zip(stack[k], [1, *layers[k]], strict=True):
            np.multiply(alpha[k], values, out=target)

    map_threads(premultiply, range(len(stack)))
    out = np.empty((len(layers[0]), *shape[:4]), np.float32)
    tables = (rows.first, rows.weight.astype(np.float32), cols.first, cols.weight.astype(np.float32))
    split(_composite, shape[2], stack, stack[:, 0].max(2) > _CLEAR, tables, out, work_bytes=len(stack) * out.nbytes)
    return out


@kernel
def _composite(start: int, stop: int, stack: Array, shows: Array, tables: tuple[Array, ...], out: Array) -> None:
    """Each row of a plane is shifted down once for a row of views, and then across for each of them."""
    (planes, count, rows, cols), (_, view_rows, view_cols, height, width) = stack.shape, out.shape
    top, down, left, across = tables
    margin = max(-left.min(), left.max() + width + 4 - cols, 0)
    lines = np.zeros((count, cols + 2 * margin + LANES), np.float32)
    sums = np.empty((view_cols, count, width + LANES), np.float32)
    for i in range(start, stop):
        for v in range(view_rows):
            sums[:] = 0
            for k in range(planes):
                first = i + top[k, v]
                if shows[k, _held(first, rows) : _held(first + 3, rows) + 1].any():
                    _shift_down(stack[k], first, down[k, v], margin, lines)
                    for u in range(view_cols):
                        _lay_over(lines, margin + left[k, u], across[k, u], sums[u])
            for n in range(1, count):
                for u in range(view_cols):
                    target = ((((n - 1) * view_rows + v) * view_cols + u) * height + i) * width
                    for j in range(0, width, LANES):
                        simd.store(out, target + j, width - j, simd.load(sums[u, n], j, LANES), False)


@helper
def _held(row: int, rows: int) -> int:
    return min(max(row, 0), rows - 1)


@helper
def _shift_down(plane: Array, first: int, taps: Array, margin: int, lines: Array) -> None:
    count, rows, cols = plane.shape
    for n in range(count):
        for j in range(0, cols, LANES):
            total = simd.full(plane, 0)
            for t in range(4):
                values = simd.load(plane, (n * rows + _held(first + t, rows)) * cols + j, cols - j)
                total = simd.fma(taps[t], values, total)
            simd.store(lines[n], margin + j, LANES, total, False)
        for j in range(margin):
            lines[n, j], lines[n, margin + cols + j] = lines[n, margin], lines[n, margin + cols - 1]


@helper
def _shifted(line: Array, first: int, taps: Array) -> simd.Vector:
    total = simd.full(line, 0)
    for t in range(4):
        total = simd.fma(taps[t], simd.load(line, first + t, LANES), total)
    return total


@helper
def _lay_over(lines: Array, first: int, taps: Array, sums: Array) -> None:
    """The first line is the opacity, by which the others are already multiplied."""
    for j in range(0, sums.shape[1] - LANES, LANES):
        through = simd.fma(-1.0, _shifted(lines[0], first + j, taps), simd.full(lines, 1))
        for n in range(1, len(lines)):
            total = simd.fma(through, simd.load(sums[n], j, LANES), _shifted(lines[n], first + j, taps))
            simd.store(sums[n], j, LANES, total, False)
