"""The one renderer: what bundles of neighbouring rays hit, and the radiance there."""

import math
from typing import Any

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import helper, kernel
from rayspace.scenes.facets import Tables

BUNDLE = 256
_TILE = 16

# A bundle is a table with one column for each ray, and these rows.
_ORIGIN, _DIRECTION, _DISTANCE, _ACROSS, _DOWN, _HIT, _COLOUR, _ROWS = 0, 3, 6, 7, 8, 9, 10, 13


@helper
def _sample_axis(place: float, repeats: float, count: int) -> tuple[int, int, float]:
    """The two texels around `place`, which runs from 0 to 1, and the share of the second."""
    position = place * repeats
    position = (position - np.floor(position)) * count - 0.5 if repeats != 1 else place * count - 0.5
    first = int(np.floor(position))
    before, after = (count - 1, 0) if repeats != 1 else (0, count - 1)
    return first if first >= 0 else before, first + 1 if first + 1 < count else after, position - first


@helper
def _bilinear(atlas: Array, start: int, cols: int, step: int, y: tuple[Any, ...], x: tuple[Any, ...]) -> float:
    upper, lower = start + y[0] * cols * step, start + y[1] * cols * step
    top, bottom = atlas[np.uint64(upper + x[0] * step)], atlas[np.uint64(lower + x[0] * step)]
    top += x[2] * (atlas[np.uint64(upper + x[1] * step)] - top)
    bottom += x[2] * (atlas[np.uint64(lower + x[1] * step)] - bottom)
    return top + y[2] * (bottom - top)


@helper
def _spread(rays: Array, count: int, axis: int, depth: float) -> tuple[float, float, float, float]:
    """The range of the bundle's places at `depth`, and of its slopes. Without a forward direction it is unbounded."""
    low = least = math.inf
    high = most = -math.inf
    for n in range(count):
        if rays[_DIRECTION + 2, n] <= 0:
            return -1e30, 1e30, 0.0, 0.0
        slope = rays[_DIRECTION + axis, n] / rays[_DIRECTION + 2, n]
        place = rays[_ORIGIN + axis, n] + slope * (depth - rays[_ORIGIN + 2, n])
        low, high, least, most = min(low, place), max(high, place), min(least, slope), max(most, slope)
    return low, high, least, most


@helper
def _misses(facet: Any, axis: int, spread: tuple[float, float, float, float], depth: float) -> bool:
    low, high, least, most = spread
    near, far = facet.low[2] - depth, facet.high[2] - depth
    first = min(least * near, least * far, most * near, most * far)
    last = max(least * near, least * far, most * near, most * far)
    return low + first > facet.high[axis] or high + last < facet.low[axis]


@helper
def _intersect(facet: Any, index: int, atlas: Array, rays: Array, count: int) -> None:
    (nx, ny, nz), (ax, ay, az), (bx, by, bz), (cx, cy, cz) = facet.normal, facet.across, facet.down, facet.centre
    (start, rows, cols), radius, level = facet.cutout, facet.radius, facet.level
    for n in range(count):
        ox, oy, oz = rays[_ORIGIN, n] - cx, rays[_ORIGIN + 1, n] - cy, rays[_ORIGIN + 2, n] - cz
        dx, dy, dz = rays[_DIRECTION, n], rays[_DIRECTION + 1, n], rays[_DIRECTION + 2, n]
        if radius:
            length = dx * dx + dy * dy + dz * dz
            t = -(ox * dx + oy * dy + oz * dz) / length
            inside = radius**2 - (ox + t * dx) ** 2 - (oy + t * dy) ** 2 - (oz + t * dz) ** 2
            if inside < 0:
                continue
            half = math.sqrt(inside / length)
            t += -half if t > half else half
        else:
            t = -(ox * nx + oy * ny + oz * nz) / (dx * nx + dy * ny + dz * nz)
        if not 0 < t < rays[_DISTANCE, n]:
            continue
        px, py, pz = ox + t * dx, oy + t * dy, oz + t * dz
        across, down = px * ax + py * ay + pz * az + 0.5, px * bx + py * by + pz * bz + 0.5
        if not (0 <= across <= 1 and 0 <= down <= 1):
            continue
        if (
            rows * cols > 1
            and _bilinear(atlas, start, cols, 1, _sample_axis(down, 1, rows), _sample_axis(across, 1, cols)) < level
        ):
            continue
        rays[_DISTANCE, n], rays[_ACROSS, n], rays[_DOWN, n], rays[_HIT, n] = t, across, down, index


