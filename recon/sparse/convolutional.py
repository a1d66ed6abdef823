"""Reconstruction by convolutional sparse coding, through any operator."""

import dataclasses
import math

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.patches import Tiling
from rayspace.core.simd import SHORT
from rayspace.core.vectors import dot
from rayspace.recon.least_squares import least_squares
from rayspace.recon.problem import Problem
from rayspace.recon.proximal import toward_data
from rayspace.recon.sparse.convolution import Coder, Filters
from rayspace.recon.sparse.defaults import default_filters
from rayspace.recon.sparse.filter_learning import smooth_part

_CANVAS = 96


@dataclasses.dataclass(frozen=True)
class Convolutional:
    """A reconstructor that explains the detail of all views by one sparse code for each channel.

    It works on overlapping tiles, each on its own canvas with the border masked out, and ties them to one ray space.

    Attributes:
        filters: By default, ones that were learned from procedural scenes for this grid of views.
        iterations: Of the ADMM.
    """

    filters: Filters | None = None
    iterations: int = 40

    def __call__(self, problem: Problem) -> Array:
        shape, operator = problem.geometry.shape, problem.operator
        filters = self.filters or default_filters(shape[:2])
        if filters.values.shape[:2] != shape[:2]:
            raise RayspaceError(f"the filters are for a grid of {filters.values.shape[:2]} views, not {shape[:2]}")
        first = least_squares(problem, iterations=30)
        smooth = smooth_part(first)
        rest = dataclasses.replace(problem, measurements=problem.measurements - operator.forward(smooth))
        detail, views = first - smooth, shape[0] * shape[1]
        contrast = float(detail.std())
        # The precision with which the measurements fix a pattern that all views share, for each ray.
        probe = np.broadcast_to(np.random.default_rng(0).choice(np.array([-1, 1], first.dtype), shape[2:]), shape)
        precision = dot(seen := operator.forward(probe), problem.weights * seen) / first.size
        if not contrast or not precision:
            return first
        penalty = math.sqrt(views) * max(1 / math.sqrt(precision), 0.2 * contrast)

        border = filters.values.shape[3:]
        sides = [min(length, max(_CANVAS, 4 * edge) - edge) for length, edge in zip(shape[2:4], border, strict=True)]
        canvas = [-(-(side + edge) // SHORT) * SHORT for side, edge in zip(sides, border, strict=True)]
        tiling = Tiling.covering(
            shape,
            (*shape[:2], *sides),
            (1, 1, *(max(side - edge // 2, 1) for side, edge in zip(sides, border, strict=True))),
        )
        overlap, inside = tiling.overlap(first.dtype), np.s_[..., : sides[0], : sides[1]]

        def onto(canvases: Array, rays: Array) -> Array:
            canvases[inside] = tiling.extract(rays).reshape(-1, views, *sides)
            return canvases

        def data_step(predicted: Array) -> Array:
            nonlocal detail
            target = np.zeros_like(detail)
            tiling.add(predicted[inside], target)
            target /= overlap
            detail = toward_data(rest, target, precision, target, 4)
            return onto(predicted.copy(), detail)

        coder = Coder(
            onto(np.zeros((len(tiling.origins), views, *canvas), np.float32), detail), filters.values.shape[2], penalty
        )
        coder.run(filters.by_view, self.iterations, data_step)
        return smooth + detail
