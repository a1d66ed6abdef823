"""Patterns for apertures and masks: transmissions from 0 to 1.

Each generator takes the cells (rows, columns), the number of shots and a seed, and returns (shots, rows, columns).
"""

import math
from collections.abc import Callable

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.grid import centres

Cells = tuple[int, int]

_LARGEST_SIDE = 8192


def make(name: str, cells: int | Cells, shots: int = 1, seed: int = 0) -> Array:
    """The named pattern, (shots, rows, columns)."""
    if name not in GENERATORS:
        raise unknown("pattern", name, GENERATORS)
    rows, cols = map(int, np.broadcast_to(cells, 2))
    if min(rows, cols, shots) < 1 or shots * rows * cols > _LARGEST_SIDE**2:
        raise RayspaceError(
            f"a pattern needs 1 to {_LARGEST_SIDE}² cells over all its shots, not {shots}×{rows}×{cols}"
        )
    return GENERATORS[name]((rows, cols), shots, seed).astype(np.float64)


def _open(cells: Cells, shots: int, seed: int) -> Array:
    """Clear everywhere."""
    return np.ones((shots, *cells))


def _pinhole(cells: Cells, shots: int, seed: int) -> Array:
    """One clear cell: the middle one for one shot, and for more, cells that are evenly spaced in reading order."""
    count = math.prod(cells)
    places = (
        np.linspace(0, count - 1, shots).round() if shots > 1 else np.array([cells[0] // 2 * cells[1] + cells[1] // 2])
    )
    return (np.arange(count) == places[:, None]).reshape(shots, *cells)


def _random_binary(cells: Cells, shots: int, seed: int) -> Array:
    """Half the cells clear, rounded up."""
    clear = np.tile(np.arange(math.prod(cells)) % 2 == 0, (shots, 1))
    return np.random.default_rng(seed).permuted(clear, axis=1).reshape(shots, *cells)


def _random_grey(cells: Cells, shots: int, seed: int) -> Array:
    """Uniform between 0 and 1."""
    return np.random.default_rng(seed).random((shots, *cells))


def _random_colour(cells: Cells, shots: int, seed: int) -> Array:
    """Uniform between 0 and 1 in each of red, green and blue."""
    return np.random.default_rng(seed).random((shots, *cells, 3))


def _is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def _residues(prime: int) -> Array:
    """Which numbers below `prime` are squares, modulo it, of a number other than 0."""
    return np.isin(np.arange(prime), np.arange(1, prime) ** 2 % prime)


def _sequence(order: int) -> Array:
    """A maximum-length sequence of 2^order − 1 bits."""
    from scipy.signal import max_len_seq

    return np.asarray(max_len_seq(order)[0])


def _hadamard(cells: Cells, shots: int, seed: int) -> Array:
    """Rows of the smallest cyclic S-matrix that has a column for each cell. As many shots as its order invert it."""
    count = order = math.prod(cells)
    while not (order % 4 == 3 and (_is_prime(order) or order & (order + 1) == 0)):
        order += 1
    if shots > order:
        raise RayspaceError(f"the S-matrix for {count} cells has {order} rows, so it gives no more shots than that")
    row = ~_residues(order) if _is_prime(order) else _sequence(order.bit_length())
    return row[(np.arange(shots)[:, None] + np.arange(count)) % order].reshape(shots, *cells)


def _rolled(pattern: Array, shots: int) -> Array:
    """Later shots slide a periodic pattern along its rows, and then down."""
    return np.stack([np.roll(pattern, divmod(shot, pattern.shape[1]), (0, 1)) for shot in range(shots)])


def _mura(cells: Cells, shots: int, seed: int) -> Array:
    """The modified uniformly redundant array of Gottesman and Fenimore (1989), on a square of prime side."""
    side = cells[0]
    if cells[1] != side or side == 2 or not _is_prime(side):
        nearest = next(number for number in range(max(side, 3), 2 * side + 3) if _is_prime(number))
        raise RayspaceError(f"a MURA needs a square of cells whose side is an odd prime, such as {nearest}")
    pattern = _residues(side)[:, None] == _residues(side)
    pattern[:, 0], pattern[0] = True, False
    return _rolled(pattern, shots)


def _m_sequence(cells: Cells, shots: int, seed: int) -> Array:
    """The shortest maximum-length sequence that fills the cells.

    If the sides are coprime it is folded along the diagonal, and 2^n − 1 cells then have a flat spectrum.
    """
    rows, cols = cells
    index = np.arange(rows * cols)
    pattern = np.empty(cells)
    place = (index % rows, index % cols) if math.gcd(rows, cols) == 1 else np.divmod(index, cols)
    pattern[place] = _sequence(max((rows * cols).bit_length(), 2))[: rows * cols]
    return _rolled(pattern, shots)


def _cosines(cells: Cells, shots: int, seed: int) -> Array:
    """One period of the heterodyne mask (Veeraraghavan et al. 2007), as a product of two sums of cosines.

    Each has a harmonic for every 8 cells, so 16 cells carry 2 harmonics and multiplex 5×5 views.
    """

    def profile(count: int) -> Array:
        harmonics = np.arange(1, max(count // 8, 1) + 1)[:, None]
        wave = np.cos(2 * np.pi * harmonics * centres(count) / count).sum(0)
        return (wave - wave.min()) / np.ptp(wave) if count > 2 else np.ones(count)

    return _rolled(np.outer(*map(profile, cells)), shots)


GENERATORS: dict[str, Callable[[Cells, int, int], Array]] = {
    "open": _open,
    "pinhole": _pinhole,
    "random-binary": _random_binary,
    "random-grey": _random_grey,
    "random-colour": _random_colour,
    "hadamard": _hadamard,
    "mura": _mura,
    "m-sequence": _m_sequence,
    "cosines": _cosines,
}
