"""The inputs of the suites `functions` and `commands`, at two sizes that nothing was tuned to."""

import math
import re
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import torch

import rayspace as rs
from benchmarks.timing import Job

SIZES = [(190, 215), (771, 850)]  # of a view; the usual one is 256×256
LENSLETS = """
lens = { focal_length_mm = 50, f_number = 4, focus_distance_mm = 1000 }
lenslets = { pitch_um = 20.7, focal_length_mm = 0.087 }
sensor = { pixels = [5200, 5200], colour = "bayer" }
"""
RECIPES = {
    "scene": "rs.RaySpace(rs.scenes.random_ray_space((5, 5, *size, 3), seed=5).data)",
    "x": "scene.data",
    "noisy": "x + np.float32(0.01) * rng.standard_normal(x.shape, np.float32)",
    "grey": "np.ascontiguousarray(x[..., : size[1] // 16 * 16, 1])",
    "stored": "np.rint(255 * x.clip(0, 1)).astype(np.uint8)",
    "views": "rs.save(scene, 'views', bits=8) or Path('views')",
    "h5": "rs.save(scene, 'scene.h5') or Path('scene.h5')",
    "packed": "rs.recon.compress(stored, psnr=40)",
    "rsz": "rs.recon.compress_file(views, 'views.rsz', psnr=40) and Path('views.rsz')",
    "disparity": "rs.recon.disparity(scene)",
    "coded": "rs.Rig.preset('coded-aperture').replace(scene={'pixels': size})",
    "masked": "rs.Rig.preset('midpath-mask').replace(scene={'pixels': size})",
    "lenslets": "rs.Rig(**tomllib.loads(LENSLETS))",
    "world": "rs.scenes.procedural(coded.geometry(), seed=5)",
    "shot": "coded.shoot(scene)",
    "shot_h5": "shot.save('shot.h5') or Path('shot.h5')",
    "ideal": "rs.IdealShot.of(scene, rs.optics.patch_sensing(x.shape, 0.5, unit='image'))",
    "frame": "lenslets.shoot(scene)",
    "raw": "Path(rs.rigs.save_raw(frame, fresh())[0]).with_name('raw.tif')",
    "white": "raw.with_name('white.tif')",
    "electrons": "frame.electrons()",
    "A": "rs.optics.coded_aperture(rng.random((2, 5, 5)) / 25, x.shape)",
    "y": "A.forward(noisy)",
    "M": "masked.operator(scene)",
    "m": "M.forward(x)",
    "mask": "rng.random((1, size[0] + 8, size[1] + 8))",
    "factors": "1 + 99 * rng.random(x.shape, np.float32)",
    "atoms": "(lambda a: a / np.linalg.norm(a, axis=0))(rng.standard_normal((32, 128), np.float32))",
    "signals": "rng.standard_normal((32, 20_000 * n), np.float32)",
    "few": "signals[:, : 1000 * n].copy()",
    "columns": "signals[:, : 1000 * math.isqrt(n)].copy()",
    "filters": "rs.recon.default_filters((5, 5))",
    "lenses": "(size[0] // 8, size[1] // 8)",
    "array": "rs.recon.sub_images(rs.scenes.random_ray_space((31, 31, *lenses, 3), seed=6, disparity=(0.15, 0.4)))",
    "picture": "rs.recon.to_picture(array)",
    "png": "iio.imwrite('array.png', rs.plots.displayed(picture)) or Path('array.png')",
    "volume": "rs.recon.reconstruct_volume(array)",
    "stack": "rs.recon.focal_stack(scene, subviews=1)",
    "lens": "rs.optics.RealLens(rs.optics.Lens(design='triplet', f_number=5.6, focus_distance_mm=2000))",
    "table": "photon_transfer(50 * n)",
    "recipe": "rs.studies.Recipe(rig='coded-aperture', pixels=32)",
    "jobs": "{i: {'i': i} for i in range(20 * n)}",
    "plate": "mask_rig(500 * math.isqrt(n))",
    "line": "rs.scenes.random_ray_space((1, 8, *size), seed=5)",
    "batch": "torch.from_numpy(x)[None]",
    "code": "torch.rand(2, 5, 5)",
}


class Inputs(dict[str, Any]):
    """The names that a benchmark's code may use. Each of the `RECIPES` is made, in this folder, when first named."""

    def __init__(self, size: tuple[int, int], **more: Any) -> None:
        modules = {"rs": rs, "np": np, "math": math, "torch": torch, "iio": iio, "tomllib": tomllib, "Path": Path}
        super().__init__(
            modules, size=size, LENSLETS=LENSLETS, photon_transfer=photon_transfer, mask_rig=mask_rig, **more
        )
        self.update(n=round(math.prod(size) / math.prod(SIZES[0])), rng=np.random.default_rng(5))
        self.update(fresh=lambda: tempfile.mkdtemp(dir="."))

    def named_in(self, code: str) -> list[Any]:
        """The inputs that an expression names."""
        names = [name for name in RECIPES if re.search(rf"(?<![\w.'-]){name}(?![\w='-])", code)]
        for name in names:
            if name not in self:
                self[name] = self.job(RECIPES[name])()
        return [self[name] for name in names]

    def job(self, code: str) -> Job:
        """The expression, with its inputs ready."""
        self.named_in(code)
        return lambda: eval(code, self)


def mask_rig(pixels: int) -> Path:
    """The file of a mask camera with a square sensor."""
    text = re.sub(r"(?m)^pixels = \[.*?\]", f"pixels = {pixels}", rs.rigs.preset_text("midpath-mask"), count=1)
    Path("mask.toml").write_text(text, "utf-8")
    return Path("mask.toml")


def photon_transfer(rows: int) -> Path:
    """The table of a sensor with 0.3 numbers an electron, which saturates at 12 bits."""
    signal = np.linspace(20, 4400, rows)
    columns = [np.minimum(64 + signal, 4095), (4 + 0.3 * signal) * (signal < 4000), *np.outer((64, 4), np.ones(rows))]
    names = "mean_dn,variance_dn2,dark_mean_dn,dark_variance_dn2"
    np.savetxt("table.csv", np.transpose(columns), "%.2f", ",", header=names, comments="")
    return Path("table.csv")
