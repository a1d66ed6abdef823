"""Find the grid of views in the names of a folder's pictures."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.pictures import SUFFIXES
from rayspace.scenes.sequences import sequence_grid

Grid = list[list[Path]]

_STANFORD = re.compile(r"out_(\d+)_(\d+)_(-?[\d.]+)_(-?[\d.]+)_?")
_PLENO = re.compile(r"\d{3}_\d{3}\.p[pg]m", re.IGNORECASE)
_NUMBER = re.compile(r"(?:-?[-+])?\d[\d.]*")
_SAME_SUFFIX = {".jpeg": ".jpg", ".tiff": ".tif"}
# A number with or without its decimals, as a minus after a separator, any other minus, and its digits.
_READINGS = [r"(?:((?<![^_ =,(\[-])-)|(-))?" + digits for digits in (r"(\d+(?:\.\d+)?)", r"(\d+)")]


def view_files(folder: Path) -> list[Path]:
    """The largest set of pictures whose names differ only in their numbers."""
    families = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if (suffix := file.suffix.lower()) in SUFFIXES and not file.name.startswith(".") and not file.is_dir():
            families[_NUMBER.sub("#", file.stem.lower()), _SAME_SUFFIX.get(suffix, suffix)].append(file)
    files, *others = sorted(families.values(), key=len, reverse=True) or [[]]
    if len(files) < 2:
        raise RayspaceError(f"{folder} holds no numbered pictures; name the views row_column.png")
    if others and len(others[0]) == len(files):
        raise RayspaceError(
            f"{folder} holds two sets of views, like {files[0].name} and {others[0][0].name};"
            " keep one, or name all the views row_column"
        )
    _require_no_outsider(files, itertools.chain(*others))
    return files


def _require_no_outsider(files: list[Path], others: Iterable[Path]) -> None:
    """Refuse to leave out a picture that starts like the views, with new numbers near theirs, as `4_0 (1).png` does."""
    start = re.compile(r"-??([-+]?\d+)[\d.]*".join(map(re.escape, _NUMBER.split(files[0].stem))), re.IGNORECASE)
    numbers = np.array([found.groups() for file in files if (found := start.match(file.stem))], float)
    for other in others:
        if not (found := start.match(other.stem)):
            continue
        own = np.array(found.groups(), float)
        if not (numbers == own).all(1).any() and (abs(own - numbers.mean(0)) <= 2 * np.ptp(numbers, 0)).all():
            raise RayspaceError(
                f"{other} is numbered like a view, but named unlike {files[0].name}; rename or remove it"
            )


def arrange(folder: Path, views: tuple[int, int] | None, thumbnails: Callable[[list[Path]], Array]) -> Grid:
    """The folder's views, row by row.

    Two numbers that vary are the row and the column. One is a running number, and then `views`, or else the pictures,
    say where the rows end.
    """
    files = view_files(folder)
    if all(_STANFORD.fullmatch(file.stem) for file in files):
        grid = _stanford(files)
    elif all(_PLENO.fullmatch(file.name) for file in files):  # JPEG Pleno puts the column first
        grid = _by_indices(files, np.array([file.stem.split("_")[::-1] for file in files], int))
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
    readings = [_varying(files, pattern) for pattern in _READINGS]
    if not (plain := readings[-1]).size:
        raise RayspaceError(f"{files[0]} and {files[1].name} have the same numbers; keep one")
    pairs = [
        fields[:, pair] for fields in readings for pair in [*itertools.combinations(range(fields.shape[1]), 2)][::-1]
    ]
    for pair in filter(_fills_grid, pairs):
        return _by_indices(files, pair)
    if len(plain.T) == 1 and not pairs and plain.min() >= 0:  # as in 0607 for row 6, column 7
        pairs = [np.stack(np.divmod(plain[:, 0].astype(int), base), 1) for base in (10, 100, 1000)]
    runs = readings[0].T if len(readings[0].T) == 1 else [field for field in plain.T if len(set(field)) == len(files)]
    counters = [field[:, None] * [0, 1] for field in runs]
    best = min(counters + pairs, key=_holes)
    if _holes(best) > 2 * len(files):  # such as times, which give only an order
        if not views:
            raise RayspaceError(
                f"the numbers in names like {files[0]} form no grid; name the views row_column,"
                " or if they are in order give views=(rows, columns) or --views"
            )
        files = [files[index] for index in np.lexsort(plain.T[::-1])]
    elif any(best is counter for counter in counters):
        files = _by_indices(files, best)[0]
    else:
        return _by_indices(files, best)
    return [[files[index] for index in row] for row in sequence_grid(files, thumbnails(files), views)]


def _varying(files: list[Path], pattern: str) -> Array:
    """The numbers that differ from name to name, (files, fields). A minus in every name, as in toy-3, is a hyphen."""
    fields = []
    for field in zip(*(re.findall(pattern, file.stem) for file in files), strict=False):
        is_hyphen = all(sure or after_word for sure, after_word, _ in field)
        numbers = [float(sure + ("" if is_hyphen else after_word) + digits) for sure, after_word, digits in field]
        if len(set(numbers)) > 1:
            fields.append(numbers)
    return np.reshape(fields, (-1, len(files))).T


def _holes(pair: Array) -> int:
    """How many views the grid with these indices lacks, or has too many."""
    return abs(math.prod(len(_run(index)) for index in _whole(pair).T) - len(pair))


def _whole(indices: Array) -> Array:
    if (indices % 1).any():  # positions, which count only by their order
        indices = np.stack([np.unique(index, return_inverse=True)[1] for index in indices.T], 1)
    return indices.astype(int)


def _fills_grid(pair: Array) -> bool:
    return len(np.unique(pair, axis=0)) == len(pair) == math.prod(len(set(index)) for index in pair.T)


def _run(index: Array) -> range:
    """The shortest even run of numbers that holds all of these."""
    return range(index.min(), index.max() + 1, np.gcd.reduce(index - index.min()) or 1)


def _by_indices(files: list[Path], indices: Array) -> Grid:
    places: dict[tuple[int, int], Path] = {}
    indices = _whole(indices)
    for file, (row, col) in zip(files, indices.tolist(), strict=True):
        if places.setdefault((row, col), file) != file:
            raise RayspaceError(f"{file} and {places[row, col].name} name the same view; keep one")
    rows, cols = map(_run, indices.T)
    if len(rows) * len(cols) > len(files):
        raise RayspaceError(_gap(places, indices, rows, cols))
    return [[places[row, col] for col in cols] for row in rows]


def _gap(places: dict[tuple[int, int], Path], indices: Array, rows: range, cols: range) -> str:
    """Name the one file that lies outside a full grid, or else the first view that the grid lacks."""
    files = list(places.values())
    for outer in {*indices.argmin(0), *indices.argmax(0)}:
        if math.prod(len(_run(index)) for index in np.delete(indices, outer, 0).T) == len(files) - 1 > 1:
            return (
                f"{files[outer]} lies outside the grid of the other views; remove it, or add the views that are missing"
            )
    row, col = next((row, col) for row in rows for col in cols if (row, col) not in places)
    if len(rows) == 1:
        return f"{files[0].parent} lacks the view of number {col}, after {places[row, col - cols.step].name}"
    return f"{files[0].parent} lacks the view of row {row}, column {col}"
