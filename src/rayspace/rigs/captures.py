"""A real camera's raw frames, as a shot."""

import dataclasses
import math
import operator
import os
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, require_finite, require_memory
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.files import PathLike
from rayspace.core.transfer import Transfer, checked, decode
from rayspace.optics.camera import Camera
from rayspace.optics.placement import Placement
from rayspace.rigs.framing import Crop, layout, place_frame
from rayspace.rigs.inversion import below_black_e
from rayspace.rigs.rig import Rig
from rayspace.rigs.shot import Shot, stored_placement
from rayspace.sensors.colour import bayer_from
from rayspace.sensors.raw_files import RawFrame, frames_of, read_raw
from rayspace.sensors.sensor import Sensor

Frames = PathLike | ArrayLike | Sequence[PathLike | ArrayLike]

_MOST_CLIPPED = 0.05  # of a white frame
_SAME_TIME = 0.02


def capture(
    raw: Frames,
    rig: Rig | PathLike,
    white: Frames | None = None,
    dark: Frames | None = None,
    time_s: float | None = None,
    *,
    crop: Sequence[int] | None = None,
    views: int | tuple[int, int] | None = None,
    transfer: Transfer | None = None,
) -> Shot:
    """The shot that `rig` took, which any reconstructor takes.

    Args:
        raw: Files or arrays: one frame for each of the rig's shots, in their order.
        rig: The camera as it is built. A DNG's own mosaic and levels take the place of its sensor's.
        white: Frames of a white scene, which becomes 1 in the ray space. Several sets of them are averaged.
        dark: Frames without light, at the exposure of `raw`. Several are averaged.
        time_s: The exposure. By default the file's, or else the one that the rig would choose.
        crop: (top, left, height, width) on the sensor. A frame is cut to it, unless it has just that size.
        views: The ray space's. By default, a lenslet 1.0 camera has one for each pixel under a lenslet.
        transfer: How 8 bits encode the counts of a deeper sensor; by default "srgb".
    """
    rig, frames = rig if isinstance(rig, Rig) else Rig.named(rig), _read(raw)
    first, shots = frames[0], max(len(rig.stations), 1) * rig.patterns
    if len(frames) != shots:
        raise RayspaceError(
            f"the rig's shots number {shots} and the raw frames {len(frames)}; give one for each,"
            " and --white or --dark before every file of theirs"
        )
    if time_s is not None and not 0 < time_s < math.inf:
        raise RayspaceError(f"time_s must be a number of seconds above 0, not {time_s}")
    whole, part = _areas(first, rig, crop)
    rig = rig.replace(sensor=_as_stated(first, rig.sensor, whole))

    sets = {"raw": frames} | {
        name: _read(given) for name, given in (("white", white), ("dark", dark)) if given is not None
    }
    times = {name: _exposure(found, name) for name, found in sets.items()}
    unpadded = _unpadding([frame.numbers for found in sets.values() for frame in found], rig.sensor)

    def counts(name: str) -> Array:
        pictures = (unpadded(_cut(frame, whole, part, name)) for frame in sets[name])
        return np.stack([_counts(picture, rig.sensor, transfer, name) for picture in pictures])

    data = counts("raw")
    data = (np.rint(data) if data.dtype.kind == "f" else data).astype(np.uint16, copy=False)
    placement = _place(first, rig, part if crop else None, whole, data.shape[3:], views)
    require_memory(placement.geometry.shape, np.float32, "the ray space of the whole crop")
    known_s = times["raw"] or time_s
    time_s = float(time_s or times["raw"] or rig.time_s(Camera(rig, rig.pixels, placement)))
    notes = first.notes or {"seed": 0, "model": "capture"}
    shot = Shot(data, rig, placement, time_s, notes["seed"], notes["model"])
    if dark is not None:
        darks = counts("dark")
        if known_s and (dark_s := times["dark"]) and not math.isclose(dark_s, known_s, rel_tol=_SAME_TIME):
            raise RayspaceError(f"the dark frames took {dark_s:g} s and the raw ones {known_s:g}; take both alike")
        shot = dataclasses.replace(shot, dark_dn=_mean(darks, data, "dark", shared=rig.exposures == shots))
    if white is not None:
        longer = known_s / white_s if known_s and (white_s := times["white"]) else 1.0
        whites = _mean(counts("white"), data, "white", shared=False)
        shot = dataclasses.replace(shot, white_e=_white_electrons(shot, whites, longer))
    if (deficit_dn := below_black_e(shot) * rig.sensor.readout.gain_dn_per_e) >= 1:
        mend = "check [sensor] black_level_dn" if dark is None else "was the dark frame taken with the same settings?"
        message = f"some raw pixels lie {deficit_dn:.0f} counts further below black than noise explains; {mend}"
        warnings.warn(message, RayspaceWarning, stacklevel=2)
    return shot


