"""Cutting a ray space into patches, and adding them back."""

from collections.abc import Sequence

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.jit import frozen, kernel


def starts(length: int, side: int, stride: int) -> Array:
    """Where patches begin along an axis. The last one moves inward to end at the edge, so any length is covered."""
    return np.unique(np.minimum(np.arange(0, length, min(stride, side)), max(length - side, 0)))


class Tiling:
    """Patches of the size `patch`, (v, u, h, w), in each channel of a ray space. Outside it they are zero.

    `origins` has a row (v, u, y, x, channel) for each patch: all combinations of `axes`, with the channel last.
    """

    def __init__(self, shape: Shape, patch: Shape, axes: Sequence[Array]) -> None:
        self.shape, self.patch, self.axes = shape, patch, axes
        self._sizes = np.array([(*shape, 1)[:5], (*patch, 1)])
        grids = np.meshgrid(*axes, np.arange(self._sizes[0, 4]), indexing="ij", copy=False)
        self.origins = np.stack(grids, -1, dtype=np.int64).reshape(-1, 5)

    @classmethod
    def covering(cls, shape: Shape, patch: Shape, stride: Shape | None = None) -> "Tiling":
        """Patches `stride` apart, or side by side, that cover the ray space."""
        return cls(shape, patch, [starts(*axis) for axis in zip(shape[:4], patch, stride or patch, strict=True)])

    def extract(self, x: Array, which: slice | Array = slice(None)) -> Array:
        """The chosen patches, each as one row."""
        origins = self.origins[which]
        patches = np.zeros((len(origins), self._sizes[1].prod()), x.dtype)
        _move(frozen(np.ascontiguousarray(x)), frozen(patches), self._sizes, origins, False)
        return patches

    def add(self, patches: Array, out: Array, which: slice | Array = slice(None)) -> None:
        """The transpose of `extract`: add the patches to `out`, which is contiguous."""
        _move(frozen(out), frozen(np.ascontiguousarray(patches, out.dtype)), self._sizes, self.origins[which], True)

    def overlap(self, dtype: np.dtype) -> Array:
        """How many patches hold each ray, as an array that broadcasts against the ray space."""
        count = np.ones((1,) * len(self.shape), dtype)
        for axis, first in enumerate(self.axes):
            offset = np.arange(self.shape[axis])[:, None] - first
            along = ((offset >= 0) & (offset < self.patch[axis])).sum(1).astype(dtype)
            count = count * along[: None if np.ptp(along) else 1].reshape((-1,) + (1,) * (len(self.shape) - axis - 1))
        return count


@kernel
def _move(x: Array, patches: Array, sizes: Array, origins: Array, transpose: bool) -> None:
    (rows, cols, height, width, channels), (pv, pu, ph, pw, _) = sizes[0], sizes[1]
    for n in range(len(origins)):
        v0, u0, y0, x0, channel = origins[n]
        for v in range(max(-v0, 0), min(rows - v0, pv)):
            for u in range(max(-u0, 0), min(cols - u0, pu)):
                for i in range(max(-y0, 0), min(height - y0, ph)):
                    ray = ((((v0 + v) * cols + u0 + u) * height + y0 + i) * width + x0) * channels + channel
                    at = (((n * pv + v) * pu + u) * ph + i) * pw
                    for j in range(max(-x0, 0), min(width - x0, pw)):
                        if transpose:
                            simd.put(
                                x, ray + j * channels, simd.item(x, ray + j * channels) + simd.item(patches, at + j)
                            )
                        else:
                            simd.put(patches, at + j, simd.item(x, ray + j * channels))
