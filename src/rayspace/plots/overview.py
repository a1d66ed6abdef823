"""One figure from the scene to its reconstruction."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from rayspace.core.arrays import Array
from rayspace.core.metrics import psnr
from rayspace.plots.pictures import displayed
from rayspace.rigs.shot import Shot
from rayspace.scenes.ray_space import RaySpace


def overview_figure(truth: RaySpace, shot: Shot, estimate: RaySpace) -> Figure:
    """The scene, the pattern, the first shot, the reconstruction, epipolar images of both, and the error."""
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    panels = figure.subplot_mosaic(
        [["scene", "pattern", "shot"], ["estimate", "true lines", "error"], ["estimate", "lines", "error"]],
        height_ratios=[2, 1, 1],
    )
    row, views = truth.shape[2] // 2, "×".join(map(str, truth.geometry.views))
    pattern, name = _pattern(shot)
    pictures = {
        "scene": (truth.view(), f"Scene: centre of {views} views"),
        "shot": (
            shot.electrons()[0] / shot.rig.sensor.saturation_e,
            f"Shot 1 of {len(shot.data)}, {1000 * shot.time_s:.3g} ms",
        ),
        "estimate": (estimate.view(), f"Reconstruction: {psnr(estimate, truth, transfer='srgb'):.1f} dB on sRGB"),
        "true lines": (truth.epipolar(row=row), "Epipolar image: scene"),
        "lines": (estimate.epipolar(row=row), "Epipolar image: reconstruction"),
    }
    for key, (picture, title) in pictures.items():
        panels[key].imshow(displayed(picture), aspect="auto" if "lines" in key else None, interpolation="antialiased")
        panels[key].set_title(title)
    panels["scene"].axhline(row, color="white", linewidth=0.6, linestyle=":")
    panels["pattern"].imshow(
        pattern, cmap=colormaps["gray"].with_extremes(bad="tab:blue"), vmin=0, vmax=1, interpolation="nearest"
    )
    panels["pattern"].set_title(name)
    squares = np.square(estimate.data.clip(0, 1) - truth.data).mean((0, 1))
    error = panels["error"].imshow(np.sqrt(np.atleast_3d(squares).mean(2)), cmap="magma", vmin=0, vmax=0.1)
    panels["error"].set_title("RMS error over all views, linear")
    figure.colorbar(error, shrink=0.8)
    for panel in panels.values():
        panel.set(xticks=[], yticks=[])
    return figure


def _pattern(shot: Shot) -> tuple[Array, str]:
    """The mask, or up to four codes, or else the views that the pupil lights."""
    if mask := shot.rig.mask:
        return mask.values[0], f"Mask: {mask.pitch_um:g} µm cells at {mask.distance_mm:g} mm"
    if code := shot.rig.code:
        framed = [np.pad(values, ((0, 1), (0, 1)), constant_values=np.nan) for values in code.values[:4]]
        rows = [np.hstack(framed[:2]), np.hstack(framed[2:])] if len(framed) == 4 else [np.hstack(framed)]
        return np.vstack(rows)[:-1, :-1], "Aperture codes"
    return shot.camera.coverage(), "Light in each view"
