"""Load and save ray spaces."""

import dataclasses
import math
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core import pictures, store
from rayspace.core.arrays import Array, as_shape, require_finite
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.files import HDF5_SUFFIXES, PathLike, reading, writing
from rayspace.core.transfer import Transfer
from rayspace.scenes import matlab, mosaics
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.mosaics import Mosaic
from rayspace.scenes.orientation import Orientation, checked, find_orientation, reorder, report
from rayspace.scenes.ray_space import RaySpace, as_ray_space, require_views_first
from rayspace.scenes.stored import SIDECAR, coverage_of, linear

KIND = "ray space"
ARRAY_SUFFIXES = (*HDF5_SUFFIXES, ".npy", ".mat")
_FORMATS = "a folder, a .h5, .npy or .mat file"
_FORMAT = re.compile(r"\.([a-z]+|[a-z]{2,3}\d|[a-z]\d[a-z])", re.IGNORECASE)  # a suffix, where .v2 or .5 is none
_OUR_FILES = re.compile(r"\d+_\d+\.(png|tif)|rayspace\.json|disparity\.npy")
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # of file managers


class LoadOptions(TypedDict, total=False):
    """The options of `load`, for functions that pass them on."""

    transfer: Transfer | None
    views: tuple[int, int] | None
    mosaic: Mosaic | None
    orientation: Orientation | None


def load(
    path: PathLike,
    *,
    transfer: Transfer | None = None,
    views: tuple[int, int] | None = None,
    mosaic: Mosaic | None = None,
    orientation: Orientation | None = None,
) -> RaySpace:
    """Read a folder of views, a mosaic of them in one picture, or a `.h5`, `.npy` or `.mat` file.

    The views of another program are put in rayspace's order, as their parallax and occlusions show it. A warning says
    if that moved them, or if they showed too little.

    Args:
        path: The folder or file.
        transfer: How the stored values encode light. By default 8 bits are sRGB and all else is linear.
            "linear" keeps the stored values, with integers scaled to 0..1.
        views: The rows and columns of the grid as it is stored, for a mosaic, a folder with one running number, or
            a `.npy` stack of views, (N, H, W[, C]).
        mosaic: "tiled" or "interleaved", for a picture that does not show which it is.
        orientation: How the grid is stored, in place of measuring it: "keep", "rows-reversed", "columns-reversed",
            "both-reversed", "transposed", or "transposed-" and then what is reversed once that is undone.
    """
    if views is not None and len(views := as_shape(views, "views")) != 2:  # type: ignore[assignment]
        raise RayspaceError(f"views takes rows and columns, such as (5, 5), not {views}")
    if orientation is not None:
        checked(orientation)
    with reading(path, "a ray space") as file:
        scene = _read(file, transfer, views, mosaic)
    if views and views != scene.geometry.views:
        raise RayspaceError("{} holds {}×{} views, not {}×{}".format(path, *scene.geometry.views, *views))
    if not file.is_dir():  # a folder's reader names the picture
        require_finite(scene.data, str(path))
    if file.suffix.lower() == ".npy":
        swapped = "it is read as {}×{} views of {}×{} pixels; if those are swapped, transpose it".format(*scene.shape)
        _say(path, _oddity(scene) if matlab.is_plausible(scene.shape) else swapped)
    if is_foreign(path):
        if scene.coverage is None:
            scene.coverage = coverage_of(scene.data)
        _say(path, _oddity(scene))
        if orientation is None:
            finding = find_orientation(scene.data)
            orientation = finding.orientation
            _say(path, report(finding))
    return reorder(scene, orientation) if orientation else scene


def load_all(paths: Iterable[PathLike], **options: Unpack[LoadOptions]) -> Iterator[RaySpace]:
    """`load` each path in turn. A folder that holds ray spaces, and not pictures, stands for all of them."""
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        for source in _scenes_in(path) or [path]:
            yield load(source, **options)


def files_read(folder: Path) -> list[Path]:
    """All in a folder that `load_all` may read: its ray spaces, or else its pictures and what describes them."""
    suffixes = (*pictures.SUFFIXES, ".json", ".cfg", ".pfm")
    return _scenes_in(folder) or [
        file for file in folder.iterdir() if file.suffix.lower() in suffixes or file.name == "disparity.npy"
    ]


def _scenes_in(path: Path) -> list[Path]:
    """None, in a folder of views. Shots and dictionaries beside the ray spaces are passed over."""
    inside = sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else []
    scenes = [file for file in inside if file.is_dir() or file.suffix.lower() in ARRAY_SUFFIXES]
    if sum(file.suffix.lower() in pictures.SUFFIXES for file in inside) > len(scenes):
        return []
    return [file for file in scenes if file.suffix.lower() not in HDF5_SUFFIXES or store.kind_of(file) in (None, KIND)]


def is_foreign(path: PathLike) -> bool:
    """Whether another program chose the order of the views. A `.npy` array is taken to be in ours."""
    with reading(path, "a ray space") as file:
        suffix = file.suffix.lower()
        if file.is_dir():
            return not (file / SIDECAR).exists()
        if suffix in HDF5_SUFFIXES:
            return store.kind_of(file) is None
        if suffix == ".mat":
            return not matlab.is_our_mat(file)
        return suffix in pictures.SUFFIXES and not pictures.read_note(file)


