import imageio.v3
import numpy as np
import pytest
import tifffile

import rayspace as rs
from rayspace.core.transfer import encode
from rayspace.scenes import random_ray_space
from tests import rigs

SCENE = random_ray_space((3, 3, 12, 14, 3))
FRAME = np.full((60, 71), 1000, np.uint16)
RAYS = {"diffraction": False}
FLAWED = {"prnu": 0.1, "dsnu_e": 100, "black_level_dn": 300, "hot_share": 0.01, "dead_share": 0.01}


def small(name, **sensor):
    """A rig whose whole sensor is quick to simulate."""
    return rigs.rig(name, sensor={"pixels": (60, 71), **sensor}, scene={"field_mm": (0, 0)}, light=RAYS)


def misfit(shot, rays):
    problem = shot.problem()
    return np.mean((problem.operator.forward(rays) - problem.measurements) ** 2 / problem.variance)


@pytest.mark.parametrize(
    ("name", "colour", "suffix"),
    [
        ("lenslet", "bayer", "dng"),
        ("dual mask", "mono", "dng"),
        ("posed, coded array", "bayer", "tif"),
        ("integral", "stacked", "dng"),
        ("focal stack", "stacked", "tif"),
    ],
)
def test_raw_files_come_back_as_the_same_shot(tmp_path, name, colour, suffix):
    rig = rigs.rig(name, sensor={"colour": colour, "prnu": 0.02, "dark_current_e_per_s": 500})
    shot = rig.shoot(SCENE, seed=3)
    rs.rigs.save_raw(shot, tmp_path / "raw")
    back = rs.rigs.capture(sorted(tmp_path.glob(f"raw/raw*.{suffix}")), rig)
    np.testing.assert_array_equal(back.data, shot.data)
    np.testing.assert_array_equal(back.problem().variance, shot.problem().variance)
    np.testing.assert_array_equal(rs.reconstruct(back, "direct").data, rs.reconstruct(shot, "direct").data)


@pytest.mark.parametrize("order", ["rggb", "grbg", "gbrg", "bggr"])
def test_libraw_reads_the_counts_the_pattern_and_the_levels(tmp_path, order):
    rawpy = pytest.importorskip("rawpy")
    sensor = {"colour": "bayer", "bayer": order, "pixels": (42, 52), "black_level_dn": 200, "gain_dn_per_e": 0.3}
    shot = small("photo", **sensor).shoot(np.tile([0.9, 0.3, 0.1], (1, 1, 40, 48, 1)))
    rs.rigs.save_raw(shot, tmp_path / "raw")
    with rawpy.imread(str(tmp_path / "raw/raw.dng")) as file:
        np.testing.assert_array_equal(file.raw_image_visible, shot.data[0])
        assert (file.black_level_per_channel, file.white_level) == ([200] * 4, 3200)
        # The window starts one row and two columns in.
        assert "".join(chr(file.color_desc[c]) for c in file.raw_pattern.flat).lower() == order[2:] + order[:2]
        developed = file.postprocess(gamma=(1, 1), no_auto_bright=True, use_camera_wb=True, adjust_maximum_thr=0)
    assert developed.mean((0, 1)) / 255 == pytest.approx(0.9 * np.array([0.9, 0.3, 0.1]), abs=0.01)


@pytest.mark.parametrize("name", ["coded hex lenslet", "integral"])
def test_lenslet_centres_are_those_of_the_white_image(tmp_path, name):
    changes = {"lens": {"f_number": 8}, "code": None} if name != "integral" else {"lenslets": {"offset_um": (5, 9)}}
    rig = rigs.rig(name, **changes)
    rs.rigs.save_raw(rig.shoot(np.ones((5, 5, 10, 11)), model="operator"), tmp_path / "raw")
    white = tifffile.imread(tmp_path / "raw/white.tif") - tifffile.imread(tmp_path / "raw/dark.tif").astype(float)
    centres = np.loadtxt(tmp_path / "raw/lenslets.csv", delimiter=",", skiprows=1)[:, 1:]
    pitch = rig.lenslets.pitch_um / rig.pixels.pitch_um
    assert len(centres) == pytest.approx(white.size / pitch**2, rel=0.25)
    if rig.lens:
        places = np.indices(white.shape).reshape(2, -1).T
        for centre in centres[(abs(centres - np.divide(white.shape, 2)) < 20).all(1)]:
            weights = white.ravel() * (np.linalg.norm(places - centre, axis=1) < pitch / 2)
            assert weights @ places / weights.sum() == pytest.approx(centre, abs=0.05)
    else:
        middle = np.subtract(white.shape, 1) / 2 + np.divide((5, 9), rig.pixels.pitch_um)
        assert centres.mean(0) == pytest.approx(middle, abs=1e-3)


