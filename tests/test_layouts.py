"""Ray spaces as other programs store them."""

import io
import struct
import warnings
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import rayspace as rs
from rayspace.core.pictures import read_picture, write_png
from rayspace.core.transfer import encode
from rayspace.scenes import find_orientation, random_ray_space
from rayspace.scenes.decoding import _plain_png
from rayspace.scenes.orientation import ORIENTATIONS, turned

pytestmark = pytest.mark.filterwarnings("error::rayspace.core.errors.RayspaceWarning")


@pytest.fixture(scope="module")
def views():
    return encode(random_ray_space((3, 4, 96, 112, 3), seed=1, disparity=(-2, 2)).data, np.uint8)


def stored_as(data, orientation):
    name = orientation.removeprefix("transposed").strip("-")
    rows, cols = (-1 if name in (f"{axis}-reversed", "both-reversed") else 1 for axis in ("rows", "columns"))
    return data[::rows, ::cols].swapaxes(0, int("transposed" in orientation))


def folder_of(folder, views, name="{}_{}.png".format):
    folder.mkdir(exist_ok=True)
    for place in np.ndindex(views.shape[:2]):
        Image.fromarray(views[place]).save(folder / name(*place), compress_level=1)
    return folder


def bytes_of(path, **options):
    return np.rint(255 * rs.load(path, transfer="linear", **options).data)


@pytest.mark.parametrize("orientation", ORIENTATIONS[1:])
def test_views_in_another_order_are_put_right_with_a_word(tmp_path, views, orientation):
    folder_of(tmp_path, stored := stored_as(views, orientation))
    with pytest.warns(rs.RayspaceWarning, match=f"stored {orientation}, and they have been put in order"):
        np.testing.assert_array_equal(bytes_of(tmp_path), views)
    np.testing.assert_array_equal(bytes_of(tmp_path, orientation=orientation), views)
    np.testing.assert_array_equal(bytes_of(tmp_path, orientation="keep"), stored)


@pytest.mark.parametrize(
    ("orientation", "message"),
    [
        ("both-reversed", "is kept; .* if near and far look swapped.*: both-reversed$"),
        ("columns-reversed", "too few occlusions.*rows-reversed or columns-reversed"),
    ],
)
def test_a_wall_cannot_show_near_from_far_and_is_left_as_it_is(tmp_path, views, orientation, message):
    wall = np.array([[views[0, 0, v : v + 64, u : u + 64] for u in range(4)] for v in range(3)])
    with pytest.warns(rs.RayspaceWarning, match=message):
        found = bytes_of(folder_of(tmp_path, stored_as(wall, orientation)))
    np.testing.assert_array_equal(found, stored_as(wall, orientation))


def test_two_views_a_side_never_decide_near_and_far(views):
    assert find_orientation(rs.RaySpace(views[:2, :2]).data) == ("keep", ("keep", "both-reversed"))


@pytest.mark.parametrize("name", ["a.h5", "a.npy", "a.mat", "folder", "tiled.png"])
def test_our_own_files_are_never_turned(tmp_path, views, name):
    scene = rs.RaySpace(views[::-1])
    rs.save(scene, tmp_path / name, mosaic="tiled" if "tiled" in name else None)
    np.testing.assert_array_equal(rs.load(tmp_path / name).data, scene.data)


@pytest.mark.parametrize(
    ("name", "axes", "options"),
    [
        ("tiles.png", (0, 2, 1, 3, 4), {"views": (3, 4)}),
        ("lenslets.TIF", (2, 0, 3, 1, 4), {"views": (3, 4)}),
        ("tiles.bmp", (0, 2, 1, 3, 4), {"views": (3, 4), "mosaic": "tiled"}),
    ],
)
def test_mosaic_needs_only_the_grid_which_the_error_asks_for(tmp_path, views, name, axes, options):
    Image.fromarray(views.transpose(axes).reshape(3 * 96, 4 * 112, 3)).save(tmp_path / name)
    with pytest.raises(rs.RayspaceError, match="--views"):
        rs.load(tmp_path / name)
    np.testing.assert_array_equal(bytes_of(tmp_path / name, **options), views)


def test_eslf_has_fourteen_views_a_side_and_alpha_marks_the_empty_ones(tmp_path, rng):
    picture = rng.integers(30000, 65536, (14 * 3, 14 * 5, 4), np.uint16)
    picture[::14, 13::14, 3] = 0
    write_png(tmp_path / "flowers_eslf.png", picture)
    with pytest.warns(rs.RayspaceWarning, match="1 of its views are empty"):
        scene = rs.load(tmp_path / "flowers_eslf.png", orientation="keep")
    np.testing.assert_allclose(scene.view(2, 9), picture[2::14, 9::14, :3] / 65535, atol=1e-7)
    assert np.argwhere(scene.coverage == 0).tolist() == [[0, 13]]


