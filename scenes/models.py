"""Objects that are built from many facets: a die, a toy house, and a photograph with a depth map."""

import math
from typing import Annotated, Any

import numpy as np
import pydantic

from rayspace.core.arrays import Array, finite_floats
from rayspace.core.errors import RayspaceError
from rayspace.core.files import reading
from rayspace.core.pictures import read_picture, without_alpha
from rayspace.core.spec import Count, Positive, Spec, SpecError, beside_file
from rayspace.scenes import textures
from rayspace.scenes.facets import Facet
from rayspace.scenes.shapes import Box, Plane, Shape, Texture, box_faces


class Die(Shape):
    """A white die with its five toward the camera."""

    size_mm: Positive = 10.0

    def _parts(self) -> list[Facet]:
        faces = zip((5, 3, 1, 6, 4, 2), box_faces((self.size_mm,) * 3), strict=True)
        return [
            Facet(np.zeros(3), np.eye(3), size, textures.pips(count), (0.9 if count == 5 else 0.6,) * 3).moved(*place)
            for count, (size, place) in faces
        ]


class House(Shape):
    """A toy house with its gable toward the camera. `size_mm` is its width, height and depth."""

    size_mm: tuple[Positive, Positive, Positive] = (150.0, 150.0, 100.0)

    def _parts(self) -> list[Facet]:
        width, height, depth = self.size_mm
        rise, front = 0.4 * height, -0.48 * depth
        wall: dict[str, Any] = {"colour": (1.0, 0.8, 0.55), "tile_mm": width}
        slope, ridge = math.degrees(math.atan2(rise, width / 2)), rise / 2 - height / 2
        parts: list[Shape] = [
            Box(centre_mm=(0, rise / 2, 0), size_mm=(0.9 * width, height - rise, -2 * front), **wall),
            Plane(centre_mm=(0, ridge, front), size_mm=(width, rise), outline="triangle", **wall),
            Box(
                centre_mm=(0, 0.32 * height, front),
                size_mm=(0.18 * width, 0.36 * height, 0.04 * depth),
                colour=(0.15, 0.4, 1.0),
            ),
        ]
        for side in (-1, 1):
            roof = (math.hypot(rise, width / 2), 0.03 * height, depth)
            tiles: dict[str, Any] = {"texture": "leaves", "colour": (1.0, 0.2, 0.12), "tile_mm": width}
            parts.append(
                Box(centre_mm=(side * width / 4, ridge, 0), size_mm=roof, rotation_deg=(0, 0, side * slope), **tiles)
            )
        for x, y in ((-0.27, 0.1), (0.27, 0.1), (0, -0.22)):
            pane: dict[str, Any] = {
                "size_mm": (0.16 * width, 0.16 * height, 0.02 * depth),
                "texture": "checker",
                "tile_mm": 0.32 * width,
            }
            parts.append(Box(centre_mm=(x * width, y * height, front), colour=(0.7, 0.85, 0.95), **pane))
        return [facet for part in parts for facet in part.facets()]


def _depth_map(value: Any) -> Array:
    if not isinstance(value, np.ndarray | list):
        with reading(beside_file(value), "a depth map") as file:
            value = np.load(file) if file.suffix.lower() == ".npy" else without_alpha(read_picture(file))
    depth = finite_floats(value, "the depth map")
    if depth.ndim != 2 or not depth.size or depth.min() <= 0:
        raise RayspaceError("must be one positive depth for each pixel; fill any holes, and use one channel")
    return depth


class Photograph(Spec):
    """A picture as seen from the origin, pushed back along its rays to the depths of `depth` times `depth_unit_mm`.

    It is cut into `layers` planes, even in 1/Z. Each continues behind the nearer ones, so no view finds a hole.
    """

    picture: Texture
    depth: Annotated[Any, pydantic.PlainValidator(_depth_map)]
    field_of_view_deg: Annotated[Positive, pydantic.Field(lt=180)]
    depth_unit_mm: Positive = 1.0
    layers: Count = 64

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Photograph":
        if isinstance(self.picture, str):
            raise SpecError("picture", "must be a picture file or an array")
        return self

    def facets(self) -> list[Facet]:
        """What the renderer draws."""
        nearness = (self.depth.min() / self.depth).astype(np.float32)
        levels = np.unique(np.linspace(float(nearness.min()), 1, self.layers))
        borders = [0, *(levels[1:] + levels[:-1]) / 2]
        width = 2 * math.tan(math.radians(self.field_of_view_deg) / 2)
        height = width * self.picture.shape[0] / self.picture.shape[1]
        return [
            Facet(np.array([0, 0, z]), np.eye(3), (width * z, height * z), self.picture, cutout=nearness, level=border)
            for z, border in zip(self.depth.min() * self.depth_unit_mm / levels, borders, strict=True)
        ]
