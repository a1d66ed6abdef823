"""Linear light as pictures to look at."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, writing
from rayspace.core.transfer import as_light, encode
from rayspace.scenes.scene import in_channels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def displayed(image: Array) -> Array:
    """8-bit sRGB, (H, W, 3), from linear light with any number of channels. Bytes are sRGB already."""
    light = as_light(image, "the picture")
    if light.ndim not in (2, 3):
        raise RayspaceError(f"a picture has the shape (H, W) or (H, W, C), not {light.shape}")
    return encode(in_channels(np.atleast_3d(light), 3), np.uint8)


def save_figure(figure: "Figure", path: PathLike) -> None:
    """Write a figure in the format that its suffix names."""
    require_suffix(path, (".png", ".pdf", ".svg", ".jpg"))
    with writing(path) as draft:
        figure.savefig(draft)


def require_suffix(path: PathLike, suffixes: tuple[str, ...]) -> str:
    """The suffix of `path` in lower case, which must be one of `suffixes`."""
    if (suffix := Path(path).suffix.lower()) not in suffixes:
        raise RayspaceError(f"cannot draw to {path}; end it in one of {', '.join(suffixes)}")
    return suffix
