"""The threaded and vectorised array routines against NumPy, SciPy and scikit-image."""

import numpy as np
import pytest
import scipy.ndimage
from skimage.metrics import structural_similarity

import rayspace as rs
from rayspace.core import metrics, threads
from rayspace.core.arrays import require_finite
from rayspace.core.smoothing import gaussian, smoothed
from rayspace.core.vectors import add, dot


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(threads, "_BLOCK", 50)
    monkeypatch.setattr(threads, "_INLINE_BYTES", 64)
    monkeypatch.setattr(metrics, "_BAND", 50)


@pytest.mark.parametrize("shape", [(), (0, 3), (173,), (3, 7, 5, 4), (2, 61)])
def test_blocks_cover_each_element_once(rng, shape):
    x = np.asarray(rng.random(shape[::-1])).T
    assert sum(threads.in_blocks(np.size, x)) == x.size
    np.testing.assert_array_equal(threads.filled(np.empty(shape), np.subtract, 3 * x, x), 3 * x - x)


def test_infinity_is_found_in_the_last_block():
    x = np.zeros((9, 31))
    x[8, 30] = -np.inf
    with pytest.raises(rs.RayspaceError, match=r"infinity at \(8, 30\)"):
        require_finite(x, "x")


@pytest.mark.parametrize(("shape", "axis"), [((2, 9, 71), 1), ((3, 2, 3), 0), ((2, 13, 40, 3), 1), ((1, 1), 0)])
@pytest.mark.parametrize(("edge", "mode"), [("symmetric", "reflect"), ("reflect", "mirror")])
def test_smoothing_equals_scipys(rng, shape, axis, edge, mode):
    x, taps = rng.random(shape), np.array([3, 0, 1, 4, 0, 2, 7.0])
    expected = scipy.ndimage.correlate1d(scipy.ndimage.correlate1d(x, taps, axis, mode=mode), taps, axis + 1, mode=mode)
    np.testing.assert_allclose(smoothed(x, taps, axis, edge), expected)
    blurred = scipy.ndimage.gaussian_filter(x, 1.7, mode=mode, axes=(axis, axis + 1))
    np.testing.assert_allclose(smoothed(x, gaussian(1.7), axis, edge), blurred)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_sums_and_inner_products_equal_numpys(rng, dtype):
    x, y = (rng.random((2, 3, 7001)) * (1 + 2j * rng.random((2, 3, 7001)) if dtype is np.complex64 else 1)).astype(
        dtype
    )
    assert dot(x, y) == pytest.approx(np.vdot(x.astype(complex), y).real, rel=1e-6)
    for target in (x.copy(), x.copy("F")):
        np.testing.assert_allclose(add(target, 0.3, y, keep=2), 2 * x + 0.3 * y, rtol=1e-6)
        np.testing.assert_allclose(target, 2 * x + 0.3 * y, rtol=1e-6)


@pytest.mark.parametrize("shape", [(2, 3, 97, 21, 3), (1, 2, 11, 50), (51, 11), (12, 13, 2)])
def test_scores_equal_scikit_images(rng, shape):
    truth = scipy.ndimage.uniform_filter(rng.random(shape), 3)
    estimate = truth + 0.2 * rng.standard_normal(shape)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    pairs = zip(*(x.reshape(-1, *shape[2 * (len(shape) > 3) :]) for x in (estimate.clip(0, 1), truth)), strict=True)
    expected = [structural_similarity(*pair, channel_axis=2 if len(shape) % 2 else None, **options) for pair in pairs]
    assert rs.ssim(estimate, truth) == pytest.approx(np.mean(expected), abs=1e-12)
    assert rs.ssim(np.float32(estimate), np.float32(truth)) == pytest.approx(np.mean(expected), abs=1e-5)
    assert rs.psnr(estimate, truth) == pytest.approx(-10 * np.log10(np.mean((estimate.clip(0, 1) - truth) ** 2)))
