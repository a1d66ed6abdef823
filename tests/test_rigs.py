import tracemalloc

import numpy as np
import pytest

import rayspace as rs
from rayspace.scenes import random_ray_space
from tests import rigs


@pytest.mark.parametrize("name", rs.rigs.preset_names())
@pytest.mark.parametrize("shape", [(5, 5, 40, 48, 3), (8, 9, 37, 21), (1, 6, 30, 40, 3)])
def test_every_preset_gives_a_well_exposed_shot(name, shape):
    rig = rs.Rig.preset(name)
    shot = rig.shoot(np.ones((*shape[:4], 3) if name == "colour-mask" else shape), model="operator")
    assert 0.5 < shot.electrons().max() / rig.sensor.saturation_e < 0.97
    assert shot.time_s * rig.exposures <= 1 / 30


@pytest.mark.parametrize(
    ("name", "changes", "shots"),
    [("coded aperture", {}, 2), ("array", {}, 1), ("array", {"array": {"moving": True}}, 6), ("focal stack", {}, 2)],
)
def test_dim_light_shares_the_longest_time_among_shots_that_follow_each_other(name, changes, shots):
    shot = rigs.rig(name, exposure={"lux": 1}, **changes).shoot(np.ones((5, 5, 8, 8)))
    assert shot.time_s == pytest.approx(1 / 30 / shots)


def test_scene_brighter_than_white_is_not_clipped():
    rig, scene = rigs.rig("photo"), np.full((3, 3, 8, 8), 255.0)
    assert rig.electrons(scene).max() == pytest.approx(9000)
    assert rig.operator(scene).forward(scene).max() == pytest.approx(9000)


@pytest.mark.parametrize("name", rigs.TABLES)
def test_saved_shot_poses_the_same_problem(tmp_path, name):
    scene = random_ray_space((3, 3, 12, 14, 3))
    shot = rigs.rig(name, sensor={"colour": "bayer"}).shoot(scene, seed=4)
    shot.save(tmp_path / "shot.h5")
    back = rs.Shot.load(tmp_path / "shot.h5")
    assert (back.seed, back.model, back.geometry, back.data.ndim) == (4, "dense", shot.geometry, 3)
    np.testing.assert_array_equal(back.data, shot.data)
    np.testing.assert_array_equal(back.problem().operator.forward(scene), shot.problem().operator.forward(scene))


def test_shot_keeps_a_pattern_whose_file_is_gone(tmp_path):
    (tmp_path / "code.csv").write_text("1,0\n0.5,1")
    (tmp_path / "rig.toml").write_text(rs.rigs.preset_text("coded-aperture").replace('"random-binary"', '"code.csv"'))
    with pytest.warns(rs.RayspaceWarning, match="shots = 4 is ignored, as the pattern itself holds 1"):
        rs.Rig.from_file(tmp_path / "rig.toml").shoot(np.ones((2, 2, 4, 4))).save(tmp_path / "shot.h5")
    (tmp_path / "code.csv").unlink()
    assert rs.Shot.load(tmp_path / "shot.h5").rig.code.values.tolist() == [[[1, 0], [0.5, 1]]]


def test_stored_scene_stands_for_a_thin_slab_of_depth():
    near, far = rs.Rig.preset("photo").depths_mm(
        rs.RaySpace(np.ones((5, 5, 2, 50)), disparity=np.tile([[-1.5], [1.5]], 50))
    )
    assert (round(near), round(far)) == (981, 1020)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("photo", {"lens": {"fnumber": 2}}, "lens: unknown key 'fnumber'; did you mean 'f_number'"),
        ("photo", {"sensr": {}}, "unknown key 'sensr'; did you mean 'sensor'"),
        ("photo", {"lens": {"focus_distance_mm": 40}}, "lens.focus_distance_mm: 40 mm forms no image"),
        ("photo", {"lens": {"f_number": float("nan")}}, "lens.f_number: should be a finite number"),
        ("photo", {"lens": {"f_number": True}}, "lens.f_number: should be a number, not true"),
        ("photo", {"lens": None}, "needs a .lens., or .lenslets."),
        ("photo", {"mask": {"pattern": "mura"}}, "mask.distance_mm: is missing"),
        (
            "mid-path mask",
            {"mask": {"distance_mm": -1}},
            "mask.distance_mm: should be greater than or equal to 0, not -1",
        ),
        ("mid-path mask", {"mask": {"distance_mm": 60}}, "mask.distance_mm: 60 mm lies in front of the aperture"),
        ("mid-path mask", {"mask": {"pattern": "random_binary"}}, "did you mean 'random-binary'"),
        ("mid-path mask", {"mask": {"pattern": "gone.png"}}, "mask.pattern: gone.png does not exist"),
        ("mid-path mask", {"mask": {"pattern": "mura", "cells": 8}}, "odd prime, such as 11"),
        ("dual mask", {"mask": {"shots": 3}}, "differ in their number of shots"),
        ("dual mask", {"code": {"shots": 5000}}, "code.shots: gives 5,000 shots, and the limit is 1,024"),
        ("photo", {"code": {"pattern": np.ones((1025, 2, 2))}}, "code.pattern: gives 1,025 shots"),
        ("array", {"code": {"pattern": "open", "shots": 1000}}, "give 6,000 shots, and the limit is 4,096"),
        ("array", {"array": {"spacing_mm": 2}}, "pupils of two cameras overlap"),
        ("galilean", {"lenslets": {"behind_image_mm": -60}}, "puts the lenslets in front of the main lens"),
        ("keplerian", {"lenslets": {"fill_factor": 0.95}}, "lenslets.fill_factor: makes neighbours overlap"),
        ("lenslet", {"lenslets": {"gap_mm": 100}}, "lenslets.gap_mm: spreads each lenslet's light"),
        ("mid-path mask", {"sensor": {"preset": "imx477"}}, "mask.distance_mm: 0.1 mm lies inside .* ends 1 mm from"),
        ("lenslet", {"sensor": {"cover_glass_mm": 0.5}}, "lenslets.gap_mm: 0.2711 mm lies inside the sensor's package"),
        ("photo", {"sensor": {"preset": "IMX447"}}, "sensor.preset: unknown sensor 'IMX447'; did you mean 'imx477'"),
        ("photo", {"sensor": {"fill_factor": 0.5, "quantum_efficiency": 0.6}}, "0.6 exceeds fill_factor"),
        ("integral", {"lenslets": {"count": None}}, "lenslets.count: is missing"),
    ],
)
def test_impossible_rig_is_refused_by_name(name, changes, message):
    with pytest.raises(rs.RayspaceError, match=message):
        rigs.rig(name, **changes)


