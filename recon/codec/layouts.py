"""Which pair of axes the wavelets run along: ways to see a picture or a ray space as a grid of planes."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import centres
from rayspace.core.threads import copied

LARGEST_AXIS = 256  # along which components are sought


class Layout(NamedTuple):
    """A picture is first cut into `cell` pixels a side, if that is not 0.

    `swapped` runs the wavelets across the cells or the views, and not along their pixels. Each plane is rolled by
    `shear` pixels for each step from the middle of their grid, which lines up the main disparity.
    """

    cell: int = 0
    swapped: bool = False
    shear: float = 0.0

    def planes_shape(self, shape: Shape) -> Shape:
        """(rows, columns, C, h, w), for a picture (H, W, C) or a ray space (V, U, H, W, C)."""
        *sides, channels = shape
        if len(sides) == 2:
            sides = [*(-(-side // self.cell) for side in sides), self.cell, self.cell] if self.cell else [1, 1, *sides]
        return (*sides[2:], channels, *sides[:2]) if self.swapped else (*sides[:2], channels, *sides[2:])

    def to_planes(self, array: Array) -> Array:
        """A view, or a copy whose last cells are filled with the picture's edge."""
        if array.ndim == 3 and self.cell:
            array = np.pad(array, [(0, -side % self.cell) for side in array.shape[:2]] + [(0, 0)], "edge")
            array = array.reshape(-1, self.cell, array.shape[1] // self.cell, self.cell, array.shape[2]).swapaxes(1, 2)
        planes = array.reshape((1, 1, *array.shape)[-5:]).transpose(
            (2, 3, 4, 0, 1) if self.swapped else (0, 1, 4, 2, 3)
        )
        return _rolled(planes, self.shear)

    def from_planes(self, planes: Array, shape: Shape) -> Array:
        """The inverse of `to_planes`."""
        array = _rolled(planes, -self.shear).transpose((3, 4, 0, 1, 2) if self.swapped else (0, 1, 3, 4, 2))
        if len(shape) == 5:
            return copied(array)
        return copied(array.swapaxes(1, 2)).reshape(array.shape[0] * array.shape[2], -1, shape[2])[
            : shape[0], : shape[1]
        ]


def candidates(array: Array) -> list[Layout]:
    """The layouts that may suit an array. A picture is cut at the whole pitch nearest to that of its content."""
    layouts = [Layout(), Layout(0, True)] if array.ndim == 5 else [Layout(), Layout(_repeat(array), True)]
    return [layout for layout in layouts if max(layout.planes_shape(array.shape)[:3]) <= LARGEST_AXIS]


def with_shear(layout: Layout, array: Array) -> Layout:
    """The layout with the shear that best lines up the middle row of its planes, if that moves them much."""
    planes = layout.to_planes(array)
    row, count = planes[len(planes) // 2, :, 0].astype(np.float32), planes.shape[1]
    spectra = scipy.fft.rfft(np.diff(row[:, :: max(row.shape[1] // 64, 1)], axis=2, prepend=0))
    apart = max(count // 4, 1)
    if count < 2 or planes.shape[4] < 8:
        return layout
    match = scipy.fft.irfft((spectra[:-apart] * spectra[apart:].conj()).sum((0, 1)), planes.shape[4])
    shear = ((int(match.argmax()) + len(match) // 2) % len(match) - len(match) // 2) / apart
    return layout._replace(shear=shear) if abs(shear) >= 0.75 else layout


def _rolled(planes: Array, shear: float) -> Array:
    if not shear:
        return planes
    rolled = np.empty(planes.shape, planes.dtype)
    down, across = (np.rint(shear * centres(count)).astype(int) for count in planes.shape[:2])
    for row, shift in enumerate(down):
        rolled[row] = np.roll(planes[row], shift, -2)
    for col, shift in enumerate(across):
        rolled[:, col] = np.roll(rolled[:, col], shift, -1)
    return rolled


def _repeat(picture: Array) -> int:
    """The lag at which the slopes along a sample of rows match themselves best, or the first that nearly does."""
    slopes = np.diff(picture[:: max(len(picture) // 100, 1)].mean(2, dtype=np.float32), axis=1, prepend=0)[:, 1:]
    most = min(picture.shape[1] // 3, LARGEST_AXIS)
    if most < 8:
        return 1
    power = (abs(scipy.fft.rfft(slopes, 2 * scipy.fft.next_fast_len(slopes.shape[1], True))) ** 2).sum(0)
    match = scipy.fft.irfft(power * np.cos(np.linspace(0, np.pi / 2, len(power))) ** 8)[: most + 2]
    lags = np.arange(5, most + 1)
    lags = lags[(match[lags] >= match[lags - 1]) & (match[lags] >= match[lags + 1])]
    return int(lags[match[lags] >= 0.7 * match[lags].max()][0]) if lags.size and match[lags].max() > 0 else 1
