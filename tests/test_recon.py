import importlib.metadata

import numpy as np
import pytest
import scipy.ndimage

import rayspace as rs
from rayspace.recon import methods, solve
from rayspace.scenes import random_ray_space
from tests import rigs


@pytest.fixture(scope="module")
def scene():
    return random_ray_space((5, 5, 64, 72, 3), seed=7)


def coded(scene, shots=2, noise=0.003):
    rng, views = np.random.default_rng(0), scene.shape[:2]
    operator = rs.optics.coded_aperture(rng.integers(0, 2, (shots, *views)) / np.prod(views), scene.shape)
    return operator, operator.forward(scene) + rng.normal(0, noise, operator.output_shape).astype(np.float32)


def score(rig, scene, method):
    return rs.compare(rs.reconstruct(rig.shoot(scene), method), rig.truth(scene))["psnr_lit"]


@pytest.mark.parametrize(
    ("shape", "span"), [((5, 5, 64, 72, 3), (-1.5, 1.5)), ((1, 8, 48, 80), (-1, 1)), ((4, 3, 96, 96, 2), (3, 6))]
)
def test_default_finds_the_parallax_that_least_squares_misses(shape, span):
    scene = random_ray_space(shape, seed=7, disparity=span)
    operator, y = coded(scene, shots=3)
    plain, default = (
        rs.psnr(solve(operator, y, noise_sigma=0.003, method=m), scene) for m in ("least-squares", "auto")
    )
    assert default > plain + 2


def test_default_does_not_depend_on_the_units_or_the_threads(scene):
    operator, y = coded(scene)
    before, estimate = rs.get_threads(), solve(operator, y, noise_sigma=0.003)
    rs.set_threads(1)
    alone = solve(operator, y, noise_sigma=0.003)
    rs.set_threads(before)
    np.testing.assert_array_equal(alone, estimate)
    assert rs.psnr(solve(operator, 4096 * y, noise_sigma=4096 * 0.003) / 4096, estimate) > 55


@pytest.mark.parametrize("method", ["auto", "least-squares"])
def test_methods_take_a_users_operator_with_signed_weights(scene, rng, method):
    signs = rng.choice([-1, 1], (6, *scene.shape)).astype(np.float32)
    operator = rs.Operator(
        lambda x: (signs * x).sum((1, 2)).ravel(),
        lambda y: (signs * y.reshape(6, 1, 1, 64, 72, 3)).sum(0),
        scene.shape,
        (6 * 64 * 72 * 3,),
    )
    flat = rs.psnr(np.broadcast_to(scene.data.mean((0, 1)), scene.shape), scene)
    assert rs.psnr(solve(operator, operator.forward(scene), noise_sigma=0.01, method=method), scene) > flat + 1


def test_least_squares_inverts_a_full_set_of_hadamard_shots(scene):
    rig = rs.Rig.preset("coded-aperture").replace(code={"pattern": "hadamard", "shots": 31})
    operator, x = rig.operator(scene), scene.data.astype(np.float64)
    estimate = solve(operator, operator.forward(x), noise_sigma=0, method="least-squares")
    assert estimate.dtype == np.float64
    assert rs.psnr(estimate, x) > 60


@pytest.mark.parametrize("colour", ["stacked", "bayer"])
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("lenslet", 33),
        ("lytro-illum", 30),
        ("camera-array", 30),
        ("focused-lenslet", 25),
        ("focal-stack", 24),
        ("midpath-mask", 23),
    ],
)
def test_direct_decoding_shows_the_scene_and_the_default_improves_on_it(scene, name, least, colour):
    rig = rs.Rig.preset(name).replace(sensor={"colour": colour})
    direct = score(rig, scene, "direct")
    assert direct > least
    assert score(rig, scene, "auto") > direct


def test_direct_decoding_of_an_integral_image_gives_its_elemental_images():
    rig = rs.Rig.preset("integral").replace(lenslets={"count": (4, 5)})
    assert score(rig, rs.Scene.of(rs.scenes.Die(centre_mm=(0, 0, 85))), "direct") > 38


def test_fourier_decoding_separates_the_views_of_a_smooth_scene(rng):
    detail = scipy.ndimage.gaussian_filter(rng.standard_normal((5, 5, 140, 140)), (1, 1, 14, 14))
    scene = 0.5 + 0.1 * detail / detail.std()
    rig = rs.Rig.preset("heterodyne").replace(sensor={"full_well_e": 1e7, "bits": 16}, exposure={"lux": 1e7})
    estimate = rs.reconstruct(rig.shoot(scene, model="operator"), "heterodyne").data
    inner = np.s_[:, :, 14:-14, 14:-14]
    assert rs.psnr(estimate[inner], scene[inner]) > rs.psnr(np.broadcast_to(scene.mean((0, 1)), scene.shape), scene) + 8


