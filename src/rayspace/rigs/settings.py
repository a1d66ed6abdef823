"""The tables of a rig that describe no hardware: the light, and how a scene is placed and sampled."""

from typing import Annotated, Literal, Self

import pydantic

from rayspace.core.spec import Count, Distance, Fraction, Number, Positive, Size, Spec, SpecError, at_most
from rayspace.optics.lens import Lens

Model = Literal["operator", "dense", "trace"]


class Exposure(Spec):
    """The light on the scene, and the time of each shot.

    Without `time_s`, white fills `fill` of the well, unless all the shots would then take longer than `max_time_s`.
    """

    lux: Positive = 1000.0
    time_s: Positive | None = None
    max_time_s: Positive = 1 / 30
    fill: Fraction = 0.9


class Sampling(Spec):
    """The `[scene]` table.

    Attributes:
        model: How a shot is simulated.
        rays: For each pixel, in the model "trace". By default 256, or 1024 through a pattern.
        placement: "window" puts a stored pixel on a sensor pixel or a lenslet; "metric" keeps its millimetres.
        field_mm: Where that window lies in the image, as (row, column) from the axis.
        views, pixels, channels: The ray space of a 3D scene. The default suits the camera.
        depth_range_mm: The nearest and the farthest depth, for the priors.
    """

    model: Model = "dense"
    rays: Count | None = None
    placement: Literal["window", "metric"] = "window"
    field_mm: tuple[Number, Number] = (0.0, 0.0)
    views: Annotated[Size | None, at_most(128**2, "views")] = None
    pixels: Size | None = None
    channels: Count = 3
    depth_range_mm: tuple[Distance, Distance] | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.depth_range_mm and self.depth_range_mm[0] > self.depth_range_mm[1]:
            raise SpecError("depth_range_mm", "must be [near, far]")
        return self


def require_before_lens(key: str, depths_mm: tuple[float, float] | None, lens: Lens | None) -> None:
    """Refuse depths inside the focal length, which are most likely in metres."""
    if depths_mm and lens and depths_mm[1] <= lens.focal_length_mm:
        raise SpecError(key, f"lies within the lens's focal length of {lens.focal_length_mm:g} mm; give it in mm")