@pytest.mark.parametrize("container", ["version 5", "version 7.3", "repacked"])
@pytest.mark.parametrize("kind", ["toolbox", "floats", "bytes"])
def test_array_named_lf_loads_from_matlab_and_hdf5(tmp_path, views, container, kind):
    weighted = np.concatenate([views, np.full_like(views[..., :1], 255)], 4) * np.uint16(257)
    array, file = {"toolbox": weighted, "floats": views / 255, "bytes": views}[kind], tmp_path / "Bikes.MAT"
    if container == "version 5":
        scipy.io.savemat(file, {"LF": array, "DecodeOptions": {"a": 1}}, appendmat=False)
    else:
        is_matlab = container == "version 7.3"
        with h5py.File(file := file if is_matlab else tmp_path / "lf.h5", "w", userblock_size=512 * is_matlab) as out:
            out["LF"], out["GT_DEPTH"] = array.T if is_matlab else array, views[..., 0]
            out["LF"].attrs.update({"MATLAB_class": b"double"} if is_matlab else {})
    np.testing.assert_array_equal(bytes_of(file), views)


def test_floats_that_run_to_255_are_not_taken_for_light_without_a_word(tmp_path, views):
    scipy.io.savemat(tmp_path / "a.mat", {"LF": views.astype(float)})
    with pytest.warns(rs.RayspaceWarning, match="white is 1; divide"):
        rs.load(tmp_path / "a.mat")


def test_jpeg_pleno_puts_the_column_first_and_white_at_1023(tmp_path, views):
    levels = views * np.uint16(4)
    for v, u in np.ndindex(3, 4):
        (tmp_path / f"{u:03}_{v:03}.ppm").write_bytes(b"P6\n112 96\n1023\n" + levels[v, u].astype(">u2").tobytes())
    np.testing.assert_allclose(rs.load(tmp_path).data, levels / 1023, atol=1e-5)


def test_counter_that_snakes_is_unwound(tmp_path, views):
    folder_of(tmp_path, views, lambda v, u: f"IMG_{4 * v + (3 - u if v % 2 else u)}.png")
    np.testing.assert_array_equal(bytes_of(tmp_path), views)


def test_view_that_is_saved_twice_is_named_and_left_out(tmp_path, views):
    folder_of(tmp_path, views, lambda v, u: f"{4 * v + u}.png")
    (tmp_path / "12.png").write_bytes((tmp_path / "5.png").read_bytes())
    with pytest.warns(rs.RayspaceWarning, match="12.png repeats 5.png"):
        np.testing.assert_array_equal(bytes_of(tmp_path), views)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", "PNG"), ("P", "png"), ("L", "png"), ("LA", "png"), ("1", "png"), ("P", "gif"), ("P", "bmp"),
     ("P", "tif"), ("1", "tif"), ("RGB", "JPG"), ("L", "jpeg"), ("CMYK", "jpg"), ("RGB", "webp")],
)  # fmt: skip
def test_any_kind_of_picture_loads_among_stray_files_as_pillow_shows_it(tmp_path, views, mode, suffix):
    (folder := tmp_path / "scène n° 2").mkdir()
    for name in ("Thumbs.db", f"._0_0.{suffix}", "notes 1_2.txt", "preview.png"):
        (folder / name).write_text("stray")
    for u in range(2):
        Image.fromarray(views[0, u]).convert(mode).save(folder / f"0_{u}.{suffix}")
    with Image.open(folder / f"0_1.{suffix}") as image:
        expected = np.array(image.convert("L" if mode in ("L", "LA", "1") else "RGB"))
    np.testing.assert_allclose(bytes_of(folder, orientation="keep")[0, 1], expected, atol=0)


def test_tiff_is_read_by_its_tags(tmp_path):
    tifffile.imwrite(file := tmp_path / "a.tif", np.array([[True, False]]), photometric="miniswhite")
    assert read_picture(file).tolist() == [[0, 255]]
    tifffile.imwrite(file, np.zeros((2, 5, 6), np.uint8))
    with pytest.raises(rs.RayspaceError, match="holds 2 pictures"):
        read_picture(file)


