"""Whole commands, from the shell."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import rayspace as rs
from benchmarks.timing import header, real_data, row, seconds


def run() -> None:
    header("command", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        scene = real_data("six/bicycle") or Path(folder, "scene")
        if not scene.exists():
            rs.save(rs.scenes.random_ray_space(), scene, bits=8)

        def timed(*words: object, rounds: int = 3, **variables: str) -> str:
            command = [sys.executable, "-m", "rayspace", *map(str, words)]
            options = {"cwd": folder, "env": os.environ | variables}
            times = [
                seconds(lambda: subprocess.run(command, check=True, capture_output=True, **options))
                for _ in range(rounds)
            ]
            return f"{np.median(times):.2f}"

        row("`rayspace --help`", timed("--help"))
        for preset in ("midpath-mask", "coded-aperture", "lenslet"):
            row(
                f"`rayspace shoot` of 5×5×256×256×3, `{preset}`",
                timed("shoot", scene.resolve(), "--rig", preset, "-o", "shot.h5"),
            )
        row("`rayspace demo`", timed("demo"))
        row(
            "the first `demo` ever, with compiling", timed("demo", rounds=1, NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        )
