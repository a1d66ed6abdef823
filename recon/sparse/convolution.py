"""Convolutional sparse coding with one code for all views and filters for each view (Susmitha 2017, eq. 3.1).

It minimises ½·Σ mask·(Σ filters[view, k] * codes[k] − views[view])² + penalty·Σ|codes|, by ADMM with the mask split
from the convolution (Heide, Heidrich and Wetzstein 2015). Convolutions are circular, on a canvas whose border the
mask leaves out. All is float32.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core import store
from rayspace.core.arrays import Array, as_float, require_finite, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading
from rayspace.core.jit import kernel
from rayspace.core.simd import SHORT
from rayspace.core.threads import split
from rayspace.recon.sparse.fourier import LinearStep, blocks_of_filters, convolve, images_of, spectrum

KIND = "filter bank"
_RELAXATION = 1.8

#: From a prediction, (batch, views, H, W), to the compromise between it and the data.
DataStep = Callable[[Array], Array]


@dataclasses.dataclass(frozen=True, eq=False)
class Filters:
    """`values` is (V, U, filters, rows, columns)."""

    values: Array = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        if np.ndim(require_finite(self.values, "the filters")) != 5:
            raise RayspaceError(f"filters must be (V, U, filters, rows, columns), not {np.shape(self.values)}")

    @property
    def by_view(self) -> Array:
        """(V·U, filters, rows, columns)."""
        return self.values.reshape(-1, *self.values.shape[2:])

    def synthesise(self, codes: Array) -> Array:
        """The views, (V, U, H, W), of codes (filters, H, W)."""
        views = convolve(blocks_of_filters(self.by_view, codes.shape[1:]), codes[None].astype(np.float32))
        return views.reshape(*self.values.shape[:2], *codes.shape[1:])

    def save(self, path: PathLike) -> None:
        """Write an HDF5 file."""
        store.write(path, KIND, {"values": self.values})

    @classmethod
    def load(cls, path: PathLike) -> "Filters":
        """Read what `save` wrote."""
        with reading(path, "a filter bank"):
            return cls(**store.read(path, KIND))


def convolutional_codes(
    filters: Filters, views: ArrayLike, penalty: float, *, mask: ArrayLike | None = None, iterations: int = 100
) -> Array:
    """The codes, (filters, H, W), of grey views (V, U, H, W) whose width is a multiple of 16.

    `mask` broadcasts against the views, and is 0 on borders and missing views and 1 elsewhere.
    """
    data = require_finite(as_float(views, "views"), "views").astype(np.float32)
    if data.ndim != 4 or data.shape[:2] != filters.values.shape[:2] or data.shape[3] % SHORT or not penalty > 0:
        raise RayspaceError(
            f"need a positive penalty and {filters.values.shape[0]}×{filters.values.shape[1]} grey views whose width"
            f" is a multiple of {SHORT}, not {data.shape}; pad them, and mask the padding"
        )
    weights = np.broadcast_to(as_float(1 if mask is None else mask, "mask"), data.shape).astype(np.float32)
    data, weights = (array.reshape(1, -1, *data.shape[2:]) for array in (data, weights))
    present = weights.any((0, 2, 3))
    coder = Coder(data[:, present] * weights[:, present], filters.values.shape[2], penalty)
    coder.run(filters.by_view[present], iterations, masked(data[:, present], weights[:, present]))
    return coder.codes[0]


def masked(data: Array, weights: Array) -> DataStep | None:
    """The data step for weighted pixels. If all count fully there is none: the linear step aims at the data."""
    if (weights == 1).all():
        return None
    share = weights / (weights + 1)
    return lambda predicted: predicted + share * (data - predicted)


class Coder:
    """The state of the ADMM, which goes on from where it stopped when the filters change.

    `start` is the first guess of the views, (batch, views, H, W).
    """

    def __init__(self, start: Array, count: int, penalty: float) -> None:
        batch, views, *size = start.shape
        spectra = views * (count + views) + batch * 6 * (count + views)  # of the filters, their factors and the state
        require_memory((spectra, *size), np.float32, "convolutional coding holds many images, and an array")
        self.codes, self._dual, self._anchor = np.zeros((3, batch, count, *size), np.float32)
        self.fitted, self._view_dual, self._size = start, np.zeros_like(start), (size[0], size[1])
        # ADMM converges fastest when its own weight makes the threshold about a tenth of the views' contrast.
        self._ratio = max(penalty / (0.1 * (float(start.std()) or 1)), 1e-4 * views)
        self._threshold = penalty / self._ratio

    def run(self, filters: Array, iterations: int, data_step: DataStep | None) -> None:
        """Take more steps, with filters (views, count, rows, columns)."""
        linear = LinearStep(blocks_of_filters(filters, self._size), self._ratio)
        aim = spectrum(self.fitted - self._view_dual)
        for _ in range(iterations):
            spectra = spectrum(self._anchor)
            predicted = linear(aim, spectra)
            flat = [
                array.reshape(-1) for array in (images_of(spectra, self._size), self.codes, self._dual, self._anchor)
            ]
            split(_shrink, self.codes.size, *flat, np.float32(self._threshold), work_bytes=6 * self.codes.nbytes)
            if data_step:
                self._view_dual += _RELAXATION * images_of(predicted, self._size) + (1 - _RELAXATION) * self.fitted
                self.fitted = data_step(self._view_dual)
                self._view_dual -= self.fitted
                aim = spectrum(self.fitted - self._view_dual)


@kernel
def _shrink(start: int, stop: int, new: Array, codes: Array, dual: Array, anchor: Array, threshold: float) -> None:
    new, codes, dual, anchor = new[start:stop], codes[start:stop], dual[start:stop], anchor[start:stop]
    for i in range(stop - start):
        value = dual[i] + codes[i] + np.float32(_RELAXATION) * (new[i] - codes[i])
        dual[i] = min(max(value, -threshold), threshold)
        codes[i] = value - dual[i]
        anchor[i] = codes[i] - dual[i]
