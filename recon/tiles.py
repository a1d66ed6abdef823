"""Solve a large problem in overlapping tiles, so that the working memory follows the tile and not the scene."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.progress import track
from rayspace.core.vectors import dot
from rayspace.recon.problem import Problem, Reconstructor
from rayspace.scenes.geometry import Geometry

_RAYS, _SIDES = 1_800_000, (128, 288)  # in a tile; and the least and the greatest limit on its side
_BLIND = 4  # pixels at a tile's inner edges that count for nothing
_STRAY = 0.25  # a measurement that takes more than this share from outside a tile is not valid in it
_FOREIGN = 0.05  # and one that takes less than this from inside says nothing of it


class _Span(NamedTuple):
    pixels: slice
    weight: Array


class _Stray(NamedTuple):
    places: Array  # flat, among the measurements that a tile reaches
    response: Array  # to a scene near 1 outside the tile
    ratio: Array  # of the response to the inside, over that


def in_tiles(problem: Problem, reconstructor: Reconstructor) -> Array:
    """`reconstructor` on each tile, faded into its neighbours. An operator without `window` is solved whole."""
    operator, shape = problem.operator, problem.geometry.shape
    overlap = 2 * _BLIND + 2 * max(shape[:2])
    side = max(np.clip(math.isqrt(_RAYS // math.prod(shape[:2])), *_SIDES), 3 * overlap)
    tiles = list(itertools.product(*(_spans(length, side, overlap) for length in shape[2:4])))
    if len(tiles) == 1 or not operator.has_window:
        return np.asarray(reconstructor(problem))
    level, strays = _strays(problem, tiles)
    estimate = np.zeros(shape, problem.measurements.dtype)
    for (rows, cols), stray in track(list(zip(tiles, strays, strict=True)), "Solving tiles"):
        tile = _part(problem, rows.pixels, cols.pixels, stray, level)
        is_seen = np.any(tile.measurements * tile.valid) or tile.valid.all() or not stray.places.size
        part = np.asarray(reconstructor(tile)) if is_seen else np.full(tile.geometry.shape, level, estimate.dtype)
        part *= np.outer(rows.weight, cols.weight).reshape(part.shape[2:4] + (1,) * (part.ndim - 4)).astype(part.dtype)
        estimate[:, :, rows.pixels, cols.pixels] += part
    return estimate


def _spans(length: int, side: int, overlap: int) -> list[_Span]:
    """The fewest equal spans of at most `side`, with weights that sum to 1."""
    count = max(math.ceil((length - overlap) / (side - overlap)), 1)
    starts = np.linspace(0, length - overlap, count + 1).round().astype(int).tolist()
    rise = np.clip((np.arange(overlap) + 0.5 - _BLIND) / (overlap - 2 * _BLIND), 0, 1)
    spans = []
    for start, following in itertools.pairwise(starts):
        weight = np.ones(following + overlap - start)
        if start:
            weight[:overlap] = rise
        if following + overlap < length:
            weight[-overlap:] = 1 - rise
        spans.append(_Span(slice(start, following + overlap), weight))
    return spans


def _probe(shape: tuple[int, ...], rows: slice, cols: slice, dtype: np.dtype) -> Array:
    """A part of one fixed ray space near 1. It is uneven, so that an operator with signed weights sees it too."""
    rng = np.random.default_rng(0)
    down, across = (rng.uniform(0.7, 1.3, length)[part] for length, part in zip(shape[2:4], (rows, cols), strict=True))
    picture = np.outer(down, across).astype(dtype).repeat(math.prod(shape[4:]), 1)
    return np.tile(picture, (*shape[:2], 1, 1)).reshape(*shape[:2], len(down), len(across), *shape[4:])


def _strays(problem: Problem, tiles: list[tuple[_Span, ...]]) -> tuple[float, list[_Stray]]:
    """The size of the scene's values, and which of each tile's measurements also see rays outside it."""
    operator, data, shape = problem.operator, problem.measurements, problem.geometry.shape
    whole, strays = operator.forward(_probe(shape, slice(None), slice(None), data.dtype)), []
    for rows, cols in tiles:
        window = operator.window(rows.pixels, cols.pixels)
        inside = window.operator.forward(_probe(shape, rows.pixels, cols.pixels, data.dtype))
        outside = whole[window.reach] - inside
        index = np.flatnonzero(abs(outside) > 1e-3 * abs(inside))
        strays.append(_Stray(index, outside.flat[index], abs(inside.flat[index] / outside.flat[index])))
    return math.sqrt(dot(data, data) / (dot(whole, whole) or 1)), strays


def _part(problem: Problem, rows: slice, cols: slice, stray: _Stray, level: float) -> Problem:
    """The problem of one tile. What a measurement holds from outside is guessed at `level`, and distrusted."""
    window, tables = problem.operator.window(rows, cols), (problem.measurements, problem.variance, problem.valid)
    data, variance, valid = (np.broadcast_to(table, tables[0].shape)[window.reach].copy() for table in tables)
    data.flat[stray.places] -= level * stray.response
    variance.flat[stray.places] += np.square(level * stray.response)
    valid.flat[stray.places[stray.ratio < 1 / _STRAY]] = False
    data.flat[stray.places[stray.ratio < _FOREIGN]] = 0  # else the error of the guess would pass for a bright scene
    geometry = Geometry(window.operator.input_shape)
    return dataclasses.replace(
        problem, operator=window.operator, measurements=data, variance=variance, valid=valid, geometry=geometry
    )
