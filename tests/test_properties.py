"""Seeded random input for the readers and the operators."""

import re
import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

import rayspace as rs
from rayspace.cli.main import main
from rayspace.core.transfer import encode
from rayspace.optics.pattern_files import read_pattern
from rayspace.sensors.raw_files import read_raw
from tests import naive, rigs

STORED = Path(__file__).with_name("stored")
TARGETS = [
    ("a.h5", None),
    ("a.mat", None),
    ("a.npy", None),
    ("vues é", None),
    ("a.tif", "tiled"),
    ("a.TIF", "interleaved"),
]
READERS = {
    **dict.fromkeys(("scene-1.h5", "scene-1.mat", "scene-1.npy", "tiled-1.png", "interleaved-1.tif"), rs.load),
    **dict.fromkeys(("views-1/01_00.png", "views-1/rayspace.json"), lambda path: rs.load(path.parent)),
    **dict.fromkeys(("raw-1/raw.tif", "raw-1/raw.dng"), read_raw),
    "shot-1.h5": rs.Shot.load,
    "ideal-shot-1.h5": rs.IdealShot.load,
    "dictionary-1.h5": rs.recon.Dictionary.load,
    "filters-1.h5": rs.recon.Filters.load,
    "views-1.rsz": lambda path: rs.recon.decompress_file(path, path.with_suffix(".npy")),
}
TYPED = {
    "rig.toml": (rs.rigs.preset_text("dual-mask"), rs.rigs.open_any),
    "scene.toml": (
        "[[die]]\ncentre_mm = [0, 0, 85]\n[[chart]]\ncentre_mm = [0, 0, 140]\nsize_mm = 60",
        rs.rigs.open_any,
    ),
    "code.csv": ("0.5,1,0\n1,0,0.25\n", read_pattern),
}
TRIES = 24


def random_shape(rng, largest):
    return (*rng.integers(1, 6, 2), *rng.integers(1, largest, 2), *[[], [1], [3], [4], [7]][rng.integers(5)])


def opens_or_refuses(read, path):
    """Whether it opened. Any other exception, or a message of several lines, fails the test."""
    try:
        with warnings.catch_warnings(action="ignore"):
            read(path)
    except rs.RayspaceError as error:
        message = str(error)
    else:
        return True
    assert "\n" not in message
    return False