def _read(frames: Frames) -> list[RawFrame]:
    if isinstance(frames, str | os.PathLike):
        return read_raw(frames)
    if (
        isinstance(frames, list | tuple)
        and frames
        and all(isinstance(f, str | os.PathLike | np.ndarray) for f in frames)
    ):
        return [frame for item in frames for frame in _read(item)]
    return frames_of(np.asarray(frames))


def _exposure(frames: list[RawFrame], name: str) -> float | None:
    """The one that these frames state, if any does."""
    times = [frame.time_s for frame in frames if frame.time_s]
    if times and not math.isclose(min(times), max(times), rel_tol=_SAME_TIME):
        raise RayspaceError(
            f"the {name} frames took {min(times):g} to {max(times):g} s; take them all at one fixed exposure"
        )
    return times[0] if times else None


def _unpadding(pictures: list[Array], sensor: Sensor) -> Callable[[Array], Array]:
    """What shifts back counts that are padded to 16 bits with low zeros. A dark frame stays small though it is."""
    spare, (_, _, _, black, largest) = 2 ** (16 - sensor.bits), sensor.readout

    def may_be(picture: Array) -> bool:
        if spare == 1 or picture.dtype != np.uint16 or np.bitwise_or.reduce(picture, None) % spare:
            return False
        return bool(picture.max() > largest or np.median(picture) >= spare * black / 2)

    # Counts that were not padded would not have many levels and still no low bit set.
    is_padded = any(may_be(one) and (one.max() > largest or len(np.unique(one)) >= 8) for one in pictures)
    return lambda picture: picture // spare if is_padded and may_be(picture) else picture


def _areas(frame: RawFrame, rig: Rig, crop: Sequence[int] | None) -> tuple[Crop, Crop]:
    """The part of the sensor that a frame holds, and the part of it that is wanted."""
    (height, width), (rows, cols) = frame.numbers.shape[:2], rig.pixels.shape
    try:
        top, left, down, across = map(operator.index, (0, 0, height, width) if crop is None else crop)
    except (TypeError, ValueError):
        raise RayspaceError(f"crop takes four whole numbers, top, left, height and width, not {crop!r}") from None
    if (height, width) == (rows, cols):
        y, x = 0, 0
    elif frame.notes and frame.notes["layout"]["pixels"] == [rows, cols]:
        y, x = frame.notes["corner"]
    elif crop is not None and (height, width) == (down, across):
        y, x = top, left
    else:
        raise RayspaceError(
            f"the frame has {height}×{width} pixels and the sensor {rows}×{cols}; set [sensor] pixels ="
            f" [{height * rig.sensor.binning}, {width * rig.sensor.binning}], or give the crop that it was read from"
        )
    if crop is None:
        return (y, x, height, width), (y, x, height, width)
    bottom, right = min(y + height, rows), min(x + width, cols)
    if not (max(y, 0) <= top < top + down <= bottom and max(x, 0) <= left < left + across <= right):
        raise RayspaceError(
            f"the crop {top},{left},{down},{across} is not inside rows {max(y, 0)} to {bottom} and columns {max(x, 0)}"
            f" to {right}; it is top, left, height and width"
        )
    return (y, x, height, width), (top, left, down, across)


def _cut(frame: RawFrame, whole: Crop, part: Crop, name: str) -> Array:
    if (size := frame.numbers.shape[:2]) != whole[2:]:
        sizes = f"{size[0]}×{size[1]} pixels and the first raw one {whole[2]}×{whole[3]}"
        raise RayspaceError(f"a {name} frame has {sizes}; take all with the same settings")
    return frame.numbers[part[0] - whole[0] :, part[1] - whole[1] :][: part[2], : part[3]]


