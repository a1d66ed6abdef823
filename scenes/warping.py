"""Views from between the cameras, by moving the stored ones along their disparity."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core import lanes, simd
from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.threads import split
from rayspace.scenes.ray_space import RaySpace

_HIDDEN_PX = 1.0  # a surface hides a point if it moves this much farther over the distance between two views
_LOBES, _PHASES = 4, 256  # of the Lanczos kernel, and how many places between two pixels it is tabulated for


class ViewWarper:
    """Moves all the views of a ray space at once, given the `disparity` of view (V // 2, U // 2)."""

    def __init__(self, scene: RaySpace, disparity: Array) -> None:
        if disparity.shape != scene.geometry.size:
            raise RayspaceError(f"disparity must have the shape {scene.geometry.size}, not {disparity.shape}")
        self._shape, self._data = scene.shape, frozen(np.ascontiguousarray(scene.data))
        self._disparity, self._maps = np.array(disparity, np.float32, order="C"), np.empty(scene.shape[:4], np.float32)
        split(
            _carry_to_views,
            scene.shape[0] * scene.shape[1],
            self._disparity,
            self._maps,
            work_bytes=20 * self._maps.nbytes,
        )

    def views(self, offset: tuple[float, float], still: float = 0.0, spare: Array | None = None) -> Array:
        """Every view as seen from `offset`, (row, column) in view steps, beside it.

        Each point comes from the nearest view that sees it. What lies at the disparity `still` does not move.
        `spare` is an earlier result, to write over.
        """
        if spare is None or not spare.flags.carray or (spare.shape, spare.dtype) != (self._shape, self._data.dtype):
            spare = np.empty(self._shape, self._data.dtype)
        out = spare.reshape(*self._shape[:4], -1)
        arguments = (self._data, self._disparity, self._maps, (float(offset[0]), float(offset[1]), float(still)), out)
        split(_warp, self._shape[0] * self._shape[1], *arguments, work_bytes=10 * out.nbytes)
        return out.reshape(self._shape)


def carry(disparity: Array, shift: ArrayLike, scale: Array | None = None, spread: float = 0.0) -> tuple[Array, Array]:
    """The disparity map as the view `shift` steps away has it, and which of its pixels the first view also sees.

    With `scale`, (H, W), each point then moves away from the middle by that factor, as when the eye steps forward.
    Each pixel is `spread` wider than it should be, so that the soft rim of a near surface moves with it.
    """
    (dv, du), moved = np.asarray(shift, np.float64), np.full(disparity.shape, -np.inf, np.float32)
    factors = np.require(np.empty((0, 0)) if scale is None else scale, np.float32, ["C", "W"])
    _project(np.require(disparity, np.float32, ["C", "W"]), dv, du, factors, float(spread), moved)
    seen = moved > -np.inf
    _fill(moved, abs(du) >= abs(dv))
    return moved, seen


def fetch(planes: Array, y: Array, x: Array) -> Array:
    """Pictures, (C, H, W), at the places (y, x), which are held inside them: (C, *y.shape), by Lanczos's kernel."""
    places = [np.require(part, np.float32, ["C", "W"]).reshape(-1) for part in (y, x)]
    out = np.empty((y.size, len(planes)), planes.dtype)
    split(_fetch, y.size, padded(planes), lanczos(planes.dtype), *places, out, work_bytes=40 * out.nbytes)
    return out.T.reshape(len(planes), *y.shape)


def padded(planes: Array) -> Array:
    """Pictures, (C, H, W), with the margin that `sample` reads."""
    return np.ascontiguousarray(np.pad(planes, ((0, 0), (_LOBES, _LOBES), (_LOBES, _LOBES)), "edge"))


@functools.cache
def lanczos(dtype: np.dtype) -> Array:
    """The table of weights that `sample` reads."""
    distance = np.linspace(0, 1, _PHASES + 1)[:, None] - np.arange(1 - _LOBES, 1 + _LOBES)
    weights = np.sinc(distance) * np.sinc(distance / _LOBES)
    return (weights / weights.sum(1, keepdims=True)).astype(dtype)


@helper
def sample(planes: Array, table: Array, y: float, x: float, colour: Array) -> None:
    """`fetch` for one place, in kernels."""
    (channels, height, width), taps = planes.shape, 2 * _LOBES
    (upper, _, below), (left, _, beside) = between(y, height - taps), between(x, width - taps)
    down, across = int(below * _PHASES + 0.5) * taps, lanes.load(table, int(beside * _PHASES + 0.5) * taps, taps)
    for c in range(channels):
        first, sums = (c * height + int(upper) + 1) * width + int(left) + 1, lanes.full(planes, 0)
        for t in range(taps):
            sums = simd.fma(simd.item(table, down + t), lanes.load(planes, first + t * width, taps), sums)
        colour[c] = simd.total(across * sums)


@kernel
def _fetch(start: int, stop: int, planes: Array, table: Array, y: Array, x: Array, out: Array) -> None:
    for n in range(start, stop):
        sample(planes, table, y[n], x[n], out[n])


@helper
def between(position: float, count: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """The two samples around `position`, held inside the picture, and the share of the second."""
    position = min(max(position, 0), count - 1)
    first = int(np.int32(position))
    return np.uint64(first), np.uint64(min(first + 1, count - 1)), np.float32(position - first)


@kernel
def _project(disparity: Array, dv: float, du: float, scale: Array, spread: float, moved: Array) -> None:
    """Keep in `moved` the nearest surface that lands on each pixel. `scale` may be empty, and then is 1."""
    height, width = disparity.shape
    for i in range(height):
        for j in range(width):
            d = disparity[i, j]
            y, x = np.float32(i + 0.5 - d * dv), np.float32(j + 0.5 - d * du)
            if not scale.size and not spread:
                if 0 <= y < height and 0 <= x < width:
                    place = (np.uint32(y), np.uint32(x))
                    moved[place] = max(moved[place], d)
                continue
            factor = scale[i, j] if scale.size else np.float32(1)
            half = factor * (1 + spread) / 2
            top, left = (y - height / 2) * factor + (height + 1) / 2, (x - width / 2) * factor + (width + 1) / 2
            for row in range(int(max(top - half, 0)), int(min(top + half, height))):
                for col in range(int(max(left - half, 0)), int(min(left + half, width))):
                    moved[row, col] = max(moved[row, col], d)


@kernel
def _carry(disparity: Array, dv: float, du: float, moved: Array) -> None:
    """`carry`, for kernels."""
    moved[:] = -np.inf
    _project(disparity, dv, du, disparity[:0], 0.0, moved)
    _fill(moved, abs(du) >= abs(dv))


@kernel
def _fill(moved: Array, along_rows: bool) -> None:
    """What a move uncovers takes the farther of its neighbours along the move, or failing those, across it."""
    if _fill_lines(moved, along_rows, -np.inf):
        _fill_lines(moved, not along_rows, 0.0)


@kernel
def _fill_lines(moved: Array, along_rows: bool, otherwise: float) -> bool:
    """Says whether a line was empty."""
    (height, width), any_empty = moved.shape, False
    count, length, apart, step = (height, width, width, 1) if along_rows else (width, height, 1, width)
    flat = moved.reshape(-1)
    for first in range(0, count * apart, apart):
        j = 0
        while j < length:
            end = j
            while end < length and flat[first + end * step] == -np.inf:
                end += 1
            if end > j:
                before = flat[first + (j - 1) * step] if j else np.inf
                farther = min(before, flat[first + end * step] if end < length else np.inf)
                any_empty |= farther == np.inf
                for hole in range(j, end):
                    flat[first + hole * step] = farther if farther < np.inf else otherwise
            j = end + 1
    return any_empty


@kernel
def _carry_to_views(start: int, stop: int, disparity: Array, maps: Array) -> None:
    rows, cols = maps.shape[:2]
    for view in range(start, stop):
        v, u = divmod(view, cols)
        _carry(disparity, float(v - rows // 2), float(u - cols // 2), maps[v, u])


@helper
def sees(maps: Array, v: int, u: int, y: float, x: float, nearest: float) -> bool:
    """Whether (y, x) lies inside view (v, u), and that view's disparity there is no more than `nearest`."""
    rows, cols, height, width = maps.shape
    if not (0 <= v < rows and 0 <= u < cols and -0.5 < y < height - 0.5 and -0.5 < x < width - 0.5):
        return False
    return bool(maps[np.uint32(v), np.uint32(u), np.uint32(y + 0.5), np.uint32(x + 0.5)] <= nearest)


@kernel
def _warp(
    start: int, stop: int, data: Array, disparity: Array, maps: Array, offset: tuple[float, ...], out: Array
) -> None:
    (rows, cols, height, width, channels), (dv, du, still) = out.shape, offset
    moved, line = np.empty_like(disparity), np.empty(width * channels + 4, out.dtype)
    y, x, sources, pixels = np.empty(width), np.empty(width), np.empty(width, np.int64), np.empty(width, np.int32)
    down, across = 1 if dv > 0 else -1, 1 if du > 0 else -1
    neighbours = np.array([(0, across), (down, 0), (down, across), (0, -across), (-down, 0)])
    for view in range(start, stop):
        v, u = divmod(view, cols)
        _carry(disparity, v - rows // 2 + dv, u - cols // 2 + du, moved)
        for i in range(height):
            own, seen = moved[i], maps[v, u]
            for j in range(width):  # `sees`, for the view itself, in a loop that vectorises
                y[j], x[j], sources[j] = i + (own[j] - still) * dv, j + (own[j] - still) * du, view
                inside = (y[j] > -0.5) & (y[j] < height - 0.5) & (x[j] > -0.5) & (x[j] < width - 0.5)
                pixels[j] = np.int32(y[j] + 0.5) * width + np.int32(x[j] + 0.5) if inside else -1
            for j in range(width):
                d = own[j]
                if pixels[j] >= 0 and simd.item(seen, pixels[j]) <= d + _HIDDEN_PX:
                    continue
                for n in range(len(neighbours)):
                    dn, dm = neighbours[n, 0], neighbours[n, 1]
                    if sees(maps, v + dn, u + dm, y[j] - d * dn, x[j] - d * dm, d + _HIDDEN_PX):
                        y[j], x[j], sources[j] = y[j] - d * dn, x[j] - d * dm, view + dn * cols + dm
                        break
            _bilinear(data, (height, width, channels), y, x, sources, line)
            simd.fill(out[v, u, i], line)


@helper
def _bilinear(data: Array, shape: tuple[int, ...], y: Array, x: Array, sources: Array, line: Array) -> None:
    """A row from places in the views `sources`, four channels at a time. It writes over those three arrays."""
    height, width, channels = shape
    right, lower = channels * (width > 1), width * channels * (height > 1)
    for j in range(width):
        row, col = min(max(y[j], 0), height - 1), min(max(x[j], 0), width - 1)
        top, left = np.int32(min(row, max(height - 2, 0))), np.int32(min(col, max(width - 2, 0)))
        y[j], x[j], sources[j] = row - top, col - left, ((sources[j] * height + top) * width + left) * channels
    for c in range((channels - 1) // 4 * 4, -1, -4):  # what a vector holds beyond its pixel is written over later
        for j in range(width):
            at = sources[j] + c
            count = 4 if at + right + lower + 4 <= len(data) else channels - c
            above, below = lanes.load_colour(data, at, count), lanes.load_colour(data, at + lower, count)
            above = simd.fma(x[j], lanes.load_colour(data, at + right, count) - above, above)
            below = simd.fma(x[j], lanes.load_colour(data, at + lower + right, count) - below, below)
            simd.store(line, j * channels + c, 4, simd.fma(y[j], below - above, above), False)
