"""Learning a dictionary from patches."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_matrix

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape, as_float, require_finite
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.jit import kernel
from rayspace.core.patches import Tiling
from rayspace.core.progress import track
from rayspace.core.threads import serial_blas
from rayspace.recon.sparse.greedy import omp
from rayspace.scenes.ray_space import as_ray_spaces

_USERS = 100  # signals that take each atom in a batch, on average


def sample_patches(scenes: Iterable[ArrayLike], patch: Shape, count: int, seed: int = 0) -> Array:
    """`count` random patches without their means, (n, count), drawn evenly from scenes that are held one at a time."""
    rng = np.random.default_rng(seed)
    rows, seen = np.empty((count, math.prod(patch)), np.float32), 0
    for seen, scene in enumerate(as_ray_spaces(scenes), 1):
        data = require_finite(scene.data, "a scene").astype(np.float32, copy=False)
        if (np.array(data.shape[:4]) < patch).any():
            raise RayspaceError(f"a scene of the shape {data.shape} holds no patch of {patch}")
        replaced = rng.random(count) < 1 / seen
        tiling = Tiling.covering(data.shape, patch, data.shape[:4])
        tiling.origins = rng.integers(np.subtract((*data.shape, 1)[:5], (*patch, 1)) + 1, size=(replaced.sum(), 5))
        rows[replaced] = tiling.extract(data)
    if not seen:
        raise RayspaceError("there is no scene to learn from")
    return (rows - rows.mean(1, keepdims=True)).T


def learn_atoms(
    signals: ArrayLike, count: int, *, sparsity: int = 6, passes: int = 20, method: str = "ksvd", seed: int = 0
) -> Array:
    """`count` unit atoms, (n, count), of which `sparsity` at a time fit `signals`, (n, samples).

    Each pass codes all signals by OMP and then moves the atoms: all at once by least squares with "mod" (Engan et al.
    1999), or one at a time with their coefficients with "ksvd" (Aharon et al. 2006, with one power step for the SVD).
    """
    if method not in ("mod", "ksvd"):
        raise unknown("learning method", method, ("mod", "ksvd"))
    rows = np.ascontiguousarray(require_finite(as_float(signals, "signals"), "signals").T)
    lengths, rng = np.linalg.norm(rows, axis=-1), np.random.default_rng(seed)
    if rows.ndim != 2 or not 1 <= count <= np.count_nonzero(lengths):
        raise RayspaceError(f"learning {count} atoms needs as many patches that are not flat, as (n, samples)")
    atoms = rows[rng.choice(len(rows), count, replace=False, p=lengths / lengths.sum(dtype=np.float64))]
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    with serial_blas():
        for remaining in track(range(passes - 1, -1, -1), "Learning atoms"):
            # Several small steps get farther than one large one, and the last pass settles on all the signals.
            batches = max(len(rows) * sparsity // (_USERS * count), 1) if remaining else 1
            for batch in np.array_split(rng.permutation(len(rows)), batches):
                part = rows[batch]
                codes = omp(atoms.T, part.T, sparsity, recursive=True)
                atoms = _mod(part, codes) if method == "mod" else _ksvd(part, codes, atoms)
                # An atom that no signal took starts again from a random signal.
                idle = np.flatnonzero(np.linalg.norm(atoms, axis=1) * codes.getnnz(axis=1) < 1e-6)
                atoms[idle] = rows[rng.choice(np.flatnonzero(lengths), len(idle))]
                atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    return atoms.T


def _mod(rows: Array, codes: csc_matrix) -> Array:
    gram = (codes @ codes.T).toarray().astype(np.float64)
    return np.linalg.solve(gram + 1e-9 * gram.max() * np.eye(len(gram)), codes @ rows).astype(rows.dtype)


def _ksvd(rows: Array, codes: csc_matrix, atoms: Array) -> Array:
    by_atom = codes.tocsr()
    _sweep(atoms, rows, by_atom.indptr, by_atom.indices, by_atom.data)
    return atoms


@kernel
def _sweep(atoms: Array, residuals: Array, starts: Array, users: Array, amounts: Array) -> None:
    """Refit each atom, and its coefficients, to what the other atoms leave of the signals that use it."""
    size = atoms.shape[1]
    for k in range(len(atoms)):
        for n in range(starts[k], starts[k + 1]):
            simd.add_scaled(residuals, users[n] * size, atoms, k * size, size, -amounts[n])
    new = np.empty(size, atoms.dtype)
    for k in range(len(atoms)):
        new[:] = 0
        for n in range(starts[k], starts[k + 1]):
            simd.add_scaled(residuals, users[n] * size, atoms, k * size, size, amounts[n])
            simd.add_scaled(new, 0, residuals, users[n] * size, size, amounts[n])
        length = math.sqrt(simd.inner(new, 0, new, 0, size))
        for i in range(size):
            atoms[k, i] = new[i] / length if length else 0
        for n in range(starts[k], starts[k + 1]):
            amount = simd.inner(residuals, users[n] * size, atoms, k * size, size)
            simd.add_scaled(residuals, users[n] * size, atoms, k * size, size, -amount)
