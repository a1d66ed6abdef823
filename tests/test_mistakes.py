"""Calls that a newcomer might make get a message with the mend."""

import numpy as np
import pytest

import rayspace as rs

SCENE = rs.RaySpace(np.ones((3, 3, 16, 16), np.float32))
BYTES = np.ones((3, 3, 16, 16), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SCENE.crop((0, 8), (0, 8)), "takes slices"),
        (lambda: SCENE.view((1, 1)), "one whole number"),
        (lambda: SCENE.view(1.5, 0), "free_view"),
        (lambda: SCENE.central_views(3.0), "whole numbers"),
        (lambda: rs.RaySpace(SCENE.data, (3, 3)), "must be a Geometry"),
        (lambda: rs.Rig("photo"), "Rig.named"),
        (lambda: rs.studies.Study("study.toml"), "Study.from_file"),
        (lambda: rs.Rig.named("shot.h5"), "is HDF5"),
        (lambda: rs.Rig.preset("photo").replace(scene={"depth_range_mm": (0.9, 1.1)}), "give it in mm"),
        (lambda: rs.load(["a.png", "b.png"]), "one file or folder, not a list"),
        (lambda: rs.load("masks\new"), "so write /"),
        (lambda: rs.save(SCENE, "~/scene.h5"), "only a shell knows ~"),
        (lambda: rs.save(SCENE, "scene.jp2"), "cannot save a ray space as .jp2"),
        (lambda: rs.save("scene.h5", SCENE), "not the name 'scene.h5'"),
        (lambda: rs.recon.refocus("views"), "with rayspace.load"),
        (lambda: rs.reconstruct("shot.h5"), "Shot.load"),
        (lambda: rs.recon.decompress("a.rsz"), "decompress_file"),
        (lambda: rs.optics.refocus([0], SCENE.data), r"^.{0,200}$"),
        (lambda: rs.plots.save_picture(SCENE.data, "a.png"), "a picture has the shape"),
        (lambda: rs.plots.save_map(rs.recon.depth_map(SCENE), "a.png"), "not DepthMap"),
        (lambda: rs.optics.RealLens("triplet"), "takes a Lens"),
        (lambda: rs.optics.mtf(rs.Rig.preset("photo").lens, [10]), "wrap a Lens"),
        (lambda: rs.optics.spot(rs.rigs.open_lens("triplet")[0], [0, 5]), "one height"),
        (lambda: rs.optics.spot(rs.rigs.open_lens("triplet")[0], wavelength_nm=0.55), "in nm"),
        (lambda: rs.psnr(BYTES, BYTES), "divide it by 255"),
        (lambda: rs.ssim(SCENE, BYTES), "the truth holds uint8"),
    ],
)
def test_slip_is_refused_with_its_mend(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rs.RayspaceError, match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_truth_far_above_white_is_not_scored_without_a_word():
    with pytest.warns(rs.RayspaceWarning, match="divide both by their white"):
        rs.psnr(200 * SCENE.data, 200 * SCENE.data)


def test_a_name_is_described_as_what_it_opens():
    assert rs.rigs.describe("photo")["kind"] == "rig"


def test_bytes_are_displayed_as_they_are():
    picture = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, 2)
    np.testing.assert_array_equal(rs.plots.displayed(picture), picture)


def test_one_scene_trains_like_a_list_of_one():
    scene = rs.scenes.random_ray_space((3, 3, 24, 24, 3))
    alone, listed = (rs.recon.train_dictionary(scenes, (3, 3, 2, 2), "dct") for scenes in (scene.data, [scene]))
    np.testing.assert_array_equal(alone.sizes, listed.sizes)


def test_dictionary_beside_its_scenes_is_not_taken_for_one(tmp_path):
    rs.save(SCENE, tmp_path / "a.h5")
    rs.recon.dct((1, 1, 2, 2)).save(tmp_path / "b.h5")
    assert [scene.shape for scene in rs.scenes.load_all(tmp_path)] == [SCENE.shape]


def test_parts_of_an_earlier_rig_are_named(tmp_path):
    rs.studies.export_parts("coded-aperture", tmp_path / "film.svg")
    with pytest.warns(rs.RayspaceWarning, match=r"film-code-3\.svg, film-code-4\.svg"):
        rs.studies.export_parts(rs.Rig.preset("coded-aperture").replace(code={"shots": 2}), tmp_path / "film.svg")
