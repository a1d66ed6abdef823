"""Volumetric reconstruction (Hong, Jang and Javidi 2004): the elemental images, projected back to planes."""

import dataclasses
import math

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, Shape, finite_floats, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.grid import Taps, centres, linear_taps
from rayspace.core.smoothing import gaussian, smoothed
from rayspace.core.threads import map_threads
from rayspace.core.vectors import add
from rayspace.optics.kernels.shift import ShiftedSum
from rayspace.optics.kernels.warp import Mesh, Warp
from rayspace.recon.integral.waves import channel_mean, vertex
from rayspace.scenes.ray_space import RaySpace, as_ray_space

_GROUP = 8  # planes


@dataclasses.dataclass(frozen=True, eq=False)
class Volume:
    """Planes on one grid across the lens array.

    Attributes:
        planes: (K, h, w[, C]), each divided by the number of elemental images that overlap there.
        shifts_px: Of each plane, between neighbouring elemental images: pitch·gap/Z.
        depths_mm: Of each plane, if the ray space is in millimetres.
        sharpness: (K, h, w): how much of the detail of the elemental images survives their mean.
    """

    planes: Array
    shifts_px: Array
    depths_mm: Array | None
    sharpness: Array

    def nearest_planes(self) -> tuple[Array, Array]:
        """The sharpest plane at each pixel, as a fractional index, and whether anything is sharp there."""
        count = len(self.planes)
        best = np.array(map_threads(lambda row: row.argmax(0), self.sharpness.swapaxes(0, 1)))
        before, peak, after = (
            np.take_along_axis(self.sharpness, (best + step).clip(0, count - 1)[None], 0)[0] for step in (-1, 0, 1)
        )
        return (best + vertex(before, peak, after)).clip(0, count - 1), peak > 0.05 * np.quantile(peak, 0.995)

    def depth_map(self) -> Array:
        """In millimetres, or else as the shift in pixels, which grows toward the camera. NaN where nothing is sharp."""
        index, found = self.nearest_planes()
        values = self.shifts_px if self.depths_mm is None else self.depths_mm
        return np.where(found, np.interp(index, np.arange(len(values)), values), np.nan).astype(np.float32)

    def all_in_focus(self) -> Array:
        """Each pixel from its sharpest plane; where nothing is sharp, from that of the nearest pixel that is."""
        index, found = self.nearest_planes()
        if found.any():
            index = index[*scipy.ndimage.distance_transform_edt(~found, return_distances=False, return_indices=True)]
        return np.asarray(self.planes[np.rint(index).astype(int), *np.indices(index.shape)])


def back_project(rays: RaySpace, depths_mm: ArrayLike | None = None, *, shifts_px: ArrayLike | None = None) -> Array:
    """The planes at these depths, or at these shifts between neighbouring elemental images, (K, h, w[, C]).

    They cover the lens array, with as many pixels for each lens as the nearest plane resolves.
    """
    rays = as_ray_space(rays)
    return _planes(rays.data, _shifts(rays, depths_mm, shifts_px))


def reconstruct_volume(
    rays: RaySpace,
    depths_mm: ArrayLike | None = None,
    *,
    shifts_px: ArrayLike | None = None,
    planes: int = 64,
    taper: bool = False,
) -> Volume:
    """`back_project`, with the sharpness of each plane. By default `planes` of them span the depths in sight.

    The planes are put in order, as a depth is interpolated between neighbours. A sorted list keeps its own.
    `taper` weighs each elemental image by a Hann window. That is for a guessed grid, whose rims would double objects.
    """
    rays = as_ray_space(rays)
    grey = channel_mean(rays.data.reshape(*rays.shape[:4], -1))
    detail = add(grey, -1.0, smoothed(grey, gaussian(max(rays.shape[2] / 16, 1))))
    if depths_mm is None and shifts_px is None:
        shifts_px = _present_shifts(detail, planes)
    shifts = _shifts(rays, depths_mm, shifts_px)
    shifts = np.sort(shifts) if shifts[0] < shifts[-1] else -np.sort(-shifts)
    energy = _planes(detail, shifts, taper=taper, squared=True)
    sharpness = smoothed(energy, gaussian(max(1.5 * energy.shape[1] / rays.shape[0], 2)))
    del energy
    depths = rays.geometry.depth_mm(shifts) if rays.geometry.is_metric else None
    return Volume(_planes(rays.data, shifts, taper=taper), shifts, depths, sharpness)


def _shifts(rays: RaySpace, depths_mm: ArrayLike | None, shifts_px: ArrayLike | None) -> Array:
    if (depths_mm is None) == (shifts_px is None):
        raise RayspaceError("give either depths_mm or shifts_px")
    values = finite_floats(shifts_px if depths_mm is None else depths_mm, "the planes").ravel()  # type: ignore[arg-type]
    if not values.size or values.min() <= 0:
        raise RayspaceError("give one plane or more, in front of the lenses")
    shifts = values if depths_mm is None else rays.geometry.disparity(values)
    if abs(shifts).max() > max(rays.geometry.size):
        raise RayspaceError("a plane is so near that neighbouring elemental images no longer overlap on it")
    return shifts


