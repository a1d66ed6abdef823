import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

import rayspace as rs


def test_scene_goes_through_an_edited_rig_and_comes_back(run, tmp_path):
    (tmp_path / "rig.toml").write_text(run("rig coded-aperture")[1].replace("shots = 4", "shots = 6"))
    assert "scene_depths_mm" in run("shoot scene --rig rig.toml -o shot.h5 --seed 3 --truth truth.h5")[1]
    assert json.loads(run("info shot.h5 --json")[1])["shape"] == [6, 32, 40, 3]
    assert run("reconstruct shot.h5 -o estimate.h5")[0] == 0
    scores = json.loads(run("compare estimate.h5 truth.h5 --json")[1])
    assert scores["psnr"] == scores["psnr_lit"] == pytest.approx(rs.psnr(rs.load("estimate.h5"), rs.load("truth.h5")))
    assert scores["psnr"] > 28
    assert json.loads(run("compare scene scene --json --transfer srgb")[1]) == {
        "psnr": np.inf,
        "ssim": 1,
        "transfer": "srgb",
    }


def test_estimate_may_be_named_after_its_method_but_not_replace_its_dictionary(run, tmp_path):
    run("shoot scene --rig photo -o shot.h5")
    assert [run("reconstruct shot.h5 --method direct -o direct")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "atoms.h5").touch()
    assert "also another file" in run("reconstruct shot.h5 --method omp --dictionary atoms.h5 -o atoms.h5")[2]


def test_options_for_the_truth_do_not_change_an_estimate(run):
    assert run("convert scene -o middle.h5 --central 3")[0] == 0
    np.testing.assert_array_equal(rs.load("middle.h5").data, rs.load("scene").data[1:4, 1:4])
    rs.save(rs.load("scene", transfer="srgb"), "estimate.h5")
    assert json.loads(run("compare estimate.h5 scene --input-transfer srgb --json")[1])["psnr"] == np.inf


@pytest.mark.parametrize(
    ("measure", "train", "method"),
    [
        ("sense scene --ratio 0.4", "--method mod --unit epipolar", "omp"),
        ("sense scene --unit image", "--method dct --unit image", "weighted-l1"),
        ("shoot scene --rig coded-aperture", "--atoms 64", "lasso"),
        ("shoot scene --rig coded-aperture", "--method csc --atoms 8", "csc"),
    ],
)
def test_trained_dictionary_serves_a_sparse_method(run, measure, train, method):
    rs.save(rs.scenes.random_ray_space((5, 5, 32, 40), seed=1), "others/first.h5")
    rs.save(rs.scenes.random_ray_space((5, 5, 32, 40), seed=2), "others/second")
    assert run(f"{measure} -o shot.h5")[0] == run(f"train others {train} -o atoms.h5")[0] == 0
    assert run(f"reconstruct shot.h5 --method {method} --dictionary atoms.h5 -o estimate.h5")[0] == 0
    assert rs.psnr(rs.load("estimate.h5"), rs.load("scene")) > 22


