"""What every operator promises."""

import functools

import numpy as np
import pytest

import rayspace as rs
from rayspace.core import simd, threads
from tests import naive, rigs

SHAPES = [(3, 4, 9, 14), (4, 5, 12, 7, 3), (1, 6, 5, 11, 7), (2, 3, 6, 13, 1)]
WIDE = (7, 8, 19, 75, 3)  # past every pass, run and vector of the kernels


def _ideal(name, shape):
    rng = np.random.default_rng(1)
    if name in ("codes", "many codes"):
        weights = rng.random((3 if name == "codes" else 9, *shape[:2]))
        return rs.optics.coded_aperture(weights, shape), lambda x: np.einsum("kvu,vu...->k...", weights, x)
    if name in ("masks", "colour masks"):
        masks = rng.random((2, shape[2] + 3, shape[3] - 2, *(shape[4:] if name == "colour masks" else ())))
        return rs.optics.midpath_mask(masks, -1.3, shape), functools.partial(naive.midpath_mask, masks, -1.3)
    if name in ("epipolar", "cube"):
        operator = rs.optics.patch_sensing(shape, 0.4, unit=name, side=4)
        return operator, functools.partial(naive.patch_sensing, operator)
    if name == "subset":
        return rs.optics.view_subset([(0, 2), (0, 0)], shape), lambda x: x[0, [2, 0]]
    planes = [0.7] if name == "plane" else [-2.3, 0, 0.4, 40]
    return rs.optics.refocus(planes, shape), functools.partial(naive.refocus, planes)


IDEAL = ["codes", "many codes", "masks", "colour masks", "subset", "plane", "planes", "epipolar", "cube"]
CASES = [
    *[(name, shape, None) for name in IDEAL for shape in [*SHAPES, WIDE]],
    *[(name, shape, "stacked") for name in rigs.TABLES for shape in SHAPES[:3]],
    *[(name, SHAPES[1], "bayer") for name in rigs.TABLES],
    ("lenslet", (17, 18, 4, 70), "stacked"),
    ("array", WIDE, "mono"),
]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{'x'.join(map(str, case[1]))}-{case[2]}", scope="module")
def case(request):
    name, shape, colour = request.param
    if colour is None:
        return _ideal(name, shape)
    operator = rigs.rig(name, sensor={"colour": colour}).operator(rs.Geometry(shape))
    return operator, functools.partial(naive.forward, operator)


@pytest.fixture
def operator(case):
    return case[0]


def test_adjoint_is_the_transpose(operator):
    assert rs.dot_test(operator, dtype=np.float64) < 1e-12
    assert rs.dot_test(operator, dtype=np.float32) < 1e-5


def test_forward_equals_plain_numpy(case, rng):
    operator, plain = case
    x = rng.random(operator.input_shape)
    expected = np.reshape(plain(x.reshape(*x.shape[:4], -1)), operator.output_shape)
    assert expected.max() > 0
    np.testing.assert_allclose(operator.forward(x), expected, rtol=0, atol=1e-8 * expected.max())
    np.testing.assert_allclose(operator.forward(x.astype(np.float32)), expected, rtol=0, atol=2e-6 * expected.max())


@pytest.mark.parametrize(
    ("rows", "cols"), [(slice(1, 4), slice(3, 6)), (slice(-1, None), slice(0, 1)), (slice(None),) * 2]
)
def test_window_equals_the_whole(operator, rng, rows, cols):
    x, y = np.zeros(operator.input_shape), rng.random(operator.output_shape)
    x[:, :, rows, cols] = rng.random(x[:, :, rows, cols].shape)
    window, whole, parts = operator.window(rows, cols), operator.forward(x), np.zeros(operator.output_shape)
    parts[window.reach] = window.operator.forward(x[:, :, rows, cols])
    np.testing.assert_allclose(parts, whole, atol=1e-9 * whole.max())
    back = operator.adjoint(y)
    np.testing.assert_allclose(window.operator.adjoint(y[window.reach]), back[:, :, rows, cols], atol=1e-9 * back.max())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dtype_is_kept_and_layout_does_not_matter(operator, rng, dtype):
    for apply, shape in ((operator.forward, operator.input_shape), (operator.adjoint, operator.output_shape)):
        strided = rng.random((*shape, 2)).astype(dtype)[::-1, ..., 0]
        strided.flags.writeable = False
        expected = apply(strided.copy())
        assert expected.dtype == dtype
        for out in (np.full_like(expected, np.nan), np.full_like(expected, np.nan, order="F")):
            assert apply(strided, out) is out
            np.testing.assert_array_equal(out, expected)


def test_threads_and_streaming_change_no_bit(operator, rng, monkeypatch):
    x, y = rng.random(operator.input_shape, np.float32), rng.random(operator.output_shape, np.float32)
    before, results = rs.get_threads(), []
    monkeypatch.setattr(threads, "_INLINE_BYTES", 1)
    for count in (1, 2, 3):
        rs.set_threads(count)
        results.append((operator.forward(x), operator.adjoint(y)))
        monkeypatch.setattr(simd, "STREAM_BYTES", 0)
    rs.set_threads(before)
    np.testing.assert_equal(results[1], results[0])
    np.testing.assert_equal(results[2], results[0])
