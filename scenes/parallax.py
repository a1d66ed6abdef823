"""A quick estimate of disparity."""

import math

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.core.threads import map_threads, split
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.warping import between

LARGEST_DISPARITY = 32
_SHRINK = 4
_RADIUS = 3


def rough_disparity(scene: RaySpace) -> Array:
    """The disparity of view (V // 2, U // 2), (H, W), up to ±32, by a plane sweep along its row and column of views."""
    (rows, cols), (height, width) = scene.geometry.views, scene.geometry.size
    if rows * cols == 1:
        return np.zeros((height, width), np.float32)
    reach = min(max(rows, cols) // 2, 4)
    steps = sorted({1, math.ceil(reach / 2), reach})
    offsets = [(0, 0)] + [(dv * n, du * n) for dv, du in ((0, -1), (0, 1), (-1, 0), (1, 0)) for n in steps]
    offsets = [(dv, du) for dv, du in offsets if 0 <= rows // 2 + dv < rows and 0 <= cols // 2 + du < cols]

    def grey(offset: tuple[int, int]) -> Array:  # the square root gives the shadows a say
        view = np.atleast_3d(scene.view(rows // 2 + offset[0], cols // 2 + offset[1]))
        return np.sqrt(np.maximum(view @ np.full(view.shape[2], 1 / view.shape[2], np.float32), 0), dtype=np.float32)

    views, shifts = np.array(map_threads(grey, offsets)), np.array(offsets, np.float64)
    # Shrunken views tell which disparities are present at all.
    shrink = _SHRINK if min(height, width) >= 16 * _SHRINK else 1
    small = views[:, : height // shrink * shrink, : width // shrink * shrink]
    small = small.reshape(len(views), height // shrink, shrink, -1, shrink).mean((2, 4))
    limit = min(LARGEST_DISPARITY, max(height, width) / 4 / reach) / shrink
    planes = np.arange(-math.ceil(limit * reach), math.ceil(limit * reach) + 1) / reach
    coarse, contrast = _sweep(small, shifts, planes)
    low, high = shrink * np.quantile(coarse[contrast >= np.median(contrast)], (0.005, 0.995))
    planes = np.arange(math.floor((low - 1) * 2 * reach), math.ceil((high + 1) * 2 * reach) + 1) / (2 * reach)
    return _sweep(views, shifts, planes[:: 1 + (len(planes) > 48)].copy())[0]


def known_disparity(scene: RaySpace) -> Array:
    """The true disparity if the ray space has it, and else the rough one."""
    return rough_disparity(scene) if scene.disparity is None else scene.disparity


def disparity_span(disparity: Array) -> tuple[float, float]:
    """The least and the greatest disparity of a map, leaving out the stray hundredth at each end."""
    low, high = np.quantile(disparity, (0.01, 0.99))
    return float(low), float(high)


def _sweep(views: Array, shifts: Array, planes: Array) -> tuple[Array, Array]:
    """The best of `planes` for each pixel, refined by a parabola, and by how much it beats the average plane."""
    cost = np.empty((len(planes), *views.shape[1:]), np.float32)
    split(_costs, len(planes), views, shifts, planes, cost, work_bytes=50 * cost.nbytes)
    cost += (1e-5 * abs(planes)).astype(np.float32)[:, None, None]  # where nothing tells, prefer the focus plane
    best = cost.argmin(0).clip(1, len(planes) - 2)
    before, at, after = (np.take_along_axis(cost, best[None] + step, 0)[0] for step in (-1, 0, 1))
    fraction = ((before - after) / np.maximum(2 * (before + after - 2 * at), 1e-12)).clip(-1, 1)
    return (planes[best] + fraction * (planes[1] - planes[0])).astype(np.float32), cost.mean(0) - at


@kernel
def _smooth(image: Array, scratch: Array) -> None:
    """Sum over a square window, in place."""
    height, width = image.shape
    scratch[:] = 0
    for i in range(height):
        for step in range(-_RADIUS, _RADIUS + 1):
            source, target = image[min(max(i + step, 0), height - 1)], scratch[i, _RADIUS:]
            for j in range(width):
                target[j] += source[j]
    image[:] = 0
    for i in range(height):
        for step in range(2 * _RADIUS + 1):
            source, target = scratch[i, step:], image[i]
            for j in range(width):
                target[j] += source[j]


@kernel
def _costs(start: int, stop: int, views: Array, shifts: Array, planes: Array, cost: Array) -> None:
    """A point that is hidden on one side is seen on the other, so each axis counts the better of its two arms."""
    _, height, width = views.shape
    arms, scratch = np.empty((4, height, width), np.float32), np.empty((height, width + 2 * _RADIUS), np.float32)
    for plane in range(start, stop):
        arms[:] = 0
        counts = np.zeros(4)
        for n in range(1, len(views)):
            dv, du = shifts[n]
            arm = (du > 0) if du else 2 + (dv > 0)
            counts[arm] += 1
            for i in range(height):
                upper, lower, down = between(i - planes[plane] * dv, height)
                for j in range(width):
                    left, right, across = between(j - planes[plane] * du, width)
                    first = views[n, upper, left]
                    seen = first + (down + across) * (views[n, lower if dv else upper, right if du else left] - first)
                    arms[arm, i, j] += min(abs(seen - views[0, i, j]), np.float32(0.1))
        for arm in range(4):
            _smooth(arms[arm], scratch)
        for i in range(height):
            for j in range(width):
                total = 0.0
                for arm in (0, 2):
                    one = arms[arm, i, j] / counts[arm] if counts[arm] else 0.0
                    other = arms[arm + 1, i, j] / counts[arm + 1] if counts[arm + 1] else one
                    total += min(one, other) + 0.2 * max(one, other)
                cost[plane, i, j] = total
