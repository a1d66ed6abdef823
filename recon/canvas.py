"""Pictures at given disparities, and the ray spaces that they make."""

import math
from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import Taps, centres, cubic_taps
from rayspace.core.operator import Operator
from rayspace.optics.kernels.shift import ShiftedSum


class Canvas:
    """The centre view's pixels, with a margin for all that the other views see at up to ±`disparity`."""

    def __init__(self, shape: Shape, disparity: float) -> None:
        self.shape = shape
        rows, cols = (
            scipy.fft.next_fast_len(length + 2 * min(math.ceil(disparity * (views - 1) / 2) + 2, length), real=True)
            for views, length in zip(shape[:2], shape[2:4], strict=True)
        )
        self.size = (rows, cols)
        self._margin = [(outer - inner) // 2 for outer, inner in zip(self.size, shape[2:4], strict=True)]
        self.inside = tuple(slice(m, m + length) for m, length in zip(self._margin, shape[2:4], strict=True))

    def layers(
        self, disparities: ArrayLike, taps: Callable[[Array], Taps] = cubic_taps, *, grey: bool = False
    ) -> Operator:
        """From one picture at each disparity, (K, *size[, C]), to the ray space of their sum."""
        planes, shape = np.atleast_1d(disparities)[:, None], self.shape[:4] if grey else self.shape
        rows, cols = (taps(-planes * centres(views) - m) for views, m in zip(shape[:2], self._margin, strict=True))
        return ShiftedSum(rows, cols, np.ones((len(planes), *shape[:2])), shape, self.size).T


class PicturePrior:
    """A Gaussian prior on pictures: a power law in space, times a covariance of the channels.

    `colours`, (C, C), is the covariance of the difference between pixels that lie `LAG` apart.
    """

    LAG = 4
    _SLOPE = 2.8

    def __init__(self, size: tuple[int, int], colours: Array) -> None:
        strengths, self._axes = np.linalg.eigh(colours)
        strengths = strengths.clip(0) + 0.003 * strengths.max()
        self._size, self.contrast = size, float(strengths.mean())
        self.correlation = (self._axes * strengths) @ self._axes.T / self.contrast
        down, across = scipy.fft.fftfreq(size[0])[:, None], scipy.fft.rfftfreq(size[1])
        spectrum = (down**2 + across**2 + 1e-4) ** (-self._SLOPE / 2)
        at_lag = np.mean(spectrum * 2 * (1 - np.cos(2 * np.pi * self.LAG * np.hypot(down, across) / 2**0.5)))
        #: The variance of each coefficient of `analyse`.
        self.power = (strengths[:, None, None] * spectrum / at_lag).astype(colours.dtype)

    @classmethod
    def like(cls, picture: Array, size: tuple[int, int], least: float) -> "PicturePrior":
        """The prior with the contrast and colours of `picture`, (H, W[, C]), and at least the contrast `least`."""
        picture = np.atleast_3d(picture)
        steps = [picture[cls.LAG :] - picture[: -cls.LAG], picture[:, cls.LAG :] - picture[:, : -cls.LAG]]
        changes = np.concatenate([step.reshape(-1, picture.shape[2]) for step in steps])
        colours = np.einsum("ni,nj->ij", changes, changes, dtype=np.float64) / max(len(changes), 1)
        return cls(size, (colours + least).astype(picture.dtype))

    def analyse(self, picture: Array) -> Array:
        """The picture's independent coefficients, (C, rows, columns / 2 + 1)."""
        bands = self._axes.T @ picture.reshape(-1, len(self._axes)).T
        return scipy.fft.rfft2(bands.reshape(-1, *self._size), norm="ortho")

    def synthesise(self, coefficients: Array, shape: Shape) -> Array:
        """The inverse of `analyse`."""
        bands = scipy.fft.irfft2(coefficients, self._size, norm="ortho")
        return (bands.reshape(len(bands), -1).T @ self._axes.T).reshape(shape)
