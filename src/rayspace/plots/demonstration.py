"""The whole job, on a scene that needs no download."""

from pathlib import Path
from typing import Any

from rayspace.core.files import PathLike
from rayspace.core.metrics import psnr
from rayspace.plots.animation import save_parallax
from rayspace.plots.overview import overview_figure
from rayspace.plots.pictures import save_figure
from rayspace.rigs.estimates import reconstruct
from rayspace.rigs.rig import Rig
from rayspace.scenes.random import procedural


def demo(folder: PathLike = "rayspace-demo", rig: Rig | None = None, seed: int = 0) -> dict[str, Any]:
    """Shoot a procedural scene, reconstruct it, and write `demo.png` and `parallax.gif`. Returns paths and scores."""
    rig = rig or Rig.preset("coded-aperture")
    geometry = rig.geometry()
    sharp, infinity = geometry.disparity([geometry.sharp_mm, float("inf")])
    scene = procedural(geometry, seed=seed, disparity=(max(sharp - 1.5, (sharp + infinity) / 2 + 0.01), sharp + 1.5))
    shot, truth = rig.shoot(scene, seed=seed), rig.truth(scene)
    estimate = reconstruct(shot)
    figure, animation = Path(folder, "demo.png"), Path(folder, "parallax.gif")
    save_figure(overview_figure(truth, shot, estimate), figure)
    save_parallax(truth, estimate, path=animation)
    scores = {"psnr_linear": psnr(estimate, truth), "psnr_srgb": psnr(estimate, truth, transfer="srgb")}
    return {"figure": str(figure), "animation": str(animation), **scores}
