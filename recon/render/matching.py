"""The disparity of one stored view, from the views around it.

A plane sweep lets each pixel choose the side from which it is not hidden, semi-global matching ties the pixels
together, and `refinement` moves the edges and the surfaces into place. The constants were chosen on procedural scenes.
"""

import functools
import math

import numpy as np

from rayspace.core.arrays import Array, require_finite
from rayspace.core.grid import cubic_taps
from rayspace.core.threads import filled, map_threads
from rayspace.recon.render.refinement import fit_surfaces, snap_edges
from rayspace.recon.render.semiglobal import aggregate
from rayspace.scenes.parallax import best_plane, mismatch, rough_sweep
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import in_channels
from rayspace.scenes.warping import fetch

_REACH = 4  # view steps; farther views add more occlusion than precision
_STEP_PX = 0.5  # between two planes, in the farthest view
_MOST_PLANES = 192
_BAND_CELLS = 1 << 25  # of a cost volume; a larger one is solved in overlapping bands of rows
_ROWS_PIXELS = 1 << 14
_LEAST_NOISE = 0.001
_TEMPERATURE = 0.08  # a plane whose paths cost this much more is e times less likely


def lit_views(scene: RaySpace) -> Array:
    """Which views, (V, U), got at least half the light of the best."""
    coverage = np.ones(scene.geometry.views) if scene.coverage is None else scene.coverage
    return coverage >= coverage.max() / 2


def match_view(scene: RaySpace, view: tuple[int, int]) -> tuple[Array, Array]:
    """The disparity of a stored view, (H, W), and the confidence in it, from 0 to 1."""
    shifts = _neighbours(lit_views(scene), view)
    if len(shifts) == 1:
        return np.zeros(scene.geometry.size, np.float32), np.zeros(scene.geometry.size, np.float32)
    views, reach = _features(scene, shifts + view), int(abs(shifts).max())
    shifts = shifts / reach  # from here on, disparities are in pixels of the farthest view
    grey = filled(np.empty_like(views[:, 0]), lambda *bands: sum(bands[1:], bands[0]), *views.swapaxes(0, 1))
    on_axes = shifts.prod(1) == 0 if (shifts.prod(1) == 0).sum() > 1 else slice(None)
    rough = reach * rough_sweep(grey[on_axes], reach * shifts[on_axes])
    low, high = np.quantile(rough, (0.002, 0.998)) / _STEP_PX
    planes = _STEP_PX * np.arange(math.floor(low) - 3, math.ceil(high) + 4)
    noise = _noise(views, shifts, rough)
    disparity, confidence = _in_bands(views, shifts, planes[:: math.ceil(len(planes) / _MOST_PLANES)], noise)
    disparity = fit_surfaces(snap_edges(disparity, views[0]), grey, shifts, noise)
    return snap_edges(disparity, views[0]) / reach, confidence


def _neighbours(lit: Array, view: tuple[int, int]) -> Array:
    """The steps from `view` to the views that it is matched with, nearest first. Of a large grid, a star is enough."""
    shifts = np.argwhere(lit) - view
    shifts = shifts[np.argsort(np.hypot(*shifts.T), kind="stable")]
    small, large = np.sort(abs(shifts), 1).T
    is_near = large <= max(_REACH, large[:2].max())
    return shifts[is_near & ((is_near.sum() <= 25) | (small == 0) | (small == large))]


def _features(scene: RaySpace, places: Array) -> Array:
    """Views, (N, C, H, W), in at most three bands that sum to about 1 for white, whatever the exposure."""
    bands = min(scene.geometry.channels, 3)

    def planar(place: Array) -> Array:
        view = require_finite(np.atleast_3d(scene.view(*place)), f"the view {tuple(place.tolist())}")
        return np.moveaxis(in_channels(view, bands), -1, 0)

    first = planar(places[0])
    white = np.float32(max(np.quantile(first, 0.99), first.max() / 100, 1e-30) * bands**2)
    views = np.empty((len(places), *first.shape), np.float32)

    def fill(n: int) -> None:  # the square root evens out the photon noise, and gives the shadows a say
        filled(views[n], lambda part: np.sqrt(np.maximum(part / white, 0) + 0.005 / bands**2), planar(places[n]))

    map_threads(fill, range(len(places)))
    return views


def _noise(views: Array, shifts: Array, rough: Array) -> float:
    """By how much a typical pixel differs from the same point in the next view."""
    places = np.indices(rough.shape) - rough * shifts[1, :, None, None]
    return float(np.median(abs(fetch(views[1], *places) - views[0]).sum(0))) + _LEAST_NOISE


def _in_bands(views: Array, shifts: Array, planes: Array, noise: float) -> Array:
    height, width = views.shape[2:]
    margin = 32 + math.ceil(abs(planes).max() * abs(shifts[:, 0]).max())
    rows, bands = max(_BAND_CELLS // (len(planes) * width), 2 * margin), []
    for top in range(0, height, rows):
        above = min(top, margin)
        band = np.ascontiguousarray(views[:, :, top - above : top + rows + margin])
        bands.append(_choose_planes(band, shifts, planes, noise)[:, above : above + rows])
    return np.concatenate(bands, 1)


def _choose_planes(views: Array, shifts: Array, planes: Array, noise: float) -> Array:
    """The disparity, and the probability that it is right to within a plane and a half: (2, H, W)."""
    # An edge hides a point from the views on one side of it, so each half of the grid gives its own opinion.
    angles = np.arange(8) * np.pi / 4
    halves = (np.stack([np.sin(angles), np.cos(angles)], 1) @ shifts.T > -1e-6) & shifts.any(1)
    halves = np.unique(halves[halves.any(1)], axis=0)
    mixing = halves / halves.sum(1, keepdims=True)
    # Among few views one half often agrees by chance, so the others then count more, and so do large errors.
    pooled, cap = min(1.8 / (len(views) - 1), 1), 0.005 + noise * (1.25 + 8 / (len(views) - 1))
    cost = np.empty((len(planes), *views.shape[2:]), np.float32)

    def score(top: int) -> None:
        """A few rows of the views stay in the cache while all the planes pass."""
        rows = slice(top, top + step)
        for plane, target in zip(planes.tolist(), cost[:, rows], strict=True):
            opinions = mismatch(views, shifts, plane, mixing, cap, cubic_taps, rows)
            np.log1p(((1 - pooled) * opinions.min(0) + pooled * opinions.mean(0)) / noise, out=target)
            target += 1e-4 * abs(plane)  # where nothing tells, prefer the focus plane

    step = max(_ROWS_PIXELS // views.shape[3], 8)
    map_threads(score, range(0, views.shape[2], step))
    total = aggregate(cost, views[0], slope=0.25, jump=0.7, edge=0.01)

    def confidence(disparity: Array, *paths: Array) -> Array:
        least, (near, anywhere) = functools.reduce(np.minimum, paths), np.zeros((2, *disparity.shape), np.float32)
        for plane, own in zip(planes.tolist(), paths, strict=True):
            odds = np.exp(np.maximum((least - own) / _TEMPERATURE, -40))  # denormal numbers would be slow
            near += odds * (abs(disparity - plane) <= 1.5 * float(planes[1] - planes[0]))
            anywhere += odds
        return near / anywhere

    disparity = best_plane(total, planes)[0]
    return np.stack([disparity, filled(np.empty_like(disparity), confidence, disparity, *total)])
