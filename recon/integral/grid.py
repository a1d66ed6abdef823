"""A square or hex lattice of cells in a picture."""

import dataclasses
import math
from typing import Literal

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError

LEAST_PITCH_PX = 3.5
SYMMETRY_DEG = {"square": 90, "hex": 60}


@dataclasses.dataclass(frozen=True)
class Grid:
    """A lattice of cells in a picture.

    Attributes:
        pitch_px: The distance between neighbouring cells.
        rotation_deg: Of its rows, clockwise.
        offset_px: The middle of one cell, as (row, column) from the middle of the picture.
        kind: "square" or "hex".
        source: What fixed the pitch. "content" repeats at the pitch plus the shift of its own depth, so such a pitch is
            a guess, and gives only relative depth.
        residual_px: How far the micro-images lie from this lattice, RMS over parts of the picture. Only shading tells.
        guessed: Whether only the content says where the cells lie, so that their rims may hold their neighbours' light.
    """

    pitch_px: float
    rotation_deg: float = 0.0
    offset_px: tuple[float, float] = (0.0, 0.0)
    kind: Literal["square", "hex"] = "square"
    source: Literal["given", "shading", "borders", "content"] = "given"
    residual_px: float | None = None
    guessed: bool = False

    def __post_init__(self) -> None:
        if not 2 <= self.pitch_px < math.inf:
            raise RayspaceError(f"pitch_px must be 2 or more, not {self.pitch_px}")

    @property
    def symmetry_deg(self) -> int:
        """The least turn that leaves the lattice as it is."""
        return SYMMETRY_DEG[self.kind]

    @property
    def steps(self) -> Array:
        """The (row, column) from a cell to the next one down, and to the next one across."""
        angles = np.radians(self.rotation_deg + np.array([self.symmetry_deg, 0]))
        return self.pitch_px * np.stack([np.sin(angles), np.cos(angles)], 1)

    @property
    def waves(self) -> Array:
        """The two frequencies, in cycles a pixel, that each advance by one along one of `steps`."""
        return np.linalg.inv(self.steps).T


def scaled(grid: Grid, factor: complex) -> Grid:
    """The grid enlarged by the size of `factor`, and turned by its angle."""
    turned = math.remainder(grid.rotation_deg + math.degrees(np.angle(factor)), grid.symmetry_deg)
    return dataclasses.replace(grid, pitch_px=float(grid.pitch_px * abs(factor)), rotation_deg=turned)


def at_phases(grid: Grid, phases: Array) -> Grid:
    """The grid with a cell at these shares of its two steps from the middle of the picture."""
    y, x = ((phases + 0.5) % 1 - 0.5) @ grid.steps
    return dataclasses.replace(grid, offset_px=(float(y), float(x)))
