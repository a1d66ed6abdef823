"""The cells of the aperture that views stand for, and how much of each a stop and a code leave open."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.grid import centres, edges
from rayspace.optics.gradients import Gradient, drawn
from rayspace.optics.lens import Lens
from rayspace.optics.masks import Code


class Cells(NamedTuple):
    """Along one axis, in millimetres: each view's place, and the middle and width of the cell that it stands for."""

    view: Array
    middle: Array
    width: float

    @property
    def low(self) -> Array:
        return self.middle - self.width / 2

    @property
    def high(self) -> Array:
        return self.middle + self.width / 2

    def cut(self, parts: int) -> "Cells":
        """Each cell as `parts` narrower ones."""
        middle = self.middle[:, None] + centres(parts, self.width / parts)
        return Cells(np.repeat(self.view, parts), middle.ravel(), self.width / parts)

    def seen_from(self, position: float) -> "Cells":
        """The same cells, measured from `position`."""
        return Cells(self.view - position, self.middle - position, self.width)


#: The mean transmission of the stop and the code in each of the given cells, (K, V, U).
Pupil = Callable[[Sequence[Cells]], Array]


@dataclasses.dataclass(frozen=True)
class CodedPupil:
    """The `Pupil` of a stop with a code in it, times a camera's gain."""

    lens: Lens
    code: Code | None
    gain: float

    def __call__(self, cells: Sequence[Cells]) -> Array:
        return self.gain * open_areas(self.lens, self.code, *cells) / (cells[0].width * cells[1].width)

    def pulled(self, cells: Sequence[Cells], on_shares: Array) -> Gradient:
        """The transpose: from a gradient by the cells' transmissions, (K, V, U), to that by the code."""
        if self.code is None:
            return Gradient()
        rows, cols, areas = _pieces(self.lens, self.code.values.shape[1:], *cells)
        on_code = rows.on_code @ (areas * (rows.views.T @ on_shares @ cols.views)) @ cols.on_code.T
        return Gradient(code=drawn(self.code, on_code * self.gain / (cells[0].width * cells[1].width)))


def seen_from(cells: Sequence[Cells], position: Array) -> list[Cells]:
    """The rows and the columns of cells, as the lens at this (row, column) has them."""
    return [along.seen_from(place) for along, place in zip(cells, position, strict=True)]


def open_areas(lens: Lens, code: Code | None, rows: Cells, cols: Cells) -> Array:
    """The integral over each cell of the stop times the code, (K, V, U), in mm². It is exact."""
    values = code.transmissions if code else np.ones((1, 1, 1))
    down, across, pieces = _pieces(lens, values.shape[1:], rows, cols)
    areas = down.views @ (pieces * values[:, down.code][:, :, across.code]) @ across.views.T
    return np.where(areas > 1e-12 * (lens.pupil_mm / 2) ** 2, areas, 0)


class _Pieces(NamedTuple):
    """Along one axis: the cuts, whether a piece lies in each view's cell, and in which of the code's `side` cells."""

    cuts: Array
    views: Array
    code: Array
    side: int

    @property
    def on_code(self) -> Array:
        return np.equal.outer(np.arange(self.side), self.code).astype(float)


def _pieces(lens: Lens, counts: Sequence[int], rows: Cells, cols: Cells) -> tuple[_Pieces, _Pieces, Array]:
    """Cut the pupil wherever a view's cell or the code's ends: the pieces along each axis, and their areas."""
    radius = lens.pupil_mm / 2

    def along(cells: Cells, count: int) -> _Pieces:
        borders = edges(count, 2 * radius / count)
        cuts = np.unique(np.concatenate([borders, cells.low, cells.high]).clip(-radius, radius))
        middles = (cuts[1:] + cuts[:-1]) / 2
        inside = (middles > cells.low[:, None]) & (middles < cells.high[:, None])
        return _Pieces(cuts, inside.astype(float), (np.searchsorted(borders, middles) - 1).clip(0, count - 1), count)

    down, across = along(rows, counts[0]), along(cols, counts[1])
    y, x = down.cuts, across.cuts
    corners = _quadrant(y[:, None], x, radius) if lens.stop == "round" else np.outer(y, x)
    return down, across, np.diff(np.diff(corners, axis=0), axis=1)


def _quadrant(y: Array, x: Array, radius: float) -> Array:
    """The signed area of a disc inside the rectangle from the origin to (y, x)."""

    def under_arc(t: Array) -> Array:
        return (t * np.sqrt(np.maximum(radius**2 - t**2, 0)) + radius**2 * np.arcsin(np.minimum(t / radius, 1))) / 2

    flat = np.minimum(abs(x), np.sqrt(np.maximum(radius**2 - y**2, 0)))
    return np.sign(y) * np.sign(x) * (abs(y) * flat + under_arc(abs(x)) - under_arc(flat))
