"""The lattice of a picture without shading: from the borders of its cells, or else from where its content lies."""

import dataclasses
import math

import numpy as np
import scipy.fft
import scipy.ndimage

from rayspace.core.arrays import Array
from rayspace.recon.integral.grid import Grid, at_phases
from rayspace.recon.integral.waves import block_amplitudes, is_steady, power_spectrum, refined, relative

_HARMONICS = 8


def from_borders(grey: Array, rough: Grid, width: int) -> Grid | None:
    """Lines or jumps between the cells make a comb in the gradient, whose teeth are at the lenses' own pitch."""
    edges = relative(np.hypot(*np.gradient(grey)), width)
    power = power_spectrum(edges)
    salience = np.log(scipy.ndimage.maximum_filter(power, 3) / (scipy.ndimage.uniform_filter(power, 31) + 1e-30) + 1)
    # Content repeats at the pitch or more, so the borders lie at its frequency or above.
    fine = rough.pitch_px / max(grey.shape) / _HARMONICS
    scales, turns = np.arange(0.96, 1.3, fine / 2), np.arange(-0.03, 0.03, fine)
    orders = np.arange(2, max(min(_HARMONICS, int(rough.pitch_px / 3)), 2) + 1)
    waves = (rough.waves @ (1j, 1))[:, None, None, None] * orders[:, None, None] * np.outer(scales, np.exp(1j * turns))
    waves = np.where(waves.real < 0, -waves, waves)
    index = (
        np.rint(waves.imag * len(grey)).astype(int),
        np.rint(waves.real * grey.shape[1]).astype(int).clip(0, power.shape[1] - 1),
    )
    scores = salience[index]
    scale, turn = np.unravel_index(scores.sum((0, 1)).argmax(), scores.shape[2:])
    harmonic = int(orders[scores[..., scale, turn].min(0).argmax()])
    grid = Grid(float(rough.pitch_px / scales[scale]), rough.rotation_deg + math.degrees(turns[turn]), source="borders")
    grid = refined(edges, grid, harmonic, 3 / min(grey.shape))
    if not is_steady(edges, grid, harmonic):
        return None
    return _between_teeth(edges, grid, orders)


def _between_teeth(values: Array, grid: Grid, orders: Array) -> Grid:
    """The grid with its borders where these harmonics of `values` add up highest."""
    places = np.arange(256) / 256
    teeth = [[block_amplitudes(values, order * wave, 1)[0, 0] for order in orders] for wave in grid.waves]
    return at_phases(grid, places[(teeth @ np.exp(2j * np.pi * np.outer(orders, places))).real.argmax(1)] + 0.5)


def from_content(grey: Array, rough: Grid, width: int, pitch_px: float | None) -> Grid:
    """The lens straight before an object holds it in its middle, so the cells go through the middles of the objects.

    Content repeats at more than the lenses' pitch, by an amount that it does not reveal. Of the pitches a little
    below its own, this takes the one that centres the objects best.
    """
    grid, light = refined(grey - grey.mean(), rough, 1), scipy.ndimage.uniform_filter(grey, width)
    envelope = scipy.ndimage.gaussian_filter(abs(grey - light)[::4, ::4], width / 4)
    envelope /= np.maximum(scipy.ndimage.maximum_filter(envelope, 3 * width), 0.1 * envelope.max() + 1e-30)
    cores = (grey - light) * (envelope**8).repeat(4, 0).repeat(4, 1)[: len(grey), : grey.shape[1]]
    tried = [
        dataclasses.replace(grid, pitch_px=float(pitch))
        for pitch in ([pitch_px] if pitch_px else grid.pitch_px * np.linspace(0.95, 0.98, 31))
    ]
    best = max(tried, key=lambda one: sum(abs(block_amplitudes(cores, wave, 1)[0, 0]) for wave in one.waves))
    return _between_teeth(
        light - grey,
        dataclasses.replace(best, source="given" if pitch_px else "content", guessed=True),
        np.arange(1, 6),
    )
