"""The user's own patterns, from a picture, a `.npy` array or a CSV table."""

import csv
import re
import warnings
from pathlib import Path

import numpy as np

from rayspace.core.arrays import Array, finite_floats
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.files import PathLike, read_text, reading
from rayspace.core.pictures import SUFFIXES, read_picture, without_alpha

FILE_SUFFIXES = (".npy", ".csv", ".tsv", ".txt", *SUFFIXES)


def read_pattern(path: PathLike) -> Array:
    """The transmissions in a file, (K, rows, columns[, C]). A picture's values count as they are, with white clear."""
    with reading(path, "a pattern") as file:
        if file.suffix.lower() == ".npy":
            values = np.load(file)
        else:
            values = _from_picture(file) if file.suffix.lower() in SUFFIXES else _from_table(file)
    return as_pattern(values, str(path))


def as_pattern(values: object, name: str = "the pattern") -> Array:
    """Checked transmissions, (K, rows, columns[, C]), from an array that may lack the K."""
    pattern = finite_floats(values, name)  # type: ignore[arg-type]
    if pattern.ndim not in (2, 3, 4) or not pattern.size:
        raise RayspaceError(
            f"{name} must be (rows, columns), (K, rows, columns) or (K, rows, columns, C), not {pattern.shape}"
        )
    if pattern.min() < 0 or pattern.max() > 1:
        raise RayspaceError(
            f"{name} runs from {pattern.min():g} to {pattern.max():g}; scale it to transmissions from 0 to 1"
        )
    return pattern[None] if pattern.ndim == 2 else pattern


def _from_picture(file: Path) -> Array:
    stored = read_picture(file)
    white = np.iinfo(stored.dtype).max if stored.dtype.kind == "u" else 1
    picture = without_alpha(stored) / white
    if picture.max() * white == 1 < white:
        raise RayspaceError(f"{file} holds only 0 and 1, where clear is {white}; multiply it by {white}")
    if stored.ndim == 3 and stored.shape[2] in (2, 4):  # what is transparent is clear, as on a printed film
        alpha = stored[..., -1].reshape(picture.shape[:2] + (1,) * (picture.ndim - 2)) / white
        picture = alpha * picture + (1 - alpha)
    is_grey = picture.ndim == 3 and (picture == picture[..., :1]).all()
    return (picture[..., 0] if is_grey else picture)[None]


def _from_table(file: Path) -> Array:
    typed = read_text(file).splitlines()
    lines = [re.sub(r"#([A-Z]?[a-z\s].*|$)", "", line).strip() for line in typed]  # but #N/A is a cell
    delimiter = next((mark for mark in ";\t," if any(mark in line for line in lines)), " ")
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        while fields and not fields[-1]:
            fields.pop()
        if not fields:
            continue
        try:
            rows.append([_number(field) for field in fields])
        except ValueError:
            raise RayspaceError(
                f"{file}, line {number}: {line[:40]!r} is not a row of numbers; keep only the cells"
            ) from None
        if strays := [value for value in rows[-1] if not 0 <= value <= 1]:
            raise RayspaceError(f"{file}, line {number} holds {strays[0]:g}; give only transmissions from 0 to 1")
        if len(rows[-1]) != len(rows[0]):
            raise RayspaceError(
                f"{file}, line {number} has {len(rows[-1])} cells, but the first row has {len(rows[0])}"
            )
    if not rows:
        raise RayspaceError(f"{file} holds no numbers; give one line for each row of cells")
    # A spreadsheet saves cells that were once touched. Nothing tells those from a row or a column that was lost.
    if empty := [
        number for number, line in enumerate(typed, 1) if "#" not in line and line.rstrip(" ").endswith(delimiter)
    ]:
        warnings.warn(
            f"{file}, line {empty[0]}: empty cells are left out, so the pattern has {len(rows)}×{len(rows[0])};"
            " write 0 where it is opaque",
            RayspaceWarning,
            stacklevel=2,
        )
    return np.array(rows)


def _number(field: str) -> float:
    """No transmission reaches a thousand, so a comma inside a field can only be a decimal one."""
    return float(field.removesuffix("%").replace(",", ".")) / (100 if field.endswith("%") else 1)
