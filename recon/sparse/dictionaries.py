"""Dictionaries of patches, the ones that have a formula, and figures of their quality."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from rayspace.core import store
from rayspace.core.arrays import Array, Shape, as_shape, finite_floats, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading
from rayspace.core.grid import centres
from rayspace.recon.sparse.greedy import omp

KIND = "dictionary"


@dataclasses.dataclass(frozen=True, eq=False)
class Dictionary:
    """Atoms for patches of a ray space.

    Attributes:
        atoms: (v·u·h·w, count), each a patch in C order.
        patch: (v, u, h, w).
        sizes: The usual size of each atom's coefficient, whose reciprocals the weighted l1 uses.
    """

    atoms: Array = dataclasses.field(repr=False)
    patch: Shape
    sizes: Array | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "patch", as_shape(self.patch, "patch"))
        if len(self.patch) != 4 or np.ndim(self.atoms) != 2 or len(self.atoms) != math.prod(self.patch):
            raise RayspaceError(
                f"atoms of the shape {np.shape(self.atoms)} do not fit patches (v, u, h, w) of {self.patch}"
            )
        require_finite(self.atoms, "the dictionary")

    def pruned(self, signals: Array, count: int, sparsity: int = 6) -> "Dictionary":
        """The `count` atoms that OMP uses most on `signals`, (n, samples), less any that it never uses."""
        uses = omp(self.atoms, signals, sparsity).getnnz(axis=1)
        kept = np.sort(np.argsort(-uses, kind="stable")[: min(count, np.count_nonzero(uses))])
        return Dictionary(self.atoms[:, kept], self.patch)

    def weighed(self, signals: Array) -> "Dictionary":
        """This basis, with the root mean square of its coefficients on `signals` as their sizes (eq. 4.5)."""
        return dataclasses.replace(self, sizes=np.sqrt(np.mean((self.atoms.T @ signals) ** 2, 1)))

    def save(self, path: PathLike) -> None:
        """Write an HDF5 file."""
        store.write(path, KIND, dataclasses.asdict(self))

    @classmethod
    def load(cls, path: PathLike) -> "Dictionary":
        """Read what `save` wrote."""
        with reading(path, "a dictionary"):
            return cls(**store.read(path, KIND))


def _separable(patch: Sequence[int], bases: Sequence[Array]) -> Dictionary:
    return Dictionary(functools.reduce(np.kron, [basis.astype(np.float32) for basis in bases]), tuple(patch))


def dct(patch: Sequence[int]) -> Dictionary:
    """The orthonormal cosine basis along every axis of `patch` that is longer than 1: in 2, 3 or 4 dimensions."""
    return _separable(patch, [scipy.fft.idct(np.eye(side), axis=0, norm="ortho") for side in patch])


def hadamard(patch: Sequence[int]) -> Dictionary:
    """The Walsh-Hadamard basis. Along a side that is no power of two, the next larger one is cut to fit."""
    from scipy.linalg import hadamard

    return _separable(patch, [hadamard(1 << (side - 1).bit_length())[:side] / math.sqrt(side) for side in patch])


def gabor(patch: Sequence[int]) -> Dictionary:
    """Ridges along the lines of an epipolar patch, (1, u, 1, w), without their means (table 3.1 of the thesis).

    Across a ridge runs a Gaussian times a cosine. The table's phases, 0 and π, give one atom twice, and its angles
    only one sign of slope; these have 0 and π/2, and both signs.
    """
    if patch[0] != 1 or patch[2] != 1:
        raise RayspaceError(f"the Gabor dictionary is for epipolar patches, (1, u, 1, w), not {tuple(patch)}")
    views, width = patch[1], patch[3]
    angle, place = np.radians(np.arange(-75, 91, 15))[:, None, None, None], centres(width)[:, None, None]
    across = ((centres(width) - place) * np.cos(angle) + centres(views)[:, None] * np.sin(angle)).reshape(
        -1, views * width
    )
    shapes = itertools.product(2.0 ** np.arange(width.bit_length()), np.linspace(0, 1, 11), (0, np.pi / 2))
    atoms = np.vstack(
        [
            np.exp(-((across / scale) ** 2)) * np.cos(2 * np.pi * f * across / scale + phase)
            for scale, f, phase in shapes
        ]
    )
    atoms -= atoms.mean(1, keepdims=True)
    lengths = np.linalg.norm(atoms, axis=1)
    atoms = atoms[lengths > 1e-3] / lengths[lengths > 1e-3, None]
    distinct = np.unique(
        abs(atoms @ np.random.default_rng(0).standard_normal(views * width)).round(9), return_index=True
    )[1]
    return Dictionary(np.ascontiguousarray(atoms[np.sort(distinct)].T, np.float32), tuple(patch))


def coherence(matrix: ArrayLike) -> float:
    """The largest cosine between two columns. Zero columns do not count."""
    columns = finite_floats(matrix, "the matrix")
    if columns.ndim != 2:
        raise RayspaceError(f"coherence needs a matrix, not the shape {columns.shape}")
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 1e-6 * lengths.max()] / lengths[lengths > 1e-6 * lengths.max()]
    return float(abs(np.triu(columns.T @ columns, 1)).max(initial=0))


def welch_bound(rows: int, columns: int) -> float:
    """The least coherence that a matrix of this shape can have."""
    return math.sqrt(max(columns - rows, 0) / (rows * max(columns - 1, 1)))
