"""Patterns as they can be made in one opaque layer."""

import math
from typing import TypeVar

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike
from rayspace.core.grid import centres
from rayspace.optics.masks import Patterned
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import with_source

MOST_CELLS = 1 << 24  # of one shot
WORST_ERROR = 1 / 32  # in a cell's transmission; 4×4 dots meet it for any grey
_MOST_DOTS = 16  # along a cell

Element = TypeVar("Element", bound=Patterned)


def as_made(rig: Rig | PathLike, feature_um: float | None = None) -> Rig:
    """The rig with binary patterns, whose cells are no smaller than `feature_um`. Shoot with it to see the cost.

    A grey cell is cut into n×n dots, as many as that allows and at most 16×16. The round(n²·grey) dots nearest to its
    middle are clear: one hole diffracts far less than scattered dots would.
    """
    if feature_um is not None and not 0 < feature_um < math.inf:
        raise RayspaceError(f"the least feature must be greater than 0 µm, not {feature_um:g}")
    rig = with_source(rig)[0]
    code, mask = rig.code, rig.mask
    if code and rig.lens:
        cell_um = 1000 * stop_mm(rig) / max(code.values.shape[1:3])
        code = _binary("code", code, cell_um, feature_um, rig.lens.stop == "round")[0]
    if mask:
        mask, dots = _binary("mask", mask, mask.pitch_um, feature_um, is_round=False)
        mask = mask.replace(pitch_um=mask.pitch_um / dots)
    return rig.replace(code=code, mask=mask)


def stop_mm(rig: Rig) -> float:
    """The width of the square that a code fills: a real lens's stop, or an ideal lens's entrance pupil."""
    widths = [2 * station.real.iris_mm if station.real else station.lens.pupil_mm for station in rig.stations]
    if not math.isclose(min(widths), max(widths)):
        raise RayspaceError("the cameras differ in f_number, and so their codes in size; export a rig for each")
    return widths[0]


def _binary(
    name: str, element: Element, cell_um: float, feature_um: float | None, is_round: bool
) -> tuple[Element, int]:
    """The element as it is made, and the dots along each of its cells."""
    values = element.values
    if values.ndim == 4:
        raise RayspaceError(f"the {name} is in colour, and a part is only clear or opaque; use a pattern of 0 and 1")
    fitting = math.floor(min(cell_um / feature_um + 1e-9, _MOST_DOTS)) if feature_um else 1
    if not fitting:
        raise RayspaceError(f"the {name}'s cells of {cell_um:.4g} µm are below the least feature; make them larger")
    if abs(values - values.round()).max() < 1e-6:
        dots = 1
    elif feature_um and abs(np.round(values * fitting**2) / fitting**2 - values).max() <= WORST_ERROR + 1e-9:
        dots = fitting
    else:
        raise RayspaceError(
            f"the {name} has grey cells of {cell_um:.6g} µm; to make them as holes of that area, give a least feature"
            f" (--feature-um) of {math.floor(250 * cell_um) / 1000:g} or less, or else use a binary pattern"
        )
    shots, rows, cols = values.shape
    if rows * cols * dots**2 > MOST_CELLS:
        raise RayspaceError(
            f"the {name} would have {rows * dots}×{cols * dots} cells, and a part holds {MOST_CELLS:,};"
            " use a smaller tile, or for grey cells a larger least feature"
        )
    return element.replace(pattern=_holes(values, dots, is_round) if dots > 1 else values.round(), shots=shots), dots


def _holes(values: Array, dots: int, is_round: bool) -> Array:
    """Each cell as n×n dots, which open in a growing square. Under a round stop only those inside it count."""
    shots, rows, cols = values.shape
    y, x = abs(centres(dots)[np.indices((dots, dots)).reshape(2, -1)])
    order = np.lexsort((np.hypot(y, x), np.maximum(y, x)))
    down, across = (centres(count * dots, 2 / (count * dots)).reshape(count, dots) for count in (rows, cols))
    is_lit = (np.hypot(down[:, None, order // dots], across[:, order % dots]) < 1) | (not is_round)
    opened = is_lit.cumsum(2)
    clear = opened - is_lit / 2 < values[..., None] * opened[..., -1:]
    by_cell = clear[..., order.argsort()].reshape(shots, rows, cols, dots, dots)
    return by_cell.swapaxes(2, 3).reshape(shots, rows * dots, cols * dots)