@pytest.mark.parametrize("name", ["mid-path mask", "coded hex lenslet", "galilean", "posed, coded array", "integral"])
def test_a_crop_has_its_pixels_where_the_sensor_has_them(name):
    rig = small(name, colour="bayer")
    frames = np.tile(FRAME, (max(len(rig.stations), 1) * rig.patterns, 1, 1))
    whole, part = (rs.rigs.capture(frames, rig, time_s=1e-3, crop=crop) for crop in (None, (5, 20, 30, 41)))
    whole, part = (
        shot.problem().operator.forward(np.ones(shot.geometry.shape) * [1, 0.5, 0.2]) for shot in (whole, part)
    )
    np.testing.assert_allclose(part, whole[:, 5:35, 20:61], atol=2e-3 * whole.max())


def test_a_lenslet_capture_has_a_pixel_on_each_lenslet_and_a_view_for_each_pixel():
    rig = small("lenslet").replace(lenslets={"offset_um": (7, -4)})
    shot = rs.rigs.capture(FRAME, rig)
    assert shot.geometry.shape == (7, 7, 11, 13)
    rays = np.zeros(shot.geometry.shape)
    rays[:, :, 4, 5] = 1
    image = shot.problem().operator.forward(rays)[0]
    assert image.max() == pytest.approx(9000, rel=0.01)
    assert rs.rigs.capture(shot.data, rig, views=3).geometry.views == (3, 3)


def test_white_and_dark_frames_correct_a_sensor_that_the_rig_does_not_describe(tmp_path):
    built, planned = small("coded aperture", **FLAWED), small("coded aperture", black_level_dn=300)
    scene = random_ray_space((5, 5, 60, 71))
    shot = built.replace(exposure={"fill": 0.6}).shoot(scene, model="operator")
    rs.rigs.save_raw(shot, tmp_path / "raw")
    white, dark = (
        [tifffile.imread(file) for file in sorted(tmp_path.glob(f"raw/{n}*.tif"))] for n in ("white", "dark")
    )
    assert misfit(rs.rigs.capture(shot.data, planned, time_s=shot.time_s), scene) > 10
    corrected = rs.rigs.capture(shot.data, planned, white, dark[0])
    corrected.save(tmp_path / "shot.h5")
    assert misfit(rs.Shot.load(tmp_path / "shot.h5"), scene) < 1


def test_white_image_of_a_long_exposure_is_shortened_and_scaled_back(tmp_path):
    rig, scene = rigs.rig("photo", exposure={"time_s": 0.02}), np.full((3, 3, 8, 9), 0.02)
    assert rig.electrons(scene).max() > 0.03 * rig.sensor.saturation_e
    rs.rigs.save_raw(rig.shoot(scene), tmp_path)
    shot = rs.rigs.capture(tmp_path / "raw.dng", rig, tmp_path / "white.dng", tmp_path / "dark.tif")
    assert rs.reconstruct(shot, "direct").data.mean() == pytest.approx(0.02, rel=0.02)


def test_pictures_of_other_depths_give_the_same_counts(tmp_path, rng):
    rig, light = small("photo", colour="mono"), rng.random((60, 71))
    counts = np.rint(64 + 4031 * light).astype(np.uint16)
    imageio.v3.imwrite(tmp_path / "padded.png", counts << 4)
    imageio.v3.imwrite(tmp_path / "srgb.png", np.dstack([encode(light, np.uint8)] * 3))
    np.testing.assert_array_equal(rs.rigs.capture(tmp_path / "padded.png", rig).data[0], counts)
    np.testing.assert_allclose(rs.rigs.capture(tmp_path / "srgb.png", rig).data[0], counts, atol=19)
    np.testing.assert_allclose(rs.rigs.capture(np.uint8(counts >> 4), rig, transfer="linear").data[0], counts, atol=8)