def test_figures_of_a_mask_rig_are_the_closed_forms():
    figures = rs.rigs.describe(rigs.rig("mid-path mask", mask={"distance_mm": 1.6}))
    assert figures["image_distance_mm"] == pytest.approx(52.6316, abs=1e-4)
    assert figures["mask_shear_px"] == pytest.approx(5 * 1.6 / (51.0316 * 0.00345), rel=1e-5)
    assert figures["throughput"] == pytest.approx(0.5, abs=0.001)
    assert figures["white_snr_db"] == pytest.approx(10 * np.log10(9000), abs=0.01)
    assert [row["blur_px"] for row in figures["depths"]] == pytest.approx([40, 20, 7.5, 0, 7.5, 20, 40])


@pytest.mark.parametrize("name", ["photo", "midpath-mask", "lenslet", "camera-array", "integral"])
def test_layout_draws_rays_that_meet_on_the_plane_in_focus(name):
    rig = rs.Rig.preset(name).replace(scene={"pixels": 32})
    panel = rs.plots.layout_figure(rig.camera()).axes[-1]
    rays = [line.get_xydata() for line in panel.lines if line.get_color() == "tab:green"][:8]
    at_focus = [np.interp(rig.geometry().sharp_mm, *ray.T) for ray in rays]
    assert np.ptp(at_focus) < 1.5 * rig.geometry().sharp_mm / rig.geometry().focal_length_px
    assert np.ptp([ray[0, 1] for ray in rays]) > np.ptp(at_focus)


def test_layout_of_lenslets_starts_from_lit_pixels():
    for panel in rs.plots.layout_figure(rs.Rig.preset("lenslet").camera()).axes:
        colours = [line.get_color() for line in panel.lines]
        assert min(colours.count(f"tab:{name}") for name in ("red", "green", "blue")) > 10


def test_black_shot_of_a_3d_scene_says_where_the_window_is():
    rig = rigs.rig("photo", scene={"pixels": 32})
    scene = rs.Scene.of(rs.scenes.Sphere(centre_mm=(100, 0, 1000), diameter_mm=50))
    with pytest.warns(rs.RayspaceWarning, match="no shape lies in the simulated window, 2.1 mm wide"):
        rig.shoot(scene)
    assert np.isnan(rig.depths_mm(scene)).all()


FLAWS = {"prnu": 0.03, "dsnu_e": 40, "dark_current_e_per_s": 2e6, "hot_share": 0.02, "dead_share": 0.02, "seed": 1}


def offsets(rig, size):
    """The fixed offsets in shots of a black scene."""
    rig = rig.replace(sensor={"dsnu_e": 40, "read_noise_e": 0, "black_level_dn": 500}, exposure={"time_s": 1e-3})
    return rig.shoot(np.zeros((3, 3, *size)), seed=size[0], model="operator").data


