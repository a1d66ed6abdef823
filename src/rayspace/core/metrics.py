"""How close an estimate is to the truth. Both may be ray spaces or arrays, and white is 1."""

import itertools
import math
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.threads import map_threads
from rayspace.core.transfer import Transfer, checked, linear_to_srgb

SSIM_WINDOW = 11
_BAND = 1 << 17  # values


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
    return _by_view(_squared_error, estimate, truth, transfer)


def ssim(estimate: ArrayLike, truth: ArrayLike, *, transfer: Transfer = "linear") -> float:
    """Structural similarity (Wang et al. 2004, Gaussian window of σ = 1.5), averaged over views and channels."""
    shape = np.shape(as_float(truth, "the truth"))
    if len(picture := shape[2:] if len(shape) > 3 else shape) not in (2, 3) or min(picture[:2]) < SSIM_WINDOW:
        raise RayspaceError(f"SSIM needs pictures of at least {SSIM_WINDOW}×{SSIM_WINDOW} pixels, not {picture}")
    return float(_by_view(_similarity, estimate, truth, transfer, SSIM_WINDOW - 1).mean())


def _squared_error(first: Array, second: Array) -> float:
    first -= second
    rows = first.reshape(len(first), -1)
    return float(np.einsum("ij,ij->i", rows, rows).sum(dtype=np.float64)) / first.size


def _similarity(first: Array, second: Array) -> float:
    """The mean over the windows that lie wholly inside."""
    from rayspace.core.smoothing import gaussian, smoothed  # a PSNR alone does not pay for importing numba

    taps, rim = gaussian(1.5, 3.5), SSIM_WINDOW // 2
    # Both of its ratios are (s − d + 2c) / (s + d + 2c), where s is of the pictures' sum and d of their difference:
    # first the squared means, and then the variances.
    total, gap = first + second, first - second
    means, gaps, squares, errors = (smoothed(one, taps, 0)[rim:-rim] for one in (total, gap, total * total, gap * gap))
    means *= means
    gaps *= gaps
    means += 2 * 0.01**2
    squares -= means
    squares += 2 * (0.01**2 + 0.03**2)
    errors -= gaps
    return float(((means - gaps) * (squares - errors) / ((means + gaps) * (squares + errors)))[:, rim:-rim].mean())


def _scored(values: ArrayLike, name: str) -> Array:
    if (dtype := getattr(values, "dtype", None)) in (np.uint8, np.uint16):
        raise RayspaceError(
            f"{name} holds {dtype}, and white must be 1; divide it by {np.iinfo(dtype).max} to score the stored"
            " values, or use rayspace.compare to score their light"
        )
    return as_float(values, name)


def _by_view(
    score: Callable[[Array, Array], float], estimate: ArrayLike, truth: ArrayLike, transfer: str, overlap: int = 0
) -> Array:
    """The mean score of each view, from bands of rows that stay in the cache and share `overlap` rows."""
    first, second = _scored(estimate, "the estimate"), _scored(truth, "the truth")
    if first.shape != second.shape or not first.size:
        raise RayspaceError(f"cannot compare the shapes {first.shape} and {second.shape}; they must be equal")
    if (level := np.median(second.flat[:: second.size // 997 + 1])) > 1:
        message = (
            f"half of the truth lies above {level:.3g}, and the estimate is clipped to 1; divide both by their white"
        )
        warnings.warn(message, RayspaceWarning, stacklevel=3)
    curve, dtype = linear_to_srgb if checked(transfer) == "srgb" else np.asarray, np.result_type(first, second)
    ours, theirs = (array if array.ndim > 3 else np.atleast_1d(array)[None, None] for array in (first, second))
    rows, step = ours.shape[2] - overlap, max(_BAND // math.prod(ours.shape[3:]), 4 * overlap, 1)

    def band(place: tuple[int, ...]) -> float:
        a, b = (array[place[:2]][place[2] : place[2] + step + overlap] for array in (ours, theirs))
        if not np.isfinite(a).all() or not np.isfinite(b).all():
            require_finite(first, "the estimate")
            require_finite(second, "the truth")
        return score(curve(a.clip(0, 1, dtype=dtype)), curve(b)) * (len(a) - overlap)

    places = itertools.product(*map(range, ours.shape[:2]), range(0, rows, step))
    return np.reshape(map_threads(band, places), (*ours.shape[:2], -1)).sum(2) / rows
