"""The ideal sensing of Yao's thesis (2014): one random matrix on every patch.

Its entries are signed, so no mask can make it. It is here for the experiments.
"""

import math
from collections.abc import Sequence

import numpy as np

from rayspace.core.arrays import Array, Shape, ray_space_shape
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.operator import Operator, Window, resized
from rayspace.core.patches import Tiling
from rayspace.core.threads import serial_blas

#: Which of (V, U, H, W) each kind of patch spans.
UNITS = {"epipolar": (0, 1, 0, 1), "image": (0, 0, 1, 1), "cube": (0, 1, 1, 1)}

_LARGEST_PATCH = 4096


class PatchSensing(Operator):
    """`matrix` times each patch, of each channel. The output is (K, patch rows, patch columns[, C]).

    K runs over the matrix's rows, and within each over the groups of views.
    """

    def __init__(self, matrix: Array, tiling: Tiling) -> None:
        counts = [len(axis) for axis in tiling.axes]
        super().__init__(
            None, None, tiling.shape, (len(matrix) * counts[0] * counts[1], *counts[2:], *tiling.shape[4:])
        )
        self.matrix, self.tiling = matrix, tiling

    def _forward(self, x: Array, out: Array) -> None:
        with serial_blas():
            np.matmul(self.matrix.astype(x.dtype), self.tiling.extract(x).T, out=out.reshape(len(self.matrix), -1))

    def _adjoint(self, y: Array, out: Array) -> None:
        out[...] = 0
        with serial_blas():
            self.tiling.add(y.reshape(len(self.matrix), -1).T @ self.matrix.astype(y.dtype), out)

    def _window(self, rows: slice, cols: slice) -> Window:
        axes, reach = list(self.tiling.axes), []
        for axis, part in ((2, rows), (3, cols)):
            first, last = np.searchsorted(axes[axis], (part.start - self.tiling.patch[axis] + 1, part.stop)).tolist()
            axes[axis] = axes[axis][first:last] - part.start
            reach.append(slice(first, last))
        tiling = Tiling(resized(self.input_shape, 2, rows, cols), self.tiling.patch, axes)
        return Window(PatchSensing(self.matrix, tiling), reach[0], reach[1])


def unit_patch(unit: str, side: int, shape: Shape) -> Shape:
    """The size (v, u, h, w) of an "epipolar" patch, an "image" patch or a "cube", cut to fit a ray space."""
    if unit not in UNITS:
        raise unknown("unit", unit, UNITS)
    return tuple(min(side if spans else 1, length) for spans, length in zip(UNITS[unit], shape, strict=False))


def patch_means(patch: Shape) -> Array:
    """The rows that take a patch's mean: one for each view if it has rows and columns of pixels, and else one."""
    groups = patch[0] * patch[1] if patch[2] > 1 else 1
    size = math.prod(patch) // groups
    return np.kron(np.eye(groups), np.full(size, 1 / size))


def patch_sensing(
    shape: Sequence[int],
    ratio: float,
    *,
    unit: str = "epipolar",
    matrix: str = "gaussian",
    side: int = 8,
    seed: int = 0,
) -> PatchSensing:
    """Measure each patch's means, and `ratio` times its size in random sums of the rest (eq. 4.9 and 4.10).

    `matrix` is "gaussian", or "bernoulli" for ±1. Its rows have about unit length.
    """
    shape, rng = ray_space_shape(shape), np.random.default_rng(seed)
    patch = unit_patch(unit, side, shape)
    size = math.prod(patch)
    if not (0 < ratio <= 1 and side >= 1 and size <= _LARGEST_PATCH):
        raise RayspaceError(
            f"ratio must lie in (0, 1] and a patch hold 1 to {_LARGEST_PATCH} rays, not {ratio} and {size}"
        )
    if matrix not in ("gaussian", "bernoulli"):
        raise unknown("matrix", matrix, ("gaussian", "bernoulli"))
    entries = rng.standard_normal((max(round(ratio * size), 1), size))
    entries, means = (entries if matrix == "gaussian" else np.sign(entries)) / math.sqrt(size), patch_means(patch)
    return PatchSensing(np.vstack([means, entries - entries @ np.sign(means.T) @ means]), Tiling.covering(shape, patch))
