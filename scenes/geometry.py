"""Which ray each sample of a ray space stands for."""

import dataclasses
import math
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, Shape, ray_space_shape
from rayspace.core.errors import RayspaceError, unknown

Projection = Literal["perspective", "orthographic"]


@dataclasses.dataclass(frozen=True)
class Geometry:
    """The shape of a ray space and, where it is known, its scale.

    The view at `a` = baseline·(Δv, Δu) sees, at pixel `p` from the axis, the ray of slope p/focal length − a/focus.

    Attributes:
        shape: (V, U, H, W) or (V, U, H, W, C).
        baseline_mm: The distance between neighbouring views.
        focal_length_px: The focal length of each view, in its pixels.
        focus_distance_mm: The depth of zero disparity, which may be infinite.
        centre_px: Where the middle of each view lies, as (row, column) from the axis.
        cell_focus_mm: The depth that stays sharp when a view is averaged over its cell, if not the focus distance.
        projection: "orthographic" for the sub-images of an integral image, whose disparity is linear in depth.
    """

    shape: Shape
    baseline_mm: float | None = None
    focal_length_px: float | None = None
    focus_distance_mm: float | None = None
    centre_px: tuple[float, float] = (0.0, 0.0)
    cell_focus_mm: float | None = None
    projection: Projection = "perspective"

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", ray_space_shape(self.shape))
        object.__setattr__(self, "centre_px", tuple(map(float, self.centre_px)))
        for name in ("baseline_mm", "focal_length_px", "focus_distance_mm", "cell_focus_mm"):
            if (value := getattr(self, name)) is not None:
                if not value > 0:
                    raise RayspaceError(f"{name} must be greater than 0, not {value}")
                object.__setattr__(self, name, float(value))
        if self.projection not in get_args(Projection):
            raise unknown("projection", self.projection, get_args(Projection))

    @property
    def views(self) -> tuple[int, int]:
        return self.shape[0], self.shape[1]

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[2], self.shape[3]

    @property
    def channels(self) -> int:
        return math.prod(self.shape[4:])

    @property
    def is_metric(self) -> bool:
        """Whether the rays are known in millimetres."""
        known = None not in (self.baseline_mm, self.focal_length_px, self.focus_distance_mm)
        return known and self.projection == "perspective"

    @property
    def scale(self) -> tuple[float, float, float]:
        """The baseline, the focal length and the focus distance, which must be known."""
        if not (self.is_metric and self.baseline_mm and self.focal_length_px and self.focus_distance_mm):
            raise RayspaceError(
                "this needs a perspective geometry in millimetres;"
                " give it baseline_mm, focal_length_px and focus_distance_mm"
            )
        return self.baseline_mm, self.focal_length_px, self.focus_distance_mm

    @property
    def sharp_mm(self) -> float:
        """The depth at which the rays of one view cell and one pixel meet."""
        return self.cell_focus_mm or self.scale[2]

    def disparity(self, depth_mm: ArrayLike) -> Array:
        """Pixels per view step: baseline·focal length·(1/Z − 1/focus)."""
        baseline, focal_length, focus = self.scale
        return baseline * focal_length * (1 / np.asarray(depth_mm, np.float64) - 1 / focus)

    def depth_mm(self, disparity: ArrayLike) -> Array:
        """The inverse of `disparity`. A disparity at or beyond that of infinity gives infinity."""
        baseline, focal_length, focus = self.scale
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(np.asarray(disparity, np.float64) / (baseline * focal_length) + 1 / focus, 0)

    def replace(self, **changes: Any) -> "Geometry":
        """A copy with `changes`."""
        return dataclasses.replace(self, **changes)
