"""Find the lattice of lenses in a picture: a white frame, a raw lenslet frame or an array of elemental images."""

import dataclasses
import math
from typing import Literal

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.grid import centres
from rayspace.core.threads import get_threads

_BLOCKS = 10  # along each side: a pattern of the lenses keeps its phase in all of them
_HARMONICS = 8


@dataclasses.dataclass(frozen=True)
class Grid:
    """A lattice of cells in a picture.

    Attributes:
        pitch_px: The distance between neighbouring cells.
        rotation_deg: Of its rows, clockwise.
        offset_px: The middle of one cell, as (row, column) from the middle of the picture.
        kind: "square" or "hex".
        source: What fixed the pitch. "content" repeats at the pitch plus the shift of its own depth, so such a pitch is
            a guess, and gives only relative depth.
    """

    pitch_px: float
    rotation_deg: float = 0.0
    offset_px: tuple[float, float] = (0.0, 0.0)
    kind: Literal["square", "hex"] = "square"
    source: Literal["given", "shading", "borders", "content"] = "given"

    def __post_init__(self) -> None:
        if not 2 <= self.pitch_px < math.inf:
            raise RayspaceError(f"pitch_px must be 2 or more, not {self.pitch_px}")

    @property
    def steps(self) -> Array:
        """The (row, column) from a cell to the next one down, and to the next one across."""
        angles = np.radians(self.rotation_deg + np.array([90 if self.kind == "square" else 60, 0]))
        return self.pitch_px * np.stack([np.sin(angles), np.cos(angles)], 1)

    @property
    def waves(self) -> Array:
        """The two frequencies, in cycles a pixel, that each advance by one along one of `steps`."""
        return np.linalg.inv(self.steps).T


def as_picture(picture: ArrayLike) -> Array:
    """A checked (H, W) or (H, W, C) of floats."""
    array = require_finite(as_float(picture, "the picture"), "the picture")
    if array.ndim not in (2, 3) or not array.size:
        raise RayspaceError(f"a picture has the shape (H, W) or (H, W, C), not {array.shape}")
    return array


def find_grid(picture: ArrayLike, *, pitch_px: float | None = None) -> Grid:
    """The lattice, from the shading under each lens, or else the borders of the cells, or else the content.

    With `pitch_px`, only the rotation and the offset are sought.
    """
    grey = np.atleast_3d(as_picture(picture)).astype(np.float32).mean(2)
    rough = _repeat(grey, pitch_px)
    width = round(2 * rough.pitch_px)
    shading = _relative(grey, width)
    grid = _refined(shading, rough, 1)
    if _is_steady(shading, grid, 1, least=0.02):
        found = _centred(shading, dataclasses.replace(grid, source="shading"))
    elif bordered := rough.kind == "square" and _from_borders(grey, rough, width):
        found = bordered
    else:
        return _from_content(grey, rough, width, pitch_px)
    return found if pitch_px is None else dataclasses.replace(found, pitch_px=pitch_px, source="given")


def _relative(values: Array, width: int) -> Array:
    """Each value against the mean around it, so that dark parts of a picture count as much as bright ones."""
    local = scipy.ndimage.uniform_filter(values, width)
    return np.minimum(values / (local + 1e-3 * local.max() + 1e-30), 4) - 1


def _power(values: Array) -> Array:
    window = np.outer(*(np.hanning(length).astype(np.float32) for length in values.shape))
    return abs(scipy.fft.rfft2((values - values.mean()) * window, workers=get_threads())) ** 2


