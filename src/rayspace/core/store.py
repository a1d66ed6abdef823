"""rayspace's HDF5 files: a kind, a format version, arrays as data sets, and all else as JSON. No pickles."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rayspace.core.arrays import require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.files import HDF5_SUFFIXES, PathLike, reading, writing

VERSION = 1


def require_suffix(path: PathLike, kind: str) -> None:
    """Refuse a name that `write` would refuse, so that a caller can do so before long work."""
    if Path(path).suffix.lower() not in HDF5_SUFFIXES:
        raise RayspaceError(f"the {kind} is stored as HDF5; end {path} in .h5")


def write(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Store nested dictionaries and lists. Each array becomes the data set that its keys spell."""
    require_suffix(path, kind)
    # HDF5's own driver crashes the process as it closes a file on a full disk. The layout of HDF5 1.8 is the
    # oldest with checksums on its own tables, without which a wrong byte there can crash a reader.
    with writing(path) as draft, draft.open("w+b") as stream, h5py.File(stream, "w", libver=("v108", "v108")) as file:

        def without_arrays(value: Any, name: str) -> Any:
            if isinstance(value, np.ndarray):
                file[name] = value
                return {"$array": name}
            if isinstance(value, Mapping):
                return {key: without_arrays(item, f"{name}/{key}") for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [without_arrays(item, f"{name}/{index}") for index, item in enumerate(value)]
            return value

        file.attrs.update(rayspace=kind, version=VERSION, content=json.dumps(without_arrays(content, "")))


def kind_of(path: PathLike) -> str | None:
    """What a rayspace file holds, or None for another program's HDF5 file."""
    with reading(path, "HDF5"), h5py.File(path) as file:
        return file.attrs.get("rayspace")


def read(path: PathLike, kind: str, part: Callable[[dict[str, Any]], Any] = dict) -> Any:
    """What `write` stored; or only the `part` of it that this function picks, with no other array read."""
    with reading(path, f"a {kind} file"), h5py.File(path) as file:
        found = file.attrs.get("rayspace", "data of another program")
        if found != kind:
            raise RayspaceError(f"{path} is not a {kind} file: it holds {'a ' * ('rayspace' in file.attrs)}{found}")
        if file.attrs["version"] > VERSION:
            raise RayspaceError(f"{path} has format version {file.attrs['version']}; upgrade rayspace to open it")

        def with_arrays(value: Any) -> Any:
            if isinstance(value, dict) and "$array" in value:
                return read_dataset(file[value["$array"]])
            if isinstance(value, dict):
                return {key: with_arrays(item) for key, item in value.items()}
            return list(map(with_arrays, value)) if isinstance(value, list) else value

        return with_arrays(part(json.loads(file.attrs["content"])))


def read_dataset(dataset: h5py.Dataset) -> np.ndarray:
    """A whole data set, if the memory can hold it."""
    require_memory(dataset.shape, dataset.dtype, f"{dataset.file.filename}: {dataset.name}")
    return np.asarray(dataset)
