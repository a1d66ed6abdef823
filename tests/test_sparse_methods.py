"""The papers' methods as reconstructors."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal

import rayspace as rs
from rayspace import recon
from rayspace.core.patches import Tiling
from rayspace.recon.sparse.filter_learning import FilterLearner, random_filters, smooth_part
from rayspace.recon.sparse.patchwise import SOLVERS
from rayspace.scenes import random_ray_space
from tests import rigs

VIEWS = (3, 3)


def scenes(count, shape=(*VIEWS, 48, 48)):
    return (random_ray_space(shape, seed=50 + seed) for seed in range(count))


@pytest.fixture(scope="module")
def dictionary():
    return recon.train_dictionary(scenes(4), (*VIEWS, 4, 4), atoms=160)


@pytest.fixture(scope="module")
def filters():
    return recon.learn_filters(scenes(4), 24, 7)


@pytest.fixture(scope="module")
def detail():
    views = random_ray_space((2, 3, 21, 32), seed=2).data
    return (views - smooth_part(views)) / views.std()


def objective(filters, codes, views, penalty, mask=1):
    return 0.5 * (mask * (filters.synthesise(codes) - views) ** 2).sum() + penalty * abs(codes).sum()


def test_overlapping_patches_put_back_any_size(rng):
    x, out = rng.random((3, 5, 11, 13, 2)), np.zeros((3, 5, 11, 13, 2))
    tiling = Tiling.covering(x.shape, (2, 3, 4, 5), (1, 2, 3, 2))
    np.testing.assert_array_equal(tiling.extract(x)[-1], x[1:, 2:, 7:, 8:, 1].ravel())
    tiling.add(tiling.extract(x), out)
    np.testing.assert_allclose(out / tiling.overlap(x.dtype), x)


@pytest.mark.parametrize(("unit", "means"), [("epipolar", 1), ("image", 1), ("cube", 8)])
def test_ideal_sensing_measures_the_means_apart(unit, means):
    operator = rs.optics.patch_sensing((1, 8, 8, 8), 0.25, unit=unit, matrix="bernoulli")
    measured = operator.forward(np.full(operator.input_shape, 0.3)).reshape(len(operator.matrix), -1)
    assert len(measured) == means + 16 * means
    np.testing.assert_allclose(
        measured, np.broadcast_to(0.3 * (np.arange(len(measured)) < means)[:, None], measured.shape), atol=1e-12
    )


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("channels", [(), (3,)])
def test_each_method_recovers_ideal_sensing_by_name(method, channels):
    scene = random_ray_space((1, 12, 6, 50, *channels), seed=3)
    shot = rs.IdealShot.of(scene, rs.optics.patch_sensing(scene.shape, 0.5), 0.003)
    assert rs.psnr(rs.reconstruct(shot, method), scene) > 27


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("preset", "colour"),
    [("coded-aperture", "stacked"), ("coded-aperture", "bayer"), ("midpath-mask", "stacked"), ("lenslet", "stacked")],
)
def test_each_method_works_through_the_cameras(dictionary, solver, preset, colour):
    scene = random_ray_space((*VIEWS, 14, 17, 3), seed=4, disparity=(-0.7, 0.7))
    rig = rs.Rig.preset(preset).replace(sensor={"colour": colour})
    flat = rs.psnr(np.broadcast_to(scene.data.mean((0, 1, 2, 3)), scene.shape), scene)
    atoms = recon.default_dictionary(dictionary.patch, "dct") if solver == "weighted-l1" else dictionary
    assert rs.psnr(rs.reconstruct(rig.shoot(scene, model="operator"), recon.Sparse(solver, atoms)), scene) > flat + 3


def test_weighted_l1_beats_plain_l1_on_the_same_basis():
    scene = random_ray_space((1, 2, 64, 64), seed=3)
    shot = rs.IdealShot.of(scene, rs.optics.patch_sensing(scene.shape, 0.3, unit="image"))
    plain, weighted = (
        rs.psnr(rs.reconstruct(shot, recon.Sparse(solver, "dct")), scene) for solver in ("lasso", "weighted-l1")
    )
    assert weighted > plain + 1


def test_sparse_result_does_not_depend_on_the_threads(dictionary, filters):
    shot, before = rigs.rig("dual mask").shoot(random_ray_space((*VIEWS, 20, 22, 3))), rs.get_threads()
    for method in (recon.Sparse("lasso", dictionary), recon.Convolutional(filters, 5)):
        results = []
        for count in (1, 2):
            rs.set_threads(count)
            results.append(rs.reconstruct(shot, method).data)
        rs.set_threads(before)
        np.testing.assert_array_equal(*results)


def test_filters_convolve_their_codes(rng):
    bank, codes = recon.Filters(rng.standard_normal((1, 2, 3, 4, 5))), rng.standard_normal((3, 9, 16))
    expected = sum(
        scipy.signal.convolve2d(code, kernel, boundary="wrap")[:9, :16]
        for code, kernel in zip(codes, bank.values[0, 1], strict=True)
    )
    np.testing.assert_allclose(bank.synthesise(codes)[0, 1], expected, atol=1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_convolutional_codes_reach_the_lasso_of_the_written_out_matrix(rng, masked):
    bank, views = recon.Filters(rng.standard_normal((1, 3, 2, 3, 3)) / 3), rng.standard_normal((1, 3, 6, 16))
    mask = np.ones(views.shape)
    if masked:
        mask[:, 1], mask[..., -2:] = 0, 0
    matrix = np.array([(mask * bank.synthesise(unit.reshape(2, 6, 16))).ravel() for unit in np.eye(192)]).T
    best = recon.lasso(matrix, (mask * views).ravel(), 0.3).toarray().reshape(2, 6, 16)
    codes = recon.convolutional_codes(bank, views + 99 * (1 - mask), 0.3, mask=mask, iterations=300)
    assert objective(bank, codes, views, 0.3, mask) == pytest.approx(objective(bank, best, views, 0.3, mask), rel=1e-4)


def test_both_filter_solvers_lower_the_objective_and_the_fast_one_as_far(detail):
    start = random_filters((2, 3), 8, 5, 0)
    before, reached = objective(start, recon.convolutional_codes(start, detail, 0.5), detail, 0.5), {}
    for solver in ("admm", "fast"):
        learner = FilterLearner(start, solver)
        codes = learner.learn(detail, 0.5, 20)
        reached[solver] = objective(learner.filters, codes, detail, 0.5)
        assert np.linalg.norm(learner.filters.values, axis=(3, 4)).max() <= 1 + 1e-5
    assert reached["fast"] <= 1.02 * reached["admm"] < 0.6 * before


def test_training_memory_does_not_grow_with_the_scenes():
    def peak(count):
        stored = next(scenes(1)).data
        tracemalloc.start()
        recon.learn_filters((stored.copy() for _ in range(count)), 4, 3, crops=1)
        recon.train_dictionary((stored.copy() for _ in range(count)), (1, 1, 4, 4), "dct")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(30) < 1.2 * peak(3)


@pytest.mark.parametrize(
    ("views", "sigma"), [(list(np.ndindex(VIEWS)), 0.06), ([(0, 0), (0, 2), (2, 0), (2, 2)], 0.002), (None, 0.005)]
)
def test_convolutional_coding_denoises_fills_views_and_decodes_shots(filters, rng, views, sigma):
    scene = random_ray_space((*VIEWS, 100, 30, 3), seed=4)
    operator = (
        rs.optics.view_subset(views, scene.shape)
        if views
        else rs.optics.coded_aperture(rng.random((3, *VIEWS)) / 9, scene.shape)
    )
    y = operator.forward(scene) + rng.normal(0, sigma, operator.output_shape).astype(np.float32)
    plain, coded = (
        rs.psnr(recon.solve(operator, y, noise_sigma=sigma, method=m), scene)
        for m in ("least-squares", recon.Convolutional(filters))
    )
    assert coded > plain + 0.5


def test_thesis_experiments_draw_curves_that_rise_with_the_ratio(tmp_path):
    report = rs.studies.thesis_experiments(scenes(2, (1, 8, 16, 40)), ratios=(0.1, 0.3))
    report.save(tmp_path)
    assert all(
        chart.curve(name)[0.3] > chart.curve(name)[0.1] for chart in report.charts[1:3] for name in chart.samples
    )
    assert "Gabor beats DCT" in (tmp_path / "claims.md").read_text()
    assert len((tmp_path / "results.csv").read_text().splitlines()) > 100


def test_convolution_experiments_denoise():
    report = rs.studies.convolution_experiments(scenes(2, (5, 5, 32, 32)))
    assert report.charts[0].curve("convolutional")[24] > 27