def save(scene: RaySpace | ArrayLike, path: PathLike, *, bits: int | None = None, mosaic: Mosaic | None = None) -> None:
    """Write a `.h5`, `.mat` or `.npy` file, a folder of views, or a mosaic. `load` gives back every value exactly.

    Args:
        scene: The ray space. A `.npy` file keeps only its values, and a mosaic all but its true disparity.
        path: The folder or file.
        bits: Of pictures; by default the fewest that are exact. 8 is sRGB and 16 linear, and both round and clip to
            0..1. 32 and 64 are floats, in TIFFs.
        mosaic: "tiled" or "interleaved", for one `.png` or `.tif` picture.
    """
    scene, path = as_ray_space(scene), Path(path)
    require_writable(path, mosaic)
    require_finite(scene.data, "the ray space")
    if mosaic:
        mosaics.write_mosaic(scene, path, mosaic, bits)
    elif path.suffix.lower() in HDF5_SUFFIXES:
        extras = {
            "geometry": dataclasses.asdict(scene.geometry),
            "disparity": scene.disparity,
            "coverage": scene.coverage,
        }
        store.write(path, KIND, {"data": scene.data, **extras})
    elif path.suffix.lower() == ".npy":
        with writing(path) as draft, draft.open("wb") as file:
            np.save(file, scene.data)
    elif path.suffix.lower() == ".mat":
        matlab.write_mat(scene, path)
    else:
        from rayspace.scenes.folders import write_folder

        write_folder(scene, path, bits)


def require_writable(path: Path, mosaic: Mosaic | None = None) -> None:
    """Refuse a name that `save` would refuse, so that a caller can do so before long work."""
    if mosaic and path.suffix.lower() not in mosaics.SUFFIXES:
        raise RayspaceError(f"a mosaic is one picture; end {path} in .png or .tif")
    if mosaic or (path.suffix.lower() in ARRAY_SUFFIXES):
        return
    if _FORMAT.fullmatch(path.suffix) and not path.is_dir():
        raise RayspaceError(
            f"cannot save a ray space as {path.suffix}; name {_FORMATS};"
            " a .png or .tif needs mosaic= or convert --mosaic: tiled or interleaved"
        )
    if path.exists():  # only a folder that `save` wrote is replaced
        names = [file.name for file in path.iterdir() if file.name not in _LITTER] if path.is_dir() else [""]
        if names and not (SIDECAR in names and all(map(_OUR_FILES.fullmatch, names))):
            raise RayspaceError(f"{path} exists and holds other data; choose a new or empty folder")


def read_array(file: Path, views: tuple[int, int] | None) -> Array:
    """The stored values of a `.npy` file. With `views` they may be a stack, (N, H, W[, C])."""
    stored = np.load(file, mmap_mode="r")
    if views and stored.shape[:2] != tuple(views):
        if stored.ndim not in (3, 4) or len(stored) != math.prod(views):
            raise RayspaceError(f"{file} has the shape {stored.shape}, which is not {views[0]}×{views[1]} views")
        stored = stored.reshape(*views, *stored.shape[1:])
    require_views_first(stored.shape, str(file))
    return stored


def _read(file: Path, transfer: Transfer | None, views: tuple[int, int] | None, mosaic: Mosaic | None) -> RaySpace:
    suffix = file.suffix.lower()
    if file.is_dir():
        from rayspace.scenes.folders import read_folder  # only a folder pays for importing numba

        return read_folder(file, transfer, views)
    if suffix == ".npy":
        return RaySpace(linear(read_array(file, views), transfer, file))
    if suffix in HDF5_SUFFIXES and store.kind_of(file):
        content = store.read(file, KIND)
        data = content["data"] if transfer is None else linear(content["data"], transfer, file)
        geometry = Geometry(**content["geometry"])
        return RaySpace(data, geometry, disparity=content["disparity"], coverage=content["coverage"])
    if suffix in ARRAY_SUFFIXES:
        return matlab.read_mat(file, transfer)
    if suffix in pictures.SUFFIXES:
        return mosaics.read_mosaic(file, transfer, views, mosaic)
    if suffix == ".rsz":
        raise RayspaceError(f"{file} is compressed; decompress it first")
    raise RayspaceError(f"{file} is not a ray space; give {_FORMATS}, or a mosaic of views")


def _oddity(scene: RaySpace) -> str | None:
    """What in another program's values would spoil a shot or a score."""
    if (level := np.median(scene.view()[::8, ::8])) > 2:
        return f"half of its values lie above {level:.0f}, and white is 1; divide them by their white"
    if scene.coverage is not None and (empty := np.sum(scene.coverage == 0)):
        return (
            f"{empty} of its views are empty or nearly black, and have a coverage of 0;"
            " to shoot it, first take central_views() or convert --central"
        )
    return None


def _say(path: PathLike, message: str | None) -> None:
    if message:
        warnings.warn(f"{path}: {message}", RayspaceWarning, stacklevel=3)
