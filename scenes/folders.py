"""Folders with one picture for each view."""

import configparser
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rayspace.core.arrays import Array, require_finite, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import read_text, reading, writing
from rayspace.core.pictures import read_picture, without_alpha, write_png, write_tiff
from rayspace.core.threads import map_threads
from rayspace.core.transfer import Transfer
from rayspace.scenes.decoding import decoder, read_view
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.naming import arrange, view_files
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.stored import SIDECAR, chosen_bits, description, in_bits, light_dtype, parse_description

_THUMBNAIL_SIDE = 64


def read_folder(folder: Path, transfer: Transfer | None, views: tuple[int, int] | None) -> RaySpace:
    """The views in the order of their names, with whatever the folder says of their geometry and true disparity."""
    if (folder / SIDECAR).exists():
        return _read_ours(folder, transfer)
    settings = _hci_settings(folder) if (folder / "parameters.cfg").exists() else {}
    kept: dict[Path, Array] = {}

    def read(file: Path) -> Array:
        return kept.pop(file) if file in kept else without_alpha(read_view(file))

    def thumbnails(files: list[Path]) -> Array:
        middle = files[len(files) // 2]
        model = kept[middle] = read(middle)
        require_memory((len(files), *model.shape), np.float32, str(folder))
        step = max(1, int(np.sqrt(np.prod(model.shape[:2])) / _THUMBNAIL_SIDE))

        def thumbnail(file: Path) -> Array:
            kept[file] = _like(read(file), file, model, middle, transfer)
            return kept[file][::step, ::step].astype(np.float32).ravel()

        return np.array(map_threads(thumbnail, files))

    data = _decoded(arrange(folder, settings.pop("views", views), thumbnails), transfer, read)
    truth = folder / "gt_disp_lowres.pfm"
    return RaySpace(data, Geometry(data.shape, **settings), disparity=read_picture(truth) if truth.exists() else None)


def stored_dtype(folder: Path) -> np.dtype:
    """The dtype in which a folder stores its views."""
    return read_picture(view_files(folder)[0]).dtype


def write_folder(scene: RaySpace, folder: Path, bits: int | None) -> None:
    """Write `row_column` pictures and a description, in place of whatever is there."""
    depth = chosen_bits(scene, bits)
    suffix, write = ("tif", write_tiff) if depth > 16 else ("png", write_png)
    with writing(folder) as draft:
        draft.mkdir()
        views = np.ndindex(scene.geometry.views)
        map_threads(lambda view: write(draft / _name(view, suffix), in_bits(scene.data[view], depth)), views)
        (draft / SIDECAR).write_text(description(scene, suffix=suffix))
        if scene.disparity is not None:
            np.save(draft / "disparity.npy", scene.disparity)


def _name(view: tuple[int, ...], suffix: str) -> str:
    return f"{view[0]:02}_{view[1]:02}.{suffix}"


def _read_ours(folder: Path, transfer: Transfer | None) -> RaySpace:
    with reading(folder / SIDECAR, "a description of views") as file:
        about = parse_description(read_text(file), file)
    geometry, truth = about["geometry"], folder / "disparity.npy"
    rows, cols = geometry.views
    grid = [[folder / _name((row, col), about["suffix"]) for col in range(cols)] for row in range(rows)]
    data = _decoded(grid, transfer, read_view)
    data = data[..., None] if geometry.shape[4:] == (1,) and data.ndim == 4 else data
    return RaySpace(data, geometry, disparity=np.load(truth) if truth.exists() else None, coverage=about["coverage"])


def _decoded(grid: list[list[Path]], transfer: Transfer | None, read: Callable[[Path], Array]) -> Array:
    middle = grid[len(grid) // 2][len(grid[0]) // 2]
    model = read(middle)
    shape, dtype = (len(grid), len(grid[0]), *model.shape), light_dtype(model, middle)
    require_memory(shape, dtype, str(middle.parent))
    data = np.empty(shape, dtype)
    to_light = decoder(transfer, data.dtype)

    def fill(view: tuple[int, ...]) -> None:
        file = grid[view[0]][view[1]]
        stored = model if file == middle else _like(read(file), file, model, middle, transfer)
        to_light(require_finite(stored, str(file)) if stored.dtype.kind == "f" else stored, data[view])

    map_threads(fill, np.ndindex(shape[:2]))
    return data


def _like(picture: Array, file: Path, model: Array, source: Path, transfer: Transfer | None) -> Array:
    """`picture` in the shape of `model`. Programs that shrink files store a view without colour as grey."""
    if picture.shape not in (model.shape, model.shape[:2]):
        raise RayspaceError(f"{file} has the shape {picture.shape}, but {source.name} has {model.shape}")
    if picture.dtype != model.dtype and not transfer and picture.any():
        raise RayspaceError(
            f"{file} holds {picture.dtype}, but {source.name} {model.dtype};"
            " say how both encode light with transfer= or --input-transfer"
        )
    return picture if picture.ndim == model.ndim else np.broadcast_to(picture[..., None], model.shape)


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
