"""Principal components along each of the first three axes of a band.

Finding them for each axis apart keeps their bases complete, and costs almost nothing to store.
"""

import math

import numpy as np

from rayspace.core.arrays import Array

_BASIS_STEPS = 400


def principal_axes(bands: list[Array]) -> list[Array]:
    """For each of the first three axes, the components of `bands` from the strongest, as rows of whole numbers."""
    bases = []
    for axis, length in enumerate(bands[0].shape[:3]):
        moments = np.zeros((length, length))
        for band in bands if length > 1 else ():
            blocks = band.reshape(math.prod(band.shape[:axis]), length, -1)
            moments += (blocks @ blocks.transpose(0, 2, 1)).sum(0, dtype=np.float64)
        bases.append(np.rint(np.linalg.eigh(moments)[1].T[::-1] * _BASIS_STEPS).astype(np.int32, order="C"))
    return bases


def rotated(band: Array, bases: list[Array], *, inverse: bool = False) -> Array:
    """A band in its components, or back. Both sides make the stored bases orthonormal in the same way."""
    for axis, stored in enumerate(bases):
        if len(stored) > 1:
            orthonormal, triangle = np.linalg.qr(stored.T.astype(np.float64))
            basis = (orthonormal * np.where(triangle.diagonal() < 0, -1, 1)).astype(band.dtype)
            band = (
                (basis if inverse else basis.T) @ band.reshape(math.prod(band.shape[:axis]), len(stored), -1)
            ).reshape(band.shape)
    return band
