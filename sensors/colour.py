"""How a sensor's pixels weigh the channels of the light that reaches them."""

import numpy as np

from rayspace.core.arrays import Array, Shape
from rayspace.core.operator import Operator, Window, resized


class ColourFilter(Operator):
    """y[k, i, j] = Σ tile[i mod m, j mod n, c]·x[k, i, j, c]: from (K, h, w[, C]) to (K, h, w).

    A Bayer mosaic is a 2×2×3 tile, and a monochrome sensor a 1×1×C one.
    """

    input_axis = 1

    def __init__(self, tile: Array, shape: Shape) -> None:
        super().__init__(None, None, shape, shape[:3])
        self.tile = tile

    def _phases(self, dtype: np.dtype) -> list[tuple[tuple[slice, ...], int, Array]]:
        """For each weight that is not zero: the pixels that have it, its channel and its value."""
        rows, cols, _ = self.tile.shape
        return [
            ((slice(None), slice(i, None, rows), slice(j, None, cols)), c, self.tile[i, j, c].astype(dtype))
            for i, j, c in np.argwhere(self.tile)
        ]

    def _forward(self, x: Array, out: Array) -> None:
        out[...] = 0
        for pixels, channel, weight in self._phases(x.dtype):
            out[pixels] += weight * x.reshape(*out.shape, -1)[pixels][..., channel]

    def _adjoint(self, y: Array, out: Array) -> None:
        out[...] = 0
        for pixels, channel, weight in self._phases(y.dtype):
            np.multiply(y[pixels], weight, out=out.reshape(*y.shape, -1)[pixels][..., channel])

    def _window(self, rows: slice, cols: slice) -> Window:
        tile = np.roll(self.tile, (-rows.start, -cols.start), (0, 1))
        return Window(ColourFilter(tile, resized(self.input_shape, 1, rows, cols)), rows, cols)
