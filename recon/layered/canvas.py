"""Pictures at given disparities, and the ray spaces that they make."""

import math
from collections.abc import Callable

import numpy as np
import scipy.fft

from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import Taps, centres, cubic_taps
from rayspace.core.operator import Operator
from rayspace.core.vectors import dot
from rayspace.optics.kernels.shift import ShiftedSum


class Canvas:
    """The centre view's pixels, with a margin for all that the other views see at up to ±`disparity`."""

    def __init__(self, shape: Shape, disparity: float) -> None:
        self.shape = shape
        #: The view steps from the centre to the outermost views.
        self.reach = max(max(shape[:2]) - 1, 1) / 2
        rows, cols = (
            8 * scipy.fft.next_fast_len(-(-(length + 2 * min(margin, length)) // 8), real=True)
            for margin, length in zip(self._margins(disparity), shape[2:4], strict=True)
        )
        self.size = (rows, cols)
        self.corner = [(outer - inner) // 2 for outer, inner in zip(self.size, shape[2:4], strict=True)]
        self.inside = tuple(slice(m, m + length) for m, length in zip(self.corner, shape[2:4], strict=True))

    def _margins(self, disparity: float) -> list[int]:
        return [math.ceil(disparity * (views - 1) / 2) + 2 for views in self.shape[:2]]

    def seen(self, disparity: float) -> tuple[slice, slice]:
        """The part that the views see at up to ±`disparity`, in whole blocks of 8 pixels."""
        parts = []
        for margin, length, whole in zip(self._margins(disparity), self.shape[2:4], self.size, strict=True):
            side = min(8 * -(-(length + 2 * margin) // 8), whole)
            parts.append(slice((whole - side) // 2, (whole + side) // 2))
        return parts[0], parts[1]

    def align(
        self, disparity: float, weights: Array | None = None, taps: Callable[[Array], Taps] = cubic_taps
    ) -> Operator:
        """The sum of the views, aligned on a disparity; or of grey views, once for each of `weights`, (K, V, U).

        Its transpose shows a picture at that disparity to every view.
        """
        shape, weights = (self.shape, np.ones((1, *self.shape[:2]))) if weights is None else (self.shape[:4], weights)
        planes = np.full((len(weights), 1), disparity)
        rows, cols = (taps(-planes * centres(views) - m) for views, m in zip(shape[:2], self.corner, strict=True))
        return ShiftedSum(rows, cols, weights, shape, self.size)

    @property
    def moments(self) -> Array:
        """1, Δv and Δu of each view, (3, V, U), with the outermost views at ±1."""
        down, across = np.meshgrid(*map(centres, self.shape[:2]), indexing="ij")
        return np.stack([np.ones_like(down), down / self.reach, across / self.reach])


class PicturePrior:
    """A Gaussian prior on pictures: a power law in space, times a covariance of the channels.

    `colours`, (C, C), is the covariance of the difference between pixels that lie `LAG` apart. Its principal
    components, from the strongest down, are a picture's bands.
    """

    LAG = 4
    _SLOPE = 2.8

    def __init__(self, size: tuple[int, int], colours: Array) -> None:
        strengths, axes = np.linalg.eigh(colours)
        self.axes = np.ascontiguousarray(axes[:, ::-1] * np.where(axes[:, ::-1].sum(0) < 0, -1, 1), colours.dtype)
        self.strengths = strengths[::-1].clip(0) + 0.003 * strengths.max()
        self._size, self.contrast = size, float(self.strengths.mean())
        down, across = scipy.fft.fftfreq(size[0])[:, None], scipy.fft.rfftfreq(size[1])
        spectrum = (down**2 + across**2 + 1e-4) ** (-self._SLOPE / 2)
        at_lag = np.mean(spectrum * 2 * (1 - np.cos(2 * np.pi * self.LAG * np.hypot(down, across) / 2**0.5)))
        #: The variance of each coefficient of `analyse`.
        self.power = (self.strengths[:, None, None] * spectrum / at_lag).astype(colours.dtype)

    @classmethod
    def like(cls, picture: Array, size: tuple[int, int], least: float) -> "PicturePrior":
        """The prior with the contrast and colours of `picture`, (H, W[, C]), and at least the contrast `least`."""
        picture = np.atleast_3d(picture)
        steps = [picture[cls.LAG :] - picture[: -cls.LAG], picture[:, cls.LAG :] - picture[:, : -cls.LAG]]
        changes = np.concatenate([step.reshape(-1, picture.shape[2]) for step in steps]).astype(np.float64)
        return cls(size, (changes.T @ changes / max(len(changes), 1) + least).astype(picture.dtype))

    def analyse(self, picture: Array) -> Array:
        """The independent coefficients, (C, rows, columns / 2 + 1), of a picture."""
        bands = self.axes.T @ picture.reshape(-1, len(self.axes)).T
        return scipy.fft.rfft2(bands.reshape(-1, *self._size), norm="ortho")

    def bands(self, coefficients: Array) -> Array:
        """The bands, (C, rows, columns), that have these coefficients."""
        return scipy.fft.irfft2(coefficients, self._size, norm="ortho")

    def synthesise(self, coefficients: Array, shape: Shape) -> Array:
        """The inverse of `analyse`."""
        bands = self.bands(coefficients)
        return (bands.reshape(len(bands), -1).T @ self.axes.T).reshape(shape)

    @staticmethod
    def inner(first: Array, second: Array) -> float:
        """The inner product of two pictures, from their coefficients. All columns but the ends stand for two."""
        return 2 * dot(first, second) - dot(first[..., [0, -1]], second[..., [0, -1]])
