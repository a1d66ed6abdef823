"""Find the grid of views in the names of a folder's pictures."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.pictures import SUFFIXES

Grid = list[list[Path]]

_STANFORD = re.compile(r"out_(\d+)_(\d+)_(-?[\d.]+)_(-?[\d.]+)_?")


def view_files(folder: Path) -> list[Path]:
    """The largest set of pictures whose names differ only in their numbers."""
    families = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
            families[re.sub(r"-?\d[\d.]*", "#", file.stem.lower()), file.suffix.lower()].append(file)
    ranked = sorted(families.values(), key=len, reverse=True)
    if not ranked or len(ranked[0]) < 2:
        raise RayspaceError(f"{folder} holds no numbered pictures; name the views row_column.png")
    files = ranked[0]
    if len(ranked) > 1 and len(ranked[1]) == len(files):
        raise RayspaceError(f"{folder} holds two sets of views, like {files[0].name} and {ranked[1][0].name}; keep one")
    return files


def arrange(folder: Path, views: tuple[int, int] | None, thumbnails: Callable[[list[Path]], Array]) -> Grid:
    """The folder's views, row by row.

    Two numbers that vary are the row and the column. One is a running number, and then `views`, or else the pictures,
    say where the rows end.
    """
    files = view_files(folder)
    if all(_STANFORD.fullmatch(file.stem) for file in files):
        grid = _stanford(files)
    else:
        grid = _numbered(files, views, thumbnails)
    if views and tuple(views) != (len(grid), len(grid[0])):
        raise RayspaceError(f"the names in {folder} give {len(grid)}×{len(grid[0])} views, not {views[0]}×{views[1]}")
    return grid


def _stanford(files: list[Path]) -> Grid:
    """The archive's names end in each camera's place, which says which way the grid runs."""

    def numbers(file: Path) -> list[float]:
        return [float(field) for field in re.split(_STANFORD, file.stem)[1:5]]

    grid = _by_indices(files, np.array([numbers(file)[:2] for file in files], int))
    if numbers(grid[-1][0])[2] < numbers(grid[0][0])[2]:
        grid = grid[::-1]
    return [row[::-1] for row in grid] if numbers(grid[0][-1])[3] < numbers(grid[0][0])[3] else grid


def _numbered(files: list[Path], views: tuple[int, int] | None, thumbnails: Callable[[list[Path]], Array]) -> Grid:
    for pattern in (r"(?:(?<![^_ =,(\[xyuv])-)?\d+(?:\.\d+)?", r"\d+"):  # with signs and decimals, or else plain
        numbers = [[float(digits) for digits in re.findall(pattern, file.stem)] for file in files]
        fields = np.array([field for field in zip(*numbers, strict=False) if len(set(field)) > 1]).T
        if fields.ndim == 2 and fields.shape[1] >= 2:
            return _by_indices(files, fields[:, -2:])
    if not fields.size:
        raise RayspaceError(f"{files[0]} and {files[1].name} have the same numbers; keep one")
    running = fields[:, 0].astype(int)
    steps = np.diff(np.sort(running))
    if steps.min() != steps.max():
        pairs = np.stack(np.divmod(running, 100 if running.max() > 99 else 10), 1)  # as in 0607 for row 6, column 7
        if math.prod(len(set(index)) for index in pairs.T) == len(files):
            return _by_indices(files, pairs)
        after = files[np.argsort(running)[np.argmax(steps != np.median(steps))]]
        raise RayspaceError(f"the numbering breaks after {after}; a view is missing or doubled there")
    files = [files[index] for index in np.argsort(running)]
    width = views[1] if views else _row_length(thumbnails(files), files[0].parent)
    if (views and min(views) < 1) or (views and math.prod(views) != len(files)):
        raise RayspaceError(f"{files[0].parent} holds {len(files)} views, which do not fill a grid of {views}")
    return [files[start : start + width] for start in range(0, len(files), width)]


def _by_indices(files: list[Path], indices: Array) -> Grid:
    places: dict[tuple[int, int], Path] = {}
    if (indices % 1).any():  # positions, which count only by their order
        indices = np.stack([np.unique(index, return_inverse=True)[1] for index in indices.T], 1)
    indices = indices.astype(int)
    for file, (row, col) in zip(files, indices.tolist(), strict=True):
        if places.setdefault((row, col), file) != file:
            raise RayspaceError(f"{file} and {places[row, col].name} name the same view; keep one")
    rows, cols = (range(index.min(), index.max() + 1, np.gcd.reduce(index - index.min()) or 1) for index in indices.T)
    for place in ((row, col) for row in rows for col in cols):
        if place not in places:
            raise RayspaceError(f"{files[0].parent} lacks the view of row {place[0]}, column {place[1]}")
    return [[places[row, col] for col in cols] for row in rows]


def _row_length(pictures: Array, folder: Path) -> int:
    """Where the camera flies back to start a new row, the picture changes far more than between neighbours."""
    count = len(pictures)
    change = abs(np.diff(pictures, axis=0)).reshape(count - 1, -1).mean(1)
    side, typical = math.isqrt(count), np.median(change)
    for width in range(2, count // 2 + 1):
        ends = np.arange(1, count) % width == 0
        if count % width == 0 and change[ends].min() > 1.15 * change[~ends].max():
            return width
    if change.max() == 0 and side * side == count:
        return side
    if 0 < typical / 1.5 <= change.min() and change.max() < 1.5 * typical and count != 4:
        return count
    raise RayspaceError(
        f"cannot tell the grid of the {count} views in {folder};"
        " remove any extra file, or give views=(rows, columns) or --views"
    )
