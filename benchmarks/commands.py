"""Every command, on a small input and on one of ten times the usual size, inside a running Python and from the shell.

Names in braces are those of `inputs.RECIPES`, and `n` is 1 or 16.
"""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

from benchmarks.inputs import LENSLETS, SIZES, Inputs
from benchmarks.timing import bytes_of, bytes_written, command, copy_seconds, header, row, seconds
from rayspace.cli.main import app

STUDY = """
lens = {{ focal_length_mm = 50, f_number = 4, focus_distance_mm = 1000 }}
depth_range_mm = [963, 1040]
total_time_s = 0.03
scenes = 3
pixels = {pixels}
tolerance_scenes = 0
rig = [{{ name = "coded", code = {{ pattern = "random-binary", shots = 2 }} }}]
"""
COMMANDS = [
    "convert {h5} -o folder --bits 8",
    "info {views}",
    "shoot {h5} --rig lenslets.toml -o lenslet.h5",
    "shoot {h5} --rig midpath-mask -o out.h5",
    "shoot {h5} --rig coded-aperture -o out.h5",
    "reconstruct {shot_h5} -o estimate.h5",
    "reconstruct {shot_h5} --method least-squares -o out.h5",
    "reconstruct lenslet.h5 --method direct -o out.h5",
    "compare estimate.h5 {h5}",
    "render view {h5} --right 0.5 -o out.png",
    "render refocus {h5} --disparity 1 -o out.png",
    "render stack {h5} -o out.npy",
    "render all-in-focus {h5} -o out.png",
    "render disparity estimate.h5 -o out.npy",
    "render depth estimate.h5 -o out.png",
    "render confidence estimate.h5 -o out.png",
    "render parallax {h5} -o out.gif",
    "render upsample {h5} -o out.h5",
    "view {h5} -o out.html",
    "raw lenslet.h5 -o new",
    "calibrate {white}",
    "capture {raw} --rig lenslets.toml -o out.h5",
    "sensor {table}",
    "sense {h5} --unit image -o ideal.h5",
    "reconstruct ideal.h5 --method omp -o out.h5",
    "train {h5} --unit image -o out.h5",
    "train --rig coded-aperture --width 8 --steps {n} -o new/decoder.h5",
    "compress {views} --psnr 40 -o out.rsz",
    "decompress {rsz} -o folder",
    "integral {png} -o new",
    "experiment convolution {h5} {views} -o new",
    "score midpath-mask",
    "design coded-aperture --shots 2 --effort {n}e-2 -o new",
    "export {plate} -o part.png",
    "study study.toml -o new",
    "dataset --rig coded-aperture --count {n}00 -o new",
    "lens triplet -o new",
    "rig photo",
    "demo -o new",
]


def run(lines: list[str] = COMMANDS) -> None:
    header(
        "`rayspace …`", "small, s", "large, s", "growth", "its floor, s", "shell, small", "shell, large", "its peak, GB"
    )
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        inputs = {folder: Inputs(size) for folder, size in zip((small, large), SIZES, strict=True)}
        for folder, names in inputs.items():
            Path(folder, "lenslets.toml").write_text(LENSLETS, "utf-8")
            Path(folder, "study.toml").write_text(STUDY.format(pixels=int(48 * names["n"] ** 0.5)), "utf-8")
        for line in lines:
            (before, _, shell, _), (time, floor, outside, peak) = (_costs(line, *pair) for pair in inputs.items())
            title = re.sub(r"[{}]| -o .*", "", line)
            times = (
                f"{before:.2f}",
                f"{time:.2f}",
                f"{time / before:.0f}×",
                f"{floor:.2f}",
                f"{shell:.1f}",
                f"{outside:.1f}",
            )
            row(f"`{title}`", *times, f"{peak:.2f}")


def _costs(line: str, folder: str, names: Inputs) -> tuple[float, ...]:
    """The seconds inside Python, their floor, and the seconds and the GB from the shell."""

    def inside() -> float:
        shutil.rmtree("new", ignore_errors=True)
        with contextlib.redirect_stdout(io.StringIO()):
            return seconds(lambda: app(words, "rayspace", standalone_mode=False))

    with contextlib.chdir(folder):
        words = re.sub(r"\{(\w+)\}", lambda name: str(names.job(name[1])()), line).split()
        read, start = bytes_of([Path(word) for word in " ".join(words).partition(" -o ")[0].split()]), bytes_written()
        time = inside()
        floor = copy_seconds(read, bytes_written() - start)
        time = min(time, inside()) if names["n"] == 1 or time < 3 else time  # the first run of all may have compiled
        shutil.rmtree("new", ignore_errors=True)
        return time, floor, *command(*words)
