"""The examples in the README and the docs run."""

import re
import shutil
import tomllib
from pathlib import Path

import imageio.v3
import numpy as np
import pytest

import rayspace as rs
from rayspace.core.pictures import write_picture

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: What makes long commands short. Experiments and clusters have tests of their own.
SHORTER = {
    r"(--minutes \d+|(?=--learn-pattern))": "--steps 1 --width 8 ",
    r"--count \d+": "--count 2 --pixels 8",
    r"^rayspace design \S+": r"\g<0> --effort 0.005",
    r"--method (ksvd|csc)": r"\g<0> --atoms 8",
    r"white.tif(?= --rig mask)": "mask-white.h5",
    r"scenes/\*": "scenes/one",
    r"^rayspace (experiment|.*--scheduler).*": "rayspace --help",
}
SMALL_STUDY = {"scenes": "scenes = 3", "pixels": "pixels = 24", "tolerance_scenes": "tolerance_scenes = 0"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rs.save(rs.scenes.random_ray_space((5, 5, 48, 48, 3)), "views", bits=8)
    names = {}
    for code in blocks(page, "python"):
        if "torch" in code:
            pytest.importorskip("torch")
        exec(compile(code, page.name, "exec"), names)
    for text in blocks(page, "toml"):
        if "project" not in tomllib.loads(text):
            Path("example.toml").write_text(text, "utf-8")
            assert rs.rigs.describe(rs.rigs.open_any("example.toml"))["kind"] in ("rig", "3D scene")
    for link in re.findall(r"\]\((?!https?:)([^)# ]+)\)", page.read_text("utf-8")):
        assert (page.parent / link).exists()


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("rayspace ")]


def _lenslet_frames():
    rig = rs.Rig.preset("lenslet")
    rs.rigs.save_raw(rig.shoot(rs.load("views")), "frames")
    shutil.copytree("frames", ".", dirs_exist_ok=True)
    Path("rig.toml").write_text(rs.rigs.preset_text("lenslet"), "utf-8")
    Path("mask.toml").write_text(rs.rigs.preset_text("midpath-mask"), "utf-8")
    rs.Rig.named("mask.toml").replace(lens={"f_number": 16}).shoot(np.ones((3, 3, 96, 96))).save("mask-white.h5")


def _readers_files(text):
    """What the commands take the reader to have."""
    scene, coded = rs.load("views"), rs.Rig.preset("coded-aperture")
    Path("rig.toml").write_text(rs.rigs.preset_text("coded-aperture"), "utf-8")
    coded.shoot(scene).save("shot.h5")
    for folder in ("lego_knights", "my-scenes/one", "scenes/one"):
        rs.save(rs.scenes.random_ray_space((9, 9, 40, 40, 3)) if folder == "scenes/one" else scene, folder, bits=8)
    write_picture("star.png", 255 * np.eye(5, dtype=np.uint8))
    if "flowers.png" in text:
        rays = rs.scenes.random_ray_space((14, 14, 32, 32, 3)).data
        write_picture("flowers.png", rs.plots.displayed(rays.transpose(2, 0, 3, 1, 4).reshape(14 * 32, -1, 3)))
    if "picture." in text:
        rig = rs.Rig.preset("integral")
        shot = rig.replace(lenslets={"count": 12}).shoot(rs.scenes.Scene.of(rs.scenes.Die(centre_mm=(0, 0, 85))))
        picture = rs.plots.displayed(shot.electrons()[0] / rig.sensor.saturation_e)
        for name in ("picture.jpg", "picture.png"):
            imageio.v3.imwrite(name, picture)
    if "white.tif" in text:
        _lenslet_frames()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, run):
    Path("scene").rename("views")
    _readers_files("".join(commands(page)))
    for line in commands(page):
        for long, short in SHORTER.items():
            line = re.sub(long, short, line)
        line, _, target = line.partition("#")[0].partition(" > ")
        if "learned" in line:
            pytest.importorskip("torch")
        status, output, errors = run(line.removeprefix("rayspace "))
        assert status == 0, (line, errors)
        if target:
            small = re.sub(r"(?m)^(scenes|pixels|tolerance_scenes) = \d+", lambda key: SMALL_STUDY[key[1]], output)
            Path(target.strip()).write_text(small.replace('["auto"]', '["direct"]'), "utf-8")
