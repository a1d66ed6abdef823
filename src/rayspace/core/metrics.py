"""How close an estimate is to the truth. Both may be ray spaces or arrays, and white is 1."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.threads import map_threads
from rayspace.core.transfer import Transfer, checked, linear_to_srgb

SSIM_WINDOW = 11


def psnr(estimate: ArrayLike, truth: ArrayLike, *, transfer: Transfer = "linear") -> float:
    """10·log10(1/MSE), from one MSE over all values, with the estimate clipped to 0..1.

    The values count as they are, or sRGB-encoded with `transfer="srgb"`.
    """
    return decibels(float(view_errors(estimate, truth, transfer=transfer).mean()))


def decibels(mean_squared_error: float) -> float:
    """The PSNR of a mean squared error."""
    return -10 * math.log10(mean_squared_error) if mean_squared_error else math.inf


def view_errors(estimate: ArrayLike, truth: ArrayLike, *, transfer: Transfer = "linear") -> Array:
    """The mean squared error of each view, (V, U)."""
    return _by_view(lambda a, b: float(np.square(a - b).mean(dtype=np.float64)), estimate, truth, transfer)


def ssim(estimate: ArrayLike, truth: ArrayLike, *, transfer: Transfer = "linear") -> float:
    """Structural similarity (Wang et al. 2004, Gaussian window of σ = 1.5), averaged over views and channels."""
    from skimage.metrics import structural_similarity

    def similarity(a: Array, b: Array) -> float:
        if a.ndim not in (2, 3) or min(a.shape[:2]) < SSIM_WINDOW:
            raise RayspaceError(f"SSIM needs pictures of at least {SSIM_WINDOW}×{SSIM_WINDOW} pixels, not {a.shape}")
        options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2 if a.ndim == 3 else None}
        return float(structural_similarity(a, b, data_range=1.0, **options))

    return float(_by_view(similarity, estimate, truth, transfer).mean())


def _by_view(score: Callable[[Array, Array], float], estimate: ArrayLike, truth: ArrayLike, transfer: str) -> Array:
    first, second = as_float(estimate, "the estimate"), as_float(truth, "the truth")
    if first.shape != second.shape or not first.size:
        raise RayspaceError(f"cannot compare the shapes {first.shape} and {second.shape}; they must be equal")
    require_finite(first, "the estimate")
    require_finite(second, "the truth")
    if first.ndim < 4:
        first, second = first[None, None], second[None, None]
    curve = linear_to_srgb if checked(transfer) == "srgb" else np.asarray
    views = np.ndindex(first.shape[:2])
    scores = map_threads(lambda view: score(curve(first[view].clip(0, 1)), curve(second[view])), views)
    return np.reshape(scores, first.shape[:2])
