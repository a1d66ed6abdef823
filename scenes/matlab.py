"""The array `LF` of MATLAB files of any version, and of other programs' HDF5 files."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rayspace.core.arrays import Shape, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import writing
from rayspace.core.store import read_dataset
from rayspace.core.transfer import Transfer
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.stored import description, foreign_scene, linear, parse_description

_MOST_BYTES = 2**31 - 1024  # of one variable, before version 7.3
# MathWorks' codes in those files: for text and for arrays of numbers, and the types in which their values are stored.
_COMPRESSED, _COMPLEX = 15, 0x800
_CLASSES, _TYPES = {4, *range(6, 16)}, {*range(1, 8), 9, 12, 13, 16, 17, 18}


def is_our_mat(file: Path) -> bool:
    """Whether `write_mat` wrote it."""
    import scipy.io

    return not h5py.is_hdf5(file) and any(name == "rayspace" for name, _, _ in scipy.io.whosmat(file))


def read_mat(file: Path, transfer: Transfer | None) -> RaySpace:
    """A `.mat` file, or an HDF5 file that rayspace did not write."""
    if h5py.is_hdf5(file):
        with h5py.File(file) as content:
            dataset = content[_chosen({name: getattr(item, "shape", ()) for name, item in content.items()}, file)]
            # MATLAB writes the axes in reverse, and marks that only in .mat files.
            is_reversed = "MATLAB_class" in dataset.attrs or not is_plausible(dataset.shape)
            stored = read_dataset(dataset).T if is_reversed else read_dataset(dataset)
    else:
        import scipy.io

        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(file)}
        name = _chosen(shapes, file)
        require_memory(shapes[name], np.float32, str(file))
        names = [name, "rayspace", "disparity"] if "rayspace" in shapes else [name]
        _require_plain(file, names)
        content = scipy.io.loadmat(file, variable_names=names, mat_dtype=True)
        stored = content[name]
        if "rayspace" in content:
            about = parse_description(content["rayspace"].item(), file)
            data = linear(stored.reshape(about["geometry"].shape), transfer, file)
            return RaySpace(data, about["geometry"], disparity=content.get("disparity"), coverage=about["coverage"])
    if not is_plausible(stored.shape):
        raise RayspaceError(
            f"{file} holds an array of {stored.shape}, which is not views, then pixels, then channels;"
            " put its axes in that order, and save it as .npy"
        )
    return foreign_scene(stored, transfer, file)


def write_mat(scene: RaySpace, file: Path) -> None:
    """Write `LF`, as (V, U, H, W[, C]) in linear light, with the description and any true disparity."""
    import scipy.io

    if scene.data.nbytes > _MOST_BYTES:
        raise RayspaceError(f"{file} can hold 2 GB, not {scene.data.nbytes / 1e9:.1f}; name a .h5 file for h5read")
    content: dict[str, Any] = {"LF": scene.data, "rayspace": description(scene), "disparity": scene.disparity}
    with writing(file) as draft, draft.open("wb") as out:
        scipy.io.savemat(out, {name: value for name, value in content.items() if value is not None})


def _require_plain(file: Path, names: list[str]) -> None:
    """Refuse these variables unless they are real numbers or text. A wrong tag in them would crash SciPy."""
    with file.open("rb") as stream:
        pair = struct.Struct("<II" if stream.read(128).endswith(b"IM") else ">II")
        while len(tag := stream.read(8)) == 8:
            (kind, size), start = pair.unpack(tag), stream.tell()
            head = stream.read(min(size, 4096))
            head = zlib.decompressobj().decompress(head, 1024)[8:] if kind == _COMPRESSED else head
            parts: list[tuple[int, bytes]] = []
            while len(head) >= 8 and len(parts) < 4:  # flags, sizes, name and values
                kind, length = pair.unpack(head[:8])
                first, length = (4, kind >> 16) if kind >> 16 else (8, length)  # a few bytes share their tag's 8
                parts.append((kind & 0xFFFF, head[first : first + length]))
                head = head[-(-(first + length) // 8) * 8 :]
            if len(parts) > 2 and (name := parts[2][1].decode("latin-1")) in names:
                flags = pair.unpack(parts[0][1])[0]
                if flags & _COMPLEX or flags & 0xFF not in _CLASSES or len(parts) < 4 or parts[3][0] not in _TYPES:
                    raise RayspaceError(f"{file} is damaged, or its {name} is no array of real numbers")
            stream.seek(start + size)


def _chosen(shapes: Mapping[str, Shape], file: Path) -> str:
    names = [name for name, shape in shapes.items() if len(shape or ()) in (4, 5)]
    if "LF" in names or len(names) == 1:
        return "LF" if "LF" in names else names[0]
    found = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:8]) or "nothing"
    raise RayspaceError(f"{file} needs one array of (V, U, H, W[, C]), or one that is named LF; it holds {found}")


def is_plausible(shape: Shape) -> bool:
    """Whether the third and fourth axes can be the pixels."""
    return max(*shape[:2], *shape[4:]) <= 4 * min(shape[2:4])
