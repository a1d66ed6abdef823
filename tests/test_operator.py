import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pylops
import pytest
from scipy.sparse.linalg import lsqr

import rayspace as rs

SHAPE = (2, 3, 7, 9)


@pytest.fixture
def codes(rng):
    return rs.optics.coded_aperture(rng.random((6, 2, 3)) + np.eye(6).reshape(6, 2, 3), SHAPE)


def test_dot_test_catches_a_wrong_adjoint():
    def shift(steps):
        return lambda array: np.roll(array, steps, -1)

    assert rs.dot_test(rs.Operator(shift(1), shift(-1), SHAPE, SHAPE)) < 1e-12
    assert rs.dot_test(rs.Operator(shift(1), shift(1), SHAPE, SHAPE)) > 0.01


def test_products_stacks_and_transposes_apply_their_parts(codes, rng):
    x, planes = rng.random(SHAPE), rs.optics.refocus([1.5, -2], SHAPE)
    np.testing.assert_allclose((planes.T @ planes).forward(x), planes.adjoint(planes.forward(x)))
    both = rs.stack([codes, planes])
    np.testing.assert_allclose(both.forward(x), np.concatenate([codes.forward(x), planes.forward(x)]))
    assert rs.dot_test(both) < 1e-12

    x[:, :, :3], x[:, :, 5:] = 0, 0
    window = both.window(slice(3, 5), slice(None))
    np.testing.assert_allclose(window.operator.forward(x[:, :, 3:5]), both.forward(x)[window.reach])


def test_unlike_outputs_stack_flat_and_have_no_window(codes):
    total = rs.Operator(lambda x: [x.sum()], lambda y: np.full(SHAPE, y[0]), SHAPE, (1,))
    both = rs.stack([codes, total])
    assert both.output_shape == (6 * 7 * 9 + 1,)
    assert rs.dot_test(both) < 1e-12
    with pytest.raises(rs.RayspaceError, match="has no window"):
        both.window(slice(2), slice(2))


def test_scipy_and_pylops_solve_through_the_view(codes, rng):
    x = rng.random(SHAPE)
    y, view = codes.forward(x).ravel(), codes.as_scipy(np.float64)
    np.testing.assert_allclose(lsqr(view, y, atol=1e-12, btol=1e-12)[0], x.ravel(), atol=1e-6)
    np.testing.assert_allclose(
        pylops.optimization.basic.cgls(pylops.aslinearoperator(view), y, niter=30, tol=0)[0], x.ravel(), atol=1e-6
    )


def test_output_may_share_memory_with_input(codes, rng):
    x = rng.random(SHAPE)
    expected = codes.forward(x)
    np.testing.assert_array_equal(codes.forward(x, x.reshape(6, 7, 9)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.forward(np.ones((2, 3, 9, 7))), r"takes the shape \(2, 3, 7, 9\), not \(2, 3, 9, 7\)"),
        (lambda a: a.forward(np.ones(SHAPE), np.ones((6, 7, 9), np.float32)), "out must be a writable float64"),
        (lambda a: a.forward(np.ones(SHAPE, complex)), "real numbers"),
        (lambda a: a @ a, "cannot compose"),
        (lambda a: a.window(slice(0, 4, 2), slice(3)), "consecutive pixels"),
        (lambda a: rs.optics.coded_aperture(np.ones((2, 3, 2)), SHAPE), r"weights must have the shape \(K, 2, 3\)"),
        (lambda a: rs.optics.refocus([np.nan], SHAPE), "disparities holds NaN"),
        (lambda a: rs.optics.refocus([1], (3, 7, 9)), "a ray space has the shape"),
        (lambda a: rs.Operator(lambda x: x[0], None, SHAPE, SHAPE).forward(np.ones(SHAPE)), "returned the shape"),
    ],
)
def test_misuse_is_named(codes, call, message):
    with pytest.raises(rs.RayspaceError, match=message):
        call(codes)


def _large_sum(_=None):
    shape = (5, 5, 300, 300)
    return float(rs.optics.coded_aperture(np.ones((1, 5, 5)), shape).forward(np.ones(shape, np.float32)).mean())


def test_kernels_run_under_python_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(_large_sum, range(8))) == [25] * 8


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_kernels_run_in_children_forked_after_a_kernel_ran():
    assert _large_sum() == 25
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(_large_sum, range(2)).get(60) == [25, 25]
