"""A small file of each stored format opens to these values, in this release and in every later one.

The files are never written anew. A change of format adds a file with the next version in its name.
"""

from pathlib import Path

import numpy as np
import pytest

import rayspace as rs
from rayspace.sensors.raw_files import read_raw
from rayspace.studies.runner import read_outcome

STORED = Path(__file__).with_name("stored")
RAMP = np.arange(2 * 3 * 4 * 5 * 3).reshape(2, 3, 4, 5, 3)


@pytest.mark.parametrize(
    ("name", "values", "has_disparity"),
    [
        ("scene-1.mat", RAMP / 4 - 1, True),
        ("floats-1", np.float32(RAMP / 4 - 1), True),
        ("interleaved-1.tif", np.float32(RAMP / 4 - 1), False),
        ("tiled-1.png", np.float32(RAMP * 100 / 65535), False),
    ],
)
def test_ray_space_opens_with_its_geometry_and_coverage(name, values, has_disparity):
    scene = rs.load(STORED / name)
    np.testing.assert_allclose(scene.data, values, rtol=2e-7, strict=True)
    assert scene.geometry == rs.Geometry(RAMP.shape, 5, 1000, 800, (1, -2))
    assert scene.coverage.tolist() == [[0, 0.25, 0.5], [0.75, 1, 1]]
    np.testing.assert_equal(scene.disparity, RAMP[0, 0, ..., 0] / 8 if has_disparity else None)


def test_bare_array_opens():
    np.testing.assert_array_equal(rs.load(STORED / "scene-1.npy").data, np.float32(RAMP / 4 - 1), strict=True)


def test_own_ray_space_opens_from_hdf5_and_from_a_folder():
    expected = np.arange(2 * 2 * 3 * 4).reshape(2, 2, 3, 4) / 51
    scene, folder = rs.load(STORED / "scene-1.h5"), rs.load(STORED / "views-1")
    np.testing.assert_array_equal(scene.data, expected)
    np.testing.assert_allclose(folder.data, expected, atol=1e-7)
    assert scene.geometry == folder.geometry == rs.Geometry((2, 2, 3, 4), 5, 1000, float("inf"))


def test_shots_open_and_still_fit_the_scene_that_they_were_taken_of():
    scene, shot = rs.load(STORED / "scene-1.h5"), rs.Shot.load(STORED / "shot-1.h5")
    ideal, problem = rs.IdealShot.load(STORED / "ideal-shot-1.h5"), shot.problem()
    np.testing.assert_allclose(ideal.operator.forward(scene), ideal.data, atol=1e-12)
    assert (shot.seed, shot.rig.mask.values.shape, shot.data.shape) == (7, (1, 29, 31), (2, 3, 4))
    assert np.mean((problem.operator.forward(scene) - problem.measurements) ** 2 / problem.variance) < 2
    assert not shot.rig.light.diffraction  # it was stored before rigs had any


def test_captured_shot_opens_with_its_frames_and_its_real_lens():
    shot, counts = rs.Shot.load(STORED / "capture-1.h5"), 100 * np.arange(24).reshape(1, 4, 6)
    np.testing.assert_equal((shot.data, shot.white_e, shot.dark_dn), (counts, counts / 2, counts / 100))
    assert (shot.model, shot.time_s, shot.rig.sensor.colour) == ("capture", 0.01, "bayer")
    assert shot.rig.lens.design.surface[0].radius_mm == 29.475


@pytest.mark.parametrize("name", ["raw.tif", "raw.dng"])
def test_raw_frame_opens_with_its_exposure(name):
    (frame,) = read_raw(STORED / "raw-1" / name)
    np.testing.assert_array_equal(frame.numbers, 100 * np.arange(24).reshape(4, 6))
    assert frame.time_s == 0.01


@pytest.mark.parametrize("version", [1, 2])
def test_compressed_views_open(version):
    expected = np.add.outer(np.arange(12), 5 * np.arange(14)).reshape(3, 2, 4, 7) * 3
    np.testing.assert_array_equal(rs.recon.decompress((STORED / f"views-{version}.rsz").read_bytes()), expected)


@pytest.mark.parametrize("version", [1, 2])
def test_compressed_picture_with_long_runs_of_zeros_opens(version):
    expected = np.zeros((40, 90), np.uint8)
    expected[10:14, 50:57], expected[30, 5] = 200, 90
    np.testing.assert_array_equal(rs.recon.decompress((STORED / f"picture-{version}.rsz").read_bytes()), expected)


def test_dictionary_and_filters_open():
    atoms = rs.recon.Dictionary.load(STORED / "dictionary-1.h5")
    assert (atoms.atoms.ravel().tolist(), atoms.patch, atoms.sizes.tolist()) == ([*range(8)], (1, 1, 2, 2), [3, 4])
    assert rs.recon.Filters.load(STORED / "filters-1.h5").values[0, 1, 0].tolist() == [[4, 5], [6, 7]]


def test_result_of_a_study_opens():
    np.testing.assert_equal(read_outcome(STORED / "result-1.h5"), {"score": 31.5, "view": RAMP[0, 0]})
