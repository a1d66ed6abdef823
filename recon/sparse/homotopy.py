"""The lasso and its relatives, solved exactly by following the solution as the penalty falls."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_matrix

from rayspace.core import simd
from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.jit import helper, kernel
from rayspace.core.simd import LANES
from rayspace.recon.sparse.batches import CHUNK, Atoms, best_of, checked, gram_row, per_signal, solve_chunks, tag_mask


def lasso(
    dictionary: ArrayLike, signals: ArrayLike, penalty: ArrayLike, *, weights: ArrayLike | None = None
) -> csc_matrix:
    """Minimise ½‖dictionary @ code − signal‖² + penalty·Σ weights·|code| for each signal.

    Atoms may have any length, zero included, and may repeat.

    Args:
        dictionary: (n, atoms).
        signals: (n, count).
        penalty: One number, or one for each signal.
        weights: Positive; (atoms,) or (atoms, count). The reciprocals of the coefficients' usual sizes give the
            statistically weighted l1 of Yao's thesis.
    """
    matrix, columns = checked(dictionary, signals)
    penalties, precision = per_signal(penalty, columns, "penalty"), float(np.finfo(matrix.dtype).eps)
    costs = require_finite(as_float(np.ones(matrix.shape[1]) if weights is None else weights, "weights"), "weights")
    if costs.shape not in (matrix.shape[1:], (matrix.shape[1], columns.shape[1])) or costs.min(initial=1) <= 0:
        raise RayspaceError(f"weights must be positive, and (atoms,) or (atoms, count), not {costs.shape}")

    def solve(atoms: Atoms, correlations: Array, part: slice, chosen: Array, values: Array) -> None:
        given = costs[None] if costs.ndim == 1 else costs[:, part].T
        padded = np.ones((len(given), correlations.shape[1]), matrix.dtype)
        padded[:, : given.shape[1]] = given
        _follow(atoms, correlations, penalties[part], padded, precision, chosen, values)

    return solve_chunks(matrix, columns, min(matrix.shape), solve)


def basis_pursuit(dictionary: ArrayLike, signals: ArrayLike) -> csc_matrix:
    """Minimise Σ|code| subject to dictionary @ code = signal: the end of the lasso's path, in float64."""
    matrix, columns = checked(dictionary, signals)
    return lasso(matrix.astype(np.float64), columns, 0).astype(matrix.dtype)


def reweighted_l1(dictionary: ArrayLike, signals: ArrayLike, penalty: ArrayLike, *, rounds: int = 2) -> csc_matrix:
    """The lasso, repeated with the weights 1/(|code| + ε) of the round before (Candès, Wakin and Boyd 2008)."""
    from scipy.sparse import hstack

    matrix, columns = checked(dictionary, signals)
    penalties, parts = per_signal(penalty, columns, "penalty"), []
    for start in range(0, max(columns.shape[1], 1), 32 * CHUNK):
        part = slice(start, start + 32 * CHUNK)
        codes = lasso(matrix, columns[:, part], penalties[part])
        for _ in range(rounds - 1):
            sizes = abs(codes.toarray())
            floor = 0.1 * sizes.max(0) + np.finfo(sizes.dtype).tiny
            codes = lasso(matrix, columns[:, part], penalties[part], weights=floor / (sizes + floor))
        parts.append(codes)
    return csc_matrix(hstack(parts, "csc"))


@helper
def _admit(atoms: Atoms, atom: int, active: Array, used: int, inverse: Array, scratch: Array, precision: float) -> bool:
    """Border the inverse of the active atoms' Gram matrix with one more atom, unless the others span it."""
    row, lean = gram_row(atoms, atom), scratch[:used]
    own = remaining = np.float64(simd.item(atoms.gram, row + atom))
    lean[:] = 0
    for i in range(used):
        _add(lean, inverse[i], simd.item(atoms.gram, row + active[i]))
    for i in range(used):
        remaining -= lean[i] * simd.item(atoms.gram, row + active[i])
    if remaining <= 100 * precision * own or used == len(active):
        return False
    for i in range(used):
        _add(inverse[i, :used], lean, lean[i] / remaining)
        inverse[i, used] = inverse[used, i] = -lean[i] / remaining
    inverse[used, used], active[used] = 1 / remaining, atom
    return True


