"""Photographs from a ray space, focused after the fact."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, finite_floats, require_finite, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.grid import Taps, centres, cubic_taps
from rayspace.core.progress import track
from rayspace.core.threads import map_threads, serial_blas
from rayspace.core.vectors import add
from rayspace.optics.kernels.shift import ShiftedSum
from rayspace.recon.render.apertures import Aperture, transmission, view_weights
from rayspace.recon.render.depth import Surfaces
from rayspace.recon.render.matching import lit_views
from rayspace.scenes.parallax import disparity_span, rough_disparity
from rayspace.scenes.ray_space import RaySpace, as_ray_space
from rayspace.scenes.warping import ViewWarper

_GHOST_PX = 1.5  # copies of a point that lie closer than this merge into one blur
_MOST_SUBVIEWS = 8


def refocus(
    scene: RaySpace | ArrayLike,
    disparity: float | None = None,
    *,
    depth_mm: float | None = None,
    aperture: Aperture = "square",
    size: float = 1.0,
    subviews: int | None = None,
) -> Array:
    """One picture of `focal_stack`, (H, W[, C]), focused at a disparity or a depth; by default on the focus plane."""
    if np.ndim(disparity) or np.ndim(depth_mm):  # type: ignore[arg-type]
        raise RayspaceError("refocus takes one disparity or depth; for several, call focal_stack")
    focus = 0.0 if disparity is None and depth_mm is None else disparity
    return focal_stack(scene, focus, depths_mm=depth_mm, aperture=aperture, size=size, subviews=subviews)[0]


def focal_stack(
    scene: RaySpace | ArrayLike,
    disparities: ArrayLike | None = None,
    *,
    depths_mm: ArrayLike | None = None,
    aperture: Aperture = "square",
    size: float = 1.0,
    subviews: int | None = None,
) -> Array:
    """Pictures, (K, H, W[, C]): the mean over the aperture of view(y − d·Δv, x − d·Δu), for each disparity d.

    Args:
        scene: A ray space or its array.
        disparities: Where each picture is sharp. By default `focus_range(scene)`.
        depths_mm: Or else their depths, if the geometry is in millimetres.
        aperture: "square", "round", "ring", "hexagon", a named pattern, a file, or transmissions from 0 to 1.
        size: The aperture's width, as a share of the grid of views.
        subviews: How many views are rendered across each view's cell. By default enough for a smooth blur, where
            the stored views alone would leave separate copies. 1 sums the stored views only.
    """
    scene = as_ray_space(scene)
    require_finite(scene.data, "the ray space")
    cells, planes = transmission(aperture, scene.geometry.views), _planes(scene, disparities, depths_mm)
    require_memory((len(planes), *scene.shape[2:]), scene.data.dtype, "the focal stack")
    parts = _enough_subviews(scene, planes) if subviews is None else subviews
    if not isinstance(parts, int | np.integer) or not 1 <= parts <= 4 * _MOST_SUBVIEWS:
        raise RayspaceError(f"subviews must be a whole number from 1 to {4 * _MOST_SUBVIEWS}, not {subviews!r}")
    weights = view_weights(cells, size, lit_views(scene), parts)
    # A line of views says nothing of what lies above and below it, so it is cut only along its length.
    weights = weights.sum(tuple(axis + 1 for axis in (0, 2) if weights.shape[axis] == 1), keepdims=True)
    offsets = [centres(count, 1 / count) for count in weights.shape[1::2]]
    still = float(planes.mean())  # what lies there is not resampled, and so stays sharpest
    warper = _warper(scene) if parts > 1 else None
    light, down, across = np.zeros((len(planes), *scene.shape[2:]), scene.data.dtype), [], []
    views = summed = None
    for row, col in track(np.argwhere(weights.any((0, 2))).tolist(), "Summing views"):
        offset, part = (offsets[0][row], offsets[1][col]), weights[:, row, :, col]
        rows, cols = (
            cubic_taps(-planes[:, None] * centres(count) - (planes[:, None] - still) * steps)
            for count, steps in zip(scene.geometry.views, offset, strict=True)
        )
        operator = ShiftedSum(rows, cols, np.array([part] * len(planes)), scene.shape, scene.geometry.size)
        views = warper.views(offset, still, views) if warper else scene.data
        add(light, 1.0, summed := operator.forward(views, summed))
        down.append(_inside(rows, scene.shape[2]).mT @ part)
        across.append(_inside(cols, scene.shape[3]))

    def even_out(k: int) -> None:  # near the border some views have run out of pixels, and the others make up for them
        share = np.hstack([one[k] for one in down]) @ np.vstack([one[k] for one in across])
        rows = light[k].reshape(len(share), -1)
        rows /= np.where(share > 1e-3, share, np.inf).astype(rows.dtype).repeat(scene.geometry.channels, 1)

    with serial_blas():
        map_threads(even_out, range(len(planes)))
    return light


def focus_range(scene: RaySpace | ArrayLike, count: int = 16) -> Array:
    """`count` even steps of disparity, from the scene's farthest surfaces to its nearest."""
    if count < 1:
        raise RayspaceError(f"a focal stack needs 1 or more planes, not {count}")
    return np.linspace(*disparity_span(rough_disparity(as_ray_space(scene))), count)


def _planes(scene: RaySpace, disparities: ArrayLike | None, depths_mm: ArrayLike | None) -> Array:
    if depths_mm is not None:
        if disparities is not None:
            raise RayspaceError("focus either by disparity or by depth, not by both")
        if not (np.asarray(depths_mm, float) > 0).all():
            raise RayspaceError(f"a depth must be greater than 0, not {depths_mm}")
        disparities = scene.geometry.disparity(depths_mm)
    planes = np.atleast_1d(focus_range(scene) if disparities is None else finite_floats(disparities, "disparity"))
    if planes.ndim != 1 or not planes.size:
        raise RayspaceError(f"the planes of focus must be a list of numbers, not an array of the shape {planes.shape}")
    if abs(planes).max() > max(scene.geometry.size):
        raise RayspaceError(f"at a disparity of {abs(planes).max():.4g} the views do not overlap; focus nearer to 0")
    return planes


def _enough_subviews(scene: RaySpace, planes: Array) -> int:
    low, high = disparity_span(rough_disparity(scene))
    return int(np.clip(math.ceil(max(high - planes.min(), planes.max() - low) / _GHOST_PX), 1, _MOST_SUBVIEWS))


def _warper(scene: RaySpace) -> ViewWarper:
    return ViewWarper(scene, Surfaces(scene).seen_from(np.array(scene.geometry.views) // 2, spread=1.0))


def _inside(taps: Taps, length: int) -> Array:
    """How much of the taps of each plane and view, at each pixel, falls inside the picture: (K, views, length)."""
    return Taps(taps.first[..., None] + np.arange(length), taps.weight[..., None, :]).on(length)[1].sum(-1)
