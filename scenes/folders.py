"""Folders with one picture for each view."""

import configparser
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from rayspace.core.arrays import Array, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import read_text, reading, writing
from rayspace.core.pictures import read_picture, without_alpha, write_png, write_tiff
from rayspace.core.threads import map_threads
from rayspace.core.transfer import Transfer, decode, encode
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.naming import arrange, view_files
from rayspace.scenes.ray_space import RaySpace

_SIDECAR = "rayspace.json"
_VERSION = 1
_OUR_FILES = re.compile(r"\d+_\d+\.(png|tif)|rayspace\.json|disparity\.npy")


def read_folder(folder: Path, transfer: Transfer | None, views: tuple[int, int] | None) -> RaySpace:
    """The views, with whatever the folder says of their geometry and true disparity."""
    if (folder / _SIDECAR).exists():
        return _read_ours(folder, transfer)
    settings = _hci_settings(folder) if (folder / "parameters.cfg").exists() else {}
    pictures: dict[Path, Array] = {}

    def read_all(files: list[Path]) -> list[Array]:
        missing = [file for file in files if file not in pictures]
        pictures.update(zip(missing, map_threads(lambda file: without_alpha(read_picture(file)), missing), strict=True))
        for file in files:
            _require_shape(pictures[file], pictures[files[0]].shape, file)
        return [pictures[file] for file in files]

    def thumbnails(files: list[Path]) -> Array:
        return np.array([picture[::4, ::4] for picture in read_all(files)], np.float32)

    grid = arrange(folder, settings.pop("views", views), thumbnails)
    files = [file for row in grid for file in row]
    shape = (len(grid), len(grid[0]), *read_all(files[:1])[0].shape)
    data = _decoded(
        files,
        shape,
        transfer,
        lambda file: pictures.pop(file) if file in pictures else without_alpha(read_picture(file)),
    )
    truth = folder / "gt_disp_lowres.pfm"
    return RaySpace(data, Geometry(shape, **settings), disparity=_read_pfm(truth) if truth.exists() else None)


def stored_dtype(folder: Path) -> np.dtype:
    """The dtype in which a folder stores its views."""
    return read_picture(view_files(folder)[0]).dtype


def write_folder(scene: RaySpace, folder: Path, bits: int | None) -> None:
    """Write `row_column` pictures and a description. Only a folder that this function wrote is replaced."""
    if folder.exists():
        names = [file.name for file in folder.iterdir()] if folder.is_dir() else [""]
        if names and not (_SIDECAR in names and all(map(_OUR_FILES.fullmatch, names))):
            raise RayspaceError(f"{folder} exists and holds other data; choose a new or empty folder")
    is_picture = scene.geometry.channels in (1, 3)
    bits = bits or (16 if is_picture and 0 <= scene.data.min() <= scene.data.max() <= 1 else 32)
    if bits not in (8, 16, 32) or (bits != 32 and not is_picture):
        raise RayspaceError(
            f"bits must be 32 or, for grey and RGB, 8 or 16; not {bits} for {scene.geometry.channels} channels"
        )
    suffix = "tif" if bits == 32 else "png"
    with writing(folder) as draft:
        draft.mkdir()

        def write(view: tuple[int, ...]) -> None:
            file = draft / _name(view, suffix)
            if bits == 32:
                write_tiff(file, scene.data[view].astype(np.float32))
            else:
                write_png(file, encode(scene.data[view], np.uint8 if bits == 8 else np.uint16))

        map_threads(write, np.ndindex(scene.geometry.views))
        coverage = None if scene.coverage is None else scene.coverage.tolist()
        about = {
            "version": _VERSION,
            "suffix": suffix,
            "geometry": dataclasses.asdict(scene.geometry),
            "coverage": coverage,
        }
        (draft / _SIDECAR).write_text(json.dumps(about, indent=1))
        if scene.disparity is not None:
            np.save(draft / "disparity.npy", scene.disparity)


def _name(view: tuple[int, ...], suffix: str) -> str:
    return f"{view[0]:02}_{view[1]:02}.{suffix}"


def _read_ours(folder: Path, transfer: Transfer | None) -> RaySpace:
    with reading(folder / _SIDECAR, "a description of views") as file:
        about = json.loads(read_text(file))
        if about["version"] > _VERSION:
            raise RayspaceError(f"{file} has format version {about['version']}; upgrade rayspace to open it")
        geometry, truth = Geometry(**about["geometry"]), folder / "disparity.npy"
    files = [folder / _name(view, about["suffix"]) for view in np.ndindex(geometry.views)]
    data = _decoded(files, geometry.shape, transfer, lambda file: np.atleast_3d(read_picture(file)))
    return RaySpace(data, geometry, disparity=np.load(truth) if truth.exists() else None, coverage=about["coverage"])


def _decoded(files: list[Path], shape: tuple[int, ...], transfer: Transfer | None, read: Any) -> Array:
    require_memory(shape, np.float32, str(files[0].parent))
    data = np.empty((len(files), *shape[2:]), np.float32)

    def fill(index: int) -> None:
        picture, target = np.atleast_3d(read(files[index])), np.atleast_3d(data[index])
        _require_shape(picture, target.shape, files[index])
        decode(picture, transfer, target)

    map_threads(fill, range(len(files)))
    return data.reshape(shape)


def _require_shape(picture: Array, shape: tuple[int, ...], file: Path) -> None:
    if picture.shape != shape:
        raise RayspaceError(f"{file} has the shape {picture.shape}, but the other views have {shape}")


def _hci_settings(folder: Path) -> dict[str, Any]:
    with reading(folder / "parameters.cfg", "HCI parameters") as file:
        parser = configparser.ConfigParser()
        parser.read_string(read_text(file))
        inner, outer = parser["intrinsics"], parser["extrinsics"]
        longer_side = max(float(inner["image_resolution_x_px"]), float(inner["image_resolution_y_px"]))
        return {
            "views": (int(outer["num_cams_y"]), int(outer["num_cams_x"])),
            "baseline_mm": float(outer["baseline_mm"]),
            "focal_length_px": float(inner["focal_length_mm"]) / float(inner["sensor_size_mm"]) * longer_side,
            "focus_distance_mm": 1000 * float(outer["focus_distance_m"]),
        }


def _read_pfm(file: Path) -> Array:
    import imageio.v3

    with reading(file, "a disparity map"):
        return imageio.v3.imread(file, plugin="pillow")
