"""Alternating between a prior and the measurements."""

from collections.abc import Callable

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.progress import track
from rayspace.core.vectors import add
from rayspace.recon.cg import conjugate_gradients
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey


def toward_data(problem: Problem, target: Array, stiffness: Array | float, start: Array, iterations: int) -> Array:
    """From `start`, approach the x that minimises Σ (A·x − y)²/variance + Σ stiffness·(x − target)²."""
    operator = problem.operator
    pull = operator.adjoint(problem.weights * (problem.measurements - operator.forward(start)))
    image = target - start
    add(pull, stiffness, image)
    step = conjugate_gradients(
        lambda x: add(problem.normal(x, image), stiffness, x), pull, iterations=iterations, tolerance=1e-3
    )
    return add(step, 1.0, start)


def alternate(problem: Problem, survey: Survey, denoise: Callable[[Array, float], Array], sigmas: Array) -> Array:
    """ADMM, with `denoise(x, σ)` in place of the prior's proximal map, and one round for each of `sigmas`.

    The denoiser returns a new array. Each step takes the memory of an array that is no longer needed.
    """
    z = np.full(problem.operator.input_shape, survey.mean, problem.measurements.dtype)
    removed, added = np.zeros_like(z), np.zeros_like(z)  # by the denoiser, and by the data, in the last round
    for count, sigma in track(list(enumerate(sigmas.tolist())), "Iterating"):
        change = (sigma / sigmas[max(count - 1, 0)].item()) ** 2
        target = add(z, -change, removed)
        # What the operator cannot see follows the target exactly. A few steps would never move it there.
        x = toward_data(problem, target, sigma**-2, add(added, 1.0, target), 5 if count else 20)
        added = add(target, 1.0, x, keep=-1.0)  # x − target
        z = denoise(add(x, change, removed), sigma)
        removed = add(x, -1.0, z)  # what the denoiser was given, less z
    return z


def scene_noise(problem: Problem, survey: Survey) -> float:
    """The noise of a typical measurement, in the scene's units."""
    is_lit = survey.white >= survey.white.max() / 10
    precision = np.median((problem.weights * survey.white**2)[is_lit])
    return float(precision**-0.5) if precision else survey.level
