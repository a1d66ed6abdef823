"""Picture files, at their full depth."""

from pathlib import Path

import imagecodecs
import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, reading

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".gif")


def read_picture(path: PathLike) -> Array:
    """The stored values, (H, W) or (H, W, C), with alpha if the file has it."""
    with reading(path, "a picture") as file:
        if file.suffix.lower() == ".png":  # Pillow would drop the low 8 bits of 16-bit colour
            return np.asarray(imagecodecs.png_decode(file.read_bytes()))
        import imageio.v3

        return imageio.v3.imread(file, index=0)


def without_alpha(picture: Array) -> Array:
    """Grey or RGB, from a picture that may have a last channel of alpha."""
    channels = picture.shape[2] if picture.ndim == 3 else 0
    return picture[..., 0] if channels in (1, 2) else picture[..., :3] if channels == 4 else picture


def write_png(path: Path, picture: Array) -> None:
    """Write 8 or 16 bits of grey or RGB."""
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(picture), level=1))
