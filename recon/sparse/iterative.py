"""Two iterative solvers of the lasso, which take many signals at once through matrix products."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_matrix, hstack

from rayspace.core.arrays import Array
from rayspace.core.threads import map_threads, serial_blas
from rayspace.recon.cg import conjugate_gradients
from rayspace.recon.gradient import accelerate, largest_eigenvalue, shrink
from rayspace.recon.sparse.batches import CHUNK, checked, per_signal


def fista(dictionary: ArrayLike, signals: ArrayLike, penalty: ArrayLike, *, iterations: int = 600) -> csc_matrix:
    """The problem of `lasso`, by fast iterative shrinkage. The penalty starts high and falls to its value."""

    def solve(atoms: Array, lengths: Array, columns: Array, penalties: Array) -> Array:
        rate = 1 / (largest_eigenvalue(lambda y: atoms @ (atoms.T @ y), atoms[:, 0]) or 1)
        codes, back = np.zeros((atoms.shape[1], columns.shape[1]), atoms.dtype), rate * atoms.T
        highest = (abs(atoms.T @ columns) * lengths).max(0)
        for share, steps in ((0.1, 0.1), (0.02, 0.15), (0.004, 0.25), (0, 0.5)):
            threshold = rate * np.maximum(penalties, share * highest) / lengths

            def step(x: Array, threshold: Array = threshold) -> Array:
                return shrink(x + back @ (columns - atoms @ x), threshold)

            codes = accelerate(step, codes, iterations=round(steps * iterations), tolerance=1e-5)
        return codes

    return _in_chunks(solve, dictionary, signals, penalty)


def irls(dictionary: ArrayLike, signals: ArrayLike, penalty: ArrayLike, *, iterations: int = 30) -> csc_matrix:
    """The problem of `lasso`, by iteratively reweighted least squares: Σ|code| is taken as Σ code²/|last code|."""

    def solve(atoms: Array, lengths: Array, columns: Array, penalties: Array) -> Array:
        codes, dual = atoms.T @ columns, np.zeros_like(columns)
        largest = abs(codes).max(0)
        ridge = np.maximum(penalties, 1e-5 * largest * lengths.min()) + np.finfo(atoms.dtype).tiny
        for floor in np.geomspace(0.1, 1e-4, iterations).tolist():
            sizes = (abs(codes) + floor * largest) * lengths

            def apply(c: Array, sizes: Array = sizes) -> Array:
                return atoms @ (sizes * (atoms.T @ c)) + ridge * c

            dual += conjugate_gradients(apply, columns - apply(dual), iterations=10, by_column=True)
            codes = sizes * (atoms.T @ dual)
        return np.where(abs(codes) > 3e-4 * largest, codes, 0)

    return _in_chunks(solve, dictionary, signals, penalty)


def _in_chunks(
    solve: Callable[..., Array], dictionary: ArrayLike, signals: ArrayLike, penalty: ArrayLike
) -> csc_matrix:
    """Atoms of unequal length would slow both solvers, so they see unit ones and weigh the penalty instead."""
    matrix, columns = checked(dictionary, signals)
    penalties = per_signal(penalty, columns, "penalty").astype(matrix.dtype)
    lengths = np.linalg.norm(matrix, axis=0)[:, None]
    lengths[lengths == 0] = lengths.max() or 1
    atoms = matrix / lengths.T

    def chunk(start: int) -> csc_matrix:
        part = slice(start, start + CHUNK // 4)
        return csc_matrix(solve(atoms, lengths, np.ascontiguousarray(columns[:, part]), penalties[part]) / lengths)

    with serial_blas():
        return csc_matrix(hstack(map_threads(chunk, range(0, max(columns.shape[1], 1), CHUNK // 4)), "csc"))