@kernel
def _cast(tables: Tables, rays: Array, count: int) -> None:
    """Fill in each ray's distance and colour. A ray that hits nothing is infinitely long, and black."""
    facets, atlas = tables
    depth = facets[len(facets) // 2].centre[2]
    spread_x, spread_y = _spread(rays, count, 0, depth), _spread(rays, count, 1, depth)
    for n in range(count):
        rays[_DISTANCE, n] = math.inf
    for index in range(len(facets)):
        if not (_misses(facets[index], 0, spread_x, depth) or _misses(facets[index], 1, spread_y, depth)):
            _intersect(facets[index], index, atlas, rays, count)
    for n in range(count):
        if rays[_DISTANCE, n] == math.inf:
            rays[_COLOUR, n] = rays[_COLOUR + 1, n] = rays[_COLOUR + 2, n] = 0
            continue
        facet = facets[int(rays[_HIT, n])]
        start, rows, cols = facet.texture[0], facet.texture[1], facet.texture[2]
        y = _sample_axis(rays[_DOWN, n], facet.repeats[1], rows)
        x = _sample_axis(rays[_ACROSS, n], facet.repeats[0], cols)
        for c in range(3):
            rays[_COLOUR + c, n] = facet.colour[c] * _bilinear(atlas, start + c, cols, 3, y, x)


@kernel
def cast_rays(
    start: int, stop: int, tables: Tables, origins: Array, directions: Array, colour: Array, distance: Array
) -> None:
    """Bundles `start` to `stop` of any rays, (N, 3)."""
    rays = np.empty((_ROWS, BUNDLE))
    for first in range(start * BUNDLE, stop * BUNDLE, BUNDLE):
        count = min(BUNDLE, len(origins) - first)
        for n in range(count):
            for axis in range(3):
                rays[_ORIGIN + axis, n], rays[_DIRECTION + axis, n] = (
                    origins[first + n, axis],
                    directions[first + n, axis],
                )
        _cast(tables, rays, count)
        for n in range(count):
            distance[first + n] = rays[_DISTANCE, n]
            for c in range(3):
                colour[first + n, c] = rays[_COLOUR + c, n]


@kernel
def cast_views(start: int, stop: int, tables: Tables, views: Array, pitch: float, jitter: Array, out: Array) -> None:
    """Views `start` to `stop` of `out`, (N, H, W, 3), each pixel the mean of the rays at the offsets `jitter`.

    A row of `views` is (y, x) of the pinhole and of the slope of pixel (0, 0). `pitch` is the slope of one pixel.
    """
    rays = np.zeros((_ROWS, BUNDLE))
    _, height, width, _ = out.shape
    for view in range(start, stop):
        rays[_ORIGIN], rays[_ORIGIN + 1], rays[_DIRECTION + 2] = views[view, 1], views[view, 0], 1
        out[view] = 0
        for top in range(0, height, _TILE):
            for left in range(0, width, _TILE):
                rows, cols = min(_TILE, height - top), min(_TILE, width - left)
                for dy, dx in jitter:
                    for i in range(rows):
                        for j in range(cols):
                            rays[_DIRECTION, i * cols + j] = views[view, 3] + (left + j + dx) * pitch
                            rays[_DIRECTION + 1, i * cols + j] = views[view, 2] + (top + i + dy) * pitch
                    _cast(tables, rays, rows * cols)
                    for i in range(rows):
                        for j in range(cols):
                            for c in range(3):
                                out[view, top + i, left + j, c] += rays[_COLOUR + c, i * cols + j] / len(jitter)
