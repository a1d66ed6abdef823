"""Learning the filters of convolutional sparse coding, one crop of one scene at a time."""

from collections.abc import Iterable

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import ArrayLike

from rayspace.core import simd
from rayspace.core.arrays import Array, require_finite
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.jit import kernel
from rayspace.core.simd import SHORT
from rayspace.core.threads import get_threads, serial_blas, split
from rayspace.recon.gradient import accelerate
from rayspace.recon.sparse.convolution import Coder, Filters, masked
from rayspace.recon.sparse.fourier import LinearStep, blocks_of_images, images_of, spectrum
from rayspace.scenes.ray_space import as_ray_spaces

_MEMORY = 0.8  # the weight that earlier crops keep at each new one


def smooth_part(views: Array) -> Array:
    """What small filters need not explain: each view of a ray space, blurred."""
    return scipy.ndimage.gaussian_filter(views, 4, axes=(2, 3))


def learn_filters(
    scenes: Iterable[ArrayLike], count: int = 64, side: int = 11, *, crops: int = 4, solver: str = "fast", seed: int = 0
) -> Filters:
    """Filters for the views of `scenes`, from `crops` grey crops of each. Memory does not grow with their number.

    `solver` moves the filters: "admm" is the report's, and "fast" works on running sums of the codes' correlations.
    """
    rng, learner = np.random.default_rng(seed), None
    for scene in as_ray_spaces(scenes):
        data = require_finite(scene.data, "a scene")
        learner = learner or FilterLearner(random_filters(data.shape[:2], count, side, seed), solver)
        if data.shape[:2] != learner.filters.values.shape[:2]:
            raise RayspaceError(
                f"all scenes must be ray spaces with one grid of views, and one has the shape {data.shape}"
            )
        canvas = -(-(4 * side + 16) // SHORT) * SHORT
        for _ in range(crops):
            top, left = rng.integers(np.maximum(np.subtract(data.shape[2:4], canvas - side), 0) + 1)
            crop = data.reshape(*data.shape[:4], -1)[:, :, top : top + canvas - side, left : left + canvas - side].mean(
                4
            )
            detail = crop - smooth_part(crop)
            border = ((0, 0), (0, 0), (0, canvas - crop.shape[2]), (0, canvas - crop.shape[3]))
            if (contrast := detail.std()) > 1e-6 * abs(crop).max():
                penalty = 0.5 * np.sqrt(data.shape[0] * data.shape[1])
                learner.learn(np.pad(detail / contrast, border), penalty, 3, np.pad(np.ones(crop.shape), border))
    if learner is None:
        raise RayspaceError("there is no scene to learn from")
    return learner.filters


def random_filters(views: tuple[int, ...], count: int, side: int, seed: int) -> Filters:
    """A start for learning: smooth noise that is the same in all views."""
    if min(count, side) < 1:
        raise RayspaceError(f"need 1 or more filters of a side of 1 or more, not {count} and {side}")
    noise = scipy.ndimage.gaussian_filter(
        np.random.default_rng(seed).standard_normal((count, side, side)), (0, 0.8, 0.8)
    )
    noise *= np.outer(*[np.hanning(side + 2)[1:-1]] * 2)
    noise /= np.linalg.norm(noise, axis=(1, 2), keepdims=True)
    return Filters(np.tile(noise.astype(np.float32), (*views, 1, 1, 1)))


class FilterLearner:
    """Alternates between the codes of some views and the filters, each of which keeps a length of 1 or less."""

    def __init__(self, filters: Filters, solver: str = "fast") -> None:
        if solver not in ("fast", "admm"):
            raise unknown("solver", solver, ("fast", "admm"))
        self.filters, self._solver = filters, solver
        views, count, rows, cols = filters.by_view.shape
        # Σ codes[k](p)·codes[j](p + lag), and Σ codes[k](p)·views[n](p + lag), over the crops so far.
        self._codes_sum = np.zeros((count, 2 * rows - 1, 2 * cols - 1, count), np.float32)
        self._views_sum = np.zeros((count, rows, cols, views), np.float32)

    def learn(self, views: Array, penalty: float, rounds: int, mask: Array | None = None) -> Array:
        """Learn from grey views, (V, U, H, W), whose width is a multiple of 16. Returns their last codes."""
        data = views.reshape(1, -1, *views.shape[2:]).astype(np.float32)
        weights = np.broadcast_to(1 if mask is None else mask, views.shape).reshape(data.shape).astype(np.float32)
        coder, data_step = Coder(data, self.filters.values.shape[2], penalty), masked(data, weights)
        earlier = (_MEMORY * self._codes_sum, _MEMORY * self._views_sum)
        for turn in range(rounds):
            coder.run(self.filters.by_view, 3 if turn else 12, data_step)
            filled = np.where(weights > 0, data, coder.fitted)[0]  # what is masked out agrees with the model
            if coder.codes.any():
                moved = (
                    self._fast(coder.codes[0], filled, earlier)
                    if self._solver == "fast"
                    else self._admm(coder.codes, filled)
                )
                self.filters = Filters(moved.reshape(self.filters.values.shape))
        return coder.codes[0]

    def _fast(self, codes: Array, views: Array, earlier: tuple[Array, Array]) -> Array:
        """The error is a quadratic in the filters whose Hessian spans only their lags, so FISTA runs on a tiny grid."""
        count, rows, cols, _ = self._views_sum.shape
        self._codes_sum, self._views_sum = earlier[0].copy(), earlier[1].copy()
        for images, sums, before in ((codes, self._codes_sum, (rows - 1, cols - 1)), (views, self._views_sum, (0, 0))):
            padded = np.pad(images.transpose(1, 2, 0), ((before[0], rows - 1), (before[1], cols - 1), (0, 0)), "wrap")
            split(_correlate, count, codes, np.ascontiguousarray(padded), sums, work_bytes=100 * sums.nbytes)
        grid, workers = self._codes_sum.shape[1:3], get_threads()
        lags = np.roll(self._codes_sum.transpose(1, 2, 0, 3), (1 - rows, 1 - cols), (0, 1))
        hessian, aim = scipy.fft.rfft2(lags, axes=(0, 1), workers=workers), self._views_sum.transpose(1, 2, 0, 3)
        # A bound for each filter, as the codes of some hold far more energy than those of others.
        scale = np.sqrt(lags[0, 0].diagonal() + 1e-6 * lags[0, 0].max())
        rate = 1 / (scale * (abs(hessian) / scale).sum(3).max((0, 1)) + 1e-30)[:, None]

        def step(filters: Array) -> Array:
            bent = hessian @ scipy.fft.rfft2(filters, grid, axes=(0, 1), workers=workers)
            gradient = scipy.fft.irfft2(bent, grid, axes=(0, 1), workers=workers)[:rows, :cols] - aim
            return _shortened(filters - np.minimum(rate, 1 / scale[:, None] ** 2) * gradient, (0, 1))

        with serial_blas():
            return accelerate(step, self.filters.by_view.transpose(2, 3, 1, 0), iterations=25).transpose(3, 2, 0, 1)

    def _admm(self, codes: Array, views: Array) -> Array:
        """The codes are now the matrix and each view's filters the unknowns, held to their corner of the canvas."""
        (*_, rows, cols), size = self.filters.values.shape, (views.shape[1], views.shape[2])
        linear = LinearStep(blocks_of_images(codes[None, 0]), 10 * float(np.square(codes).sum()) / codes.shape[1])
        aim, filters = spectrum(views[:, None]), self.filters.by_view
        anchor = np.zeros((*filters.shape[:2], *size), np.float32)
        dual = np.zeros_like(anchor)
        for _ in range(5):
            np.negative(dual, out=anchor)
            anchor[..., :rows, :cols] += filters
            linear(aim, spectra := spectrum(anchor))
            dual += images_of(spectra, size)
            filters = _shortened(dual[..., :rows, :cols], (2, 3))
            dual[..., :rows, :cols] -= filters
        return filters


def _shortened(filters: Array, axes: tuple[int, int]) -> Array:
    return filters / np.maximum(np.sqrt(np.square(filters).sum(axes, keepdims=True)), 1)


@kernel
def _correlate(start: int, stop: int, codes: Array, padded: Array, sums: Array) -> None:
    """Add to sums[k] the window of `padded` at each place where code k is not zero, times that code."""
    _, rows, cols, depth = sums.shape
    for k in range(start, stop):
        for i, j in np.ndindex(codes.shape[1:]):
            for row in range(rows if codes[k, i, j] else 0):
                source = ((i + row) * padded.shape[1] + j) * depth
                simd.add_scaled(sums, (k * rows + row) * cols * depth, padded, source, cols * depth, codes[k, i, j])
