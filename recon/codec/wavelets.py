"""The wavelet transform of each plane of an array (rows, columns, C, h, w)."""

import math
from typing import NamedTuple

import numpy as np
import pywt

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.errors import unknown
from rayspace.core.jit import frozen, kernel
from rayspace.core.threads import split

_OWN_BASES = 6  # bands, from the finest; the coarser ones are too small to pay for bases of their own


def checked_wavelet(name: str) -> pywt.Wavelet:
    """Any discrete wavelet of PyWavelets."""
    if name not in pywt.wavelist(kind="discrete"):
        raise unknown("wavelet", name, pywt.wavelist(kind="discrete"))
    return pywt.Wavelet(name)


class Plan(NamedTuple):
    """The wavelet, and the shape of the planes at each level from the finest, which is the array's own."""

    wavelet: str
    shapes: list[Shape]

    @classmethod
    def of(cls, shape: Shape, wavelet: str) -> "Plan":
        """As many levels as leave some samples along the longer side."""
        shapes = [tuple(shape)]
        while len(shapes) == 1 or (len(shapes) < 7 and max(shapes[-1][3:]) > 12):
            shapes.append((*shape[:3], *(-(-length // 2) for length in shapes[-1][3:])))
        return cls(wavelet, shapes)

    @property
    def bands(self) -> list[Shape]:
        """The shape of the smooth band, and then of the three bands of each level from the coarsest."""
        return [self.shapes[-1], *(shape for shape in self.shapes[:0:-1] for _ in range(3))]

    def basis_of(self, band: int) -> int:
        """Which set of bases a band uses. The coarse ones share the first."""
        return max(band + 1 - max(len(self.bands) - _OWN_BASES, 1), 0)

    def analyse(self, array: Array) -> list[Array]:
        """The bands of the wavelet transform."""
        details: list[Array] = []
        for shape in self.shapes[1:]:
            smooth, *new = bands = np.empty((4, *shape), array.dtype)
            self._level(np.ascontiguousarray(array), list(bands), inverse=False)
            array, details = smooth, [*new, *details]
        return [array, *details]

    def synthesise(self, bands: list[Array]) -> Array:
        """The inverse of `analyse`."""
        array = bands[0]
        for level, shape in enumerate(self.shapes[-2::-1]):
            smooth, array = array, np.empty(shape, array.dtype)
            self._level(array, [smooth, *bands[1 + 3 * level :][:3]], inverse=True)
        return array

    def _level(self, whole: Array, bands: list[Array], *, inverse: bool) -> None:
        filters = np.array(checked_wavelet(self.wavelet).filter_bank, whole.dtype)
        filters = filters[2:] if inverse else filters[:2, ::-1].copy()
        planes, (height, width) = math.prod(whole.shape[:3]), whole.shape[3:]
        parts = tuple(frozen(np.ascontiguousarray(band)) for band in bands)
        rows = -(-height // 2)
        split(
            _synthesise if inverse else _analyse,
            planes * rows,
            frozen(whole),
            parts,
            filters,
            height,
            width,
            work_bytes=4 * whole.nbytes,
        )


# The two kernels below are PyWavelets' dwt2 and idwt2 in the mode "periodization", at several times their speed.
# An odd length gains a copy of its last sample.


@kernel
def _analyse(
    start: int, stop: int, whole: Array, bands: tuple[Array, ...], filters: Array, height: int, width: int
) -> None:
    rows, cols, taps = -(-height // 2), -(-width // 2), filters.shape[1]
    line, phases, lead = np.empty(width, whole.dtype), np.empty((2, cols + taps), whole.dtype), taps // 2 - 1
    source = np.minimum((np.arange(2 * (cols + taps)) - lead) % (2 * cols), width - 1)
    for row in range(start, stop):
        plane, i = divmod(row, rows)
        for down in range(2):
            line[:] = 0
            for t in range(taps):
                at = (plane * height + min((2 * i + t - lead) % (2 * rows), height - 1)) * width
                simd.add_scaled(line, 0, whole, at, width, filters[down, t])
            for j in range(cols + taps // 2):
                phases[0, j], phases[1, j] = simd.item(line, source[2 * j]), simd.item(line, source[2 * j + 1])
            for across in range(2):
                for j in range(0, cols, simd.LANES):
                    total = simd.full(line, 0)
                    for t in range(taps):
                        total = simd.fma(
                            filters[across, t], simd.load(phases, t % 2 * (cols + taps) + t // 2 + j, cols - j), total
                        )
                    simd.store(bands[2 * down + across], row * cols + j, cols - j, total, False)


@kernel
def _synthesise(
    start: int, stop: int, whole: Array, bands: tuple[Array, ...], filters: Array, height: int, width: int
) -> None:
    rows, cols, taps = -(-height // 2), -(-width // 2), filters.shape[1]
    lines, phases, lead = np.empty((2, cols + 2 * taps), whole.dtype), np.empty((2, cols), whole.dtype), taps // 2 - 1
    for row in range(2 * start, 2 * stop):
        plane, i = divmod(row, 2 * rows)
        if i >= height:
            continue
        lines[:], phases[:] = 0, 0
        for across in range(2):
            for t in range((i + lead) % 2, taps, 2):
                at = (plane * rows + (i + lead - t) // 2 % rows) * cols
                for down in range(2):
                    simd.add_scaled(
                        lines, across * (cols + 2 * taps) + taps, bands[2 * down + across], at, cols, filters[down, t]
                    )
            for j in range(taps):
                lines[across, j], lines[across, taps + cols + j] = (
                    lines[across, taps + (j - taps) % cols],
                    lines[across, taps + j % cols],
                )
            for t in range(taps):
                phase = (t - lead) % 2
                simd.add_scaled(
                    phases,
                    phase * cols,
                    lines,
                    across * (cols + 2 * taps) + taps + (phase + lead - t) // 2,
                    cols,
                    filters[across, t],
                )
        for j in range(width):
            simd.put(whole, (plane * height + i) * width + j, simd.item(phases, (j & 1) * cols + (j >> 1)))