def test_integral_takes_a_shot_or_a_picture(run, tmp_path):
    (tmp_path / "die.toml").write_text("[[die]]\ncentre_mm = [0, 0, 85]")
    (tmp_path / "rig.toml").write_text(rs.rigs.preset_text("integral").replace("[54, 54]", "[14, 14]"))
    run("shoot die.toml --rig rig.toml -o shot.h5")
    assert json.loads(run("integral shot.h5 -o first --json")[1])["depth"] == "depth, mm"
    iio.imwrite("die.png", (rs.Shot.load("shot.h5").data[0] // 16).astype(np.uint8))
    assert run("integral die.png -o second --pitch-px 34 --pitch-mm 1 --gap-mm 5.5615")[0] == 0
    for folder in ("first", "second"):
        assert np.nanmedian(np.load(f"{folder}/volume.npz")["depth"]) == pytest.approx(80, abs=3)


@pytest.mark.parametrize(
    ("source", "target"),
    [("scene", "back"), ("eight", "back"), ("eight/00_00.png", "back.png"), ("rays.h5", "back.h5")],
)
def test_compressed_file_comes_back_in_its_own_bits(run, source, target):
    def read(path):
        return iio.imread(path) / 255 if path.endswith(".png") else rs.load(path, transfer="linear").data

    rs.save(rs.load("scene"), "eight", bits=8)
    rs.save(rs.load("scene"), "rays.h5")
    assert json.loads(run(f"compress {source} -o small.rsz --psnr 38 --json")[1])["ratio"] > 2
    assert run(f"decompress small.rsz -o {target}")[0] == 0
    assert 38 <= rs.psnr(read(target), read(source)) < 38.2


def test_info_tells_scenes_and_rigs_apart(run, tmp_path):
    (tmp_path / "die.toml").write_text("[[die]]\ncentre_mm = [0, 0, 85]")
    kinds = [json.loads(run(f"info {name} --json")[1])["kind"] for name in ("scene", "die.toml", "photo")]
    assert kinds == ["ray space", "3D scene", "rig"]
    assert "micro_image_pitch_px" in run("info integral --layout layout.png")[1]
    assert iio.imread("layout.png").std() > 5


def test_demo_writes_a_figure_and_an_animation(run, tmp_path):
    (tmp_path / "small.toml").write_text(rs.rigs.preset_text("coded-aperture").replace("pixels = 256", "pixels = 48"))
    assert run("demo -o out --rig small.toml")[0] == 0
    assert iio.imread("out/demo.png").std() > 20
    frames = iio.imread("out/parallax.gif", index=None)
    assert frames.shape[1:3] == (48, 96)
    assert (frames[0] != frames[len(frames) // 2]).mean() > 0.3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shoot gone --rig photo -o out.h5", "gone does not exist"),
        ("shoot scene --rig gone.toml -o out.h5", "gone.toml does not exist"),
        ("shoot scene --rig lenslets -o out.h5", "did you mean 'lenslet'"),
        ("shoot flat.npy --rig photo -o out.h5", "flat.npy: a ray space has the shape"),
        ("shoot nan.npy --rig photo -o out.h5", "nan.npy holds NaN at (0, 0, 0, 0)"),
        ("shoot scene --rig behind.toml -o out.h5", ": mask.distance_mm: should be greater"),
        ("shoot scene --rig typo.toml -o out.h5", "typo.toml, line 7: lens: unknown key 'f_numbr'"),
        ("shoot scene --rig broken.toml -o out.h5", "broken.toml, line 1: '[lens' is not valid TOML; expected"),
        ("shoot scene --rig photo -o out.h5 --model trace", "needs a 3D scene"),
        ("shoot scene --rig photo -o out.png", "end out.png in .h5"),
        ("shoot scene --rig photo -o flat.npy/out.h5", "cannot write"),
        ("shoot scene -o out.h5", "--rig"),
        ("shoot rays.h5 --rig photo -o rays.h5", "is also another file of this command"),
        ("reconstruct rays.h5 -o out.h5", "rays.h5 is not a shot file"),
        ("reconstruct flat.npy -o out.h5", "cannot read flat.npy as HDF5"),
        ("compare scene rays.h5", "cannot compare the shapes"),
    ],
)
def test_failure_is_one_line_and_writes_nothing(run, tmp_path, line, message):
    np.save("flat.npy", np.ones((4, 4)))
    np.save("nan.npy", np.full((2, 2, 4, 4), np.nan))
    rs.save(np.ones((2, 2, 4, 4)), "rays.h5")
    text = rs.rigs.preset_text("midpath-mask")
    (tmp_path / "behind.toml").write_text(text.replace("distance_mm = 0.", "distance_mm = -0."))
    (tmp_path / "typo.toml").write_text(text.replace("f_number", "f_numbr"))
    (tmp_path / "broken.toml").write_text("[lens")
    before = set(tmp_path.iterdir())
    status, out, error = run(line)
    assert (status > 0, out, error.count("\n")) == (True, "", 1)
    assert message in error
    assert set(tmp_path.iterdir()) == before


def test_help_imports_no_numerical_library():
    code = "import sys, rayspace.cli.main; print(sorted({'numpy', 'numba', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_experiment_keeps_two_pictures_that_share_a_stem(run, monkeypatch):
    seen = []
    monkeypatch.setattr(rs.rigs, "open_integral", lambda path: (path.suffix,))
    monkeypatch.setattr(rs.studies, "compression_experiments", lambda scenes: seen.append(scenes) or sys.exit())
    run("experiment compression a.png a.jpg b.png -o out")
    assert seen == [{"a.png": ".png", "a.jpg": ".jpg", "b": ".png"}]


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("info rig.toml --layout code.png", "code.png"),
        ("shoot scene --rig rig.toml -o shot.h5 --truth scene/disparity.npy", "scene/disparity.npy"),
        ("compress scene -o scene/00_00.tif --psnr 40", "scene/00_00.tif"),
        ("integral overview.png -o .", "overview.png"),
    ],
)
def test_no_output_replaces_a_file_that_the_command_reads(run, tmp_path, line, victim):
    for name in ("code.png", "overview.png"):
        rs.plots.save_picture(np.eye(5), name)
    (tmp_path / "rig.toml").write_text(rs.rigs.preset_text("photo") + '[code]\npattern = "code.png"\n', "utf-8")
    before = (tmp_path / victim).read_bytes()
    status, _, errors = run(line)
    assert (status, (tmp_path / victim).read_bytes()) == (1, before)
    assert "is also another file of this command" in errors


