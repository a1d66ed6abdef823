import numpy as np
import pytest
import scipy.ndimage

import rayspace as rs
from rayspace import recon
from rayspace.core.grid import centres, linear_taps
from rayspace.optics.kernels.shift import ShiftedSum
from rayspace.scenes import Die, Plane


def bench(count=20, **lenslets):
    return rs.Rig.preset("integral").replace(lenslets={"count": count, **lenslets}, scene={"channels": 1})


def elemental(rig, *shapes):
    picture = rig.shoot(rs.Scene.of(*shapes)).electrons()[0] / 9000
    return picture, recon.Grid(34, offset_px=(17, 17))


@pytest.fixture(scope="module")
def cards():
    near = Plane(centre_mm=(-4, 0, 60), size_mm=6, texture="leaves", tile_mm=40)
    return elemental(bench(), near, Plane(centre_mm=(5, 0, 110), size_mm=8, texture="leaves", tile_mm=60, seed=1))


def test_die_is_sharpest_on_its_front_face():
    rays = recon.to_ray_space(*elemental(bench(), Die(centre_mm=(0, 0, 85))), pitch_mm=1, gap_mm=5.5615)
    volume = recon.reconstruct_volume(rays, np.arange(60, 101, 0.5))
    assert volume.depths_mm[volume.sharpness.mean((1, 2)).argmax()] == pytest.approx(80, abs=2)
    assert np.median(volume.depth_map()[30:50, 30:50]) == pytest.approx(80, abs=1.5)
    face = recon.back_project(rays, [80])[0]
    assert (face[len(face) // 2 + 3] > 0.4).sum() / len(face) * 20 == pytest.approx(10, abs=2.5)


def test_two_cards_separate_at_their_own_depths_and_sides(cards):
    volume = recon.reconstruct_volume(recon.to_ray_space(*cards, pitch_mm=1, gap_mm=5.5615))
    depth = volume.depth_map()
    per_mm = len(depth) / 20
    left, right = (depth[len(depth) // 2, round((10 + x) * per_mm)] for x in (-4, 5))
    assert (left, right) == pytest.approx((60, 110), rel=0.04)
    assert np.isnan(depth[0, 0])
    assert volume.all_in_focus()[len(depth) // 2, round(6 * per_mm)] > 0.1


def test_depth_map_does_not_hang_on_the_order_of_the_planes(cards):
    rays = recon.to_ray_space(*cards, pitch_mm=1, gap_mm=5.5615)
    ordered, mixed = (recon.reconstruct_volume(rays, depths) for depths in ([50, 60, 80, 110], [60, 110, 50, 80]))
    np.testing.assert_allclose(ordered.depths_mm, [50, 60, 80, 110])
    np.testing.assert_array_equal(mixed.depth_map(), ordered.depth_map())


def test_grid_from_content_gives_only_relative_depth():
    blob = np.exp(-np.add.outer(*[np.linspace(-3, 3, 21) ** 2] * 2))
    picture = np.pad(np.kron(np.outer(*[np.hanning(14)] * 2), blob), 200)
    grid = recon.find_grid(picture)
    assert grid.source == "content"
    assert 19 < grid.pitch_px < 21
    with pytest.raises(rs.RayspaceError, match="millimetres need"):
        recon.to_ray_space(picture, grid, pitch_mm=1, gap_mm=5.5615)
    assert recon.reconstruct_volume(recon.to_ray_space(picture, grid), planes=8).depths_mm is None


def test_plane_of_ones_projects_to_ones_whatever_the_overlap():
    planes = recon.back_project(rs.RaySpace(np.ones((5, 6, 9, 9, 3))), shifts_px=[0.7, 2.4, 5])
    np.testing.assert_allclose(planes, 1, atol=1e-9)


@pytest.mark.parametrize("kind", ["square", "hex"])
def test_white_frame_gives_the_lattice(kind):
    lenslets = {"pitch_um": 41.3, "focal_length_mm": 0.16, "grid": kind, "rotation_deg": 1.3, "offset_um": (6, -9)}
    rig = rs.Rig.preset("lenslet").replace(lenslets=lenslets)
    grid, scale = (
        recon.find_grid(rig.shoot(np.ones((5, 5, 41, 51))).electrons()[0]),
        rig.camera().micro_image_scale() / 3.45,
    )
    assert (grid.kind, grid.source) == (kind, "shading")
    assert (grid.pitch_px, grid.rotation_deg) == pytest.approx((41.3 * scale, 1.3), abs=0.003)
    assert grid.offset_px == pytest.approx((6 * scale, -9 * scale), abs=0.05)


def test_borders_give_the_lattice_though_the_content_repeats_more_widely():
    rig = bench((24, 30), pitch_um=800, rotation_deg=1, offset_um=(90, -150)).replace(sensor={"pixels": (560, 700)})
    picture = rig.shoot(rs.Scene.of(Plane(centre_mm=(0, 0, 60), size_mm=80, texture="leaves"))).electrons()[0]
    grid = recon.find_grid(picture)
    assert grid.source == "borders"
    assert (grid.pitch_px, grid.rotation_deg) == pytest.approx((27.2, 1), abs=0.02)
    assert (np.subtract(grid.offset_px, (3.06, -5.1)) @ grid.waves.T) % 1 == pytest.approx([0.5, 0.5], abs=0.03)
    rays = recon.to_ray_space(picture, grid, pitch_mm=0.8, gap_mm=5.5615)
    assert rays.shape[2:] == (27, 27)
    assert np.nanmedian(recon.reconstruct_volume(rays).depth_map()) == pytest.approx(60, rel=0.03)


@pytest.mark.parametrize("orientation", ["upright", "inverted", "mosaic"])
def test_picture_and_ray_space_convert_both_ways(rng, orientation):
    rays = rs.RaySpace(rng.random((3, 5, 7, 7, 3)))
    picture = recon.to_picture(rays, orientation)
    np.testing.assert_allclose(
        recon.to_ray_space(picture, recon.Grid(7), orientation=orientation).data, rays.data, atol=1e-9
    )
    np.testing.assert_array_equal(recon.to_picture(rays, "inverted"), recon.to_picture(rays)[::-1, ::-1])


def test_orthoscopic_picture_turns_each_recorded_image(rng):
    rays = rs.RaySpace(rng.random((2, 3, 4, 4)))
    np.testing.assert_array_equal(
        recon.orthoscopic(rays)[:4, 4:8], recon.to_picture(rays, "inverted")[:4, 4:8][::-1, ::-1]
    )


def test_extracted_views_shift_in_proportion_to_depth(cards):
    rays = recon.to_ray_space(*cards)
    np.testing.assert_allclose(recon.extract_views(rays, (0.5, 1))[0], rays.data[:, :, 17, 17:19].mean(2), atol=1e-6)
    first, second = (
        scipy.ndimage.center_of_mass(view[:, :10] > 0.02)[1]
        for view in recon.extract_views(rays, [(0.5, -0.5), (0.5, -4.5)])
    )
    assert second - first == pytest.approx(4 * 60 / (5.5615 * 34), abs=0.6)
    assert recon.sub_images(rays).geometry.projection == "orthographic"


def test_picture_without_a_lattice_is_refused():
    with pytest.raises(rs.RayspaceError, match="found no lattice"):
        recon.find_grid(np.ones((90, 90)))


def test_real_letters_focus_at_two_depths(real_data):
    for name, pitch in (("ms", 41), ("gn", 46)):
        rays, grid = rs.rigs.open_integral(real_data / f"integral/{name}.jpg")
        depth = recon.reconstruct_volume(rays).depth_map()
        assert grid["pitch_px"] == pytest.approx(pitch, abs=0.4)
        assert abs(np.subtract(*(np.nanmedian(half) for half in np.array_split(depth, 2, 1)))) > 0.7


def test_planes_do_not_depend_on_which_share_a_canvas(rng, monkeypatch):
    rays, shifts = rs.RaySpace(rng.random((3, 130, 5, 6, 3))), [0.15, 1, 2.7]
    together = rs.recon.back_project(rays, shifts_px=shifts)
    monkeypatch.setattr("rayspace.recon.integral.volume._GROUP", 1)
    np.testing.assert_allclose(together, rs.recon.back_project(rays, shifts_px=shifts), atol=1e-4)


@pytest.mark.parametrize("shifts", [[0.3], [0.3, 4.5, -2.7]])
def test_sum_over_a_wide_array_misses_no_lens(shifts):
    rows, cols = (linear_taps(-np.outer(shifts, centres(count)) - margin) for count, margin in ((2, 3), (70, 150)))
    operator = ShiftedSum(rows, cols, np.ones((len(shifts), 2, 70)), (2, 70, 3, 5, 3), (9, 310))
    assert rs.dot_test(operator) < 1e-12  # the adjoint visits every lens


def test_plane_beyond_the_focus_of_converging_cameras_is_sharp():
    texture = np.random.default_rng(0).random((40, 40))
    views = np.array([[texture[8 - 2 * v : 28 - 2 * v, 8 - 2 * u : 28 - 2 * u] for u in range(5)] for v in range(5)])
    rays = rs.RaySpace(views, rs.Geometry(views.shape, 10, 200, 500))  # its disparity of −2 lies at 1000 mm
    near, far = rs.recon.back_project(rays, [400, 1000])
    assert far.std() > 2 * near.std()


def test_taper_keeps_an_even_scene_and_dims_what_lies_at_the_rims():
    views = np.ones((9, 9, 20, 20))
    inner = np.s_[:, 8:-8, 8:-8]
    np.testing.assert_allclose(recon.reconstruct_volume(views, shifts_px=[2, 3], taper=True).planes[inner], 1, 1e-6)
    views[..., :17] = 0
    plain, tapered = (recon.reconstruct_volume(views, shifts_px=[2], taper=taper).planes for taper in (False, True))
    assert tapered.mean() < plain.mean() / 4
