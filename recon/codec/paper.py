"""The method of Kishk, Ahmed and Helmy, as they state it: one wavelet level, and principal components of each band."""

import math

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.recon.codec.entropy import Stream
from rayspace.recon.codec.wavelets import Plan


class PaperCodec:
    """The principal components of grey elemental images, (V, U, d, d), in each band of `wavelet`.

    With no wavelet it is PCA alone.
    A `count` keeps the eigenvectors with the largest eigenvalues, whichever band they are in.
    """

    def __init__(self, images: Array, wavelet: str | None = "db8") -> None:
        if np.ndim(images) != 4:
            raise RayspaceError(f"the paper's codec takes grey elemental images (V, U, d, d), not {np.shape(images)}")
        planes = np.asarray(images, np.float32)[:, :, None]
        self._plan = Plan(wavelet, Plan.of(planes.shape, wavelet).shapes[:2]) if wavelet else None
        bands = self._plan.analyse(planes) if self._plan else [planes]
        self._shape, self._size = bands[0].shape, planes.size
        rows = np.array([band.reshape(-1, math.prod(band.shape[3:])) for band in bands])
        self._means = rows.mean(1, keepdims=True)
        rows -= self._means
        energies, vectors = np.linalg.eigh((rows.transpose(0, 2, 1) @ rows).astype(np.float64))
        self._vectors = vectors.astype(np.float32)
        self._coefficients, self._energies = rows @ self._vectors, energies.clip(0)
        self._rank = np.argsort(np.argsort(-energies.ravel())).reshape(energies.shape)

    def count_for_ratio(self, ratio: float) -> int:
        """The eigenvectors at the paper's ratio (eq. 11 and 12), which leaves out every image's coefficients."""
        return min(max(round(self._size / ratio / self._vectors.shape[1]), 1), self._rank.size)

    def count_for_error(self, mean_squared_error: float) -> int:
        """The fewest eigenvectors whose neglected ones hold no more than this error."""
        return int((np.cumsum(np.sort(self._energies.ravel())) > mean_squared_error * self._size).sum())

    def decode(self, count: int) -> Array:
        """The elemental images from `count` eigenvectors, with nothing quantised."""
        return self._images(self._coefficients * (self._rank < count)[:, None], self._vectors, self._means)

    def stored(self, count: int, step: float) -> tuple[Array, int]:
        """The images after all that a decoder needs is quantised to `step` and entropy-coded, and its bytes."""
        stream, kept = Stream(), (self._rank < count)[:, None]

        def through(values: Array, steps: Array | float, size: tuple[int, ...]) -> Array:
            numbers = np.rint(values / steps).astype(np.int32)
            stream.code(
                np.ascontiguousarray(numbers.transpose(0, 2, 1)[..., ::-1, :].reshape(len(numbers), 1, -1, *size))
            )
            return np.asarray(numbers * steps, np.float32)

        # An eigenvector's errors are multiplied by its coefficients, so its step shrinks with their length.
        fine = step / np.exp2(np.log2(np.sqrt(self._energies) + step).round())[:, None]
        vectors = through(self._vectors * kept, fine, self._shape[3:])
        means = through(self._means.transpose(0, 2, 1), step / 8, self._shape[3:]).transpose(0, 2, 1)
        coefficients = through(self._coefficients * kept, step, self._shape[:2])
        return self._images(coefficients, vectors, means), len(stream.finish()) + count

    def _images(self, coefficients: Array, vectors: Array, means: Array) -> Array:
        bands = [band.reshape(self._shape) for band in coefficients @ vectors.transpose(0, 2, 1) + means]
        return (self._plan.synthesise(bands) if self._plan else bands[0])[:, :, 0]
