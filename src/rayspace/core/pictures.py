"""Picture files, at their full depth."""

import contextlib
import math
import re
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np

from rayspace.core.arrays import Array, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading, writing
from rayspace.core.transfer import decode

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".gif")
_NOTE = "rayspace"
_NETPBM = re.compile(rb"P([56])" + 3 * rb"(?:\s|#.*\n)+(\d+)" + rb"\s")


def read_picture(path: PathLike) -> Array:
    """The stored values, (H, W) or (H, W, C), with alpha if the file has it. A palette gives its colours."""
    with reading(path, "a picture") as file:
        suffix = file.suffix.lower()
        if suffix in (".tif", ".tiff"):
            return _read_tiff(file)
        # Pillow would drop the low bits of colour that is deeper than 8.
        if suffix == ".png":
            return np.asarray(imagecodecs.png_decode(file.read_bytes()))
        if suffix in (".ppm", ".pgm") and (header := _NETPBM.match(file.read_bytes())):
            return _read_netpbm(header)
        if suffix in (".jpg", ".jpeg") and (data := file.read_bytes()).endswith(b"\xff\xd9"):
            # Twice as fast as Pillow, which is left the files that are cut short, for it refuses them, and CMYK.
            with contextlib.suppress(imagecodecs.Jpeg8Error):
                if (picture := np.asarray(imagecodecs.jpeg8_decode(data))).shape[2:] != (4,):
                    return picture
        from PIL import Image

        with Image.open(file) as image:
            if image.mode in ("P", "CMYK", "1"):
                return np.array(
                    image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
                )
            return np.array(image)


def _read_tiff(file: Path) -> Array:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if (count := len(tiff.series[0])) > 1:
            raise RayspaceError(f"{file} holds {count} pictures; save each to a file of its own")
        require_memory(page.shape, page.dtype or np.uint8, str(file))
        values = page.asarray()
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE:  # 8-bit colours, widened to 16
            return (np.asarray(page.colormap).T >> 8).astype(np.uint8)[values]
        if values.dtype.kind in "bu" and page.bitspersample < 8 * values.itemsize <= 16:
            values = _widened(values.view(f"u{values.itemsize}"), 2**page.bitspersample - 1)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = ~values
        values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else values
        if page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
            if values.dtype.kind != "u" or values.shape[2:] != (4,):
                raise RayspaceError(f"{file} holds printing inks; save it as RGB")
            paper = ~values / np.iinfo(values.dtype).max
            return np.rint(~values[..., :3] * paper[..., 3:]).astype(values.dtype)
        return values


def _read_netpbm(header: re.Match[bytes]) -> Array:
    """A binary PGM or PPM."""
    kind, width, height, white = map(int, header.groups())
    if not 0 < white < 65536:
        raise ValueError(f"its white is {white}")
    shape = (height, width, 3) if kind == 6 else (height, width)
    values = np.frombuffer(header.string, ">u2" if white > 255 else "u1", math.prod(shape), header.end())
    return _widened(values.reshape(shape), white)


def _widened(values: Array, white: int) -> Array:
    """Values scaled so that their stated white, such as 1023, is that of 8 or 16 bits."""
    dtype = np.uint16 if white > 255 else np.uint8
    return np.rint(np.linspace(0, np.iinfo(dtype).max, white + 1)).astype(dtype).take(values, mode="clip")


def read_note(path: PathLike) -> str | None:
    """The note that `write_picture` left in a PNG or a TIFF, if any."""
    with reading(path, "a picture") as file:
        if file.suffix.lower() == ".png":
            from PIL.PngImagePlugin import PngImageFile

            with PngImageFile(file) as image:
                return image.info.get(_NOTE)
        if file.suffix.lower() in (".tif", ".tiff"):
            import tifffile

            with tifffile.TiffFile(file) as tiff:
                return (tiff.shaped_metadata or [{}])[0].get(_NOTE)
    return None


def without_alpha(picture: Array, axis: int = 2) -> Array:
    """Grey or RGB, from a picture whose channels, on the last `axis` if it has any, may end in alpha."""
    channels = picture.shape[axis] if picture.ndim == axis + 1 else 0
    return picture[..., 0] if channels in (1, 2) else picture[..., :3] if channels == 4 else picture


def read_light(path: PathLike) -> Array:
    """A picture as float32 linear light, without its alpha: 8 bits are sRGB, and all else is linear."""
    stored = without_alpha(read_picture(path))
    light = np.empty(stored.shape, np.float32)
    decode(stored, None, light)
    return light


def write_picture(path: PathLike, picture: Array, note: str | None = None) -> None:
    """Write the values as they are, to a TIFF or, if they are 8 or 16 bits, to a PNG. A `note` is ASCII."""
    suffix, channels = Path(path).suffix.lower(), math.prod(picture.shape[2:])
    if suffix not in (".tif", ".tiff") and (suffix != ".png" or picture.dtype.char not in "BH" or channels > 4):
        raise RayspaceError(
            f"cannot keep {picture.dtype} values in {path}; name a .tif file, or for whole numbers a .png"
        )
    with writing(path) as draft:
        (write_png if suffix == ".png" else write_tiff)(draft, picture, note)


def write_tiff(path: Path, picture: Array, note: str | None = None) -> None:
    """Write any dtype and any number of channels."""
    import tifffile

    channels = math.prod(picture.shape[2:])
    tifffile.imwrite(
        path,
        picture if channels > 1 else picture.reshape(picture.shape[:2]),
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        metadata={_NOTE: note} if note else {},
    )


def write_png(path: Path, picture: Array, note: str | None = None) -> None:
    """Write 8 or 16 bits of grey or RGB."""
    data = png_bytes(picture)
    if note:  # imagecodecs writes no text, and Pillow no 16-bit colour; the chunk follows the header's 33 bytes
        chunk = f"tEXt{_NOTE}\0{note}".encode("ascii")
        data = data[:33] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]
    path.write_bytes(data)


def png_bytes(picture: Array) -> bytes:
    """A PNG. On photographs one filter and runs alone make it twice as fast as libpng's choices, and no larger."""
    fast = {"filter": imagecodecs.PNG.FILTER.PAETH, "strategy": imagecodecs.PNG.STRATEGY.RLE}
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(picture), level=1, **fast))