def test_a_cameras_dng_brings_its_own_mosaic_levels_and_time(tmp_path, rng):
    counts = rng.integers(512, 15_000, (64, 75), np.uint16)
    tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (1, 2, 0, 1)), (50714, "H", 4, (511, 513, 512, 512))]
    tags += [(50717, "H", 1, 15_000), (50829, "H", 4, (4, 2, 64, 73))]
    with tifffile.TiffWriter(tmp_path / "camera.dng") as file:
        first = [(50706, "B", 4, (1, 4, 0, 0)), (33434, "2I", 1, (1, 250))]
        file.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1, subifds=1, extratags=first)
        file.write(counts, photometric="cfa", extratags=tags)
    shot = rs.rigs.capture(tmp_path / "camera.dng", small("photo"))
    sensor = shot.rig.sensor
    np.testing.assert_array_equal(shot.data[0], counts[4:, 2:73])
    assert (sensor.colour, sensor.bayer, sensor.bits, shot.time_s) == ("bayer", "gbrg", 14, 0.004)
    assert sensor.electrons(np.array([512, 15_000])) == pytest.approx([0, sensor.saturation_e])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raw": FRAME[:50]}, r"the frame has 50×71 pixels and the sensor 60×71; set \[sensor\] pixels = \[50, 71\]"),
        ({"raw": [FRAME, FRAME]}, "the rig's shots number 1 and the raw frames 2"),
        ({"raw": FRAME * 9 + 1}, "runs from 9001 to 9001, and 12 bits"),
        ({"raw": FRAME / 4095}, "runs from 0 to 1"),
        ({"raw": FRAME * np.nan}, "the raw frame holds NaN"),
        ({"raw": np.dstack([FRAME, FRAME, FRAME + 1])}, "is in colour and the sensor mono"),
        ({"raw": "gone.dng"}, "gone.dng does not exist"),
        ({"raw": "photo.cr2"}, "convert a camera's own raw format to DNG"),
        ({"raw": []}, "raw frames are numbers of the shape"),
        ({"crop": (50, 0, 20, 20)}, "is not inside rows 0 to 60"),
        ({"crop": (1, 2)}, "crop takes four whole numbers"),
        ({"dark": FRAME[1:]}, "a dark frame has 59×71 pixels"),
        ({"white": FRAME * 0 + 4095}, "100% of the white frame is clipped"),
        ({"white": FRAME // 10, "dark": FRAME}, "are the two swapped"),
        ({"time_s": -1}, "time_s must be a number of seconds above 0"),
    ],
)
def test_frames_that_do_not_fit_the_rig_are_refused(options, message):
    with pytest.raises(rs.RayspaceError, match=message):
        rs.rigs.capture(**{"raw": FRAME, "rig": small("photo", colour="mono"), **options})


def test_pixels_far_below_black_are_reported_and_widen_the_variance():
    with pytest.warns(rs.RayspaceWarning, match="lie 96 counts further below black .* was the dark frame"):
        shot = rs.rigs.capture(FRAME, small("photo"), dark=FRAME + 100)
    assert shot.problem().variance.min() > (100 / shot.rig.sensor.readout.gain_dn_per_e) ** 2


def test_raw_files_never_replace_a_folders_contents(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(rs.RayspaceError, match="already holds something"):
        rs.rigs.save_raw(rigs.rig("photo").shoot(SCENE), tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("level", [1500, 180])
def test_padding_is_undone_in_dim_and_dark_frames_too(rng, level):
    rig = small("photo", colour="mono")
    raw, white, dark = (rng.normal(mean, 3, FRAME.shape).round().astype(np.uint16) for mean in (level, 3000, 64))
    plain, padded = (rs.rigs.capture(n * raw, rig, n * white, n * dark) for n in (1, 16))
    np.testing.assert_equal((padded.data, padded.dark_dn, padded.white_e), (plain.data, plain.dark_dn, plain.white_e))
    np.testing.assert_array_equal(rs.rigs.capture(16 * raw, rig).data[0], raw)


def test_exposures_are_reconciled_or_refused(tmp_path):
    rig = small("photo", colour="mono")

    def tagged(name, numbers, per_second):
        tifffile.imwrite(tmp_path / name, numbers, extratags=[("ExposureTime", "2I", 1, (1, per_second))])
        return tmp_path / name

    white = tagged("white.tif", 2 * FRAME + 64, 100)
    shot = rs.rigs.capture(FRAME + 64, rig, white, time_s=0.02)
    assert np.mean(shot.electrons() / shot.white_e) == pytest.approx(0.25, rel=0.01)
    with pytest.raises(rs.RayspaceError, match=r"white frames took 0\.005 to 0\.01 s"):
        rs.rigs.capture(FRAME, rig, [white, tagged("other.tif", FRAME, 200)])
    with pytest.raises(rs.RayspaceError, match="dark frames took 1 s"):
        rs.rigs.capture(tagged("raw.tif", FRAME, 50), rig, dark=tagged("dark.tif", 0 * FRAME + 64, 1))
