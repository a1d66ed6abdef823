"""All that an integral image shows, as files."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, require_set, writing
from rayspace.core.pictures import write_picture
from rayspace.plots.pictures import displayed, save_figure
from rayspace.recon.integral.elemental import extract_views, orthoscopic
from rayspace.recon.integral.volume import Volume
from rayspace.scenes.files import save
from rayspace.scenes.ray_space import RaySpace

FILES = ("ray_space.h5", "all_in_focus.png", "orthoscopic.png", "volume.npz", "overview.png")


def save_integral(rays: RaySpace, volume: Volume, folder: PathLike) -> dict[str, Any]:
    """Write the ray space, the planes, the depth map, the all-in-focus and orthoscopic pictures, and `overview.png`."""
    require_set(folder, FILES)
    folder, depth, sharp = Path(folder), volume.depth_map(), volume.all_in_focus()
    white = float(volume.planes.max()) or 1.0
    label = "relative depth: shift in pixels, larger is nearer" if volume.depths_mm is None else "depth, mm"
    places = volume.shifts_px if volume.depths_mm is None else volume.depths_mm
    save(rays, folder / "ray_space.h5")
    write_picture(folder / "all_in_focus.png", displayed(sharp / white))
    write_picture(folder / "orthoscopic.png", displayed(orthoscopic(rays)))
    with writing(folder / "volume.npz") as draft:
        np.savez(draft, planes=volume.planes, depth=depth, plane_depths=places)

    figure = Figure(figsize=(13, 9), layout="constrained")
    panels = iter(figure.subplots(3, 4, subplot_kw={"xticks": [], "yticks": []}).ravel())
    side = 0.25 * rays.shape[3]
    views = extract_views(rays, [(0, -side), (0, side)])
    pictures = {
        "View from the left pixels": views[0] / white,
        "View from the right pixels": views[1] / white,
        "All in focus": sharp / white,
    }
    for title, picture in pictures.items():
        _show(next(panels), picture, title)
    panel = next(panels)
    panel.set_title("Depth")
    figure.colorbar(panel.imshow(depth), label=label.replace(": ", ":\n"), shrink=0.8)
    for panel, index in zip(panels, np.linspace(0, len(places) - 1, 10)[1:-1].round().astype(int), strict=True):
        _show(
            panel,
            volume.planes[index] / white,
            f"shift {places[index]:.2f} px" if volume.depths_mm is None else f"{places[index]:.1f} mm",
        )
    save_figure(figure, folder / "overview.png")
    return {"lenses": list(rays.geometry.views), "depth": label, "planes": [float(places[0]), float(places[-1])]}


def _show(panel: Axes, picture: Array, title: str) -> None:
    panel.imshow(displayed(picture))
    panel.set_title(title)
