"""Views from between the cameras, by moving the stored ones along their disparity."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.threads import split
from rayspace.scenes.ray_space import RaySpace

_HIDDEN_PX = 1.0  # a surface hides a point if it moves this much farther over the distance between two views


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

    def views(self, offset: tuple[float, float], still: float = 0.0) -> Array:
        """Every view as seen from `offset`, (row, column) in view steps, beside it.

        Each point comes from the nearest view that sees it. What lies at the disparity `still` does not move.
        """
        out = np.empty(self._shape, self._data.dtype).reshape(*self._shape[:4], -1)
        arguments = (self._data, self._disparity, self._maps, (float(offset[0]), float(offset[1]), float(still)), out)
        split(_warp, self._shape[0] * self._shape[1], *arguments, work_bytes=10 * out.nbytes)
        return out.reshape(self._shape)


@helper
def between(position: float, count: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """The two samples around `position`, held inside the picture, and the share of the second."""
    position = min(max(position, 0), count - 1)
    first = int(np.int32(position))
    return np.uint64(first), np.uint64(min(first + 1, count - 1)), np.float32(position - first)


@kernel
def _carry(disparity: Array, dv: float, du: float, moved: Array) -> None:
    """The disparity map of the view (dv, du) steps away. What it uncovers takes the farther of its neighbours."""
    height, width = disparity.shape
    moved[:] = -np.inf
    for i in range(height):
        for j in range(width):
            d = disparity[i, j]
            y, x = np.float32(i + 0.5 - d * dv), np.float32(j + 0.5 - d * du)
            if 0 <= y < height and 0 <= x < width:
                place = (np.uint32(y), np.uint32(x))
                moved[place] = max(moved[place], d)
    count, length, apart, step = (height, width, width, 1) if abs(du) >= abs(dv) else (width, height, 1, width)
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
                for hole in range(j, end):
                    flat[first + hole * step] = farther if farther < np.inf else 0
            j = end + 1


@kernel
def _carry_to_views(start: int, stop: int, disparity: Array, maps: Array) -> None:
    rows, cols = maps.shape[:2]
    for view in range(start, stop):
        v, u = divmod(view, cols)
        _carry(disparity, float(v - rows // 2), float(u - cols // 2), maps[v, u])


@helper
def _sees(maps: Array, v: int, u: int, y: float, x: float, disparity: float) -> bool:
    rows, cols, height, width = maps.shape
    if not (0 <= v < rows and 0 <= u < cols and -0.5 < y < height - 0.5 and -0.5 < x < width - 0.5):
        return False
    return bool(maps[np.uint32(v), np.uint32(u), np.uint32(y + 0.5), np.uint32(x + 0.5)] <= disparity + _HIDDEN_PX)


@kernel
def _warp(
    start: int, stop: int, data: Array, disparity: Array, maps: Array, offset: tuple[float, ...], out: Array
) -> None:
    (rows, cols, height, width, channels), (dv, du, still) = out.shape, offset
    moved = np.empty_like(disparity)
    views = data.reshape(out.shape)
    down = 1 if dv > 0 else -1
    across = 1 if du > 0 else -1
    neighbours = np.array([(0, across), (down, 0), (down, across), (0, -across), (-down, 0)])
    for view in range(start, stop):
        v, u = divmod(view, cols)
        _carry(disparity, v - rows // 2 + dv, u - cols // 2 + du, moved)
        target = out[v, u]
        for i in range(height):
            for j in range(width):
                d = moved[i, j]
                row, col, y, x = v, u, i + (d - still) * dv, j + (d - still) * du
                for n in range(0 if _sees(maps, v, u, y, x, d) else len(neighbours)):
                    dn, dm = neighbours[n, 0], neighbours[n, 1]
                    if _sees(maps, v + dn, u + dm, y - d * dn, x - d * dm, d):
                        row, col, y, x = v + dn, u + dm, y - d * dn, x - d * dm
                        break
                (upper, lower, below), (left, right, beside) = between(y, height), between(x, width)
                m, k = np.uint64(row), np.uint64(col)
                for c in range(channels):
                    top, bottom = views[m, k, upper, left, c], views[m, k, lower, left, c]
                    top += beside * (views[m, k, upper, right, c] - top)
                    bottom += beside * (views[m, k, lower, right, c] - bottom)
                    target[i, j, c] = top + below * (bottom - top)
