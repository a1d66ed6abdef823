"""Every command that reads a scene, a shot or a picture, on a small input and on one of ten times the usual size.

Each is a thin call into the library, so its time inside a running Python is that of the functions behind it.
"""

import contextlib
import io
import math
import shutil
import tempfile
from pathlib import Path

import rayspace as rs
from benchmarks.timing import command, header, row, seconds
from rayspace.cli.main import app
from rayspace.core.pictures import write_picture

SIZES = [(190, 215), (771, 850)]  # the usual one is 256×256
LENSLETS = """
lens = { focal_length_mm = 50, f_number = 4, focus_distance_mm = 1000 }
lenslets = { pitch_um = 20.7, focal_length_mm = 0.087 }
sensor = { pixels = [5200, 5200], colour = "bayer" }
"""
COMMANDS = [
    "convert scene.h5 -o views --bits 8",
    "info views",
    "shoot scene.h5 --rig lenslets.toml -o lenslet.h5",
    "shoot scene.h5 --rig midpath-mask -o mask.h5",
    "shoot scene.h5 --rig coded-aperture -o shot.h5",
    "reconstruct shot.h5 -o estimate.h5",
    "reconstruct shot.h5 --method least-squares -o out.h5",
    "reconstruct lenslet.h5 --method direct -o out.h5",
    "compare estimate.h5 scene.h5",
    "render view scene.h5 --right 0.5 -o out.png",
    "render refocus scene.h5 --disparity 1 -o out.png",
    "render stack scene.h5 -o out.npy",
    "render all-in-focus scene.h5 -o out.png",
    "render disparity estimate.h5 -o out.npy",
    "view scene.h5 -o out.html",
    "raw lenslet.h5 -o raw",
    "calibrate raw/white.tif",
    "capture raw/raw.tif --rig lenslets.toml -o out.h5",
    "sense scene.h5 --unit image -o ideal.h5",
    "reconstruct ideal.h5 --method omp -o out.h5",
    "train scene.h5 --unit image -o out.h5",
    "compress views --psnr 40 -o views.rsz",
    "decompress views.rsz -o back",
    "integral picture.png --pitch-px 5 -o integral",
]


def run() -> None:
    inside, outside = {line: [] for line in COMMANDS}, {line: [] for line in COMMANDS}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            scene = rs.scenes.random_ray_space((5, 5, *size, 3), seed=5)
            rs.save(scene.data, "scene.h5")
            interleaved = scene.data.transpose(2, 0, 3, 1, 4).reshape(5 * size[0], 5 * size[1], 3)
            write_picture(Path("picture.png"), rs.plots.displayed(interleaved))
            Path("lenslets.toml").write_text(LENSLETS, "utf-8")
            for line in COMMANDS:
                inside[line].append(min(_inside(line) for _ in range(1 + (size == SIZES[0]))))
                if size == SIZES[1]:
                    outside[line] = command(*_words(line))
    print(f"The large input has {math.prod(SIZES[1]) / math.prod(SIZES[0]):.0f} times the pixels.\n")
    header("`rayspace …`", "small, s", "large, s", "growth", "large from the shell, s", "its peak, GB")
    for line, (small, large) in inside.items():
        time, peak = outside[line]
        title = line.partition(" -o ")[0]
        row(f"`{title}`", f"{small:.2f}", f"{large:.2f}", f"{large / small:.0f}×", f"{time:.1f}", f"{peak:.2f}")


def _words(line: str) -> list[str]:
    if line.startswith("raw"):  # it never writes over a folder
        shutil.rmtree("raw", ignore_errors=True)
    return line.split()


def _inside(line: str) -> float:
    words = _words(line)
    with contextlib.redirect_stdout(io.StringIO()):
        return seconds(lambda: app(words, "rayspace", standalone_mode=False))
