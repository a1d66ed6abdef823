"""A 4D ray space with its geometry."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, Shape, as_float, as_shape, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.transfer import as_light
from rayspace.scenes.geometry import Geometry

_ALL = slice(None)


class RaySpace:
    """Linear light on a grid of rays. Arrays of uint8 and uint16 are decoded as `load` decodes pictures.

    Attributes:
        data: (V, U, H, W) or (V, U, H, W, C), float32 or float64. View (0, 0) is the top-left camera.
        geometry: Its shape and scale.
        disparity: The true disparity of the centre view, (H, W), if it is known; NaN where it is not.
        coverage: In an estimate, how much of each view's cell the camera let through, (V, U), from 0 to 1.
    """

    def __init__(
        self,
        data: ArrayLike,
        geometry: Geometry | None = None,
        *,
        disparity: ArrayLike | None = None,
        coverage: ArrayLike | None = None,
    ) -> None:
        if isinstance(data, list | tuple) and as_float(data, "a ray space").size:  # of views, perhaps of bytes
            data = np.asarray(data)
        self.data = as_light(data, "a ray space")
        if not isinstance(geometry, Geometry | None):
            raise RayspaceError(f"geometry must be a Geometry, not {geometry!r}; the array's own shape gives its views")
        self.geometry = geometry or Geometry(self.data.shape)
        if self.geometry.shape != self.data.shape:
            raise RayspaceError(f"the data have the shape {self.data.shape}, but the geometry {self.geometry.shape}")
        self.disparity = _optional(disparity, "disparity", self.geometry.size)
        self.coverage = _optional(coverage, "coverage", self.geometry.views)
        if self.coverage is not None:
            require_finite(self.coverage, "coverage")

    def __repr__(self) -> str:
        return f"<RaySpace {'×'.join(map(str, self.shape))} {self.data.dtype}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype, copy=copy)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    def view(self, row: int | None = None, col: int | None = None) -> Array:
        """One view, (H, W[, C]); by default the centre one."""
        return self.data[self._index(row, 0), self._index(col, 1)]

    def epipolar(self, *, row: int | None = None, col: int | None = None) -> Array:
        """A pixel row across the middle views, (U, W[, C]); or a pixel column down them, (V, H[, C])."""
        if row is not None and col is not None:
            raise RayspaceError("an epipolar image takes either a row or a col")
        if col is None:
            return self.data[self._index(None, 0), :, self._index(row, 2)]
        return self.data[:, self._index(None, 1), :, self._index(col, 3)]

    def crop(self, rows: slice = _ALL, cols: slice = _ALL) -> "RaySpace":
        """These pixels of every view. The data are shared."""
        if not isinstance(rows, slice) or not isinstance(cols, slice):
            raise RayspaceError(f"a crop takes slices, such as slice(0, 32), not {rows!r}, {cols!r}")
        spans = [range(length)[part] for length, part in zip(self.geometry.size, (rows, cols), strict=True)]
        if any(span.step != 1 or not span for span in spans):
            raise RayspaceError(f"a crop needs consecutive pixels inside {self.geometry.size}, not {rows}, {cols}")
        data = self.data[:, :, rows, cols]
        moved = [(span.start + span.stop - length) / 2 for span, length in zip(spans, self.geometry.size, strict=True)]
        geometry = self.geometry.replace(shape=data.shape, centre_px=np.add(self.geometry.centre_px, moved))
        disparity = None if self.disparity is None else self.disparity[rows, cols]
        return RaySpace(data, geometry, disparity=disparity, coverage=self.coverage)

    def central_views(self, views: int | tuple[int, int], step: int = 1) -> "RaySpace":
        """The middle `views` of the grid, taking every `step`-th, so that disparities grow by that factor."""
        *counts, step = as_shape([*np.broadcast_to(views, 2), step], "the views and their step")
        spare = self.geometry.views - (np.subtract(counts, 1) * step + 1)
        if spare.min() < 0:
            raise RayspaceError(f"{views} views at a step of {step} do not fit in a grid of {self.geometry.views}")
        index = tuple(
            slice(left // 2, left // 2 + (n - 1) * step + 1, step) for left, n in zip(spare, counts, strict=True)
        )
        data, baseline = self.data[index], self.geometry.baseline_mm
        geometry = self.geometry.replace(shape=data.shape, baseline_mm=baseline and baseline * step)
        same_centre = self.disparity is not None and not (spare % 2).any()
        disparity = step * np.asarray(self.disparity) if same_centre else None
        return RaySpace(
            data, geometry, disparity=disparity, coverage=None if self.coverage is None else self.coverage[index]
        )

    def _index(self, index: int | None, axis: int) -> int:
        length = self.shape[axis]
        if not isinstance(index, int | np.integer | None):
            raise RayspaceError(f"an index is one whole number, not {index!r}; between the views, use recon.free_view")
        if index is not None and not -length <= index < length:
            raise RayspaceError(f"index {index} lies outside the {length} of axis {'VUHW'[axis]}")
        return length // 2 if index is None else index


def _optional(values: ArrayLike | None, name: str, shape: Shape) -> Array | None:
    array = None if values is None else as_float(values, name)
    if array is not None and array.shape != shape:
        raise RayspaceError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def as_ray_space(scene: RaySpace | ArrayLike) -> RaySpace:
    """A ray space as it is, with its geometry and maps; or a new one around an array."""
    if not isinstance(scene, RaySpace):
        scene = RaySpace(scene)
        require_views_first(scene.shape, "the array")
    return scene


def require_views_first(shape: Shape, name: str) -> None:
    """Refuse a bare array whose axes look like a stack of colour pictures, or like channels before pixels."""
    is_stack = len(shape) == 4 and shape[3] in (1, 3, 4) and min(shape[1:3]) >= 16
    if is_stack or (len(shape) == 5 and shape[2] in (1, 3, 4) and min(shape[3:]) >= 16):
        raise RayspaceError(
            f"{name} has the shape {shape}, which looks like {'(N, H, W, C)' if is_stack else '(V, U, C, H, W)'};"
            " make it (V, U, H, W, C), or if it is meant as it is, wrap it in RaySpace"
        )


def as_ray_spaces(scenes: RaySpace | Iterable[RaySpace | ArrayLike]) -> Iterator[RaySpace]:
    """Each of several in turn. One ray space, or its array, stands for a list of one."""
    is_one = isinstance(scenes, RaySpace | str | os.PathLike) or getattr(scenes, "ndim", 6) < 6
    return map(as_ray_space, [scenes] if is_one else scenes)  # type: ignore[arg-type]
