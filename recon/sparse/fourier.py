"""The linear step of convolutional sparse coding's ADMM, which serves both codes and filters.

At each frequency a small matrix M maps `inputs` unknown images to `outputs` predicted ones. The kernels hold 16
frequencies in the lanes of a vector, with the real and the imaginary parts apart.
"""

import numpy as np
import scipy.fft

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.jit import helper, kernel
from rayspace.core.simd import SHORT
from rayspace.core.threads import get_threads, map_threads, serial_blas, split

Complex = tuple[simd.Vector, simd.Vector]

_NUMBER = 2 * SHORT


def spectrum(images: Array) -> Array:
    """The transform of the last two axes, halved along the rows. The width must be a multiple of 16."""
    return scipy.fft.rfftn(images, axes=(-1, -2), workers=get_threads())


def images_of(spectra: Array, size: tuple[int, int]) -> Array:
    """The inverse of `spectrum`."""
    return scipy.fft.irfftn(spectra, size[::-1], axes=(-1, -2), workers=get_threads())


def blocks_of_images(images: Array) -> Array:
    """The matrices, (blocks, outputs, inputs, 2, 16), of images (outputs, inputs, H, W)."""
    parts = spectrum(images).view(np.float32).reshape(*images.shape[:2], -1, SHORT, 2)
    return np.ascontiguousarray(parts.transpose(2, 0, 1, 4, 3))


