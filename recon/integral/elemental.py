"""Between a picture of elemental images and a ray space whose views they are."""

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.grid import linear_taps
from rayspace.core.threads import copied
from rayspace.optics.kernels.mix import ViewMix
from rayspace.optics.kernels.warp import Mesh, Warp
from rayspace.recon.integral.grid import Grid
from rayspace.recon.integral.lattice import as_picture
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.ray_space import RaySpace, as_ray_space

#: "upright" elemental images have their lenses in reverse order, as a camera stores them. "inverted" ones have them in
#: order, as they fall on the sensor. A "mosaic" has upright images in order, which no lens array records.
Orientation = Literal["upright", "inverted", "mosaic"]


def _oriented(views: Array, orientation: str) -> Array:
    """The step between a ray space and the cells of a picture, which is its own inverse."""
    if orientation not in get_args(Orientation):
        raise unknown("orientation", orientation, get_args(Orientation))
    return (
        views[::-1, ::-1]
        if orientation == "upright"
        else views[:, :, ::-1, ::-1]
        if orientation == "inverted"
        else views
    )


def to_ray_space(
    picture: ArrayLike,
    grid: Grid,
    *,
    orientation: Orientation = "upright",
    pitch_mm: float | None = None,
    gap_mm: float | None = None,
) -> RaySpace:
    """Rectify a picture and cut it into one view for each whole lens. Lenses that its edge cuts are left out.

    With the lenses' pitch and their gap to the sensor, the ray space is in millimetres.
    """
    image = as_picture(picture)
    if grid.kind != "square":
        raise RayspaceError("elemental images must lie on a square grid, and this one is hexagonal")
    if (pitch_mm is None) != (gap_mm is None) or (pitch_mm and grid.source == "content"):
        raise RayspaceError(
            "millimetres need the pitch and the gap, and a grid from borders, a white frame or a stated pitch in pixels"
        )
    side, size = round(grid.pitch_px), np.array(image.shape[:2])
    origin = (size - 1) / 2 + grid.offset_px
    # Shrink the block of cells until the corners of all of them lie in the picture.
    reach = math.ceil(size.max() / grid.pitch_px) + 1
    spans = [[-reach, reach], [-reach, reach]]
    while True:
        borders = np.add(spans, (-0.5, 0.5))
        corners = origin + np.stack(np.meshgrid(*borders, indexing="ij"), -1) @ grid.steps
        excess = np.array(
            [
                [(-0.5 - corners[0, :, 0]).max(), (corners[1, :, 0] - size[0] + 0.5).max()],
                [(-0.5 - corners[:, 0, 1]).max(), (corners[:, 1, 1] - size[1] + 0.5).max()],
            ]
        )
        if excess.max() <= max(0.6, 0.03 * grid.pitch_px):
            break
        axis, end = np.unravel_index(excess.argmax(), (2, 2))
        spans[axis][end] += -1 if end else 1
        if spans[axis][0] > spans[axis][1]:
            raise RayspaceError(f"no whole lens of {grid.pitch_px:g} pixels lies in a picture of {size[0]}×{size[1]}")
    rows, cols = (last - first + 1 for first, last in spans)
    step = max(rows, cols) * side
    knots = origin + (borders[:, 0] + (np.moveaxis(np.indices((2, 2)), 0, -1) * step + 0.5) / side) @ grid.steps
    mesh, first = Mesh(np.insert(knots, 2, 1, axis=-1)[None], step), np.zeros(1, int)
    rectified = Warp(first, first, mesh, (1, 1, *image.shape), (1,), (rows * side, cols * side)).forward(
        image[None, None]
    )
    cells = rectified.reshape(rows, side, cols, side, *image.shape[2:]).swapaxes(1, 2)
    data = copied(_oriented(cells, orientation))
    if pitch_mm is None or gap_mm is None:
        return RaySpace(data)
    return RaySpace(data, Geometry(data.shape, pitch_mm, side * gap_mm / pitch_mm if pitch_mm > 0 else 1, math.inf))


def to_picture(rays: RaySpace, orientation: Orientation = "upright") -> Array:
    """The views side by side, (V·H, U·W[, C])."""
    rays = as_ray_space(rays)
    rows, cols, height, width = rays.shape[:4]
    return copied(_oriented(rays.data, orientation).swapaxes(1, 2)).reshape(
        rows * height, cols * width, *rays.shape[4:]
    )


def orthoscopic(rays: RaySpace) -> Array:
    """The picture to put behind a lens array. Shown as recorded, depth would be reversed: pseudoscopic.

    Turning each elemental image half a circle about its own middle mends that (Okano et al. 1997).
    """
    return to_picture(rays, "mosaic")


def sub_images(rays: RaySpace) -> RaySpace:
    """One pixel from under each lens makes an orthographic view, whose disparity is linear in depth; and back."""
    rays = as_ray_space(rays)
    data = copied(np.moveaxis(rays.data, (0, 1), (2, 3)))
    return RaySpace(
        data,
        Geometry(data.shape, projection="orthographic" if rays.geometry.projection == "perspective" else "perspective"),
    )


def extract_views(rays: RaySpace, pixels: ArrayLike) -> Array:
    """Views by periodic pixel extraction (Arimoto and Javidi 2001), (K, V, U[, C]).

    Each of the K `pixels` is a (row, column) from the middle of the elemental images, and may be fractional.
    The ray at the angle θ is at focal_length_px·tan θ.
    """
    rays = as_ray_space(rays)
    places, size = np.array(pixels, np.float64, ndmin=2), np.array(rays.geometry.size)
    if places.shape[1:] != (2,) or not (abs(places) <= (size - 1) / 2).all():
        raise RayspaceError(
            f"pixels must be (row, column) within ±{(size - 1) / 2} of the middle of an elemental image"
        )
    taps = [linear_taps(place + (length - 1) / 2).on(length) for place, length in zip(places.T, size, strict=True)]
    down, across = (
        np.einsum("kt,ktn->kn", weight, np.eye(length)[index])
        for (index, weight), length in zip(taps, size, strict=True)
    )
    source = sub_images(rays)
    return ViewMix(down[:, :, None] * across[:, None], source.shape).forward(source.data)
