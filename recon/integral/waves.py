"""Measure the waves that a lattice makes in a picture."""

import functools
import math

import numpy as np
import scipy.fft
import scipy.ndimage

from rayspace.core.arrays import Array
from rayspace.core.grid import centres
from rayspace.core.threads import filled, get_threads, map_threads
from rayspace.recon.integral.grid import Grid, scaled

BLOCKS = 10  # along each side: a pattern of the lenses keeps its phase in all of them


def channel_mean(light: Array) -> Array:
    """The mean over the last axis, as float32. NumPy's own is slow over so short a one."""
    return filled(
        np.empty(light.shape[:-1], np.float32), lambda *parts: sum(parts) / len(parts), *np.moveaxis(light, -1, 0)
    )


def local_mean(values: Array, width: int) -> Array:
    """The mean of the pixels nearby that have the same place in a 2×2 tile, and so the same colour in any mosaic."""
    local = np.empty_like(values)

    def smooth(place: tuple[int, ...]) -> None:
        part = np.s_[place[0] :: 2, place[1] :: 2]
        scipy.ndimage.uniform_filter(values[part], width // 2 | 1, local[part], axes=(0, 1))

    map_threads(smooth, np.ndindex(2, 2))
    return local


def relative(values: Array, width: int) -> Array:
    """Each value against the mean around it, so that dark parts of a picture count as much as bright ones."""
    local = local_mean(values, width)
    least = 1e-3 * max(local.max(), -local.min()) + 1e-30
    return filled(local, lambda own, mean: np.minimum(own / (abs(mean) + least), 8) - 1, values, local)


def power_spectrum(values: Array) -> Array:
    """Of the values less their mean, under a Hann window."""
    window = np.outer(*(np.hanning(length).astype(np.float32) for length in values.shape))
    return abs(scipy.fft.rfft2((values - values.mean()) * window, workers=get_threads())) ** 2


def vertex(before: Array, at: Array, after: Array) -> Array:
    """Where the parabola through three neighbouring samples peaks."""
    return (after - before) / (2 * (2 * at - before - after) + 1e-30)


@functools.lru_cache(8)
def _windows(length: int, count: int) -> Array:
    """Hann windows of unit sum, (count, length), each overlapping the next by half."""
    step = length / (count + 1)
    return np.cos(np.pi / 2 * np.minimum(abs(centres(length) - centres(count, step)[:, None]) / step, 1)) ** 2 / step


def block_amplitudes(values: Array, wave: Array, count: int) -> Array:
    """The complex amplitude of a wave in each of count × count overlapping parts, with its phase at the middle."""
    down, across = (
        _windows(length, count) * np.exp(-2j * np.pi * frequency * centres(length))
        for length, frequency in zip(values.shape, wave, strict=True)
    )
    real, imaginary = np.split(np.vstack([down.real, down.imag]).astype(np.float32) @ values, 2)
    return np.asarray((real + 1j * imaginary) @ across.T)


def _peak(values: Array, wave: Array, reach: float) -> Array:
    """The strongest frequency within `reach` of `wave`, to a small part of an FFT's bin."""
    size = np.array(values.shape)
    count = max(math.ceil(4 * reach * size.max()), 4)
    blocks, places = block_amplitudes(values, wave, count), [centres(count, length / (count + 1)) for length in size]
    change, span = np.zeros(2), reach
    while span > 2e-4 / size.max():
        tried = change[:, None] + np.linspace(-span, span, 4 * count + 1 if span == reach else 17)
        down, across = (np.exp(-2j * np.pi * np.outer(row, place)) for row, place in zip(tried, places, strict=True))
        best = np.unravel_index(abs(down @ blocks @ across.T).argmax(), (tried.shape[1],) * 2)
        change, span = tried[(0, 1), best], 4 * span / tried.shape[1]
    return np.asarray(wave + change)


def refined(values: Array, grid: Grid, harmonic: int, reach: float | None = None) -> Grid:
    """The grid whose two waves, at this harmonic, are the peaks beside those of `grid`."""
    reach = reach or 1.2 / grid.pitch_px**2
    old = grid.waves[:, 1] + 1j * grid.waves[:, 0]
    new = np.array([_peak(values, harmonic * wave, reach) for wave in grid.waves]) @ (1j, 1) / harmonic
    return scaled(grid, 1 / np.mean(new / old).conjugate())


def block_count(values: Array, grid: Grid) -> int:
    """How many blocks to take along each side, so that each holds a few cells."""
    return min(BLOCKS, max(int(min(values.shape) / grid.pitch_px / 1.6), 2))


def is_steady(values: Array, grid: Grid, harmonic: int, least: float = 1e-4) -> bool:
    """Whether both waves have one phase, and an amplitude of `least`, over most of the picture."""
    count = block_count(values, grid)
    for wave in grid.waves:
        blocks = block_amplitudes(values, harmonic * wave, count)
        common = np.exp(1j * np.angle(blocks)).mean()
        if np.mean((abs(np.angle(blocks * common.conj())) < 0.7) & (abs(blocks) > least)) < 0.6:
            return False
    return True
