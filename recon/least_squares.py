"""Regularised least squares."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.core.threads import split
from rayspace.recon.cg import conjugate_gradients
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey


def least_squares(
    problem: Problem, *, across_views: float = 0.05, across_pixels: float = 0.2, iterations: int = 100
) -> Array:
    """Minimise Σ (A·x − y)²/variance + Σ (difference of neighbours along v, u, y and x)²/σ².

    σ is `across_views` or `across_pixels` times the size of the scene's values, so the balance follows the noise.
    """
    problem.require_room(6)
    operator, survey = problem.operator, Survey(problem)
    strengths = (1 / (2 * survey.level * np.array([across_views, across_pixels])) ** 2).astype(survey.mean.dtype)

    result = np.empty(operator.input_shape, survey.mean.dtype)

    def normal(x: Array) -> Array:
        problem.normal(x, result)
        flat = (*x.shape[:3], -1)
        arguments = (x.reshape(flat), problem.geometry.channels, strengths, result.reshape(flat))
        split(_add_laplacian, x.shape[2], *arguments, work_bytes=4 * x.nbytes)
        return result

    right = operator.adjoint(problem.weights * survey.offset)
    return np.add(conjugate_gradients(normal, right, iterations=iterations, tolerance=1e-5), survey.mean, out=right)


@kernel
def _add_laplacian(start: int, stop: int, x: Array, channels: int, strengths: Array, out: Array) -> None:
    (view_rows, view_cols, height, width), (angular, strength) = x.shape, strengths
    for i in range(start, stop):
        for v in range(view_rows):
            for u in range(view_cols):
                here, target = x[v, u, i], out[v, u, i]
                up, down = x[max(v - 1, 0), u, i], x[min(v + 1, view_rows - 1), u, i]
                left, right = x[v, max(u - 1, 0), i], x[v, min(u + 1, view_cols - 1), i]
                above, below = x[v, u, max(i - 1, 0)], x[v, u, min(i + 1, height - 1)]
                for j in range(width):
                    pull = (here[j] - up[j]) + (here[j] - down[j]) + (here[j] - left[j]) + (here[j] - right[j])
                    target[j] += angular * pull + strength * ((here[j] - above[j]) + (here[j] - below[j]))
                beside, shifted = here[channels:], target[channels:]
                for j in range(width - channels):
                    target[j] += strength * (here[j] - beside[j])
                for j in range(width - channels):
                    shifted[j] += strength * (beside[j] - here[j])
