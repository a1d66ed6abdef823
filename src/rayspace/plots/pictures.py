"""Linear light as pictures to look at."""

import numpy as np
from matplotlib.figure import Figure

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, writing
from rayspace.core.transfer import encode
from rayspace.scenes.scene import in_channels


def displayed(image: Array) -> Array:
    """8-bit sRGB, (H, W, 3), from linear light with any number of channels."""
    image = np.atleast_3d(image)
    return encode(in_channels(image, 3), np.uint8)


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure in the format that its suffix names."""
    with writing(path) as draft:
        figure.savefig(draft, format=draft.suffix[1:] or "png")
