"""Load and save ray spaces."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core import pictures, store
from rayspace.core.arrays import Array, ray_space_shape, require_finite, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading, writing
from rayspace.core.transfer import Transfer, decode
from rayspace.scenes.folders import read_folder, write_folder
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.ray_space import RaySpace

KIND = "ray space"


def load(path: PathLike, *, transfer: Transfer | None = None, views: tuple[int, int] | None = None) -> RaySpace:
    """Read a folder of views, a `.npy` array or a `.h5` file.

    Args:
        path: The folder or file.
        transfer: How the stored values encode light. By default 8 bits are sRGB and all else is linear.
            "linear" keeps the stored values, with integers scaled to 0..1.
        views: The rows and columns of the grid, for a folder whose names hold one running number.
    """
    with reading(path, "a ray space") as file:
        if file.is_dir():
            scene = read_folder(file, transfer, views)
        elif file.suffix.lower() == ".npy":
            scene = RaySpace(_linear(np.load(file, mmap_mode="r"), transfer, file))
        elif file.suffix.lower() in store.SUFFIXES:
            content = store.read(file, KIND)
            data = content["data"] if transfer is None else _linear(content["data"], transfer, file)
            geometry = Geometry(**content["geometry"])
            scene = RaySpace(data, geometry, disparity=content["disparity"], coverage=content["coverage"])
        else:
            raise RayspaceError(f"{file} is not a ray space; give a folder of views, a .npy file or a .h5 file")
    require_finite(scene.data, str(path))
    return scene


def load_all(
    paths: Iterable[PathLike], *, transfer: Transfer | None = None, views: tuple[int, int] | None = None
) -> Iterator[RaySpace]:
    """`load` each path in turn. A folder that holds ray spaces, and not pictures, stands for all of them."""
    for path in map(Path, paths):
        inside = sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else []
        scenes = [file for file in inside if file.is_dir() or file.suffix.lower() in (*store.SUFFIXES, ".npy")]
        holds_views = sum(file.suffix.lower() in pictures.SUFFIXES for file in inside) > len(scenes)
        for source in scenes if scenes and not holds_views else [path]:
            yield load(source, transfer=transfer, views=views)


def save(scene: RaySpace | ArrayLike, path: PathLike, *, bits: int | None = None) -> None:
    """Write a `.h5` file (everything, exactly), a `.npy` array (the values alone) or a folder of views.

    A folder holds 16-bit linear PNGs, or float TIFFs if PNGs could not hold the values. `bits` chooses: 8 is sRGB,
    16 is linear, both clip to 0..1, and 32 is float.
    """
    scene, path = scene if isinstance(scene, RaySpace) else RaySpace(scene), Path(path)
    require_writable(path)
    require_finite(scene.data, "the ray space")
    if path.suffix.lower() in store.SUFFIXES:
        extras = {
            "geometry": dataclasses.asdict(scene.geometry),
            "disparity": scene.disparity,
            "coverage": scene.coverage,
        }
        store.write(path, KIND, {"data": scene.data, **extras})
    elif path.suffix.lower() == ".npy":
        with writing(path) as draft, draft.open("wb") as file:
            np.save(file, scene.data)
    else:
        write_folder(scene, path, bits)


def require_writable(path: Path) -> None:
    """Refuse a name that `save` would refuse, so that a caller can do so before long work."""
    if path.suffix[1:].isalpha() and path.suffix.lower() not in (*store.SUFFIXES, ".npy") and not path.is_dir():
        raise RayspaceError(f"cannot save a ray space as {path.suffix}; name a .h5 file, a .npy file or a folder")


def _linear(stored: Array, transfer: Transfer | None, file: Path) -> Array:
    if stored.dtype.kind != "f" and stored.dtype.char not in "BH":
        raise RayspaceError(f"{file} holds {stored.dtype}, whose white is unknown; save it as float, uint8 or uint16")
    try:
        ray_space_shape(stored.shape)
    except RayspaceError as error:
        raise RayspaceError(f"{file}: {error}") from None
    dtype = np.float64 if stored.dtype.char == "d" else np.float32
    require_memory(stored.shape, dtype, str(file))
    data = np.empty(stored.shape, dtype)
    for view in np.ndindex(stored.shape[:2]):
        decode(stored[view], transfer, data[view])
    return data