@pytest.mark.parametrize("seed", range(16))
def test_any_ray_space_comes_back_exactly_from_every_format(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = rng.random(random_shape(rng, 9))
    values = [encode(values, np.uint8), encode(values, np.uint16), np.float32(9 * values - 1), values][seed % 4]
    geometry = rs.Geometry(values.shape, *rng.uniform(1, 99, 2), np.inf, tuple(rng.normal(size=2)))
    scene = rs.RaySpace(values, geometry, coverage=rng.random(values.shape[:2], np.float32))
    pictures = [("a.png", "tiled"), ("a.png", "interleaved")] * (seed % 4 < 2 and geometry.channels in (1, 3))
    for name, mosaic in TARGETS + pictures:
        rs.save(scene, tmp_path / name, mosaic=mosaic)
        back = rs.load(tmp_path / name)
        np.testing.assert_array_equal(back.data, scene.data, strict=True)
        if name != "a.npy":
            assert (back.geometry, back.coverage.tolist()) == (geometry, scene.coverage.tolist())


def test_convert_keeps_every_value_through_a_chain_of_formats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = STORED / "tiled-1.png"
    for output, *options in (["a"], ["b.png", "--mosaic=interleaved"], ["c.mat"], ["d.npy"], ["e.h5"]):
        monkeypatch.setattr("sys.argv", ["rayspace", "convert", str(source), "-o", source := output, *options])
        with pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code
    np.testing.assert_array_equal(rs.load(source).data, rs.load(STORED / "tiled-1.png").data, strict=True)


@pytest.mark.parametrize("name", READERS)
def test_damaged_file_opens_or_is_refused_in_one_line(tmp_path, rng, name):
    path, sound = shutil.copytree(STORED, tmp_path / "stored") / name, (STORED / name).read_bytes()
    assert opens_or_refuses(READERS[name], path)
    for length in (0, *rng.integers(len(sound) // 2, size=4)):
        path.write_bytes(sound[:length])
        assert not opens_or_refuses(READERS[name], path)
    is_nested = path.suffix == ".h5"  # only our JSON is spoilt, since HDF5 can hang on a wrong byte of its own
    start, stop = re.search(rb'\{\s*"[ -~\n]*\}', sound).span() if is_nested else (0, len(sound))
    for _ in range(TRIES):
        data = np.frombuffer(sound, np.uint8).copy()
        data[rng.integers(start, stop, 2)] = rng.integers(*(32, 127) if is_nested else (0, 256), 2)
        path.write_bytes(data)
        opens_or_refuses(READERS[name], path)


@pytest.mark.parametrize(("place", "bits"), [(145, 0x08), (184, 0x40), (185, 0xFF)])
def test_wrong_tag_in_a_matlab_file_is_refused_and_does_not_crash_scipy(tmp_path, place, bits):
    rs.save(np.ones((2, 2, 4, 4), np.float32), path := tmp_path / "a.mat")
    data = bytearray(path.read_bytes())
    data[place] ^= bits
    path.write_bytes(data)
    with pytest.raises(rs.RayspaceError, match="is damaged, or its LF is no array of real numbers"):
        rs.load(path)


def test_wrong_byte_in_the_tables_of_our_hdf5_fails_their_checksum(tmp_path):
    rs.save(np.ones((2, 2, 4, 4), np.float32), path := tmp_path / "a.h5")
    data = bytearray(path.read_bytes())
    data[data.index(b"content\0") + 9] ^= 0xFF
    path.write_bytes(data)
    with pytest.raises(rs.RayspaceError, match="checksum"):
        rs.load(path)


@pytest.mark.parametrize("name", TYPED)
def test_mistyped_file_opens_or_is_refused_in_one_line(tmp_path, rng, name):
    text, read = TYPED[name]
    words, opened = text.replace("\n", " \n ").replace(",", " , ").split(" "), []
    slips = [
        "",
        "0",
        "-1",
        "1e99",
        "nan",
        "inf",
        "true",
        '""',
        '"x.png"',
        "[]",
        "[[1], [1, 2]]",
        "{}",
        "1979-05-27",
        "é",
    ]
    values = [index for index, word in enumerate(words) if word[:1] in '"0123456789' and word]
    for _ in range(4 * TRIES):
        typed = words.copy()
        typed[rng.choice(values)] = rng.choice(slips)
        (tmp_path / name).write_text(" ".join(typed), "utf-8")
        opened.append(opens_or_refuses(read, tmp_path / name))
    assert any(opened)
    assert not all(opened)


@pytest.mark.parametrize("seed", range(len(rigs.TABLES)))
@pytest.mark.filterwarnings("ignore::rayspace.core.errors.RayspaceWarning")
def test_any_camera_on_any_shape_is_linear_with_an_exact_adjoint_and_no_light_from_nothing(seed):
    rng, name = np.random.default_rng(seed), list(rigs.TABLES)[seed % len(rigs.TABLES)]
    shape, rig = random_shape(rng, 14), rigs.rig(name)
    changes = {"scene": {"field_mm": tuple(rng.uniform(-2, 2, 2))}, "sensor": {"pitch_um": rng.uniform(2.5, 5)}}
    for table in ("mask", "lenslets"):
        if getattr(rig, table):
            changes[table] = {"rotation_deg": rng.uniform(-8, 8), "offset_um": tuple(rng.normal(0, 9, 2))}
    operator = rig.replace(**changes).operator(rs.Geometry(shape))
    x, z = rng.random((2, *shape))
    y = operator.forward(x)
    assert rs.dot_test(operator, dtype=np.float64) < 1e-12
    assert y.max() > 0
    assert not operator.forward(0 * x).any()
    np.testing.assert_allclose(operator.forward(3 * x - z), 3 * y - operator.forward(z), atol=1e-10 * y.max())


@pytest.mark.parametrize("seed", range(12))
def test_ideal_operators_equal_their_formulas_on_any_shape(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, 40)
    x = rng.random(shape)
    masks, shear, planes = rng.random(rng.integers(1, [4, 50, 50])), rng.normal(0, 3), rng.normal(0, 5, 3)
    for operator, plain in (
        (rs.optics.midpath_mask(masks, shear, shape), lambda x: naive.midpath_mask(masks, shear, x)),
        (rs.optics.refocus(planes, shape), lambda x: naive.refocus(planes, x)),
    ):
        expected = np.reshape(plain(x.reshape(*shape[:4], -1)), operator.output_shape)
        np.testing.assert_allclose(operator.forward(x), expected, atol=1e-9)
        assert rs.dot_test(operator, dtype=np.float64) < 1e-12


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: rs.Rig.preset("photo").replace(scene={"pixels": 10**6}).camera(), "needs 300,000.0 GB"),
        (lambda: rs.Rig.preset("photo").shoot(np.full((2, 2, 3, 3), np.nan)), "NaN"),
        (lambda: rs.Rig.preset("photo").shoot(np.ones((9, 9, 3))), "a ray space has the shape"),
        (lambda: rs.Rig.preset("integral").replace(lenslets={"count": 54_000}), "the limit is 16,777,216"),
        (lambda: rs.load(STORED / "tiled-1.png", orientation="transpose"), "did you mean 'transposed'"),
    ],
)
def test_wrong_request_is_refused_before_the_work(work, message):
    with pytest.raises(rs.RayspaceError, match=message):
        work()


@pytest.mark.parametrize(
    ("method", "copies"), [("auto", 0.9), ("least-squares", 5), ("tv", 12), (rs.recon.plug_and_play(np.maximum), 8)]
)
def test_method_that_cannot_fit_the_memory_is_refused_before_the_work(monkeypatch, method, copies):
    shot = rs.Rig.preset("photo").shoot(scene := np.ones((5, 5, 8, 8), np.float32), model="operator")
    monkeypatch.setattr("rayspace.core.arrays.memory_bytes", lambda: copies * scene.nbytes)
    with pytest.raises(rs.RayspaceError, match="use fewer views or pixels"):
        rs.reconstruct(shot, method)


def test_a_mask_needs_room_for_a_second_ray_space_only_to_warp_it(monkeypatch):
    rig = rs.Rig.preset("midpath-mask").replace(light={"diffraction": False})
    scene = rs.RaySpace(np.ones((5, 5, 16, 16), np.float32), disparity=np.full((16, 16), 2))
    monkeypatch.setattr("rayspace.core.arrays.memory_bytes", lambda: 1.5 * scene.data.nbytes)
    assert rig.electrons(scene, model="operator").any()
    with pytest.raises(rs.RayspaceError, match="with one sub-view"):
        rig.electrons(scene, model="dense")


def test_file_that_claims_more_than_the_memory_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("LF", (17, 17, 10**5, 10**5, 3), np.uint8, chunks=True)
    with pytest.raises(rs.RayspaceError, match=r"needs 8,670\.0 GB"):
        rs.load(tmp_path / "a.h5")
