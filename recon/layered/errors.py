"""The covariance of what a stack of layers gets wrong."""

import numpy as np

from rayspace.core import lanes, simd
from rayspace.core.arrays import Array
from rayspace.core.grid import centres
from rayspace.core.jit import helper, kernel
from rayspace.core.threads import split
from rayspace.optics.kernels.mix import ViewMix
from rayspace.scenes.warping import between

_MODES = 6  # of change across the views: as many as the polynomials up to the second degree


class ErrorCovariance:
    """An error is partly each ray's own, and partly its surface's, where it changes smoothly from view to view.

    Args:
        spread: Each ray's standard deviation, (V, U, H, W).
        disparity: That of the surface which each ray sees.
        colours: The correlation of the channels, (C, C).
        own: The share of the variance that is each ray's own.
    """

    def __init__(self, spread: Array, disparity: Array, colours: Array, own: float) -> None:
        self._maps, self._own = (spread, disparity), spread.dtype.type(own)
        self._colours = np.pad(colours, (0, -len(colours) % 4)).astype(spread.dtype)  # to whole vectors
        self._surfaces = np.empty((*spread.shape, len(self._colours)), spread.dtype)
        down, across = (centres(views, 2 / max(*spread.shape[:2], 2)) for views in spread.shape[:2])
        likeness = np.kron(*(np.exp(-(np.subtract.outer(at, at) ** 2) / 1.1) for at in (down, across)))
        strengths, modes = np.linalg.eigh((1 - own) * likeness)
        modes = (modes * np.sqrt(strengths.clip(0)))[:, -_MODES:]
        self._modes = ViewMix(modes.T.reshape(-1, *spread.shape[:2]), self._surfaces.shape)

    def apply(self, rays: Array) -> Array:
        """The covariance times a ray space, in place."""
        flat = rays.reshape(*self._surfaces.shape[:4], -1)

        def carry(to_surfaces: bool) -> None:
            arguments = (self._maps, self._own, flat, self._surfaces, to_surfaces)
            split(_carry, flat.shape[0] * flat.shape[1], *arguments, work_bytes=10 * flat.nbytes)

        carry(True)
        modes = self._modes.forward(self._surfaces)
        modes = (modes.reshape(-1, len(self._colours)) @ self._colours).reshape(modes.shape)
        self._modes.adjoint(modes, self._surfaces)
        carry(False)
        return rays


@kernel
def _carry(
    start: int, stop: int, maps: tuple[Array, ...], own: float, rays: Array, surfaces: Array, back: bool
) -> None:
    """If `back`, add each ray to where the centre view has its surface. Else give it what lies there, and its own."""
    (rows, cols, height, width, channels), (spread, disparity), padded = rays.shape, maps, surfaces.shape[4]
    places, shares = np.empty((4, width), np.int32), np.empty((5, width), rays.dtype)
    line = np.empty(width * channels + 4, rays.dtype)
    for view in range(start, stop):
        v, u = divmod(view, cols)
        surface, steps = surfaces[v, u], (np.float32(v - (rows - 1) / 2), np.float32(u - (cols - 1) / 2))
        if back:
            surface[:] = 0
        for i in range(height):
            _footprints(i, height, padded, steps, disparity[v, u, i], spread[v, u, i], own, places, shares)
            row = rays[v, u, i]
            # A last vector takes in some of the next pixel, which the padded colours then ignore.
            for c in range(padded - 4, -1, -4):
                for j in range(width):
                    value = lanes.load_colour(row, j * channels + c, row.size - j * channels - c)
                    total = simd.fma(simd.item(shares, 4 * width + j), value, lanes.full_colour(row, 0))
                    for n in range(4):
                        place, share = simd.item(places, n * width + j) + c, simd.item(shares, n * width + j)
                        if back:
                            simd.store(
                                surface, place, 4, simd.fma(share, value, lanes.load_colour(surface, place, 4)), False
                            )
                        else:
                            total = simd.fma(share, lanes.load_colour(surface, place, 4), total)
                    if not back:
                        simd.store(line, j * channels + c, 4, total, False)
            if not back:
                simd.fill(row, line)


@helper
def _footprints(
    i: int,
    height: int,
    step: int,
    view: tuple[float, float],
    disparity: Array,
    spread: Array,
    own: float,
    places: Array,
    shares: Array,
) -> None:
    """For each ray of a row: the four places around its surface, their shares, and last its own."""
    width = len(spread)
    for j in range(width):
        upper, lower, below = between(np.float32(i) + disparity[j] * view[0], height)
        left, right, beside = between(np.float32(j) + disparity[j] * view[1], width)
        top, bottom, one, other = np.int32(upper) * width, np.int32(lower) * width, np.int32(left), np.int32(right)
        places[0, j], places[1, j] = (top + one) * step, (top + other) * step
        places[2, j], places[3, j] = (bottom + one) * step, (bottom + other) * step
        low, high = spread[j] * below, spread[j] - spread[j] * below
        shares[0, j], shares[1, j] = high - high * beside, high * beside
        shares[2, j], shares[3, j] = low - low * beside, low * beside
        shares[4, j] = own * spread[j] * spread[j]