def blocks_of_filters(filters: Array, size: tuple[int, int]) -> Array:
    """The same for small filters in the corner of a canvas, where two matrix products beat an FFT."""
    (*pairs, rows, cols), (height, width) = filters.shape, size
    down = np.exp(-2j * np.pi * np.outer(np.arange(height // 2 + 1), np.arange(rows)) / height)
    across = np.exp(-2j * np.pi * np.arange(width).reshape(-1, 1, SHORT) * np.arange(cols)[:, None] / width)
    across = np.block([[across.real, across.imag], [-across.imag, across.real]]).astype(np.float32)
    lines = np.ascontiguousarray(filters.reshape(-1, rows, cols).transpose(1, 0, 2), np.float32)
    blocks = np.empty((len(down), len(across), lines.shape[1], _NUMBER), np.float32)

    def fill(row: int) -> None:
        parts = np.tensordot(np.array([down[row].real, down[row].imag], np.float32), lines, 1)
        np.matmul(np.hstack(list(parts)), across, out=blocks[row])

    with serial_blas():
        map_threads(fill, range(len(down)))
    return blocks.reshape(-1, *pairs, 2, SHORT)


def convolve(blocks: Array, inputs: Array) -> Array:
    """M·inputs, for images (batch, inputs, H, W)."""
    spectra = spectrum(inputs)
    out = np.empty((len(inputs), blocks.shape[1], *spectra.shape[2:]), np.complex64)
    split(
        _solve,
        len(blocks),
        blocks,
        blocks[:0],
        0.0,
        _floats(out),
        _floats(spectra),
        _floats(out),
        work_bytes=blocks.nbytes,
    )
    return images_of(out, inputs.shape[2:])


class LinearStep:
    """The x nearest both to M·x = a and, `ratio` times as firmly, to x = b: b + Mᴴ·(ratio + M·Mᴴ)⁻¹·(a − M·b)."""

    def __init__(self, blocks: Array, ratio: float) -> None:
        self.blocks, self._ratio = blocks, ratio
        self._factors = np.empty((len(blocks), blocks.shape[1], blocks.shape[1], 2, SHORT), np.float32)
        split(_factorise, len(blocks), blocks, ratio, self._factors, work_bytes=4 * blocks.nbytes)

    def __call__(self, a: Array, b: Array) -> Array:
        """Overwrite the spectra `b` with x, and return those of M·x."""
        predicted = np.empty_like(a)
        arguments = (self.blocks, self._factors, self._ratio, _floats(a), _floats(b), _floats(predicted))
        split(_solve, len(self.blocks), *arguments, work_bytes=self.blocks.nbytes * len(a))
        return predicted


def _floats(spectra: Array) -> Array:
    return spectra.view(np.float32).reshape(*spectra.shape[:2], -1)


@helper
def _get(array: Array, number: int) -> Complex:
    return simd.load_short(array, number * _NUMBER, SHORT), simd.load_short(array, number * _NUMBER + SHORT, SHORT)


@helper
def _set(array: Array, number: int, value: Complex) -> None:
    simd.store(array, number * _NUMBER, SHORT, value[0], False)
    simd.store(array, number * _NUMBER + SHORT, SHORT, value[1], False)


@helper
def _dot(first: Array, at: int, step: int, second: Array, start: int, count: int, sign: float) -> Complex:
    """Σ first[at + n·step]·second[start + n], with the first conjugated if `sign` is −1."""
    rr = ri = ir = ii = simd.full_short(first, 0)
    for n in range(count):
        (a, b), (c, d) = _get(first, at + n * step), _get(second, start + n)
        rr, ri, ir, ii = simd.fma(a, c, rr), simd.fma(a, d, ri), simd.fma(b, c, ir), simd.fma(b, d, ii)
    return simd.fma(-sign, ii, rr), simd.fma(sign, ir, ri)


@helper
def _plus(value: Complex, factor: float, other: Complex) -> Complex:
    return simd.fma(factor, other[0], value[0]), simd.fma(factor, other[1], value[1])


@helper
def _over(value: Complex, divisor: simd.Vector) -> Complex:
    return simd.divide(value[0], divisor), simd.divide(value[1], divisor)


@helper
def _exchange(spectra: Array, block: int, numbers: Array, back: bool) -> None:
    """Between one block of some interleaved spectra and numbers with their parts apart."""
    for n in range(len(spectra)):
        for lane in range(SHORT):
            for part in range(2):
                there = n * spectra.shape[1] + block * _NUMBER + 2 * lane + part
                here = n * _NUMBER + part * SHORT + lane
                if back:
                    simd.put(spectra, there, simd.item(numbers, here))
                else:
                    simd.put(numbers, here, simd.item(spectra, there))


@kernel
def _factorise(start: int, stop: int, blocks: Array, ratio: float, factors: Array) -> None:
    """ratio + M·Mᴴ = L·D·Lᴴ, with L below the diagonal and D on it."""
    _, outputs, inputs = blocks.shape[:3]
    scaled = np.empty(outputs * _NUMBER, np.float32)  # the current row of L·D
    for block in range(start, stop):
        matrix, lower = blocks[block], factors[block]
        for i in range(outputs):
            for j in range(i + 1):
                entry = _dot(matrix, j * inputs, 1, matrix, i * inputs, inputs, -1.0)
                entry = _plus(entry, -1.0, _dot(lower, j * outputs, 1, scaled, 0, j, -1.0))
                _set(scaled, j, entry)
                if j < i:
                    _set(lower, i * outputs + j, _over(entry, _get(lower, j * outputs + j)[0]))
                else:
                    pivot = simd.fma(
                        1.0, simd.maximum(entry[0], simd.full_short(scaled, 0)), simd.full_short(scaled, ratio)
                    )
                    _set(lower, i * outputs + i, (pivot, pivot))


@kernel
def _solve(
    start: int, stop: int, blocks: Array, factors: Array, ratio: float, a: Array, b: Array, predicted: Array
) -> None:
    """The linear step; or, with no `factors`, only M·b."""
    _, outputs, inputs = blocks.shape[:3]
    wanted = np.empty(outputs * _NUMBER, np.float32)
    gap = np.empty(outputs * _NUMBER, np.float32)
    x = np.empty(inputs * _NUMBER, np.float32)
    for block in range(start, stop):
        matrix = blocks[block]
        for item in range(len(b)):
            _exchange(b[item], block, x, False)
            for i in range(outputs):
                _set(gap, i, _dot(matrix, i * inputs, 1, x, 0, inputs, 1.0))
            if len(factors):
                lower = factors[block]
                _exchange(a[item], block, wanted, False)
                for i in range(outputs):
                    _set(
                        gap,
                        i,
                        _plus(
                            _plus(_get(wanted, i), -1.0, _get(gap, i)),
                            -1.0,
                            _dot(lower, i * outputs, 1, gap, 0, i, 1.0),
                        ),
                    )
                for i in range(outputs - 1, -1, -1):
                    later = _dot(lower, (i + 1) * outputs + i, outputs, gap, i + 1, outputs - 1 - i, -1.0)
                    _set(gap, i, _plus(_over(_get(gap, i), _get(lower, i * outputs + i)[0]), -1.0, later))
                for k in range(inputs):
                    _set(x, k, _plus(_get(x, k), 1.0, _dot(matrix, k, inputs, gap, 0, outputs, -1.0)))
                for i in range(outputs):
                    _set(gap, i, _plus(_get(wanted, i), -ratio, _get(gap, i)))
                _exchange(b[item], block, x, True)
            _exchange(predicted[item], block, gap, True)
