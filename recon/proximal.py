"""The data step of the methods that alternate between a prior and the measurements."""

from rayspace.core.arrays import Array
from rayspace.recon.cg import conjugate_gradients
from rayspace.recon.problem import Problem


def toward_data(problem: Problem, target: Array, stiffness: Array | float, start: Array, iterations: int) -> Array:
    """From `start`, approach the x that minimises Σ (A·x − y)²/variance + Σ stiffness·(x − target)²."""
    operator, weights = problem.operator, problem.weights
    pull = operator.adjoint(weights * (problem.measurements - operator.forward(start))) + stiffness * (target - start)
    return start + conjugate_gradients(
        lambda x: operator.adjoint(weights * operator.forward(x)) + stiffness * x,
        pull,
        iterations=iterations,
        tolerance=1e-3,
    )
