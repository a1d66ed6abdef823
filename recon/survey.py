"""What a few probes tell of any operator and its measurements."""

import functools

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.vectors import dot
from rayspace.recon.problem import Problem


class Survey:
    """Attributes:
    white: How strongly each measurement responds to the scene: the white image, if no weight is negative.
    mean: The scene's mean in each channel.
    offset: The measurements, less those of that mean.
    level: The size of the scene's values.
    informative: How much each measurement counts: 1, little if it is not valid, and 0 if it sees nothing.
    """

    def __init__(self, problem: Problem) -> None:
        operator, data, geometry = problem.operator, problem.measurements, problem.geometry
        self._operator, rng = operator, np.random.default_rng(0)
        probe = np.zeros(operator.input_shape, data.dtype)
        responses = []
        for channel in range(geometry.channels):
            probe.reshape(-1, geometry.channels)[:, channel] = 1
            responses.append(operator.forward(probe))
            probe[...] = 0
        probe.flat[rng.integers(probe.size, size=max(probe.size // 2000, 16))] = 1
        sparse = operator.forward(probe)
        self._is_signed = sparse.min() < -1e-4 * sparse.max()
        spread = np.sqrt(np.mean(sparse**2) / probe.mean())
        self.white: Array = np.full_like(data, spread) if self._is_signed else sum(responses[1:], responses[0])

        # Where the operator cannot tell the channels apart, the least solution is grey.
        trust = np.where(problem.valid, 1, 0.02).astype(data.dtype)
        weights = (trust / max(float(self.white.max()), 1e-15) ** 2).astype(data.dtype)
        weighted = [weights * response for response in responses]
        gram = [[dot(one, other) for other in responses] for one in weighted]
        self.mean: Array = np.linalg.lstsq(gram, [dot(one, data) for one in weighted], rcond=1e-5)[0].astype(data.dtype)
        self.offset: Array = data - sum(mean * response for mean, response in zip(self.mean, responses, strict=True))
        spread = dot(weights * self.offset, self.offset) / max(dot(weights * self.white, self.white), 1e-30)
        self.level = float(np.sqrt(np.mean(self.mean**2) + spread)) or 1.0
        self._share = np.divide(1, self.white, out=np.zeros_like(data), where=self.white > 1e-6 * self.white.max())
        self.informative: Array = (self._share > 0) * trust

    @functools.cached_property
    def signs(self) -> Array:
        """A random ±1 for each measurement."""
        bits = np.random.default_rng(0).integers(2, size=self.white.shape, dtype=np.int8)
        return (2 * bits - 1).astype(self.white.dtype)

    def locate(self, amounts: Array, out: Array | None = None) -> Array:
        """Share out an amount of each measurement, which is not negative, among the rays that it sums."""
        if not self._is_signed:
            return self._operator.adjoint(amounts * self._share, out)
        # Under random signs the cross terms of a square cancel on average, and the squared weights remain.
        return np.square(self._operator.adjoint(self.signs * np.sqrt(amounts) * self._share), out=out)