def _as_stated(frame: RawFrame, sensor: Sensor, area: Crop) -> Sensor:
    """The sensor with the mosaic and the levels that a real camera's DNG states."""
    if frame.levels is None or frame.notes:
        return sensor
    (black, white), colour = frame.levels, "mono" if frame.numbers.ndim == 2 else "stacked"
    gain = sensor.gain_dn_per_e or (white - black) / sensor.full_well_e
    return sensor.replace(
        colour="bayer" if frame.bayer else colour,
        bayer=bayer_from(frame.bayer, -area[0], -area[1]) if frame.bayer else sensor.bayer,
        bits=min(int(max(white, frame.numbers.max())).bit_length(), 16),
        black_level_dn=black,
        gain_dn_per_e=gain,
        full_well_e=min(sensor.full_well_e, (white - black) / gain),
    )


def _counts(picture: Array, sensor: Sensor, transfer: Transfer | None, name: str) -> Array:
    """What the sensor counted, from a picture that may hold it in fewer or more bits."""
    _, _, gain, black, largest = sensor.readout
    curve = checked(transfer or "srgb")
    if picture.ndim == 3 and (sensor.colour != "stacked" or picture.shape[2] == 1):
        if (picture != picture[..., :1]).any():
            raise RayspaceError(f'the {name} frame is in colour and the sensor {sensor.colour}; set colour = "stacked"')
        picture = picture[..., 0]
    if picture.dtype == np.uint8 and sensor.bits > 8:
        if curve == "linear":  # the top 8 bits
            return (picture + np.float32(0.5)) * 2 ** (sensor.bits - 8) - 0.5
        decode(picture, curve, light := np.empty(picture.shape, np.float32))
        return black + gain * sensor.saturation_e * light
    low, high = require_finite(picture, f"the {name} frame").min(), picture.max()
    if picture.dtype.kind == "f" and 0 < high <= 1 < largest:
        raise RayspaceError(f"the {name} frame runs from 0 to 1; give the counts that the sensor stored")
    if low < 0 or high > largest:
        raise RayspaceError(
            f"the {name} frame runs from {low:g} to {high:g}, and {sensor.bits} bits from 0 to {largest:g};"
            " give the counts as they were stored, and set [sensor] bits"
        )
    return picture


def _place(
    frame: RawFrame, rig: Rig, crop: Crop | None, whole: Crop, channels: tuple[int, ...], views: object
) -> Placement:
    """A file that this rig's simulation wrote keeps its rays and its lattice. Any other gets the rays of its pixels."""
    parity: Sequence[int] = (1, 1)
    if frame.notes and frame.notes["layout"] == layout(rig):
        simulated = stored_placement(frame.notes["placement"])
        if crop is None and views is None:
            return simulated
        parity = simulated.parity
    coloured = rig.sensor.colour == "bayer" or (rig.mask is not None and rig.mask.values.ndim == 4)
    grid = rig.replace(scene={"views": views}).scene.views
    return place_frame(rig, crop or whole, channels or (3,) * coloured, grid, parity)


def _mean(frames: Array, data: Array, name: str, *, shared: bool) -> Array:
    """The mean frame of each shot, from whole sets of them; or, if they may be `shared`, one mean for all."""
    if frames.shape[1:] != data.shape[1:]:
        raise RayspaceError(f"the {name} frames and the raw ones differ in their channels; save all in the same way")
    if shared:
        return np.broadcast_to(frames.mean(0, dtype=np.float32), data.shape)
    if len(frames) % len(data):
        raise RayspaceError(f"each of the {len(data)} shots needs its own {name} frame, and there are {len(frames)}")
    return frames.reshape(-1, *data.shape).mean(0, dtype=np.float32)


def _white_electrons(shot: Shot, numbers: Array, longer: float) -> Array:
    """What white would give in the shot's time, which is `longer` than the frame's; 0 where the frame cannot tell."""
    sensor = shot.rig.sensor
    sound = sensor.unclipped(numbers)
    if (clipped := 1 - sound.mean()) > _MOST_CLIPPED:
        raise RayspaceError(
            f"{clipped:.0%} of the white frame is clipped; expose it less, or check the sensor's levels"
        )
    electrons = longer * shot.electrons(numbers) + (longer - 1) * sensor.dark_e_per_s * shot.time_s
    if np.quantile(electrons[:, ::3, ::3], 0.99) < 10 * math.sqrt(sensor.variance_e2(0, shot.time_s)):
        raise RayspaceError("the white frame is hardly brighter than the dark; are the two swapped?")
    return np.where(sound, electrons.clip(0), np.float32(0))
