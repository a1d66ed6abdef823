"""Find the lattice of lenses in a picture: a white frame, a raw lenslet frame or an array of elemental images."""

import dataclasses
import itertools
import math
from typing import Literal

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.threads import get_threads
from rayspace.recon.integral.borders import from_borders, from_content
from rayspace.recon.integral.grid import LEAST_PITCH_PX, SYMMETRY_DEG, Grid
from rayspace.recon.integral.shading import fitted, from_shading
from rayspace.recon.integral.waves import channel_mean, power_spectrum, relative, vertex

_PART = 2048  # the side of the part in which the lattice is sought, before it is fitted to the whole
_NOT_FOUND = "found no lattice of lenses; give a white frame, or for an integral image its pitch in pixels"


def as_picture(picture: ArrayLike) -> Array:
    """A checked (H, W) or (H, W, C) of floats."""
    array = require_finite(as_float(picture, "the picture"), "the picture")
    if array.ndim not in (2, 3) or not array.size:
        raise RayspaceError(f"a picture has the shape (H, W) or (H, W, C), not {array.shape}")
    return array


def find_grid(picture: ArrayLike, *, pitch_px: float | None = None, shaded: bool = False) -> Grid:
    """The lattice, from the shading under each lens, or else the borders of the cells, or else the content.

    With `pitch_px`, only the rotation and the offset are sought. A `shaded` picture is known to be a white frame or a
    raw lenslet frame: a small lit part is then enough, and the content is never taken for the lattice.
    """
    grey = channel_mean(np.atleast_3d(as_picture(picture)))
    part = _brightest_part(grey)
    guesses = _repeats(grey[part], pitch_px, shaded)
    rough, width = guesses[0], round(2 * guesses[0].pitch_px)
    shading = relative(grey, width)
    grid = next(filter(None, (from_shading(shading[part], guess, shaded) for guess in guesses)), None)
    grid = grid and fitted(shading, grid)
    # Content that repeats looks like shading, but its phase wanders with its depth.
    if grid and (grid.residual_px or 0) < 0.04 * grid.pitch_px:
        found = grid
    elif bordered := rough.kind == "square" and from_borders(grey, rough, width):
        found = bordered
    elif shaded:
        wanders = grid and f"the cells lie {grid.residual_px:.2g} pixels from any even lattice; give a white frame"
        raise RayspaceError(wanders or _NOT_FOUND)
    else:
        return from_content(grey, rough, width, pitch_px)
    return found if pitch_px is None else dataclasses.replace(found, pitch_px=pitch_px, source="given")


def _brightest_part(grey: Array) -> tuple[slice, slice]:
    """Where to look first in a large picture."""
    rows, cols = (
        [slice(start, start + _PART) for start in {0, max(length - _PART, 0) // 2, max(length - _PART, 0)}]
        for length in grey.shape
    )
    return max(itertools.product(rows, cols), key=lambda part: grey[part][::7, ::7].mean())


def _repeats(grey: Array, pitch_px: float | None, shaded: bool) -> list[Grid]:
    """First guesses, from the nearest strong peaks of the autocorrelation."""
    frequency = np.hypot(scipy.fft.fftfreq(len(grey))[:, None], scipy.fft.rfftfreq(grey.shape[1])).astype(np.float32)
    if shaded:  # Only the lattice makes sharp lines in the spectrum.
        amplitude = np.sqrt(power_spectrum(relative(grey, min(grey.shape) // 8)))
        spectrum = np.maximum(amplitude - 4 * scipy.ndimage.uniform_filter(amplitude, 15), 0) * (frequency < 0.4)
    else:  # The square root of the power sharpens the peaks, and the taper drops noise and a Bayer mosaic.
        spectrum = np.sqrt(power_spectrum(grey)) * frequency * np.exp(-((frequency * 5) ** 2))
    radius = min(min(grey.shape) // 3, 300)
    lags = np.arange(-radius, radius + 1)
    match = scipy.fft.irfft2(spectrum, grey.shape, workers=get_threads())[np.ix_(lags, lags)]
    rows, cols = np.nonzero((match == scipy.ndimage.maximum_filter(match, 3))[1:-1, 1:-1])
    y, x = (
        index + 1 - radius + vertex(*(match[rows + 1 + step * down, cols + 1 + step * across] for step in (-1, 0, 1)))
        for index, down, across in ((rows, 1, 0), (cols, 0, 1))
    )
    distance, angle = np.hypot(y, x), np.degrees(np.arctan2(y, x))
    peaks = (distance > LEAST_PITCH_PX) & (angle > -30) & (angle <= 150)
    if pitch_px:
        peaks &= abs(distance / pitch_px - 1.1) < 0.3
    smooth = scipy.ndimage.spline_filter(match) if shaded else scipy.ndimage.maximum_filter(match, 3)

    def at(lengths: Array, degrees: Array) -> Array:
        places = radius + lengths * np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
        return np.asarray(scipy.ndimage.map_coordinates(smooth, places, order=3 * shaded, prefilter=False))

    lengths, degrees = distance[peaks], angle[peaks]
    square, hexagonal = at(lengths, degrees + 90), np.minimum(at(lengths, degrees + 60), at(lengths, degrees + 120))
    strength = np.minimum(at(lengths, degrees), np.maximum(square, hexagonal))
    if not strength.size or strength.max() <= 0.02 * match.max():
        if pitch_px:
            return [Grid(pitch_px)]
        raise RayspaceError(_NOT_FOUND)

    def guess(share: float) -> Grid:
        best = np.flatnonzero(strength > share * strength.max())
        best = best[lengths[best].argmin()]
        kind: Literal["square", "hex"] = "square" if square[best] >= hexagonal[best] else "hex"
        return Grid(float(lengths[best]), math.remainder(degrees[best], SYMMETRY_DEG[kind]), kind=kind)

    # Behind focused lenslets the scene repeats more strongly than the shading, and a little more widely.
    return list(dict.fromkeys(map(guess, (0.6, 0.4, 0.25, 0.15) if shaded else (0.6,))))
