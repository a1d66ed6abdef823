"""Find the grid of views that have only a running number, from how much each picture differs from the next."""

import math
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError, RayspaceWarning

_JUMP = 1.15
_CLEAR_JUMP = 1.3  # overrules what the user says


def sequence_grid(files: list[Path], pictures: Array, views: tuple[int, int] | None) -> Array:
    """The indices of the files as a grid, (V, U). `pictures` are their thumbnails, (N, pixels).

    A picture that repeats another is left out, if the rest then make a grid.
    """
    if (grid := _grid(pictures, views)) is not None:
        if views and (width := _flyback(_changes(pictures), range(2, len(files)), _CLEAR_JUMP)) not in (None, views[1]):
            raise RayspaceError(
                f"the pictures in {files[0].parent} jump after every {width}, so they are not stored as rows of"
                f" {views[1]}; leave out views= or --views"
            )
        return grid
    _, first, groups = np.unique(pictures, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(files) - 1:
        twins = np.flatnonzero(groups.ravel() == np.bincount(groups.ravel()).argmax())
        for extra, twin in (twins[::-1], twins):
            rest = np.delete(np.arange(len(files)), extra)
            found = _grid(pictures[rest], None)
            if found is not None and found.shape == (views or found.shape):
                message = f"{files[extra]} repeats {files[twin].name} and has no place in the grid, so it is left out"
                warnings.warn(message, RayspaceWarning, stacklevel=2)
                return rest[found]
    raise RayspaceError(_complaint(files, _changes(pictures), views))


def _changes(pictures: Array) -> Array:
    return abs(np.diff(pictures, axis=0)).mean(1)


def _flyback(change: Array, widths: Iterable[int], jump: float = _JUMP) -> int | None:
    """The length of the rows, if the largest changes are those from the end of one to the start of the next."""
    for width in (width for width in widths if (len(change) + 1) % width == 0):
        ends = np.arange(1, len(change) + 1) % width == 0
        if change[ends].min() > jump * change[~ends].max():
            return width
    return None


def _grid(pictures: Array, views: tuple[int, int] | None) -> Array | None:
    """The camera flies back after each row, or it snakes, or it keeps to one line."""
    count, change = len(pictures), _changes(pictures)
    if views and math.prod(views) != count:
        return None
    widths = [width for width in ([views[1]] if views else range(2, count)) if 1 < width < count and count % width == 0]
    if jumps_after := _flyback(change, widths):
        return np.arange(count).reshape(-1, jumps_after)
    for width in widths:
        grid = np.arange(count).reshape(-1, width)
        grid[1::2] = grid[1::2, ::-1].copy()
        # In a snake the first of one row has the last of the next below it, nearer than the other end of its own row.
        down = np.concatenate([_changes(pictures[grid[:, side]]) for side in (0, -1)])
        if _JUMP * down.max() < abs(pictures[grid[:, 0]] - pictures[grid[:, -1]]).mean(1).min():
            return grid
    side, typical = math.isqrt(count), np.median(change)
    if views or (change.max() == 0 and side * side == count):
        return np.arange(count).reshape(views or (side, side))
    is_even = 0 < typical / 1.5 <= change.min() and change.max() < 1.5 * typical
    return np.arange(count)[None] if is_even and count != 4 else None


def _complaint(files: list[Path], change: Array, views: tuple[int, int] | None) -> str:
    """Name the row that is longer or shorter than the others, if the jumps show one."""
    folder, count = files[0].parent, len(files)
    starts = np.array([0, *np.flatnonzero(change > (np.median(change) + change.max()) / 2) + 1, count])
    lengths = np.diff(starts)
    usual = np.bincount(lengths).argmax()
    if len(lengths) > 2 and len(odd := np.flatnonzero(lengths != usual)) == 1:
        first, last, length = files[starts[odd[0]]], files[starts[odd[0] + 1] - 1], lengths[odd[0]]
        mend = "add the missing" if length < usual else "remove the extra"
        return f"the row from {first} to {last.name} has {length} views, and the others {usual}; {mend} one"
    if views:
        return f"{folder} holds {count} views, {files[0].name} to {files[-1].name}, which do not fill a grid of {views}"
    return (
        f"cannot tell the grid of the {count} views in {folder};"
        " remove any extra file, or give views=(rows, columns) or --views"
    )