def test_shot_beside_the_views_can_be_written_again(run):
    assert [run("shoot scene --rig photo -o scene/shot.h5")[0] for _ in range(2)] == [0, 0]


def test_folder_of_other_data_is_refused_before_the_shot_and_litter_is_no_data(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    assert "holds other data" in run("shoot scene --rig photo -o shot.h5 --truth mine")[2]
    assert not (tmp_path / "shot.h5").exists()
    (tmp_path / "scene/.DS_Store").touch()
    rs.save(np.zeros((2, 2, 3, 3)), "scene")
    assert rs.load("scene").shape == (2, 2, 3, 3)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_under_the_standard_output_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "rayspace", "rig"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "rayspace: [Errno 28] No space left on device\n")


def test_version_is_printed(run):
    assert run("--version")[:2] == (0, f"rayspace {importlib.metadata.version('rayspace')}\n")


def test_view_behind_a_link_is_an_input_and_a_picture_in_a_subfolder_is_not(run, tmp_path):
    rs.save(rs.load("scene"), "views", bits=8)
    (tmp_path / "links").mkdir()
    for file in (tmp_path / "views").iterdir():
        (tmp_path / "links" / file.name).symlink_to(file)
    assert "also another file" in run("render refocus links -o links/02_02.png")[2]
    assert [run("render refocus views --subviews 1 -o views/out/a.png")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("line", "name"), [("lens triplet -o out", "mtf.png"), ("study study.toml -o out", "results.csv")]
)
def test_users_file_with_the_name_of_an_output_is_kept(run, tmp_path, line, name):
    (tmp_path / "study.toml").write_text(rs.studies.example_text(), "utf-8")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    assert "would be lost" in run(line)[2]
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_design_keeps_the_pattern_that_it_starts_from(run, tmp_path):
    run("design coded-aperture --shots 1 --effort 0.002 -o pair")
    (tmp_path / "mine.toml").write_text(rs.rigs.preset_text("photo") + '[code]\npattern = "pair/code.npy"\n', "utf-8")
    assert "is a pattern of the rig to design from" in run("design mine.toml -o pair")[2]
    np.save("pair/mask.npy", np.eye(2))
    assert "mask.npy is no earlier design" in run("design midpath-mask -o pair")[2]


def test_stack_of_views_is_compressed_as_its_grid(run):
    np.save("stack.npy", rs.load("scene").data.reshape(25, 32, 40, 3))
    assert "looks like (N, H, W, C)" in run("compress stack.npy -o a.rsz --psnr 30")[2]
    run("compress stack.npy -o a.rsz --psnr 30 --views 5x5")
    run("decompress a.rsz -o a.h5")
    assert rs.psnr(rs.load("a.h5"), rs.load("scene")) >= 30