def _present_shifts(detail: Array, count: int) -> Array:
    """Evenly spaced shifts around those at which neighbouring elemental images agree best."""
    side = detail.shape[3]
    tried = np.arange(side // 4 + 1)
    agreement = np.zeros((*detail.shape[:2], len(tried)))

    def compare(row: int) -> None:
        own, below = detail[row], detail[(row + 1) % len(detail)]
        for other, axis, lenses in ((np.roll(own, -1, 0), 2, len(own)), (below, 1, len(detail))):
            if lenses == 1:
                continue
            cross = scipy.fft.rfft(own, 2 * side, axis) * scipy.fft.rfft(other, 2 * side, axis).conj()
            agreement[row] += scipy.fft.irfft(cross.sum(3 - axis), 2 * side)[:, tried]

    map_threads(compare, range(len(detail)))
    weights, best = agreement.max(2).clip(0).ravel() + 1e-30, tried[agreement.argmax(2)].ravel()
    low, high = np.quantile(best, (0.03, 0.97), weights=weights, method="inverted_cdf")
    first = max(low - 1, low / 2, 0.15)
    return np.linspace(first, max(high, first) + 1, count)


def _planes(views: Array, shifts: Array, *, taper: bool = False, squared: bool = False) -> Array:
    """The planes, or their squares, across the lens array. A few at a time share a canvas just large enough."""
    per_lens, largest = min(max(math.ceil(abs(shifts).max()), 2), 8), _canvas(views.shape, shifts)
    shape = (len(shifts), *(per_lens * count for count in views.shape[:2]), *views.shape[4:])
    require_memory((2, *shape), views.dtype, "the planes")
    require_memory((2 * _GROUP, *largest, *views.shape[4:]), views.dtype, "the nearest planes")
    windows = [np.hanning(length + 2)[1:-1] if taper else np.ones(length) for length in views.shape[2:4]]
    if taper:
        views = views * np.outer(*windows).astype(views.dtype).reshape(views.shape[2:4] + (1,) * (views.ndim - 4))
    planes, views = np.empty(shape, views.dtype), np.ascontiguousarray(views)
    for first in range(0, len(shifts), _GROUP):
        some = shifts[first : first + _GROUP]
        rows, cols = (own + (most - own) % 2 for own, most in zip(_canvas(views.shape, some), largest, strict=True))
        canvases = _projected(views, windows, some, (rows, cols), squared)
        _onto_array(canvases, some / per_lens, planes[first : first + _GROUP])
    return planes


def _canvas(shape: Shape, shifts: Array) -> list[int]:
    return [
        math.ceil(abs(shifts).max() * (count - 1)) + length + 2
        for count, length in zip(shape[:2], shape[2:4], strict=True)
    ]


def _projected(views: Array, windows: list[Array], shifts: Array, size: tuple[int, int], squared: bool) -> Array:
    """The mean of the shifted views on a canvas of their own pixels. They are already weighed by `windows`."""
    rows, cols = (
        linear_taps(-shifts[:, None] * centres(count) - (outer - length) / 2)
        for count, length, outer in zip(views.shape[:2], views.shape[2:4], size, strict=True)
    )
    weights = np.broadcast_to(1.0, (len(shifts), *views.shape[:2]))
    canvases = ShiftedSum(rows, cols, weights, views.shape, size).forward(views)

    def overlap(taps: Taps, k: int, axis: int) -> Array:
        pixels = np.arange(views.shape[2 + axis]) - taps.samples[k, ..., None]
        counts = np.bincount(pixels.ravel(), np.outer(taps.weight[k], windows[axis]).ravel(), size[axis])
        return 1 / np.maximum(counts, windows[axis].mean() ** 2).astype(views.dtype)

    def average(k: int) -> None:
        lines = canvases[k].reshape(size[0], -1)
        lines *= overlap(rows, k, 0)[:, None]
        lines *= overlap(cols, k, 1).repeat(math.prod(views.shape[4:]))
        if squared:
            lines *= lines

    map_threads(average, range(len(shifts)))
    return canvases


def _onto_array(canvases: Array, scales: Array, out: Array) -> None:
    """Magnify each plane by its depth, so that a place is the same in all of them."""
    size = out.shape[1:3]
    step, order = max(size), np.arange(len(scales))
    corners = np.moveaxis(np.indices((2, 2)), 0, -1) * step - (np.array(size) - 1) / 2
    knots = corners * scales[:, None, None, None] + (np.array(canvases.shape[1:3]) - 1) / 2
    mesh = Mesh(np.insert(knots, 2, 1, axis=-1), step)
    Warp(order, order, mesh, (1, *canvases.shape), (len(scales),), size).forward(canvases[None], out)
