"""From a choice among planes to sharp edges and smooth surfaces. Disparities are in pixels of the farthest view."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.core.threads import map_threads, split
from rayspace.recon.cg import conjugate_gradients
from rayspace.scenes.warping import carry, lanczos, padded, sample, sees

_JUMP_PX = 1.2  # neighbours that differ by more lie on two surfaces
_RADIUS, _COLOUR = 3, 0.03  # how far from a pixel, and from its colour, the votes fade
_HIDDEN_PX = 0.7
_TENSION, _TEAR_PX = 3.0, 0.25  # how strongly neighbours hold together, and the difference at which they let go


def snap_edges(disparity: Array, picture: Array) -> Array:
    """Give each pixel beside a jump the median disparity of those around it that have its colour, (C, H, W).

    Matching gives a pixel to the nearer surface if that covers any of it. Its colour tells which covers more.
    """
    for _ in range(2):
        around = np.pad(disparity, 1, "edge")
        at_edge = _of_nine(np.maximum, around) - _of_nine(np.minimum, around) > _JUMP_PX
        pixels, trust = np.ascontiguousarray(np.argwhere(at_edge)), np.where(at_edge, 0.01, 1)
        before, disparity = disparity.copy(), disparity.copy()
        split(_weighted_medians, len(pixels), pixels, before, trust, picture, disparity, work_bytes=2e4 * len(pixels))
    return disparity


def _of_nine(join: np.ufunc, wide: Array) -> Array:
    """The extreme of each 3×3 pixels. `scipy.ndimage` is slower at so small a window."""
    rows = join(join(wide[:-2], wide[2:]), wide[1:-1])
    return join(join(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])


@kernel
def _weighted_medians(
    start: int, stop: int, pixels: Array, values: Array, trust: Array, picture: Array, out: Array
) -> None:
    height, width = values.shape
    votes, weights = np.empty((2, (2 * _RADIUS + 1) ** 2))
    for i, j in pixels[start:stop]:
        count = 0
        for y in range(max(i - _RADIUS, 0), min(i + _RADIUS + 1, height)):
            for x in range(max(j - _RADIUS, 0), min(j + _RADIUS + 1, width)):
                distance = ((y - i) ** 2 + (x - j) ** 2) / (2 * _RADIUS**2)
                for c in range(len(picture)):
                    distance += abs(picture[c, y, x] - picture[c, i, j]) / _COLOUR
                votes[count], weights[count] = values[y, x], trust[y, x] * np.exp(-distance)
                count += 1
        remaining = weights[:count].sum() / 2
        for n in np.argsort(votes[:count]):
            remaining -= weights[n]
            if remaining <= 0:
                out[i, j] = votes[n]
                break


def fit_surfaces(disparity: Array, views: Array, shifts: Array, noise: float) -> Array:
    """Gauss-Newton steps on Σ (viewₙ(· − d·shiftₙ) − view₀)² + Σ (difference of neighbours)², both robust.

    Only the grey `views`, (N, H, W), that see a point count for it.
    """
    wide = np.pad(views[0], 1, "edge")
    slopes = np.stack([wide[2:, 1:-1] - wide[:-2, 1:-1], wide[1:-1, 2:] - wide[1:-1, :-2]]) / (2 * noise)
    for _ in range(3):
        stiffness, pull = _linearised(disparity, views, shifts.astype(np.float32), slopes, noise)
        # However strong its texture, no pixel may outvote its neighbours: the edge of a nearer surface is one.
        limit = 1 / (1 + 2 * stiffness)
        disparity = disparity + _smooth_step(disparity, limit * stiffness, limit * pull).clip(-0.5, 0.5)
    return disparity


def _linearised(disparity: Array, views: Array, shifts: Array, slopes: Array, noise: float) -> Array:
    """The curvature and the downhill slope of each pixel's mismatch, in the mean over the views: (2, H, W)."""
    total = np.zeros((2, *disparity.shape), np.float32)

    def prepared(n: int) -> tuple[Array, Array]:
        return padded(views[n, None]), carry(disparity, shifts[n])[0][None, None]

    for first in range(1, len(views), 8):  # a few at a time, to bound the memory
        some = range(first, min(first + 8, len(views)))
        for n, (view, own) in zip(some, map_threads(prepared, some), strict=True):
            maps, steps = (disparity, views[0], slopes[0], slopes[1]), (shifts[n, 0], shifts[n, 1], np.float32(noise))
            split(
                _add_view,
                len(disparity),
                maps,
                view,
                own,
                lanczos(view.dtype),
                steps,
                total,
                work_bytes=40 * own.nbytes,
            )
    return total / (len(views) - 1)


@kernel
def _add_view(
    start: int,
    stop: int,
    maps: tuple[Array, ...],
    view: Array,
    own: Array,
    table: Array,
    steps: tuple[float, ...],
    total: Array,
) -> None:
    """Add the terms of a `view` whose `own` disparity says what it sees."""
    (disparity, first, down, across), (dv, du, noise) = maps, steps
    colour, margin = np.empty(1, view.dtype), np.float32(_HIDDEN_PX / np.hypot(dv, du))
    for i in range(start, stop):
        for j in range(disparity.shape[1]):
            d = disparity[i, j]
            y, x = np.float32(i) - d * dv, np.float32(j) - d * du
            if sees(own, 0, 0, y, x, d + margin):
                sample(view, table, y, x, colour)
                error, slope = (colour[0] - first[i, j]) / noise, down[i, j] * dv + across[i, j] * du
                weighted = slope / np.square(np.float32(1) + np.float32(0.25) * error * error)
                total[0, i, j] += weighted * slope
                total[1, i, j] += weighted * error


def _smooth_step(disparity: Array, stiffness: Array, pull: Array) -> Array:
    down, across = (_TENSION / np.square(1 + np.square(np.diff(disparity, axis=axis) / _TEAR_PX)) for axis in (0, 1))

    held, out = stiffness + 0.01, np.empty_like(disparity)

    def force(values: Array, own: Array = held) -> Array:
        split(_force, len(values), values, own, down, across, out, work_bytes=5 * out.nbytes)
        return out

    return conjugate_gradients(force, pull - force(disparity, 0 * held), iterations=30)


@kernel
def _force(start: int, stop: int, values: Array, own: Array, down: Array, across: Array, out: Array) -> None:
    """own·values, plus the pull of springs to each pixel's neighbours."""
    height, width = values.shape
    for i in range(start, stop):
        here, target, held, links = values[i], out[i], own[i], across[i]
        for j in range(width):
            target[j] = held[j] * here[j]
        for near in (i - 1, i + 1):
            if 0 <= near < height:
                there, springs = values[near], down[min(i, near)]
                for j in range(width):
                    target[j] += springs[j] * (here[j] - there[j])
        beside, shifted = here[1:], target[1:]
        for j in range(width - 1):
            target[j] += links[j] * (here[j] - beside[j])
        for j in range(width - 1):
            shifted[j] += links[j] * (beside[j] - here[j])
