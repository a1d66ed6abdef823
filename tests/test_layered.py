"""The parts of the default reconstructor, and what it promises of any camera."""

import dataclasses

import numpy as np
import pytest
import scipy.ndimage

import rayspace as rs
from rayspace.core.grid import centres, cubic_taps
from rayspace.recon import solve, tiles
from rayspace.recon.layered import convolution, network
from rayspace.recon.layered.compositing import composite
from rayspace.recon.layered.errors import ErrorCovariance
from rayspace.recon.layered.features import FEATURES
from rayspace.recon.methods import pose
from rayspace.scenes import random_ray_space
from tests.test_recon import coded


@pytest.fixture(scope="module")
def scene():
    return random_ray_space((5, 5, 64, 72, 3), seed=7)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_SIDES", (70, 70))


@pytest.mark.parametrize(("name", "side"), [("read", 1), ("down0.first", 3), ("write", 1)])
def test_layer_is_a_convolution_with_the_stored_weights(rng, name, side):
    with np.load(convolution.WEIGHTS) as file:
        matrix, bias = file[name].astype(float), file[f"{name}.bias"]
    x = rng.standard_normal((2, 5, 13, matrix.shape[1] // side**2), np.float32)
    add = rng.standard_normal((2, 5, 13, len(bias)), np.float32)
    padded = np.pad(x if name == "read" else x.clip(0), [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))
    expected = np.einsum("kijcmn,omnc->kijo", patches, matrix.reshape(len(bias), side, side, -1)) + bias + add
    np.testing.assert_allclose(convolution.trained_layer(name, x, len(bias), side, add), expected, atol=1e-4)
    planar = np.moveaxis(np.moveaxis(x, 3, 1).copy(), 1, 3)
    np.testing.assert_allclose(convolution.trained_layer(name, planar, len(bias), side, add), expected, atol=1e-4)


def test_weights_stay_small():
    assert convolution.WEIGHTS.stat().st_size < 5e6


def test_near_layers_hide_far_ones_in_each_view(rng):
    alpha, layers, disparities = rng.random((3, 16, 48)), rng.random((3, 2, 16, 48)), np.array([-2.3, 0.4, 6.1])
    alpha[0], alpha[2, :9] = 1, 0

    def shifted(images, d, v, u):
        for axis, pixels in ((-2, np.arange(11) + 2 + d * v), (-1, np.arange(37) + 5 + d * u)):
            taps = cubic_taps(pixels)
            index = taps.samples.clip(0, images.shape[axis] - 1)
            images = np.moveaxis((np.moveaxis(images, axis, -1)[..., index] * taps.weight).sum(-1), -1, axis)
        return images

    expected = np.zeros((2, 2, 3, 11, 37))
    for (v, u), seen in np.ndenumerate(np.empty((2, 3))):
        seen, steps = 0, (centres(2)[v], centres(3)[u])
        for opacity, layer, d in zip(alpha, layers, disparities, strict=True):
            seen = shifted(opacity * layer, d, *steps) + (1 - shifted(opacity, d, *steps)) * seen
        expected[:, v, u] = seen
    np.testing.assert_allclose(composite(alpha, layers, disparities, (2, 5), (2, 3, 11, 37)), expected, atol=1e-5)


def test_error_covariance_is_symmetric_and_follows_the_surface(rng):
    shape = (3, 5, 9, 14)
    covariance = ErrorCovariance(rng.random(shape), rng.normal(0, 2, shape), np.array([[1, 0.5], [0.5, 2]]), 0.3)
    x, y = rng.standard_normal((2, *shape, 2))
    assert np.vdot(covariance.apply(x.copy()), y) == pytest.approx(np.vdot(x, covariance.apply(y.copy())), rel=1e-9)
    impulse = np.zeros(shape)
    impulse[1, 2, 4, 6] = 1
    spread = ErrorCovariance(np.ones(shape), np.full(shape, 2.0), np.eye(1), 0.3).apply(impulse)
    assert np.argwhere(spread[0, 3]).tolist() == [[6, 4]]


def test_tiles_leave_no_seam(small_tiles, monkeypatch):
    scene = random_ray_space((5, 5, 60, 160, 3), seed=3)
    operator = rs.optics.refocus([-1, 0, 1], scene.shape)
    y = operator.forward(scene)
    tiled = solve(operator, y, noise_sigma=0.003)
    monkeypatch.setattr(tiles, "_SIDES", (200, 200))
    errors = [np.square(x - scene.data).mean((0, 1, 2, 4)) for x in (tiled, solve(operator, y, noise_sigma=0.003))]
    assert not np.array_equal(*errors)
    assert errors[0].mean() < 1.1 * errors[1].mean()
    by_column = scipy.ndimage.uniform_filter1d(errors, 5)
    assert (by_column[0] < 1.6 * by_column[1]).all()


def test_tiles_are_small_and_their_weights_sum_to_one(small_tiles):
    operator, sizes = rs.optics.coded_aperture(np.ones((1, 2, 3)), (2, 3, 150, 201)), []

    def constant(problem):
        sizes.append(problem.geometry.size)
        return np.ones(problem.geometry.shape)

    np.testing.assert_allclose(tiles.in_tiles(pose(operator, np.ones((1, 150, 201)), 1), constant), 1, atol=1e-6)
    assert len(sizes) == 12
    assert np.max(sizes) <= 70


@pytest.mark.parametrize("name", ["coded-aperture", "focal-stack", "camera-array", "lenslet"])
def test_more_light_never_scores_worse(scene, name):
    rigs = [rs.Rig.preset(name).replace(exposure={"lux": lux}) for lux in (3, 40, 2000)]
    scores = [rs.psnr(rs.reconstruct(rig.shoot(scene)), rigs[0].truth(scene)) for rig in rigs]
    assert scores == sorted(scores)


def test_more_shots_of_the_same_length_never_score_worse(scene):
    codes, scores = rs.optics.patterns.make("random-binary", 5, 8), []
    for shots in (1, 2, 4, 8):
        rig = rs.Rig.preset("coded-aperture").replace(
            code={"pattern": codes[:shots], "shots": shots}, exposure={"time_s": 0.002}
        )
        scores.append(rs.psnr(rs.reconstruct(rig.shoot(scene)), rig.truth(scene)))
    assert scores == sorted(scores)


def test_dead_pixels_cost_little(scene):
    rig = rs.Rig.preset("coded-aperture")
    sound, spotted = (
        rs.psnr(rs.reconstruct(rig.replace(sensor={"dead_share": share}).shoot(scene)), rig.truth(scene))
        for share in (0, 0.01)
    )
    assert spotted > sound - 0.7


@pytest.mark.parametrize("channels", [1, 2, 7])
def test_any_number_of_channels_gains_on_least_squares(channels):
    scene = random_ray_space((4, 4, 48, 56, channels), seed=5)
    operator, y = coded(scene, shots=3)
    plain, default = (
        rs.psnr(solve(operator, y, noise_sigma=0.003, method=m), scene) for m in ("least-squares", "auto")
    )
    assert default > plain + 2


def test_shot_with_no_valid_pixel_gives_a_finite_estimate(scene):
    problem = dataclasses.replace(pose(*coded(scene), 0.003), valid=np.array(False))
    assert np.isfinite(rs.recon.methods.run(problem, "auto")).all()


def test_torch_runs_the_same_network_and_training_writes_weights_like_ours(rng, tmp_path):
    torch = pytest.importorskip("torch")
    from rayspace.learn import default

    with np.load(convolution.WEIGHTS) as file:
        stored = dict(file)
    inputs = [rng.random(shape, np.float32) for shape in ((3, 16, 24, FEATURES), (3, 16, 24), (16, 24))]
    weights = default.Weights({name: torch.tensor(value).float() for name, value in stored.items()})
    features, *maps = inputs
    theirs = network.layers(torch, weights, lambda _: torch.tensor(features), 1, *map(torch.tensor, maps))
    alpha, layers = network.layers(np, convolution.trained_layer, lambda k: features[k : k + 1], 3, *maps)
    np.testing.assert_allclose(alpha, theirs[0], atol=2e-3)
    np.testing.assert_allclose(np.concatenate(layers), theirs[1][0], atol=2e-3)

    sample = default.example(1)
    default.train(tmp_path / "new.npz", 3, examples=lambda _: sample)
    with np.load(tmp_path / "new.npz") as file:
        assert {name: value.shape for name, value in file.items()} == {n: v.shape for n, v in stored.items()}
        assert file["write"].any()


def test_tiles_that_the_camera_hardly_sees_stay_near_the_scenes_level(small_tiles):
    rig = rs.Rig.preset("integral").replace(lenslets={"count": 6})
    scene = random_ray_space((3, 3, 150, 150), seed=1)
    estimate = rs.reconstruct(rig.shoot(scene, model="operator")).data
    assert abs(estimate - scene.data.mean()).max() < 1
    assert abs(estimate[:, :, :8, :8].mean() - scene.data.mean()) < 0.15
