"""Checks on the arrays and shapes that users pass in."""

import contextlib
import functools
import math
import operator
import os
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rayspace.core.errors import RayspaceError
from rayspace.core.threads import in_blocks

Array = NDArray[Any]
Shape = tuple[int, ...]


def as_float(values: ArrayLike, name: str) -> Array:
    """`values` as float64 if they are float64, and otherwise as float32. Copies only to convert."""
    if isinstance(values, str | os.PathLike):
        raise RayspaceError(
            f"{name} must be data, not the name {str(values)!r}; read it first, a ray space with rayspace.load"
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise RayspaceError(f"{name} is not an array: its rows differ in length") from error
    except (RuntimeError, TypeError) as error:  # a tensor with a gradient, or on a GPU, says what to do
        raise RayspaceError(f"{name} is not an array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise RayspaceError(
            f"{name} must hold real numbers, not {array.dtype if array.ndim else type(values).__name__}"
        )
    return array.astype(np.float64 if array.dtype.char == "d" else np.float32, copy=False)


def require_finite(array: Array, name: str) -> Array:
    """Refuse NaN and infinity, naming the first place that holds one."""
    if not all(in_blocks(lambda part: np.isfinite(part).all(), array)):
        place = tuple(int(i) for i in np.unravel_index(np.argmin(np.isfinite(array)), array.shape))
        found = "NaN" if np.isnan(array[place]) else "infinity"
        raise RayspaceError(f"{name} holds {found} at {place}; replace it with a finite value")
    return array


def finite_floats(values: ArrayLike, name: str) -> Array:
    """A finite float64 copy of `values`, for parameters that are kept."""
    as_float(values, name)
    return require_finite(np.array(values, np.float64), name)


def as_shape(shape: Sequence[int], name: str) -> Shape:
    """A tuple of positive Python integers."""
    try:
        lengths = tuple(operator.index(length) for length in shape)
    except TypeError as error:
        raise RayspaceError(f"{name} must be a sequence of whole numbers, not {reprlib.repr(shape)}") from error
    if min(lengths, default=0) < 1:
        raise RayspaceError(f"{name} must have positive lengths, not {lengths}")
    return lengths


def ray_space_shape(shape: Sequence[int]) -> Shape:
    """A checked (V, U, H, W) or (V, U, H, W, C)."""
    lengths = as_shape(shape, "the shape of a ray space")
    if len(lengths) not in (4, 5):
        raise RayspaceError(f"a ray space has the shape (V, U, H, W) or (V, U, H, W, C), not {lengths}")
    return lengths


def require_memory(shape: Sequence[int], dtype: DTypeLike, name: str) -> None:
    """Refuse at once an array that is larger than the memory."""
    needed, present = math.prod(map(int, shape)) * np.dtype(dtype).itemsize, memory_bytes()
    if needed > present:
        raise RayspaceError(
            f"{name} of shape {tuple(map(int, shape))} needs {needed / 1e9:,.1f} GB and this machine has"
            f" {present / 1e9:.1f} GB; use fewer views or pixels"
        )


@functools.cache
def memory_bytes() -> float:
    """The machine's memory, or the share of it to which a container or a batch system holds this process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf]
    with contextlib.suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # "max" stands for no limit
                limits.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    return min(limits)
