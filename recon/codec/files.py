"""Compress and decompress files, on their values as they are stored."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from rayspace.core import pictures
from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading, writing
from rayspace.recon.codec.coding import compress, decompress_with_header
from rayspace.scenes.files import load, read_array, save
from rayspace.scenes.folders import stored_dtype
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.orientation import Orientation, turned
from rayspace.scenes.ray_space import RaySpace


def compress_file(
    source: PathLike,
    target: PathLike,
    *,
    psnr: float | None = None,
    size: int | None = None,
    wavelet: str = "bior4.4",
    views: tuple[int, int] | None = None,
    orientation: Orientation | None = None,
) -> dict[str, Any]:
    """Compress a picture, a `.npy` array, a `.h5` or `.mat` ray space, or a folder of views. Returns sizes."""
    stored, about = _read(Path(source), views, orientation)
    data = compress(stored, psnr=psnr, size=size, wavelet=wavelet, about=about)
    with writing(target) as draft:
        draft.write_bytes(data)
    pixels = np.prod(stored.shape[: stored.ndim // 2 * 2])
    return {"bytes": len(data), "ratio": stored.nbytes / len(data), "bits_per_pixel": float(8 * len(data) / pixels)}


def decompress_file(source: PathLike, target: PathLike) -> None:
    """Write a picture as `.png`, `.tif` or `.npy`, and a ray space as a folder, `.h5` or `.npy`, in its own bits."""
    with reading(source, "a compressed file") as file:
        data = file.read_bytes()
    try:
        stored, header = decompress_with_header(data)
    except RayspaceError as error:
        raise RayspaceError(f"{source}: {error}") from None
    if Path(target).suffix.lower() == ".npy":
        with writing(target) as draft, draft.open("wb") as out:
            np.save(out, stored)
    elif stored.ndim < 4:
        pictures.write_picture(target, stored)
    else:
        scene = RaySpace(stored, Geometry(**header["geometry"]) if "geometry" in header else None)
        save(scene, target, bits=min(8 * stored.itemsize, 32) if scene.geometry.channels in (1, 3) else 32)


def _read(path: Path, views: tuple[int, int] | None, orientation: Orientation | None) -> tuple[Array, dict[str, Any]]:
    if path.suffix.lower() in pictures.SUFFIXES and not path.is_dir():
        return pictures.read_picture(path), {}
    if path.suffix.lower() == ".npy":
        with reading(path, "an array"):
            stored = read_array(path, views)
            return np.array(turned(stored, orientation) if orientation and stored.ndim > 3 else stored), {}
    # Floats come back as linear light, so the sRGB bytes of a file that is read into floats must be decoded.
    scene = load(path, transfer="linear" if path.is_dir() else None, views=views, orientation=orientation)
    dtype = stored_dtype(path) if path.is_dir() else scene.data.dtype
    stored = np.rint(scene.data * np.iinfo(dtype).max).astype(dtype) if dtype.kind == "u" else scene.data
    return stored, {"geometry": dataclasses.asdict(scene.geometry)}
