"""The tables of a warp: which rays of a ray space the pixels of a posed, refocused or distorted camera hold."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import centres
from rayspace.optics.array import Station
from rayspace.optics.kernels.warp import Mesh, Warp
from rayspace.optics.placement import view_pixels
from rayspace.optics.pupil import Cells
from rayspace.scenes.geometry import Geometry

_TOLERANCE_PX = 0.005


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
    the ray space is integrated as several.
    """
    ratio = max(pitch_mm / picture.station.lens.image_distance_mm for picture in pictures) * geometry.scale[1]
    parts = math.ceil(ratio - 0.1) or 1
    inside = np.stack(np.meshgrid(*[centres(parts, 1 / parts)] * 2, indexing="ij"), -1).reshape(-1, 1, 1, 1, 2)

    def locate(pixels: Array) -> Array:
        places = []
        for station, centre_mm, *index, _, _ in pictures:
            radius, views, apertures = station.lens.pupil_mm / 2, [], []
            for along, chosen, position in zip(cells, index, station.position, strict=True):
                views.append(along.view[chosen])
                apertures.append(sum((end[chosen] - position).clip(-radius, radius) for end in (along.low, along.high)) / 2)
            view_mm, aperture_mm = (np.stack(pair, -1)[:, None, None] for pair in (views, apertures))
            image_mm = centre_mm + (pixels + inside - (np.array(size) - 1) / 2) * pitch_mm
            slopes = station.slopes(image_mm, aperture_mm)
            places.append(view_pixels(geometry, slopes, view_mm, station.position + aperture_mm))
        return np.concatenate(places, 1).reshape(-1, *pixels.shape)

    def tiled(values: list[Array]) -> Array:
        return np.tile(np.concatenate(values), parts**2)

    source = tiled([picture.rows * geometry.views[1] + picture.cols for picture in pictures])
    target, weight = tiled([p.target for p in pictures]), tiled([p.weight for p in pictures]) / parts**2
    return Warp(source, target, weight, _mesh(locate, size), geometry.shape, images, size)


def _mesh(locate: Callable[[Array], Array], size: Shape) -> Mesh:
    """The coarsest mesh that follows the map to within the tolerance."""

    def lattice(step: int, shift: float, extra: int) -> Array:
        axes = [step * (np.arange((length - 1) // step + extra) + shift) for length in size]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1)

    step = min(max(size), 256)
    while True:
        knots = locate(lattice(step, 0, 2))
        between = (knots[:, 1:, 1:] + knots[:, 1:, :-1] + knots[:, :-1, 1:] + knots[:, :-1, :-1]) / 4
        error = abs(between - locate(lattice(step, 0.5, 1))).max(initial=0)
        if error <= _TOLERANCE_PX or step <= 4:
            return Mesh(knots, step)
        step = max(min(step // 2, int(step * math.sqrt(_TOLERANCE_PX / error))), 4)
