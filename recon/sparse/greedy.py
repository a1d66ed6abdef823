"""Matching pursuit, and its orthogonal kinds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_matrix

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.jit import kernel
from rayspace.core.simd import LANES
from rayspace.recon.sparse.batches import Atoms, best_of, checked, gram_row, per_signal, solve_chunks, tag_mask

_PLAIN, _ORTHOGONAL, _RECURSIVE = range(3)


def omp(
    dictionary: ArrayLike, signals: ArrayLike, sparsity: int, *, recursive: bool = False, error: ArrayLike = 0.0
) -> csc_matrix:
    """Orthogonal matching pursuit: sparse codes, (atoms, count), with dictionary @ codes ≈ signals.

    Each step takes the atom that is most parallel to the residual, or with `recursive` the one that lowers it most, as
    SPAMS does. Atoms may have any length, zero included, and may repeat.

    Args:
        dictionary: (n, atoms).
        signals: (n, count).
        sparsity: The most atoms for a signal.
        recursive: Use the order-recursive kind.
        error: Stop a signal once its residual is no longer than this; one number, or one for each signal.
    """
    return _pursue(dictionary, signals, sparsity, error, _RECURSIVE if recursive else _ORTHOGONAL)


def matching_pursuit(dictionary: ArrayLike, signals: ArrayLike, steps: int, *, error: ArrayLike = 0.0) -> csc_matrix:
    """Like `omp`, but a step never revises the coefficients before it, and so may take an atom again."""
    codes = _pursue(dictionary, signals, steps, error, _PLAIN)
    codes.sum_duplicates()
    return codes


def _pursue(dictionary: ArrayLike, signals: ArrayLike, steps: int, error: ArrayLike, kind: int) -> csc_matrix:
    matrix, columns = checked(dictionary, signals)
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise RayspaceError(f"the sparsity must be a whole number, 1 or more, not {steps!r}")
    allowed, precision = per_signal(error, columns, "error") ** 2, float(np.finfo(matrix.dtype).eps)
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix, dtype=np.float64))
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 10 * precision * lengths.max())

    def solve(atoms: Atoms, correlations: Array, part: slice, chosen: Array, values: Array) -> None:
        energy = np.einsum("ij,ij->j", columns[:, part], columns[:, part]).astype(np.float64)
        _steps(atoms, correlations, energy, allowed[part], scales, kind, precision, chosen, values)

    return solve_chunks(
        (matrix * scales).astype(matrix.dtype), columns, steps if kind == _PLAIN else min(steps, *matrix.shape), solve
    )


@kernel
def _steps(
    atoms: Atoms,
    correlations: Array,
    energy: Array,
    allowed: Array,
    scales: Array,
    kind: int,
    precision: float,
    chosen: Array,
    values: Array,
) -> None:
    """Only correlations are kept: row i of `basis` holds those of the i-th orthogonal direction with every atom."""
    (count, size), most, dtype = correlations.shape, chosen.shape[1], correlations.dtype
    basis, free, overlaps = np.empty((most, size), dtype), np.empty(size, dtype), np.empty(most, dtype)
    (amounts, inverses), mask = np.empty((2, most)), tag_mask(size)
    zero, one, least = simd.full(free, 0), simd.full(free, 1), simd.full(free, 100 * precision)
    for n in range(count):
        at, highest, left, used = n * size, zero, energy[n], 0
        for j in range(0, size, LANES):
            current = simd.load(correlations, at + j, LANES)
            highest = simd.maximum(highest, simd.tagged(simd.fma(current, current, zero), j // LANES, mask))
        while used < most and left > allowed[n]:
            atom, best = best_of(highest, mask)
            row, earlier = gram_row(atoms, atom), used if kind != _PLAIN else 0
            for j in range(0, min(size, 8 * LANES), LANES):
                simd.prefetch(atoms.gram, row + j)
            remaining = 1.0
            for i in range(earlier):
                overlap = simd.item(basis, i * size + atom)
                simd.put(overlaps, i, -overlap * simd.item(inverses, i))
                remaining -= overlap * overlap * simd.item(inverses, i)
            if best <= (30 * precision) ** 2 * energy[n] or remaining <= 100 * precision:
                break
            inverse = 1 / remaining
            amount = simd.item(correlations, at + atom) * inverse
            highest, chosen[n, used], amounts[used], inverses[used] = zero, atom, amount, inverse
            for j in range(0, size if used + 1 < most else 0, LANES):
                simd.prefetch(atoms.gram, row + j + 8 * LANES)
                direction = simd.load(atoms.gram, row + j, LANES)
                for i in range(earlier):
                    direction = simd.fma(simd.item(overlaps, i), simd.load(basis, i * size + j, LANES), direction)
                current = simd.fma(-amount, direction, simd.load(correlations, at + j, LANES))
                simd.store(basis, used * size + j, LANES, direction, False)
                simd.store(correlations, at + j, LANES, current, False)
                score = simd.fma(current, current, zero)
                if kind == _RECURSIVE:  # over the square of what the chosen atoms leave of each atom
                    outside = simd.load(free, j, LANES) if used else one
                    outside = simd.fma(-inverse, simd.fma(direction, direction, zero), outside)
                    simd.store(free, j, LANES, outside, False)
                    score = simd.divide(score, simd.maximum(outside, least))
                highest = simd.maximum(highest, simd.tagged(score, j // LANES, mask))
            left, used = left - amount * amount * remaining, used + 1
        for i in range(used - 1, -1, -1):
            for later in range(i + 1, used if kind != _PLAIN else 0):
                amounts[i] -= inverses[i] * simd.item(basis, i * size + chosen[n, later]) * amounts[later]
            values[n, i] = amounts[i] * scales[chosen[n, i]]
