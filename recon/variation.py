"""Total variation over space and views."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.core.threads import split
from rayspace.recon.problem import Problem
from rayspace.recon.proximal import alternate, scene_noise
from rayspace.recon.survey import Survey
from rayspace.scenes.geometry import Geometry

_ROUNDS, _DUAL_STEPS = 24, 4


def total_variation(problem: Problem) -> Array:
    """Minimise ½·Σ (A·x − y)²/variance + λ·Σ (|differences along v and u| + |differences along y and x|).

    Each norm takes in all channels, so that their edges stay together. The data term already follows the noise; λ
    falls a little as that grows, by a law that was fitted on procedural scenes through four kinds of operator.
    """
    problem.require_room(13)
    survey = Survey(problem)
    weight = 1.25 / survey.level * (survey.level / scene_noise(problem, survey)) ** 0.3
    denoiser = _Denoiser(problem.geometry, problem.measurements.dtype, weight)
    return alternate(problem, survey, denoiser, np.full(_ROUNDS, 0.15 * survey.level))


class _Denoiser:
    """Approaches the z that minimises |z − x|²/(2σ²) + weight·TV(z), by projected gradients on the dual problem.

    The dual variables, one for each difference, carry over from call to call, so a few steps in each are enough.
    """

    def __init__(self, geometry: Geometry, dtype: np.dtype, weight: float) -> None:
        self._duals = np.zeros((*geometry.shape[:3], 4, geometry.size[1] * geometry.channels), dtype)
        self._channels, self._weight = geometry.channels, weight

    def __call__(self, x: Array, sigma: float) -> Array:
        rows = np.ascontiguousarray(x).reshape(*x.shape[:3], -1)
        z, duals, channels = np.empty_like(rows), self._duals, self._channels
        radius = rows.dtype.type(self._weight * sigma**2)
        split(_primal, x.shape[2], rows, duals, channels, z, work_bytes=duals.nbytes)
        for _ in range(_DUAL_STEPS):
            split(_ascend, x.shape[2], z, channels, radius, duals, work_bytes=3 * duals.nbytes)
            split(_primal, x.shape[2], rows, duals, channels, z, work_bytes=duals.nbytes)
        return z.reshape(x.shape)


@kernel
def _primal(start: int, stop: int, x: Array, duals: Array, channels: int, z: Array) -> None:
    """z = x − Dᵀ·duals. The dual of a difference past the end of an axis stays 0, so index −1 reads zeros."""
    for v, u in np.ndindex(x.shape[:2]):
        for i in range(start, stop):
            source, target, own = x[v, u, i], z[v, u, i], duals[v, u, i]
            up, left, above = duals[v - 1, u, i, 0], duals[v, u - 1, i, 1], duals[v, u, i - 1, 2]
            for j in range(len(target)):
                target[j] = source[j] + (own[0, j] - up[j]) + (own[1, j] - left[j]) + (own[2, j] - above[j]) + own[3, j]
            beside = target[channels:]
            for j in range(len(beside)):
                beside[j] -= own[3, j]


@kernel
def _ascend(start: int, stop: int, z: Array, channels: int, radius: float, duals: Array) -> None:
    """duals += step·D·z. Then the pair along the views, and that along the pixels, each return to their ball."""
    (view_rows, view_cols, height, length), step = z.shape, z.dtype.type(1 / 8.5)  # 2/|D|² is 1/8
    sizes = np.empty(length, z.dtype)
    for v, u in np.ndindex(view_rows, view_cols):
        for i in range(start, stop):
            here, own = z[v, u, i], duals[v, u, i]
            down, right = z[min(v + 1, view_rows - 1), u, i], z[v, min(u + 1, view_cols - 1), i]
            for axis, there in enumerate((down, right, z[v, u, min(i + 1, height - 1)], here[channels:])):
                dual = own[axis]
                for j in range(len(there)):
                    dual[j] += step * (there[j] - here[j])
            for pair in range(2):
                first, second = own[2 * pair], own[2 * pair + 1]
                for j in range(length):
                    sizes[j] = first[j] * first[j] + second[j] * second[j]
                for j in range(np.uint64(0), np.uint64(length), np.uint64(channels)):
                    size = sizes[j]
                    for c in range(np.uint64(1), np.uint64(channels)):
                        size += sizes[j + c]
                    for c in range(np.uint64(channels)):
                        sizes[j + c] = size
                for j in range(length):
                    shrink = radius / max(np.sqrt(sizes[j]), radius)
                    first[j] *= shrink
                    second[j] *= shrink
