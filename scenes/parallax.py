"""The plane sweep, and a quick estimate of disparity."""

import math
from collections.abc import Callable

import numpy as np

from rayspace.core import lanes, simd
from rayspace.core.arrays import Array
from rayspace.core.grid import Taps, linear_taps
from rayspace.core.jit import helper, kernel
from rayspace.core.simd import LANES
from rayspace.core.threads import map_threads, split
from rayspace.scenes.ray_space import RaySpace

LARGEST_DISPARITY = 32
_SHRINK = 4
_RADIUS = 3
_BAND_PIXELS = 1 << 16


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

    return rough_sweep(np.array(map_threads(grey, offsets)), np.array(offsets, np.float64))


def rough_sweep(views: Array, shifts: Array) -> Array:
    """The disparity of the first of some grey views, (N, H, W), which lie `shifts`, (N, 2), steps from it."""
    (height, width), reach = views.shape[1:], abs(shifts).max()
    # Shrunken views tell which disparities are present at all.
    shrink = _SHRINK if min(height, width) >= 16 * _SHRINK else 1
    small = block_sums(views[..., None], shrink) / shrink**2
    limit = min(LARGEST_DISPARITY, max(height, width) / 4 / reach) / shrink
    planes = np.arange(-math.ceil(limit * reach), math.ceil(limit * reach) + 1) / reach
    coarse, least = best_plane(cost := _costs(small, shifts, planes), planes)
    contrast = cost.mean(0) - least
    low, high = shrink * np.quantile(coarse[contrast >= np.median(contrast)], (0.005, 0.995))
    planes = np.arange(math.floor((low - 1) * 2 * reach), math.ceil((high + 1) * 2 * reach) + 1) / (2 * reach)
    planes = planes[:: 1 + (len(planes) > 48)]

    def band(top: int) -> Array:  # its rows of the views stay in the cache while the planes pass
        above = min(top, _RADIUS)
        cost = _costs(views, shifts, planes, slice(top - above, top + step + _RADIUS))
        return best_plane(cost, planes)[0][above : above + step]

    step = max(_BAND_PIXELS // width, 16 * _RADIUS)
    return np.concatenate(map_threads(band, range(0, height, step)))


def known_disparity(scene: RaySpace) -> Array:
    """The true disparity where the ray space has it, and else the rough one.

    A black sky shows no parallax, so it counts as lying at the farthest surface, and not at infinity.
    """
    if scene.disparity is None:
        return rough_disparity(scene)
    known = scene.disparity
    if not (is_known := np.isfinite(known)).all():
        known = np.where(is_known, known, rough_disparity(scene))
    if scene.geometry.is_metric:
        sky = known < scene.geometry.disparity(math.inf) + 1e-3
        if sky.any() and not sky.all() and not np.median(scene.view()[sky]):
            return np.maximum(known, known[~sky].min())
    return known


def disparity_span(disparity: Array) -> tuple[float, float]:
    """The least and the greatest disparity of a map, leaving out the stray hundredth at each end."""
    low, high = np.quantile(disparity, (0.01, 0.99))
    return float(low), float(high)


def mismatch(
    views: Array,
    shifts: Array,
    disparity: float,
    mixing: Array,
    cap: float,
    taps: Callable[[Array], Taps] = linear_taps,
    rows: slice = slice(None),
) -> Array:
    """How much the other views differ from the first, if all that it sees lies at `disparity`: one plane of a sweep.

    out[g] = Σₙ mixing[g, n]·min(Σ_c |views[n, c](· − disparity·shifts[n]) − views[0, c]|, cap), for float32 `views`
    of the shape (N, C, H, W), which repeat their edges. The taps are linear or cubic. It gives only `rows`.
    """
    first, weight = taps(-disparity * shifts)
    top, bottom, _ = rows.indices(views.shape[2])
    out, tables = np.empty((len(mixing), bottom - top, views.shape[3]), np.float32), (weight, mixing)
    weight, mixing = (np.array(table, np.float32, order="C") for table in tables)
    _mismatch(np.ascontiguousarray(views), first, weight, mixing, np.float32(cap), top, out)
    return out


def block_sums(pictures: Array, side: int) -> Array:
    """(…, H, W, C) summed over its channels and over squares of `side` pixels. Any rest at the edges is left out."""
    *lead, height, width, channels = pictures.shape
    rows, cols, run = height // side, width // side, side * channels
    bands = pictures[..., : rows * side, : cols * side, :].reshape(*lead, rows, side, cols * run).sum(-2)
    return (bands.reshape(-1, run) @ np.ones(run, bands.dtype)).reshape(*lead, rows, cols)


def best_plane(cost: Array, planes: Array) -> tuple[Array, Array]:
    """For each pixel the disparity of least cost, (planes, H, W), refined by a parabola; and that cost."""
    out = np.empty((2, *cost.shape[1:]), np.float32)
    split(_best_plane, cost.shape[1], cost, planes.astype(np.float32), out, work_bytes=cost.nbytes)
    return out[0], out[1]


@kernel
def _best_plane(start: int, stop: int, cost: Array, planes: Array, out: Array) -> None:
    count, _, width = cost.shape
    best, least = np.empty(width, np.int32), np.empty(width, np.float32)
    for i in range(start, stop):
        best[:], least[:] = 0, np.inf
        for plane in range(count):
            row = cost[plane, i]
            for j in range(width):
                best[j] = np.int32(plane) if row[j] < least[j] else best[j]
                least[j] = min(row[j], least[j])
        for j in range(width):
            k = min(max(best[j], 1), count - 2)
            before, at, after = cost[k - 1, i, j], cost[k, i, j], cost[k + 1, i, j]
            fraction = min(max((before - after) / max(2 * (before + after - 2 * at), 1e-12), -1), 1)
            out[0, i, j], out[1, i, j] = planes[k] + fraction * (planes[1] - planes[0]), at


def _costs(views: Array, shifts: Array, planes: Array, rows: slice = slice(None)) -> Array:
    """Of each of `planes` at each pixel of these rows."""
    dv, du = shifts.T
    axes = np.array([(du < 0), (du > 0), (du == 0) & (dv < 0), (du == 0) & (dv > 0)]).reshape(2, 2, -1)
    arms = np.where(axes.any(2, keepdims=True), axes, axes[:, ::-1]).reshape(4, -1)  # a lone arm counts twice
    mixing = arms / np.maximum(arms.sum(1, keepdims=True), 1)
    cost = np.empty((len(planes), *views[0, rows].shape), np.float32)

    def score(plane: int) -> None:
        bias = 1e-5 * abs(planes[plane])  # where nothing tells, prefer the focus plane
        _better_arms(mismatch(views[:, None], shifts, planes[plane], mixing, 0.1, rows=rows), bias, cost[plane])

    map_threads(score, range(len(planes)))
    return cost


@helper
def _window_sum(image: Array, i: int, line: Array, out: Array) -> None:
    """Row `i` of the sums over square windows."""
    height, width = image.shape
    for j in range(0, width, LANES):
        total = simd.full(image, 0)
        for step in range(-_RADIUS, _RADIUS + 1):
            total = simd.fma(1.0, simd.load(image, min(max(i + step, 0), height - 1) * width + j, width - j), total)
        simd.store(line, _RADIUS + j, LANES, total, False)
    for j in range(0, width, LANES):
        total = simd.full(image, 0)
        for step in range(2 * _RADIUS + 1):
            total = simd.fma(1.0, simd.load(line, j + step, LANES), total)
        simd.store(out, j, LANES, total, False)


@kernel
def _better_arms(arms: Array, bias: float, cost: Array) -> None:
    """A point that is hidden on one side is seen on the other, so each axis counts the better of its two arms."""
    height, width = cost.shape
    line, one, other = np.zeros((3, width + 2 * _RADIUS + LANES), np.float32)
    for i in range(height):
        target = cost[i]
        target[:] = bias
        for arm in (0, 2):
            _window_sum(arms[arm], i, line, one)
            _window_sum(arms[arm + 1], i, line, other)
            for j in range(width):
                target[j] += min(one[j], other[j]) + np.float32(0.2) * max(one[j], other[j])


@helper
def _shift_down(view: Array, i: int, first: Array, weight: Array, taps: int, line: Array) -> None:
    """Row `i` of a view, interpolated down and moved across by whole pixels."""
    (height, width), length = view.shape, view.shape[1] + taps
    start, stop = min(max(-first[1], 0), length - 1), min(max(width - first[1], 1), length)
    for j in range(start, stop, LANES):
        total, col = simd.full(view, 0), min(max(first[1], 0), width - 1) + j - start
        for t in range(taps):
            at = min(max(i + first[0] + t, 0), height - 1) * width + col
            total = simd.fma(simd.item(weight, t), simd.load(view, at, stop - j), total)
        simd.store(line, j, LANES, total, False)
    for j in range(start):
        line[j] = line[start]
    for j in range(stop, length):
        line[j] = line[stop - 1]


@helper
def _errors(views: Array, n: int, i: int, first: Array, weight: Array, taps: int, lines: Array, errors: Array) -> None:
    """Σ_c |view n − view 0| along row `i`. A constant number of `taps` unrolls."""
    (_, channels, height, width), zero = views.shape, simd.full(views, 0)
    for c in range(channels):
        _shift_down(views[n, c], i, first, weight, taps, lines[c])
    for j in range(0, width, LANES):
        total = zero
        for c in range(channels):
            gap = simd.fma(-1.0, simd.load(views, (c * height + i) * width + j, width - j), zero)
            for t in range(taps):
                gap = simd.fma(simd.item(weight, taps + t), simd.load(lines, c * lines.shape[1] + j + t, LANES), gap)
            total = simd.fma(1.0, simd.maximum(gap, simd.fma(-1.0, gap, zero)), total)
        simd.store(errors, j, LANES, total, False)


@kernel
def _mismatch(views: Array, first: Array, weight: Array, mixing: Array, cap: float, top: int, out: Array) -> None:
    count, (_, height, width), channels = len(views), out.shape, views.shape[1]
    length = ((width + 3) // LANES + 2) * LANES  # the taps, and a last vector that overruns them
    lines, errors = np.zeros((channels, length), np.float32), simd.aligned(count * length, views.dtype)
    members, sizes, most = np.empty(mixing.shape, np.int64), np.zeros(len(mixing), np.int64), simd.full(views, cap)
    for group, n in np.ndindex(mixing.shape):
        if n and mixing[group, n]:
            members[group, sizes[group]] = n
            sizes[group] += 1
    for i in range(height):
        for n in range(1, count):
            if weight.shape[2] == 2:
                _errors(views, n, top + i, first[n], weight[n], 2, lines, errors[n * length :])
            else:
                _errors(views, n, top + i, first[n], weight[n], 4, lines, errors[n * length :])
        for group in range(len(mixing)):
            for j in range(0, width, LANES):
                total = simd.full(views, 0)
                for m in range(sizes[group]):
                    n = simd.item(members, group * count + m)
                    error = lanes.at_most(simd.load(errors, n * length + j, LANES), most)
                    total = simd.fma(simd.item(mixing, group * count + n), error, total)
                simd.store(out, (group * height + i) * width + j, width - j, total, False)
