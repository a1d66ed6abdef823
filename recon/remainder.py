"""What a blend of planes leaves out: the part that differs from view to view, as at occlusions and highlights."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.grid import linear_taps
from rayspace.core.threads import map_threads
from rayspace.recon.canvas import Canvas
from rayspace.recon.cg import conjugate_gradients, dot
from rayspace.recon.planes import blur, summed_channels
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey


def remainder(
    problem: Problem, survey: Survey, canvas: Canvas, colours: Array, estimate: Array, freedoms: float
) -> Array:
    """The expected error of `estimate`, under a prior that is widest where the residual exceeds the noise most.

    `colours` is the correlation of the scene's channels, and `freedoms` the share of the noise that is already fitted.
    """
    operator, root, rays = problem.operator, np.sqrt(problem.weights), np.empty_like(estimate)
    residual = root * (problem.measurements - operator.forward(estimate))
    flat = canvas.layers(0, linear_taps, grey=True)

    def local(amounts: Array) -> Array:
        return blur(flat.adjoint(summed_channels(survey.locate(amounts)))[0], 1.2)[canvas.inside]

    expected, response = local((1 - min(freedoms, 0.9)) * np.ones_like(root)), local(problem.weights * survey.white**2)
    excess = np.maximum(local(residual**2) - expected, 0.02 * expected)
    size = (excess / (response + 1e-3 * response.mean() + 1e-30))[..., None]
    colours = (colours + np.eye(len(colours), dtype=colours.dtype)) / 2  # an error mixes surfaces, and so their hues

    def covariance(coefficients: Array) -> Array:
        views = operator.adjoint(root * coefficients, rays).reshape(-1, *size.shape[:2], len(colours))
        map_threads(lambda view: np.multiply(view @ colours, size, out=view), views)
        return rays

    def predicted(coefficients: Array) -> Array:
        return root * operator.forward(covariance(coefficients))

    # Scale the prior to account for the excess, by a random estimate of its trace.
    signs = np.random.default_rng(0).choice(np.array([-1, 1], root.dtype), root.shape)
    size *= float(excess.sum(dtype=np.float64)) / (1 - min(freedoms, 0.5)) / max(dot(signs, predicted(signs)), 1e-30)
    # The row sums of the system bound its diagonal, which makes a preconditioner that never overshoots.
    bound = 1 + abs(predicted(np.ones_like(root)))
    return covariance(
        conjugate_gradients(
            lambda c: c + predicted(c), residual, iterations=20, tolerance=0.01, precondition=lambda c: c / bound
        )
    )
