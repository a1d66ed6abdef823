"""Tie a rig to the camera on the bench: where its lenslets or its mask really lie."""

import dataclasses
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, require_finite
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.files import HDF5_SUFFIXES, PathLike, writing
from rayspace.core.transfer import decode
from rayspace.recon.integral.grid import Grid
from rayspace.recon.integral.lattice import find_grid
from rayspace.rigs.lenslet_fit import fit_lenslets
from rayspace.rigs.mask_fit import fit_mask
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import Changes, rewritten, with_source
from rayspace.rigs.shot import Shot
from rayspace.rigs.whites import Whites
from rayspace.sensors.raw_files import RawFrame, frames_of, read_raw

Frame = PathLike | Shot | ArrayLike

_DIGITS = 9  # of the numbers in a rig: a thousandth of a pixel across the largest sensor


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What `calibrate` found.

    Attributes:
        grid: Of the micro-images, in pixels. A mask camera has none.
        rig: The given rig with the `changes`, which are new keys for its tables.
        match: For a mask, the correlation of the new rig's shadow with that in the frames.
        source: The rig's file.
    """

    grid: Grid | None = None
    rig: Rig | None = dataclasses.field(default=None, repr=False)
    changes: Changes = dataclasses.field(default_factory=dict)
    match: float | None = None
    source: Path | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """All of it as plain values, for printing."""
        seen = dataclasses.asdict(self.grid) if self.grid else {"match": self.match}
        seen = {"grid" if name == "kind" else name: value for name, value in seen.items() if value is not None}
        return seen | {f"{table}.{key}": value for table, keys in self.changes.items() for key, value in keys.items()}

    def save(self, path: PathLike) -> None:
        """Write the rig's file with the changes. Its comments stay, and the files that it names are still found."""
        if self.source is None:
            raise RayspaceError("there is no rig file to write into; calibrate with the name of a rig file or a preset")
        if Path(path).suffix.lower() != ".toml":
            raise RayspaceError(f"a rig is a .toml file, and {path} is not; choose another name for the output")
        text = rewritten(self.source, self.changes, Path(path).parent)
        with writing(path) as draft:
            draft.write_text(text, "utf-8")


def calibrate(
    white: Frame | Sequence[Frame],
    rig: Rig | PathLike | None = None,
    *,
    dark: Frame | None = None,
    f_number: float | None = None,
    corner: Sequence[int] | None = None,
) -> Calibration:
    """Find the grid of a lenslet camera, or with a `rig` that has a mask, where that mask lies.

    Args:
        white: A frame of a white scene, as a file, a shot or an array (h, w[, C]); or a list, in the order of the rig's
            shots. Lenslets also show in an ordinary raw frame.
        rig: A rig, its file or a preset, to put the result in.
        dark: A frame without light, to subtract.
        f_number: At which the frames were taken, if not at the rig's.
        corner: The sensor's row and column at which a cropped frame starts. By default it is centred.
    """
    rig, source = (None, None) if rig is None else with_source(rig)
    if rig and not (rig.mask or rig.lenslets):
        raise RayspaceError("the rig has neither [lenslets] nor a [mask], so there is nothing in it to calibrate")
    if f_number is not None and not (rig and rig.lens):
        raise RayspaceError("an f-number needs a rig with a [lens]")
    frames, centre = _stack(white)
    if dark is not None:
        black = _stack(dark)[0].mean(0)
        if black.shape != frames.shape[1:]:
            raise RayspaceError(f"the dark frame has the shape {black.shape}, but the white one {frames.shape[1:]}")
        frames -= black
    if rig is None:
        return Calibration(_grid(frames))

    whites = _on_sensor(frames, rig, centre, corner)
    bench = rig if f_number is None else rig.replace(lens={"f_number": f_number})
    if rig.mask:
        grid, (keys, match) = None, fit_mask(whites, bench)
    else:
        grid, match = _grid(frames), None
        keys = fit_lenslets(whites, grid, bench)
    changes = {"mask" if rig.mask else "lenslets": {key: _rounded(value) for key, value in keys.items()}}
    return Calibration(grid, rig.replace(**changes), changes, match, source)


def _grid(frames: Array) -> Grid:
    grid = find_grid(frames.mean(0) if len(frames) > 1 else frames[0], shaded=True)
    if (grid.residual_px or 0) > 0.3:
        message = f"the micro-images lie {grid.residual_px:.1f} pixels from this grid; a white frame gives a truer one"
        warnings.warn(message, RayspaceWarning, stacklevel=3)
    return grid


def _stack(frames: Frame | Sequence[Frame]) -> tuple[Array, Array]:
    """(K, h, w, C), from whatever holds frames; and where their middle lies from the axis, if they are simulated."""
    found = list(_read(frames))
    if len(shapes := {frame.numbers.shape for frame in found}) != 1:
        raise RayspaceError(f"give one or more frames of one shape, not {sorted(shapes)}")
    stack = np.empty((len(found), *np.atleast_3d(found[0].numbers).shape), np.float32)
    for frame, light in zip(found, stack, strict=True):
        numbers = np.atleast_3d(frame.numbers)
        if numbers.dtype == np.uint8:
            decode(numbers, None, light)
        else:
            light[...] = numbers
    centre = found[0].notes["placement"]["centres_px"][0] if found[0].notes else (0, 0)
    return require_finite(stack, "the stack of frames"), np.array(centre, float)


def _read(frames: Any) -> Iterator[RawFrame]:
    if isinstance(frames, str | os.PathLike):
        yield from _read(Shot.load(frames)) if Path(frames).suffix.lower() in HDF5_SUFFIXES else read_raw(frames)
    elif isinstance(frames, Shot):
        yield from (RawFrame(frame, notes={"placement": vars(frames.placement)}) for frame in frames.data)
    elif isinstance(frames, list | tuple) and not any(np.ndim(frame) == 1 for frame in frames):
        for frame in frames:
            yield from _read(frame)
    else:
        yield from frames_of(np.asarray(frames))


def _on_sensor(frames: Array, rig: Rig, centre_px: Array, corner: Sequence[int] | None) -> Whites:
    """One frame for each of the rig's first shots, with their place on the sensor."""
    size, sensor = np.array(frames.shape[1:3]), np.array(rig.pixels.shape)
    first = centre_px + (sensor - size) / 2 if corner is None else np.array(corner)
    if first.shape != (2,) or (first < -0.5).any() or (first + size > sensor + 0.5).any():
        where = "" if corner is None else f" from the corner {tuple(corner)}"
        raise RayspaceError(
            f"a frame of {size[0]}×{size[1]} pixels{where} does not fit the rig's sensor of {sensor[0]}×{sensor[1]};"
            " correct [sensor] pixels"
        )
    if len(frames) > rig.patterns:  # more frames of the same shots only lower the noise
        if len(frames) % rig.patterns:
            raise RayspaceError(f"{len(frames)} frames are no whole number of sets of the rig's {rig.patterns} shots")
        frames = frames.reshape(-1, rig.patterns, *frames.shape[1:]).mean(0)
    return Whites(frames, first - (sensor - size) / 2)


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{round(value, 7):.{_DIGITS}g}") if isinstance(value, float) else value
