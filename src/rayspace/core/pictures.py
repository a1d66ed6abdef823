"""Picture files, at their full depth."""

import math
from pathlib import Path

import imagecodecs
import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading, writing
from rayspace.core.transfer import decode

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


def read_light(path: PathLike) -> Array:
    """A picture as float32 linear light, without its alpha: 8 bits are sRGB, and all else is linear."""
    stored = without_alpha(read_picture(path))
    light = np.empty(stored.shape, np.float32)
    decode(stored, None, light)
    return light


def write_picture(path: PathLike, picture: Array) -> None:
    """Write the values as they are, to a TIFF or, if they are 8 or 16 bits, to a PNG."""
    suffix, channels = Path(path).suffix.lower(), math.prod(picture.shape[2:])
    if suffix not in (".tif", ".tiff") and (suffix != ".png" or picture.dtype.char not in "BH" or channels > 4):
        raise RayspaceError(
            f"cannot keep {picture.dtype} values in {path}; name a .tif file, or for whole numbers a .png"
        )
    with writing(path) as draft:
        (write_png if suffix == ".png" else write_tiff)(draft, picture)


def write_tiff(path: Path, picture: Array) -> None:
    """Write any dtype and any number of channels."""
    import imageio.v3

    is_plain = math.prod(picture.shape[2:]) in (1, 3)
    imageio.v3.imwrite(
        path,
        picture,
        plugin="tifffile",
        **({} if is_plain else {"photometric": "minisblack", "planarconfig": "contig"}),
    )


def write_png(path: Path, picture: Array) -> None:
    """Write 8 or 16 bits of grey or RGB."""
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(picture), level=1))
