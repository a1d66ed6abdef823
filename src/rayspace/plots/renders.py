"""Rendered pictures and maps as files: to look at, or with their exact values."""

import imageio.v3
import numpy as np

from rayspace.core.arrays import Array, as_float
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, writing
from rayspace.core.pictures import write_picture
from rayspace.plots.animation import save_animation
from rayspace.plots.pictures import displayed, require_suffix, save_figure

_EXACT = (".tif", ".tiff", ".npy")
STILL, SERIES = (".png", *_EXACT), (".gif", *_EXACT)


def save_picture(picture: Array, path: PathLike) -> None:
    """Linear light, (H, W[, C]), as an 8-bit sRGB `.png`, or unchanged as a `.tif` or `.npy`."""
    if require_suffix(path, STILL) == ".png":
        write_picture(path, displayed(picture))
    else:
        _save_exactly(picture, picture.shape[2:], path)


def save_series(pictures: Array, path: PathLike, *, bounce: bool = False) -> None:
    """Pictures, (K, H, W[, C]), as a `.gif`, which with `bounce` also runs back; or unchanged as a `.tif` or `.npy`."""
    if require_suffix(path, SERIES) == ".gif":
        save_animation([*pictures, *pictures[-2:0:-1]] if bounce else pictures, path)
    else:
        _save_exactly(pictures, pictures.shape[3:], path)


def save_map(values: Array, path: PathLike, label: str = "") -> None:
    """A map, (H, W), as a `.png` in false colour with its scale, or unchanged as a `.tif` or `.npy`."""
    if as_float(values, "the map").ndim != 2:
        raise RayspaceError(f"a map has the shape (H, W), not {np.shape(values)}")
    if require_suffix(path, STILL) != ".png":
        _save_exactly(values, (), path)
        return
    from matplotlib import colormaps  # a plain picture does not pay for importing it
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, np.clip(6.6 * len(values) / values.shape[1], 2.5, 12)), layout="constrained")
    panel, finite = figure.add_subplot(xticks=[], yticks=[]), values[np.isfinite(values)]
    low, high = np.quantile(finite, (0.002, 0.998)) if finite.size else (0, 1)
    image = panel.imshow(values, cmap=colormaps["viridis"].with_extremes(bad="grey"), vmin=low, vmax=high)
    figure.colorbar(image, label=label)
    save_figure(figure, path)


def _save_exactly(values: Array, channels: tuple[int, ...], path: PathLike) -> None:
    with writing(path) as draft, draft.open("wb") as file:
        if draft.suffix.lower() == ".npy":
            np.save(file, values)
        else:
            kind = {"photometric": "rgb" if channels == (3,) else "minisblack"}
            planar = {"planarconfig": "contig"} if channels > (1,) else {"planarconfig": None}
            imageio.v3.imwrite(file, values, plugin="tifffile", extension=".tif", **kind, **planar)
