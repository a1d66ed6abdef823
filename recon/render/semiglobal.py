"""Semi-global matching (Hirschmüller 2008): each pixel's costs, plus those of the best paths that lead to it."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.core.threads import filled, map_threads


def aggregate(cost: Array, picture: Array, *, slope: float, jump: float, edge: float) -> Array:
    """The mean over eight directions of the least cost of a path to each plane of each pixel, (planes, H, W).

    A step to the next plane costs `slope`. A longer one costs `jump`, or less where the `picture`, (C, H, W), changes
    by about `edge` or more. All arrays are float32.
    """
    penalties = np.array([slope, jump, edge], np.float32)

    def scan(turned: bool) -> Array:
        """Down and up the columns and the diagonals; or, once the planes are transposed, along the rows."""
        lines, colours = (np.ascontiguousarray(array.mT) if turned else array for array in (cost, picture))
        total = np.zeros_like(lines)
        for step in (1, -1):
            for slant in (0,) if turned else (0, 1, -1):
                _add_paths(lines, colours, step, slant, penalties, total)
        return total.mT if turned else total

    total, turned = map_threads(scan, (False, True))
    return filled(total, lambda one, other: (one + other) / 8, total, turned)


@kernel
def _add_paths(cost: Array, picture: Array, step: int, slant: int, penalties: Array, total: Array) -> None:
    """Paths that go `step` lines and `slant` pixels at a time. Arrays are (planes or channels, lines, pixels)."""
    (planes, lines, width), (slope, jump, edge) = cost.shape, penalties
    last, paths = np.zeros((2, planes, width + 2), np.float32)  # the margins stay 0, where a path begins
    least, change = np.empty((2, width), np.float32)
    for i in range(lines) if step > 0 else range(lines - 1, -1, -1):
        before = min(max(i - step, 0), lines - 1)
        for j in range(width):
            difference = np.float32(0)
            for c in range(len(picture)):
                difference += abs(picture[c, i, j] - picture[c, before, min(max(j - slant, 0), width - 1)])
            change[j] = slope + (jump - slope) * edge / (edge + difference)
        least[:] = np.inf
        for plane in range(planes):
            same = last[plane, 1 - slant :]
            for j in range(width):
                least[j] = min(least[j], same[j])
        for plane in range(planes):
            below, above = last[max(plane - 1, 0), 1 - slant :], last[min(plane + 1, planes - 1), 1 - slant :]
            same, own, path, sums = last[plane, 1 - slant :], cost[plane, i], paths[plane, 1:], total[plane, i]
            for j in range(width):
                path[j] = own[j] + min(min(same[j], min(below[j], above[j]) + slope) - least[j], change[j])
            for j in range(width):
                sums[j] += path[j]
        last, paths = paths, last
