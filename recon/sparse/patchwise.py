"""Reconstruction patch by patch, as a few atoms each."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csc_matrix

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.patches import Tiling
from rayspace.core.progress import track
from rayspace.core.threads import map_threads, serial_blas
from rayspace.optics.sensing import PatchSensing, patch_means
from rayspace.recon.least_squares import least_squares
from rayspace.recon.problem import Problem
from rayspace.recon.proximal import toward_data
from rayspace.recon.sparse.defaults import camera_patch, default_dictionary
from rayspace.recon.sparse.dictionaries import Dictionary
from rayspace.recon.sparse.greedy import matching_pursuit, omp
from rayspace.recon.sparse.homotopy import basis_pursuit, lasso, reweighted_l1
from rayspace.recon.sparse.iterative import fista, irls
from rayspace.recon.sparse.sources import MaskedPatches, NoisyPatches, PatchSource, SensedPatches, is_pixel_local

_PENALISED: dict[str, Callable[..., csc_matrix]] = {
    "lasso": lasso,
    "weighted-l1": lasso,
    "reweighted-l1": reweighted_l1,
    "fista": fista,
    "irls": irls,
}
_PURSUITS = ("mp", "omp")
SOLVERS = (*_PURSUITS, "basis-pursuit", *_PENALISED)

_BATCH_RAYS = 1 << 20


@dataclasses.dataclass(frozen=True)
class Sparse:
    """A reconstructor that codes each patch of each channel in a dictionary.

    Attributes:
        solver: "mp", "omp", "basis-pursuit", "lasso", "weighted-l1", "reweighted-l1", "fista" or "irls".
        dictionary: One, or the kind of a default one. By default "ksvd", and "dct" for the weighted l1.
        sparsity: The most atoms in a patch, for the pursuits. By default a fifth of its measurements.
        penalty: The weight of the l1 norm beside half the squared error. By default it follows the noise.
        stride: The pixels between patches under a camera. By default half a patch.
    """

    solver: str = "omp"
    dictionary: Dictionary | str | None = None
    sparsity: int | None = None
    penalty: float | None = None
    stride: int | None = None

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise unknown("solver", self.solver, SOLVERS)
        if self.stride is not None and self.stride < 1:
            raise RayspaceError(f"stride must be 1 or more, not {self.stride}")

    def __call__(self, problem: Problem) -> Array:
        operator, shape = problem.operator, problem.geometry.shape
        patch = operator.tiling.patch if isinstance(operator, PatchSensing) else camera_patch(shape)
        dictionary = self.dictionary or ("dct" if self.solver == "weighted-l1" else "ksvd")
        if isinstance(dictionary, str):
            is_epipolar = dictionary == "gabor" and not isinstance(operator, PatchSensing)
            dictionary = default_dictionary(tuple(map(min, (1, 8, 1, 8) if is_epipolar else patch, shape)), dictionary)
        if (np.array(dictionary.patch) > shape[:4]).any():
            raise RayspaceError(
                f"the dictionary's patches, {dictionary.patch}, do not fit in the ray space, {shape[:4]}"
            )
        if self.solver == "weighted-l1" and dictionary.sizes is None:
            raise RayspaceError("the weighted l1 needs a basis with the sizes of its coefficients; train a dct one")
        stride = [1 + (side - 1) // 2 for side in dictionary.patch[:2]]
        stride += [self.stride or 1 + (side - 1) // 2 for side in dictionary.patch[2:]]
        tiling = Tiling.covering(shape, dictionary.patch, tuple(stride))
        # The basis starts with the patch's mean, or the means that were measured apart. They are free of any penalty.
        is_sensed = isinstance(operator, PatchSensing) and patch == dictionary.patch
        means = np.sign(patch_means(patch).T) if is_sensed else np.ones((len(dictionary.atoms), 1))
        basis = np.hstack([means, dictionary.atoms], dtype=problem.measurements.dtype)
        with serial_blas():
            if isinstance(operator, PatchSensing) and is_sensed:
                return self._assemble(SensedPatches(problem, operator, basis), basis, dictionary)
            if dictionary.patch[:2] == shape[:2] and is_pixel_local(operator):
                return self._assemble(MaskedPatches(problem, tiling, basis), basis, dictionary)
            # Here patches share measurements: denoise them, return to the data, and repeat with less noise.
            estimate = least_squares(problem, iterations=30)
            for share in (0.08, 0.04):
                noise = share * float(np.sqrt(np.mean(estimate**2))) or 1.0
                denoised = self._assemble(NoisyPatches(estimate, noise, tiling, basis), basis, dictionary)
                estimate = toward_data(problem, denoised, noise**-2, denoised, 15)
            return estimate

    def _assemble(self, source: PatchSource, basis: Array, dictionary: Dictionary) -> Array:
        """Code every patch, and average where they overlap."""
        total = np.zeros(source.tiling.shape, basis.dtype)
        rows = np.ascontiguousarray(basis.T)
        free = len(basis.T) - len(dictionary.atoms.T)

        def patches(which: Array) -> Array:
            matrix, signals, noise = source.system(which)
            # Take out of the measurements, and of the atoms' responses, all that the means can explain.
            means, to_means = matrix[:, :free], np.linalg.pinv(matrix[:, :free])
            atom_means, signal_means = to_means @ matrix[:, free:], to_means @ signals
            atoms, centred = matrix[:, free:] - means @ atom_means, signals - means @ signal_means
            if isinstance(source, MaskedPatches) and self.solver in _PURSUITS:
                atoms = _best_seen(atoms)
            codes = self._codes(atoms, centred, np.broadcast_to(noise, len(which)), free, dictionary.sizes)
            offsets = signal_means - (codes.T @ atom_means.T).T
            result = codes.T @ rows[free:]
            result += offsets.T @ rows[:free]
            return result

        size = max(_BATCH_RAYS // len(basis), 1)
        jobs = [group[start : start + size] for group in source.groups() for start in range(0, len(group), size)]
        rounds = np.split(
            np.arange(len(jobs)), np.flatnonzero(np.diff(np.cumsum([len(job) for job in jobs]) // (8 * size))) + 1
        )
        for numbers in track(rounds, "Coding patches"):
            for number, result in zip(numbers, map_threads(lambda n: patches(jobs[n]), numbers), strict=True):
                source.tiling.add(result, total, jobs[number])
        total /= source.tiling.overlap(total.dtype)
        return total

    def _codes(self, atoms: Array, signals: Array, noise: Array, free: int, sizes: Array | None) -> csc_matrix:
        freedoms = max(len(atoms) - free, 1)
        if self.solver in _PURSUITS:
            sparsity, error = self.sparsity or min(max(round(freedoms / 5), 1), 64), noise * math.sqrt(freedoms)
            if self.solver == "omp":
                return omp(atoms, signals, sparsity, error=error)
            return matching_pursuit(atoms, signals, self.sparsity or 3 * sparsity, error=error)
        if self.solver == "basis-pursuit":
            return basis_pursuit(atoms, signals)
        lengths, options = np.linalg.norm(atoms, axis=0), {}
        if self.solver == "weighted-l1" and sizes is not None:
            options["weights"] = np.sqrt(np.mean(sizes**2)) / (sizes + 1e-3 * sizes.max() + 1e-30)
        # An atom's correlation with the noise has the spread noise·length. The floor is the dictionary's error.
        typical = math.sqrt(np.mean((lengths / options.get("weights", 1)) ** 2))
        spread = np.maximum(noise, 0.02 * np.linalg.norm(signals, axis=0) / math.sqrt(freedoms))
        penalty = typical * spread if self.penalty is None else self.penalty
        return _PENALISED[self.solver](atoms, signals, penalty, **options)


def _best_seen(responses: Array) -> Array:
    """Keep three atoms for each measurement. A pursuit ignores lengths, so it would blow up one that a mask hides."""
    lengths = np.linalg.norm(responses, axis=0)
    return responses * (lengths >= np.sort(lengths)[-3 * len(responses) :][0])
