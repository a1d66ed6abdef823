"""The two things that the renderer can hit, rectangles and spheres, and the tables that it reads them from."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array

_SOLID = np.ones((1, 1), np.float32)


@dataclasses.dataclass(frozen=True)
class Facet:
    """A textured rectangle, cut out where `cutout` lies below `level`; or a sphere.

    `axes` holds, as rows, the directions in which the texture runs to the right and down, and the normal.
    `repeats` is how often the texture repeats across the width and the height.
    """

    centre: Array
    axes: Array
    size: tuple[float, float]
    texture: Array
    colour: Sequence[float] = (1.0, 1.0, 1.0)
    repeats: tuple[float, float] = (1.0, 1.0)
    cutout: Array = dataclasses.field(default_factory=lambda: _SOLID)
    level: float = 0.0
    sphere: bool = False

    @property
    def bounds(self) -> Array:
        """The least and the greatest (x, y, z)."""
        half = np.full(3, self.size[0] / 2) if self.sphere else abs(self.axes[:2]).T @ self.size / 2
        return np.stack([self.centre - half, self.centre + half])

    @property
    def texel_mm(self) -> float:
        """The size of the texture's finest detail."""
        rows, cols = self.texture.shape[:2]
        return (
            np.inf
            if rows * cols == 1
            else min(self.size[0] / self.repeats[0] / cols, self.size[1] / self.repeats[1] / rows)
        )

    def moved(self, rotation: Array, shift: Array) -> "Facet":
        """The facet, turned about the origin and then shifted."""
        return dataclasses.replace(self, centre=rotation @ self.centre + shift, axes=self.axes @ rotation.T)


_RECORD = np.dtype(
    [
        *[(name, np.float64, 3) for name in ("centre", "across", "down", "normal", "low", "high", "colour")],
        ("radius", np.float64),  # 0 for a rectangle
        ("level", np.float64),
        ("repeats", np.float64, 2),
        ("texture", np.int64, 3),  # where it starts in the atlas, its rows and its columns
        ("cutout", np.int64, 3),
    ]
)


class Tables(NamedTuple):
    """The facets from near to far, and all their pictures in one flat atlas."""

    facets: Array
    atlas: Array


def tabulate(facets: Sequence[Facet]) -> Tables:
    """Pack facets for the renderer. A picture that several share is stored once."""
    pictures = {id(picture): picture for facet in facets for picture in (facet.texture, facet.cutout)}
    starts = dict(zip(pictures, np.cumsum([0, *(picture.size for picture in pictures.values())]), strict=False))
    records = [
        (
            facet.centre,
            facet.axes[0] / facet.size[0],
            facet.axes[1] / facet.size[1],
            facet.axes[2],
            *facet.bounds,
            facet.colour,
            facet.sphere * facet.size[0] / 2,
            facet.level,
            facet.repeats,
            *[(starts[id(picture)], *picture.shape[:2]) for picture in (facet.texture, facet.cutout)],
        )
        for facet in facets
    ]
    table = np.array(records, _RECORD)
    atlas = np.concatenate([picture.ravel() for picture in pictures.values()], dtype=np.float32)
    return Tables(table[np.argsort(table["low"][:, 2], kind="stable")], atlas)