def _repeat(grey: Array, pitch_px: float | None) -> Grid:
    """A first guess, from the nearest strong peaks of the autocorrelation."""
    # The square root of the power sharpens the peaks, and the taper drops noise and a Bayer mosaic.
    frequency = np.hypot(scipy.fft.fftfreq(len(grey))[:, None], scipy.fft.rfftfreq(grey.shape[1])).astype(np.float32)
    spectrum = np.sqrt(_power(grey)) * frequency * np.exp(-((frequency * 5) ** 2))
    radius = min(min(grey.shape) // 3, 300)
    lags = np.arange(-radius, radius + 1)
    match = scipy.fft.irfft2(spectrum, grey.shape, workers=get_threads())[np.ix_(lags, lags)]
    distance, angle = np.hypot(lags[:, None], lags), np.degrees(np.arctan2(lags[:, None], lags))
    peaks = (match == scipy.ndimage.maximum_filter(match, 3)) & (distance > 4) & (angle > -30) & (angle <= 150)
    if pitch_px:
        peaks &= abs(distance / pitch_px - 1.1) < 0.3

    def at(lengths: Array, degrees: Array) -> Array:
        places = radius + lengths * np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
        return np.asarray(scipy.ndimage.map_coordinates(scipy.ndimage.maximum_filter(match, 3), places, order=0))

    lengths, degrees = distance[peaks], angle[peaks]
    square, hexagonal = at(lengths, degrees + 90), np.minimum(at(lengths, degrees + 60), at(lengths, degrees + 120))
    strength = np.minimum(match[peaks], np.maximum(square, hexagonal))
    if not strength.size or strength.max() <= 0.02 * match.max():
        if pitch_px:
            return Grid(pitch_px)
        raise RayspaceError("found no lattice of lenses in the picture; give its pitch in pixels, or a white frame")
    best = np.flatnonzero(strength > 0.6 * strength.max())
    best = best[lengths[best].argmin()]
    kind: Literal["square", "hex"] = "square" if square[best] >= hexagonal[best] else "hex"
    turn = 90 if kind == "square" else 60
    return Grid(float(lengths[best]), float((degrees[best] + turn / 2) % turn - turn / 2), kind=kind)


def _blocks(values: Array, wave: Array, count: int) -> Array:
    """The complex amplitude of a wave in each of count × count overlapping parts, with its phase at the middle."""
    down, across = (
        np.maximum(1 - abs(centres(length) - centres(count, length / (count + 1))[:, None]) * (count + 1) / length, 0)
        * np.exp(-2j * np.pi * frequency * centres(length))
        * ((count + 1) / length)
        for length, frequency in zip(values.shape, wave, strict=True)
    )
    real, imaginary = np.split(np.vstack([down.real, down.imag]).astype(np.float32) @ values, 2)
    return np.asarray((real + 1j * imaginary) @ across.T)


def _peak(values: Array, wave: Array, reach: float) -> Array:
    """The strongest frequency within `reach` of `wave`, to a small part of an FFT's bin."""
    size = np.array(values.shape)
    count = max(math.ceil(4 * reach * size.max()), 4)
    blocks, places = _blocks(values, wave, count), [centres(count, length / (count + 1)) for length in size]
    change, span = np.zeros(2), reach
    while span > 2e-4 / size.max():
        tried = change[:, None] + np.linspace(-span, span, 4 * count + 1 if span == reach else 17)
        down, across = (np.exp(-2j * np.pi * np.outer(row, place)) for row, place in zip(tried, places, strict=True))
        best = np.unravel_index(abs(down @ blocks @ across.T).argmax(), (tried.shape[1],) * 2)
        change, span = tried[(0, 1), best], 4 * span / tried.shape[1]
    return np.asarray(wave + change)


def _refined(values: Array, grid: Grid, harmonic: int, reach: float | None = None) -> Grid:
    """The grid whose two waves, at this harmonic, are the peaks beside those of `grid`."""
    reach = reach or 1.2 / grid.pitch_px**2
    old = grid.waves[:, 1] + 1j * grid.waves[:, 0]
    new = np.array([_peak(values, harmonic * wave, reach) for wave in grid.waves]) @ (1j, 1) / harmonic
    change = np.mean(new / old)
    return dataclasses.replace(
        grid,
        pitch_px=float(grid.pitch_px / abs(change)),
        rotation_deg=grid.rotation_deg + math.degrees(np.angle(change)),
    )


def _is_steady(values: Array, grid: Grid, harmonic: int, least: float = 0.0) -> bool:
    """Whether both waves have one phase, and an amplitude of `least`, over most of the picture."""
    count = min(_BLOCKS, max(int(min(values.shape) / grid.pitch_px / 2), 2))
    for wave in grid.waves:
        blocks = _blocks(values, harmonic * wave, count)
        common = np.exp(1j * np.angle(blocks)).mean()
        if np.mean((abs(np.angle(blocks * common.conj())) < 0.7) & (abs(blocks) > max(least, 1e-4))) < 0.6:
            return False
    return True


def _centred(values: Array, grid: Grid) -> Grid:
    """The grid with its cells on the crests of its waves."""
    phases = [-np.angle(_blocks(values, wave, 1)[0, 0]) / (2 * np.pi) for wave in grid.waves]
    return _at_phases(grid, np.array(phases))


def _at_phases(grid: Grid, phases: Array) -> Grid:
    y, x = ((phases + 0.5) % 1 - 0.5) @ grid.steps
    return dataclasses.replace(grid, offset_px=(float(y), float(x)))


def _from_borders(grey: Array, rough: Grid, width: int) -> Grid | None:
    """Lines or jumps between the cells make a comb in the gradient, whose teeth are at the lenses' own pitch."""
    edges = _relative(np.hypot(*np.gradient(grey)), width)
    power = _power(edges)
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
    grid = _refined(edges, grid, harmonic, 3 / min(grey.shape))
    if not _is_steady(edges, grid, harmonic):
        return None
    return _between_teeth(edges, grid, orders)


def _between_teeth(values: Array, grid: Grid, orders: Array) -> Grid:
    """The grid with its borders where these harmonics of `values` add up highest."""
    places = np.arange(256) / 256
    teeth = [[_blocks(values, order * wave, 1)[0, 0] for order in orders] for wave in grid.waves]
    return _at_phases(grid, places[(teeth @ np.exp(2j * np.pi * np.outer(orders, places))).real.argmax(1)] + 0.5)


def _from_content(grey: Array, rough: Grid, width: int, pitch_px: float | None) -> Grid:
    """The lens straight before an object holds it in its middle, so the cells go through the middles of the objects.

    Content repeats at more than the lenses' pitch, by an amount that it does not reveal. Of the pitches a little
    below its own, this takes the one that centres the objects best.
    """
    grid, light = _refined(grey - grey.mean(), rough, 1), scipy.ndimage.uniform_filter(grey, width)
    envelope = scipy.ndimage.gaussian_filter(abs(grey - light)[::4, ::4], width / 4)
    envelope /= np.maximum(scipy.ndimage.maximum_filter(envelope, 3 * width), 0.1 * envelope.max() + 1e-30)
    cores = (grey - light) * (envelope**8).repeat(4, 0).repeat(4, 1)[: len(grey), : grey.shape[1]]
    tried = [
        dataclasses.replace(grid, pitch_px=float(pitch))
        for pitch in ([pitch_px] if pitch_px else grid.pitch_px * np.linspace(0.95, 0.98, 31))
    ]
    best = max(tried, key=lambda one: sum(abs(_blocks(cores, wave, 1)[0, 0]) for wave in one.waves))
    return _between_teeth(
        light - grey, dataclasses.replace(best, source="given" if pitch_px else "content"), np.arange(1, 6)
    )
