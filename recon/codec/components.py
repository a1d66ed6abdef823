"""Principal components along each of the first three axes of a band.

Finding them for each axis apart keeps their bases complete, and costs almost nothing to store.
"""

import math

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.threads import map_threads

_BASIS_STEPS = 400
_SAMPLE = 1 << 21  # values of a band that are enough to find its components
_CHUNK = 1 << 17  # and that stay in the cache while they turn


def principal_axes(bands: list[Array]) -> list[Array]:
    """For each of the first three axes, the components of `bands` from the strongest, as rows of whole numbers."""
    bases, samples = [], [np.ascontiguousarray(band[:, :, :, :: 1 + band.size // _SAMPLE]) for band in bands]
    for axis, length in enumerate(bands[0].shape[:3]):
        moments = np.zeros((length, length))
        for band, sample in zip(bands, samples, strict=True) if length > 1 else ():
            blocks = sample.reshape(math.prod(band.shape[:axis]), length, -1)
            moments += (blocks @ blocks.transpose(0, 2, 1)).sum(0, dtype=np.float64) * band.size / sample.size
        bases.append(np.rint(np.linalg.eigh(moments)[1].T[::-1] * _BASIS_STEPS).astype(np.int32, order="C"))
    return bases


def rotations(bases: list[Array]) -> list[Array]:
    """The components as columns. Both sides make the stored bases orthonormal in the same way."""
    factors = (np.linalg.qr(stored.T.astype(np.float64)) for stored in bases)
    return [(columns * np.where(triangle.diagonal() < 0, -1, 1)).astype(np.float32) for columns, triangle in factors]


def rotate(bands: list[Array], matrices: list[list[Array]], scale: float, out: list[Array]) -> None:
    """Multiply each band by `scale`, and by its matrices along its first three axes. `out` may share its memory."""

    def turn(job: tuple[int, int, int]) -> None:
        index, start, stop = job
        grid = bands[index].shape[:3]
        part = np.multiply(bands[index].reshape(*grid, -1)[..., start:stop], scale, dtype=np.float32)
        for axis, matrix in enumerate(matrices[index]):
            if len(matrix) > 1:
                part = matrix @ part.reshape(math.prod(grid[:axis]), len(matrix), -1)
        out[index].reshape(*grid, -1)[..., start:stop] = part.reshape(*grid, -1)

    step = max(_CHUNK // math.prod(bands[0].shape[:3]) // 16, 4) * 16
    spans = ((index, start) for index, band in enumerate(bands) for start in range(0, math.prod(band.shape[3:]), step))
    map_threads(turn, ((index, start, start + step) for index, start in spans))
