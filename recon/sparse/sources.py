"""The small linear system of each patch: its measurements, and how each atom of a `basis` would show in them."""

from typing import NamedTuple, Protocol

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.operator import Operator
from rayspace.core.patches import Tiling
from rayspace.optics.sensing import PatchSensing
from rayspace.recon.problem import Problem


class System(NamedTuple):
    """signals ≈ matrix @ codes, with the standard deviation `noise` for all signals or for each."""

    matrix: Array
    signals: Array
    noise: Array | float


class PatchSource(Protocol):
    tiling: Tiling

    def groups(self) -> list[Array]:
        """The numbers of the patches, in groups that share a matrix."""
        return [np.arange(len(self.tiling.origins))]

    def system(self, which: Array) -> System:
        """The system of some patches of one group."""
        ...


class SensedPatches(PatchSource):
    """The thesis's ideal sensing."""

    def __init__(self, problem: Problem, operator: PatchSensing, basis: Array) -> None:
        self.tiling, self._matrix = operator.tiling, operator.matrix.astype(basis.dtype) @ basis
        self._signals = problem.measurements.reshape(len(self._matrix), -1)
        self._noise = float(np.sqrt(np.mean(problem.variance)))

    def system(self, which: Array) -> System:
        return System(self._matrix, self._signals[:, which[0] : which[-1] + 1], self._noise)


class NoisyPatches(PatchSource):
    """A ray space with noise on it."""

    def __init__(self, rays: Array, noise: float, tiling: Tiling, basis: Array) -> None:
        self.tiling, self._rays, self._noise, self._basis = tiling, rays, noise, basis

    def system(self, which: Array) -> System:
        return System(self._basis, self.tiling.extract(self._rays, which).T, self._noise)


def is_pixel_local(operator: Operator) -> bool:
    """Whether each pixel of a shot sums only that pixel of the views, as under a code or a mask."""
    height, width = operator.input_shape[2:4]
    if not operator.has_window or operator.output_axis != 1 or operator.output_shape[1:3] != (height, width):
        return False
    places = [
        (slice(i, i + 1), slice(j, j + 1)) for i, j in ((0, 0), (height // 2, width // 2), (height - 1, width - 1))
    ]
    return all(operator.window(*place)[1:] == place for place in places)


class MaskedPatches(PatchSource):
    """4D patches of a pixel-local camera, as in Marwah et al. (2013).

    Each measurement is first divided by its white, so that patches which differ only in their light share a matrix.
    """

    def __init__(self, problem: Problem, tiling: Tiling, basis: Array) -> None:
        operator, (rows, cols, height, width), channels = problem.operator, tiling.shape[:4], problem.geometry.channels
        self.tiling, self._operator, rng = tiling, operator, np.random.default_rng(0)
        self._basis = np.ascontiguousarray(basis.reshape(rows * cols, -1, basis.shape[1]).transpose(1, 0, 2))
        shots = (len(problem.measurements), 1, height, width, -1)

        def response(views: Array) -> Array:
            """To these levels of the views, in each channel alone."""
            inputs = (
                np.broadcast_to(np.multiply.outer(views, one)[:, :, None, None], (*tiling.shape[:4], channels))
                for one in np.eye(channels, dtype=basis.dtype)
            )
            outputs = [operator.forward(rays.reshape(tiling.shape)).reshape(shots) for rays in inputs]
            return np.stack([output[..., min(c, output.shape[4] - 1)] for c, output in enumerate(outputs)], -1)

        own = response(np.ones((rows, cols), basis.dtype))
        white = own if problem.measurements.ndim == 4 else own.sum(4, keepdims=True)
        lit = abs(own) > 1e-4 * abs(own).max()
        self._white = np.where(lit, own, 0) / (abs(own).max() or 1)

        def over(values: Array, divisor: Array) -> Array:
            return np.divide(values, divisor, out=np.zeros_like(own), where=lit)

        self._levels = over(problem.measurements.reshape(shots), white)
        self._variance = over(np.broadcast_to(problem.variance, problem.measurements.shape).reshape(shots), white**2)
        self._shots = Tiling(
            own.shape, (len(own), 1, *tiling.patch[2:]), [np.zeros(1, int)] * 2 + list(tiling.axes[2:])
        )
        fingerprints = self._shots.extract(over(response(rng.uniform(1, 2, (rows, cols)).astype(basis.dtype)), own))
        self._keys = np.einsum("ij,j->i", fingerprints.round(3), rng.random(fingerprints.shape[1]))

    def groups(self) -> list[Array]:
        order = np.argsort(self._keys, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self._keys[order])) + 1)

    def system(self, which: Array) -> System:
        (*_, top, left, channel), (*views, height, width) = self.tiling.origins[which[0]].tolist(), self.tiling.patch
        window = self._operator.window(slice(top, top + height), slice(left, left + width)).operator
        shots = np.eye(window.output_shape[0], dtype=self._basis.dtype).reshape(
            -1, window.output_shape[0], *[1] * (len(window.output_shape) - 1)
        )
        shares = np.array([window.adjoint(np.broadcast_to(shot, window.output_shape)) for shot in shots])
        shares = shares.reshape(len(shots), views[0] * views[1], height * width, -1)[..., channel]
        white = self._shots.extract(self._white, which[:1])[0]
        lit = np.flatnonzero(white) if white.any() else np.zeros(1, int)
        matrix = (shares.transpose(2, 0, 1) @ self._basis).transpose(1, 0, 2).reshape(len(white), -1)[lit]
        matrix *= (white[lit] / np.where(white[lit], shares.sum(1).ravel()[lit], 1))[:, None]
        noise = np.sqrt(np.mean(self._shots.extract(self._variance, which)[:, lit] * white[lit] ** 2, 1))
        return System(matrix, (self._shots.extract(self._levels, which)[:, lit] * white[lit]).T, noise)