def test_every_window_shows_the_same_pixels_and_each_camera_its_own():
    rig = rigs.rig("coded aperture")
    large, small = offsets(rig, (20, 30)), offsets(rig.replace(scene={"field_mm": (1 + 0.00345, -2)}), (10, 12))
    np.testing.assert_array_equal(large[0], large[1])
    np.testing.assert_array_equal(large[:, 6:16, 9:21], small)
    array = rigs.rig("array", lens={"focus_stack_mm": (990, 1010)})
    assert [site.camera for site in array.sites(array.camera())] == [n // 2 for n in range(12)]
    assert {site.camera for site in array.replace(array={"moving": True}).sites(array.camera())} == {0}


@pytest.mark.parametrize("sensor", [{}, {"colour": "bayer"}, {"binning": 2, "hot_current_e_per_s": 1e8}])
def test_problem_knows_the_noise_and_the_defects_of_a_flawed_sensor(sensor):
    scene, rig = random_ray_space((3, 3, 60, 70, 3)), rigs.rig("coded aperture", sensor=FLAWS | sensor)
    shot = rig.shoot(scene, model="operator")
    problem = shot.problem()
    defective = rig.sensor.fixed_pattern((60, 70), rig.sites(shot.camera)[0]).defective
    np.testing.assert_array_equal(~problem.valid.reshape(2, 60, 70, -1).any((0, 3)), defective)
    errors = ((problem.measurements - problem.operator.forward(scene)) / np.sqrt(problem.variance))[problem.valid]
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.06)
    assert problem.variance[~problem.valid].min() > 100 * np.median(problem.variance)


def test_defects_do_not_show_in_a_reconstruction():
    scene, defects = random_ray_space((3, 3, 40, 40)), {"hot_share": 0.01, "dead_share": 0.01}
    clean, flawed = (
        rs.psnr(rs.reconstruct(rigs.rig("coded aperture", sensor=sensor).shoot(scene), "least-squares"), scene)
        for sensor in ({}, {**defects, "hot_current_e_per_s": 1e7})
    )
    assert flawed > clean - 0.3


def test_problem_is_the_same_in_bands_and_needs_little_beyond_its_arrays(monkeypatch):
    rig = rigs.rig("lenslet", sensor={**FLAWS, "colour": "bayer", "pixels": 4000})
    shot = rig.shoot(random_ray_space((3, 3, 360, 30, 3)), model="operator")
    whole = shot.problem()
    monkeypatch.setattr("rayspace.rigs.inversion._BAND", 1)
    monkeypatch.setattr("rayspace.optics.white._BAND", 1)
    tracemalloc.start()
    banded = shot.problem()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for name in ("variance", "measurements", "valid"):
        np.testing.assert_allclose(getattr(banded, name), getattr(whole, name), rtol=1e-4)
    assert peak - kept < whole.variance.nbytes


@pytest.mark.parametrize("name", ["midpath-mask", "coded-aperture"])
def test_exposure_is_set_without_a_whole_white_scene(name, monkeypatch):
    camera = rs.Rig.preset(name).replace(scene={"views": 17, "pixels": (400, 32), "channels": 1}).camera()
    white = np.ones(camera.geometry.shape, np.float32)
    whole = camera.operator().forward(white).max()
    monkeypatch.setattr("rayspace.optics.white._BAND", 1)
    tracemalloc.start()
    found = camera.white_peak()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(whole, rel=1e-5)
    assert peak < white.nbytes / 2


@pytest.mark.parametrize("name", rs.rigs.preset_names())
def test_efficiency_of_a_preset_follows_its_fill_factor(name):
    assert rs.Rig.preset(name).replace(sensor={"fill_factor": 0.4}).sensor.shares(1) == pytest.approx([0.24])


def test_cover_glass_narrows_the_pitch_of_the_micro_images():
    sensor = {"cover_glass_mm": 0.3, "cover_index": 1.5}
    rig = rigs.rig("lenslet", lenslets={"pitch_um": 69, "focal_length_mm": 0.3, "gap_mm": 0.4}, sensor=sensor)
    pitch_px = rs.rigs.describe(rig.replace(scene={"pixels": 4}))["micro_image_pitch_px"]
    assert pitch_px == pytest.approx(20 * (1 + 0.3 / rig.lens.image_distance_mm))


def test_relay_scales_the_pixels_angles_and_frees_them_of_their_package():
    sensor = {"half_angle_deg": 45, "cover_glass_mm": 0.6, "cover_index": 1.5, "cover_gap_mm": 0.4}
    plain, relayed = rigs.rig("photo", sensor=sensor), rigs.rig("integral", sensor=sensor)
    assert (plain.pixels.cover_shift_mm, plain.least_distance_mm) == pytest.approx((0.2, 1))
    assert (relayed.pixels.cover_shift_mm, relayed.least_distance_mm) == (0, 0)
    assert np.tan(np.radians(relayed.pixels.half_angle_deg)) == pytest.approx(0.9)


def test_gaps_in_a_true_disparity_map_are_filled_from_the_views():
    scene, rig = rs.scenes.random_ray_space((5, 5, 48, 56, 3), seed=3), rs.Rig.preset("coded-aperture")
    expected = rig.electrons(scene)
    scene.disparity[10:30, 20:40] = np.nan
    assert rs.psnr(rig.electrons(scene) / expected.max(), expected / expected.max()) > 45
