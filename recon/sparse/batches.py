"""What the solvers share: checked input, correlations in chunks, rows of the Gram matrix, and sparse output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_matrix

from rayspace.core import simd
from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.jit import helper
from rayspace.core.simd import LANES
from rayspace.core.threads import map_threads, serial_blas

CHUNK = 512
_CHUNK_VALUES = 1 << 17  # correlations that are made, and used, at a time


class Atoms(NamedTuple):
    """A dictionary, padded with zero atoms to whole vectors. A row of `gram` is filled when it is first needed."""

    matrix: Array
    gram: Array
    ready: Array


def checked(dictionary: ArrayLike, signals: ArrayLike) -> tuple[Array, Array]:
    """Finite matrices, (n, atoms) and (n, count), of one dtype. One signal may come as a vector."""
    atoms, columns = (
        require_finite(as_float(a, name), name) for a, name in ((dictionary, "dictionary"), (signals, "signals"))
    )
    columns = columns[:, None] if columns.ndim == 1 else columns
    if atoms.ndim != 2 or columns.ndim != 2 or len(atoms) != len(columns) or not atoms.size:
        raise RayspaceError(
            f"need a dictionary (n, atoms) and signals (n, count), not {atoms.shape} and {columns.shape}"
        )
    dtype = np.result_type(atoms, columns)
    return atoms.astype(dtype, copy=False), columns.astype(dtype, copy=False)


def per_signal(values: ArrayLike, signals: Array, name: str) -> Array:
    """One number, 0 or more, for each signal."""
    array = require_finite(as_float(values, name), name)
    if array.shape not in ((), signals.shape[1:]) or array.min(initial=0) < 0:
        raise RayspaceError(f"{name} must be 0 or more: one number, or one for each of the {signals.shape[1]} signals")
    return np.array(np.broadcast_to(array, signals.shape[1]), np.float64)


def solve_chunks(
    dictionary: Array, signals: Array, most: int, solve: Callable[[Atoms, Array, slice, Array, Array], None]
) -> csc_matrix:
    """Call `solve(atoms, correlations, chunk, chosen, values)` on each chunk, to fill up to `most` atoms a signal."""
    count, size = signals.shape[1], -(-dictionary.shape[1] // LANES) * LANES
    matrix = np.zeros((len(dictionary), size), dictionary.dtype)
    matrix[:, : dictionary.shape[1]] = dictionary
    chosen, values = np.zeros((count, most), np.int32), np.zeros((count, most), dictionary.dtype)
    step = max(128, min(_CHUNK_VALUES // size, count // 8)) if most <= 64 else 32
    chunks = [slice(start, start + step) for start in range(0, count, step)]
    with serial_blas():
        whole = count > min(step, size // 8)  # a few signals touch only a few rows
        atoms = Atoms(
            matrix, matrix.T @ matrix if whole else np.empty((size, size), matrix.dtype), np.full(size, whole, np.uint8)
        )
        map_threads(lambda part: solve(atoms, signals[:, part].T @ matrix, part, chosen[part], values[part]), chunks)
    codes = csc_matrix((values.ravel(), chosen.ravel(), np.arange(count + 1) * most), (dictionary.shape[1], count))
    codes.eliminate_zeros()
    return codes


@helper
def gram_row(atoms: Atoms, atom: int) -> int:
    """Where this atom's row starts in the Gram matrix."""
    rows, size = atoms.matrix.shape
    if not simd.item(atoms.ready, atom):
        for j in range(0, size, LANES):
            total = simd.full(atoms.matrix, 0)
            for i in range(rows):
                total = simd.fma(
                    simd.item(atoms.matrix, i * size + atom), simd.load(atoms.matrix, i * size + j, LANES), total
                )
            simd.store(atoms.gram, atom * size + j, LANES, total, False)
        simd.put(atoms.ready, atom, 1)
    return atom * size


@helper
def tag_mask(size: int) -> int:
    """The low bits of a score that hold the number of its vector, so that one pass finds the best and its place."""
    mask = 0
    while (mask + 1) * LANES < size:
        mask = 2 * mask + 1
    return mask


@helper
def best_of(highest: simd.Vector, mask: int) -> tuple[int, float]:
    """The place of the greatest score, and that score, given the greatest tagged score of each lane."""
    best = simd.greatest(highest)
    return (simd.bits_of(best) & mask) * LANES + simd.find(highest, best) % LANES, best
