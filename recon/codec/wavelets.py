"""The wavelet transform of each plane of an array (rows, columns, C, h, w)."""

import math
from typing import NamedTuple

import numpy as np
import pywt

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.errors import unknown
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.simd import SHORT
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


@helper
def _filtered(source: Array, places: Array, at: int, taps: Array, count: int, start: simd.Vector) -> simd.Vector:
    """start + Σ taps[n]·source[places[n] + at :]."""
    if count >= SHORT and len(taps) == 5:  # the default wavelet's lengths, as constants that unroll
        return _terms(source, places, at, taps, 5, SHORT, start)
    if count >= SHORT and len(taps) == 10:
        return _terms(source, places, at, taps, 10, SHORT, start)
    return _terms(source, places, at, taps, len(taps), count, start)


@helper
def _terms(
    source: Array, places: Array, at: int, taps: Array, terms: int, count: int, start: simd.Vector
) -> simd.Vector:
    for n in range(terms):
        start = simd.fma(simd.item(taps, n), simd.load_short(source, simd.item(places, n) + at, count), start)
    return start


@kernel
def _analyse(
    start: int, stop: int, whole: Array, bands: tuple[Array, ...], filters: Array, height: int, width: int
) -> None:
    rows, cols, taps = -(-height // 2), -(-width // 2), filters.shape[1]
    lead, stride, zero = taps // 2 - 1, cols + taps + SHORT, simd.full_short(whole, 0)
    line, phases = np.empty(width + SHORT, whole.dtype), np.zeros(2 * stride, whole.dtype)
    of_rows = _wrapped(2 * rows + taps, lead, 2 * rows, height, width)
    of_cols = _wrapped(2 * cols + taps, lead, 2 * cols, width, 1)
    in_phases = np.array([t % 2 * stride + t // 2 for t in range(taps)])
    for row in range(start, stop):
        plane, i = divmod(row, rows)
        for down in range(2):
            for j in range(0, width, SHORT):
                total = _filtered(whole, of_rows[2 * i :], plane * height * width + j, filters[down], width - j, zero)
                simd.store(line, j, SHORT, total, False)
            for j in range(cols + taps // 2):
                simd.put(phases, j, simd.item(line, simd.item(of_cols, 2 * j)))
                simd.put(phases, stride + j, simd.item(line, simd.item(of_cols, 2 * j + 1)))
            for across in range(2):
                band = bands[2 * down + across]
                for j in range(0, cols, SHORT):
                    simd.store(
                        band,
                        row * cols + j,
                        cols - j,
                        _filtered(phases, in_phases, j, filters[across], SHORT, zero),
                        False,
                    )


@kernel
def _synthesise(
    start: int, stop: int, whole: Array, bands: tuple[Array, ...], filters: Array, height: int, width: int
) -> None:
    rows, cols, half = -(-height // 2), -(-width // 2), filters.shape[1] // 2
    stride, zero = cols + 2 * half + SHORT, simd.full_short(whole, 0)
    lines, phases, near = np.zeros(2 * stride, whole.dtype), np.empty(2 * stride, whole.dtype), np.arange(half)
    # Sample n comes from the coefficients up to (n + half − 1) // 2, through every other tap, backward.
    polyphase = np.empty((2, 2, half), filters.dtype)
    for kind, parity, n in np.ndindex(polyphase.shape):
        polyphase[kind, parity, n] = filters[kind, parity + 2 * (half - 1 - n)]
    of_rows = _wrapped(rows + 2 * half, half - 1, rows, rows, cols)
    of_cols = _wrapped(cols + 2 * half, half - 1, cols, cols, 1)
    for row in range(2 * start, 2 * stop):
        plane, i = divmod(row, 2 * rows)
        if i >= height:
            continue
        places, parity = of_rows[(i + half - 1) >> 1 :], (i + half - 1) & 1
        for across in range(2):
            low, high, middle = bands[across], bands[2 + across], across * stride + half - 1
            for j in range(0, cols, SHORT):
                total = _filtered(low, places, plane * rows * cols + j, polyphase[0, parity], cols - j, zero)
                total = _filtered(high, places, plane * rows * cols + j, polyphase[1, parity], cols - j, total)
                simd.store(lines, middle + j, SHORT, total, False)
            for j in range(half - 1):
                for end in (j, cols + half - 1 + j):
                    simd.put(lines, across * stride + end, simd.item(lines, middle + simd.item(of_cols, end)))
        for phase in range(2):
            first, parity = (phase + half - 1) >> 1, (phase + half - 1) & 1
            for j in range(0, cols, SHORT):
                total = _filtered(lines, near, first + j, polyphase[0, parity], SHORT, zero)
                total = _filtered(lines, near, stride + first + j, polyphase[1, parity], SHORT, total)
                simd.store(phases, phase * stride + j, SHORT, total, False)
        target = (plane * height + i) * width
        for j in range(width // 2):
            simd.put(whole, target + 2 * j, simd.item(phases, j))
            simd.put(whole, target + 2 * j + 1, simd.item(phases, stride + j))
        if width % 2:
            simd.put(whole, target + width - 1, simd.item(phases, cols - 1))


@kernel
def _wrapped(count: int, lead: int, period: int, length: int, step: int) -> Array:
    """Where sample n − lead of a periodic signal lies, for `count` values of n."""
    return np.array([min((n - lead) % period, length - 1) * step for n in range(count)])
