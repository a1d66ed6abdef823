"""The tables of a warp: which rays of a ray space the pixels of a posed, refocused or distorted camera hold."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import centres
from rayspace.core.simd import SHORT
from rayspace.optics.array import Station
from rayspace.optics.kernels.warp import Mesh, Warp
from rayspace.optics.placement import view_pixels
from rayspace.optics.pupil import Cells
from rayspace.scenes.geometry import Geometry

_PLACE_PX, _GAIN = 0.02, 5e-4  # how far a mesh may stray from its map


class Picture(NamedTuple):
    """A grid of pixels in a station's image, and the views that it sums.

    Pair p adds view (`rows[p]`, `cols[p]`), times `weight[p]`, to the output image `target[p]`.
    """

    station: Station
    centre_mm: Array
    rows: Array
    cols: Array
    target: Array
    weight: Array


def resample(
    pictures: Sequence[Picture], geometry: Geometry, cells: Sequence[Cells], pitch_mm: float, images: Shape, size: Shape
) -> Warp:
    """The warp from a ray space to `images` of `size`, whose pixels are `pitch_mm` wide.

    A view stands in for the middle of the part of its cell that the pupil covers. A pixel that is wider than those of
    the ray space is integrated as several. Shots get the cos⁴ fall-off, and a ray space does not.
    """
    ratio = max(pitch_mm / picture.station.lens.image_distance_mm for picture in pictures) * geometry.scale[1]
    parts = math.ceil(ratio - 0.1) or 1
    inside = np.stack(np.meshgrid(*[centres(parts, 1 / parts)] * 2, indexing="ij"), -1).reshape(-1, 1, 1, 1, 2)

    def locate(pixels: Array) -> Array:
        knots = []
        for station, centre_mm, *index, _, weight in pictures:
            radius, views, apertures = station.lens.pupil_mm / 2, [], []
            for along, chosen, position in zip(cells, index, station.position, strict=True):
                low, high = ((end[chosen] - position).clip(-radius, radius) for end in (along.low, along.high))
                views.append(along.view[chosen])
                apertures.append((low + high) / 2)
            view_mm, aperture_mm = (np.stack(pair, -1)[:, None, None] for pair in (views, apertures))
            image_mm = centre_mm + (pixels + inside - (np.array(size) - 1) / 2) * pitch_mm
            slopes = station.slopes(image_mm, aperture_mm)
            places = view_pixels(geometry, slopes, view_mm, station.position + aperture_mm)
            light = station.lens.fall_off(image_mm[..., :1], image_mm[..., 1:]) if len(images) == 1 else 1
            gains = np.broadcast_to(light * weight[:, None, None, None] / parts**2, (*places.shape[:-1], 1))
            knots.append(np.concatenate([places, gains], -1))
        return np.concatenate(knots, 1).reshape(-1, *pixels.shape[:2], 3)

    source = np.tile(np.concatenate([p.rows * geometry.views[1] + p.cols for p in pictures]), parts**2)
    target = np.tile(np.concatenate([picture.target for picture in pictures]), parts**2)
    return Warp(source, target, _mesh(locate, size), geometry.shape, images, size)


def _mesh(locate: Callable[[Array], Array], size: Shape) -> Mesh:
    """The coarsest mesh that follows the map closely enough."""

    def lattice(step: int, shift: float, extra: int) -> Array:
        axes = [step * (np.arange((length - 1) // step + extra) + shift) for length in size]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1)

    step = min(max(size), 512)
    while True:
        knots = locate(lattice(step, 0, 2))
        between = (knots[:, 1:, 1:] + knots[:, 1:, :-1] + knots[:, :-1, 1:] + knots[:, :-1, :-1]) / 4
        true = locate(lattice(step, 0.5, 1))
        errors = abs(between - true)
        error = max(errors[..., :2].max(initial=0) / _PLACE_PX, (errors[..., 2] / true[..., 2]).max(initial=0) / _GAIN)
        if error <= 1 or step <= 4:
            return Mesh(knots, step)
        step = max(int(step / math.sqrt(error)), 4)
        step -= step % SHORT if step > SHORT else 0  # whole vectors