def test_dim_shot_keeps_its_brightness(scene):
    shot = rs.Rig.preset("coded-aperture").replace(exposure={"lux": 2}).shoot(scene)
    assert shot.electrons().mean() < 10
    assert rs.reconstruct(shot).data.mean() == pytest.approx(scene.data.mean(), rel=0.03)


@pytest.mark.parametrize("method", ["auto", "least-squares", "direct"])
@pytest.mark.parametrize(("shape", "value"), [((3, 3, 8, 8), 0), ((1, 1, 1, 1), 0.5), ((2, 1, 3, 40, 3), 0.5)])
def test_flat_and_tiny_scenes_come_back_flat(method, shape, value):
    operator = rs.optics.coded_aperture(np.ones((1, *shape[:2])), shape)
    np.testing.assert_allclose(
        solve(operator, operator.forward(np.full(shape, value)), method=method), value, atol=1e-3
    )


def test_depth_range_beyond_the_prior_is_refused_with_the_mends(scene):
    shot = rigs.rig("coded aperture", lens={"pupil_magnification": 1}, scene={"depth_range_mm": (700, 2000)}).shoot(
        scene
    )
    with pytest.raises(
        rs.RayspaceError, match=r"-38.1 to 32.7 .* use f/9.6, or 24 views a side, or pixels binned 5 times"
    ):
        rs.reconstruct(shot)


def test_reconstructors_plug_in_by_callable_name_and_entry_point(scene, monkeypatch, tmp_path):
    (tmp_path / "plug.py").write_text(
        "import numpy\ndef grey(problem): return numpy.full(problem.geometry.shape, 0.25)"
    )
    (tmp_path / "plug-1.dist-info").mkdir()
    (tmp_path / "plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1")
    (tmp_path / "plug-1.dist-info/entry_points.txt").write_text("[rayspace.reconstructors]\ngrey = plug:grey")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(methods, "_registered", {})
    grey = importlib.import_module("plug").grey
    rs.recon.register("mine", grey)
    shot = rigs.rig("photo").shoot(scene)
    for method in (grey, "mine", "grey"):
        assert (rs.reconstruct(shot, method).data == 0.25).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"measurements": np.full((2, 64, 72, 3), np.nan)}, r"measurements holds NaN at \(0, 0, 0, 0\)"),
        ({"measurements": np.ones((64, 72, 3))}, "the operator gives"),
        ({"noise_sigma": -1}, "noise_sigma must be 0 or more"),
        ({"method": "least_squares"}, "did you mean 'least-squares'"),
        ({"method": lambda problem: problem.measurements}, "not the ray space's"),
        ({"method": "heterodyne"}, "needs one unfiltered shot through a tiled mask"),
    ],
)
def test_bad_problem_is_named(scene, change, message):
    operator, y = coded(scene)
    with pytest.raises(rs.RayspaceError, match=message):
        solve(operator, **{"measurements": y, **change})


@pytest.mark.parametrize("method", ["auto", "least-squares", "direct"])
def test_clipped_highlights_stay_bright(method):
    rig, scene = rs.Rig.preset("photo").replace(exposure={"time_s": 0.013}), np.full((3, 3, 32, 32), 0.1)
    scene[..., 8:24, 8:24] = 1
    with pytest.warns(rs.RayspaceWarning, match="of the pixels are clipped"):
        shot = rig.shoot(scene)
    clip_level = rig.sensor.saturation_e / rig.electrons(scene).max()
    assert rs.reconstruct(shot, method).view()[12:20, 12:20].min() > 0.9 * clip_level


@pytest.mark.parametrize(("seed", "disparity"), [(1, (9, 11)), (2, (9, 11)), (3, (-12, -10)), (4, (8.5, 10))])
def test_shot_beyond_the_prior_is_refused(seed, disparity):
    operator, y = coded(random_ray_space((5, 5, 128, 128), seed=seed, disparity=disparity), shots=4)
    with pytest.raises(rs.RayspaceError, match="fits best at the farthest disparity"):
        solve(operator, y, noise_sigma=0.003)


def test_shot_just_inside_the_prior_is_solved():
    scene = random_ray_space((5, 5, 128, 128), seed=1, disparity=(7, 7.8))
    operator, y = coded(scene, shots=4)
    plain, default = (
        rs.psnr(solve(operator, y, noise_sigma=0.003, method=m), scene) for m in ("least-squares", "auto")
    )
    assert default > plain + 3


@pytest.mark.parametrize("corners", [[(0, 0), (4, 4)], [(0, 0), (4, 4), (0, 4), (4, 0)]])
def test_default_fills_in_views_from_the_corners(corners):
    scene = random_ray_space((5, 5, 128, 128), seed=30)
    operator = rs.optics.view_subset(corners, scene.shape)
    y = operator.forward(scene)
    plain, default = (
        rs.psnr(solve(operator, y, noise_sigma=0.002, method=m), scene) for m in ("least-squares", "auto")
    )
    assert default > plain + 1