@helper
def _dismiss(place: int, used: int, inverse: Array) -> None:
    """Take one atom out of that inverse, and move the last one into its place."""
    for i in range(used):
        if i != place:
            _add(inverse[i, :used], inverse[place], -inverse[i, place] / inverse[place, place])
    for i in range(used):
        inverse[place, i] = inverse[used - 1, i]
    for i in range(used):
        inverse[i, place] = inverse[i, used - 1]


@helper
def _add(target: Array, source: Array, factor: float) -> None:
    for i in range(len(target)):
        simd.put(target, i, simd.item(target, i) + factor * simd.item(source, i))


@kernel
def _follow(
    atoms: Atoms, correlations: Array, penalties: Array, weights: Array, precision: float, chosen: Array, values: Array
) -> None:
    """As the level falls, each active atom's correlation with the residual stays at ±weight·level."""
    (count, size), most, dtype = correlations.shape, chosen.shape[1], correlations.dtype
    inverse, (signs, codes, rates, scratch) = np.empty((most, most)), np.empty((4, most))
    drift, idle, amounts = np.empty(size, dtype), np.empty(size, dtype), np.empty(most, dtype)
    zero, mask = simd.full(drift, 0), tag_mask(size)
    for n in range(count):
        active, at, costs, used, fall, highest = chosen[n], n * size, min(n, len(weights) - 1) * size, 0, 0.0, zero
        for j in range(0, size, LANES):
            ratio = simd.divide(simd.load(correlations, at + j, LANES), simd.load(weights, costs + j, LANES))
            highest = simd.maximum(highest, simd.maximum(ratio, simd.fma(-1.0, ratio, zero)))
        level = np.float64(simd.greatest(highest))
        end, least = max(penalties[n], 10 * precision * level), simd.full(drift, precision**2 * level)
        idle[:], drift[:] = 1, 0
        for _ in range(20 * most if level > end else 0):
            rates[:used] = 0
            for i in range(used):
                _add(rates[:used], inverse[i], signs[i])
            for i in range(used):
                amounts[i] = rates[i]
            highest = zero
            for j in range(0, size, LANES):
                current = simd.fma(-fall, simd.load(drift, j, LANES), simd.load(correlations, at + j, LANES))
                change, weight = zero, simd.load(weights, costs + j, LANES)
                for i in range(used):
                    change = simd.fma(
                        simd.item(amounts, i), simd.load(atoms.gram, simd.item(active, i) * size + j, LANES), change
                    )
                simd.store(correlations, at + j, LANES, current, False)
                simd.store(drift, j, LANES, change, False)
                # How fast each idle atom closes its gap to either bound, over that gap: 1/(the fall it needs).
                bound = simd.fma(level, weight, zero)
                upward = simd.divide(
                    simd.fma(-1.0, change, weight), simd.maximum(simd.fma(-1.0, current, bound), least)
                )
                downward = simd.divide(
                    simd.fma(1.0, change, weight), simd.maximum(simd.fma(1.0, current, bound), least)
                )
                score = simd.fma(simd.load(idle, j, LANES), simd.maximum(upward, downward), zero)
                highest = simd.maximum(highest, simd.tagged(simd.maximum(score, zero), j // LANES, mask))
            atom, urgency = best_of(highest, mask)
            fall, leaving = level, -1
            if urgency * level > 0.5:  # the tag blurs the score, so the fall is worked out again
                now, rate, cost = simd.item(correlations, at + atom), drift[atom], simd.item(weights, costs + atom)
                for side in (-1, 1):
                    if cost > side * rate:
                        fall = min(fall, max(cost * level - side * now, 0) / (cost - side * rate))
            for i in range(used):
                if rates[i] * signs[i] < 0 and abs(codes[i]) < fall * abs(rates[i]):
                    fall, leaving = abs(codes[i] / rates[i]), i
            finished, fall = fall >= level - end, min(fall, level - end)
            _add(codes[:used], rates, fall)
            level -= fall
            if finished:
                break
            if leaving >= 0:
                _dismiss(leaving, used, inverse)
                used -= 1
                active[leaving], signs[leaving], codes[leaving], idle[:] = active[used], signs[used], codes[used], 1
                for i in range(used):
                    idle[active[i]] = 0
            else:
                idle[atom] = 0
                if _admit(atoms, atom, active, used, inverse, scratch, precision):
                    side = np.sign(simd.item(correlations, at + atom) - fall * drift[atom])
                    signs[used], codes[used], used = side * simd.item(weights, costs + atom), 0, used + 1
        for i in range(used):
            values[n, i] = codes[i]