def test_jpeg_that_is_cut_short_is_refused(tmp_path, views):
    Image.fromarray(views[0, 0]).save(data := io.BytesIO(), "jpeg")
    (tmp_path / "a.jpg").write_bytes(data.getvalue()[:-500])
    with pytest.raises(rs.RayspaceError, match="truncated"):
        read_picture(tmp_path / "a.jpg")


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("kind", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_fast_png_reader_equals_libpng_under_every_filter(rng, bits, kind, channels):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    for width, top in ((1, 256), (57, 256), (57, 3)):  # small steps give ties, which Paeth's rule breaks in order
        lines = rng.integers(0, top, (40, 1 + width * channels * bits // 8), np.uint8)
        lines[:, 0] = rng.integers(0, 5, 40)
        stream, header = zlib.compress(lines.tobytes()), struct.pack(">IIBB3x", width, 40, bits, kind)
        parts = (b"IHDR" + header, b"IDAT" + stream[:9], b"IDAT" + stream[9:], b"IEND")
        data = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))
        np.testing.assert_array_equal(_plain_png(data), imagecodecs.png_decode(data), strict=True)


@pytest.mark.parametrize(
    ("name", "shape", "said"),
    [
        ("archives/hci-cotton", (9, 9), ""),
        ("archives/stanford-knights", (17, 17), ""),
        ("archives/lytro-buttercup-grey", (8, 8), ""),
        ("layouts/sixteen-bit", (5, 5), "is kept"),
        ("layouts/rows-reversed", (5, 5), "stored rows-reversed, and"),
        ("layouts/transposed", (5, 5), "stored transposed, and"),
        ("layouts/unpadded-numbers", (14, 14), "coverage of 0"),
        ("layouts/snaking-counter", (10, 10), "is transposed, and"),
        ("layouts/one-file-too-many", (5, 5), "Frame_001.png repeats"),
    ],
)
def test_public_layout_loads_and_no_order_of_it_is_misjudged(real_data, name, shape, said):
    with warnings.catch_warnings(record=True, action="always") as heard:
        scene = rs.load(real_data / name)
    assert scene.geometry.views == shape
    assert said in str(heard[0].message) if said else not heard
    order = np.arange(np.prod(shape)).reshape(shape)
    for orientation in ORIENTATIONS:
        assert (turned(stored_as(order, orientation), orientation) == order).all()
        assert orientation in find_orientation(stored_as(scene.data, orientation)).choices


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (lambda v, u: f"view_{v - 1:+d}_{u - 1:+d}.png", {}),
        (lambda v, u: f"{v - 1.5:+.1f}_{u - 1.5:+.1f}.png", {}),
        (lambda v, u: f"row{v - 1}_col{u - 2}.png", {}),
        (lambda v, u: f"toy-{v}-{u}.png", {}),
        (lambda v, u: f"y-{v}_x-{u}.png", {}),
        (lambda v, u: f"at_{v - 5}_{u - 9}.png", {}),
        (lambda v, u: f"at-{v - 1}-{u - 2}.png", {}),
        (lambda v, u: f"{v}.{u}.png", {}),
        (lambda v, u: f"view_{4 * v + u - 6}.png", {}),
        (lambda v, u: f"mm_{(4 * v + u) * 0.3:.1f}.png", {}),
        (lambda v, u: f"{v}_{u}.{'tif' if v < 2 else 'TIFF'}", {}),
        (lambda v, u: f"cam{4 * v + u:02}_t{(4 * v + u) ** 2 * 37 % 1009}.png", {}),
        (lambda v, u: f"IMG_20240312_14{10 + 9 * v + 2 * u}{(7 * u + 13 * v) % 60:02}.png", {"views": (3, 4)}),
    ],
)
def test_every_view_is_found_under_signs_suffixes_and_times(tmp_path, views, name, options):
    np.testing.assert_array_equal(bytes_of(folder_of(tmp_path, views, name), **options), views)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (lambda v, u: f"{v}_{u}.{'png' if v < 2 else 'tif'}", {}, "2_0.tif is numbered like a view"),
        (lambda v, u: f"{v}_{u}{' (1)' * (v == 2)}.png", {}, r"2_0 \(1\).png is numbered like a view"),
        (lambda v, u: f"t{(4 * v + u) ** 4 + 5 * u}.png", {}, "form no grid.* views="),
        (lambda v, u: f"{4 * v + u}.png", {"views": (4, 3)}, "jump after every 4"),
    ],
)
def test_folder_that_would_load_as_another_grid_is_refused(tmp_path, views, name, options, message):
    with pytest.raises(rs.RayspaceError, match=message):
        rs.load(folder_of(tmp_path, views, name), **options)


def test_array_with_other_axes_is_not_taken_for_a_ray_space(tmp_path, views):
    np.save(path := tmp_path / "a.npy", views.reshape(12, *views.shape[2:]))
    np.testing.assert_array_equal(bytes_of(path, views=(3, 4)), views)
    with pytest.raises(rs.RayspaceError, match=r"looks like \(N, H, W, C\)"):
        rs.load(path)
    with pytest.raises(rs.RayspaceError, match=r"looks like \(V, U, C, H, W\)"):
        rs.Rig.preset("photo").shoot(np.moveaxis(views, 4, 2))
    for stored, message in ((views.transpose(2, 3, 0, 1, 4), "96×112 views of 3×4"), (1.0 * views, "white is 1")):
        np.save(path, stored)
        with pytest.warns(rs.RayspaceWarning, match=message):
            rs.load(path)
    with pytest.raises(rs.RayspaceError, match="not 2×2 views"):
        rs.load(path, views=(2, 2))


def test_tiff_of_printing_inks_gives_its_colours(tmp_path):
    inks = np.array([[[0, 0, 0, 0], [255, 51, 0, 0], [0, 255, 0, 102]]], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated")
    assert read_picture(tmp_path / "a.tif").tolist() == [[[255, 255, 255], [0, 204, 255], [153, 0, 153]]]
