"""The ways back from a camera's operator to the code in its aperture. Each is a `Pull`, after its first arguments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.operator import Operator
from rayspace.optics.array import Station
from rayspace.optics.gradients import Gradient, view_products
from rayspace.optics.masks import Code
from rayspace.optics.pupil import Cells, CodedPupil, open_areas, seen_from
from rayspace.optics.resampling import Picture

_NUDGE = 1e-6  # of a cell's transmission; in float64 it leaves six good digits


def pull_mix(station: Station, code: Code | None, cells: Sequence[Cells], _: Operator, x: Array, y: Array) -> Gradient:
    """Of a weighted sum of the views."""
    return _from_weights(station, code, cells, view_products(x, y))


def pull_warps(
    build: Callable[..., Operator],
    pictures: Sequence[Picture],
    code: Code | None,
    cells: Sequence[Cells],
    _: Operator,
    x: Array,
    y: Array,
) -> Gradient:
    """Of weighted sums of warped views. The warps are made anew with the code clear, as they leave dark views out."""
    total = Gradient()
    for picture, shots in zip(pictures, np.split(y, len(pictures)), strict=True):
        areas = open_areas(picture.station.lens, None, *seen_from(cells, picture.station.position))[0]
        rows, cols = lit = np.nonzero(areas)
        warp = build(cells, [picture._replace(rows=rows, cols=cols, target=0 * rows, weight=areas[lit])], 1)
        products = [(warp.adjoint(shot[None]) * x).reshape(*areas.shape, -1).sum(2) for shot in shots]
        total += _from_weights(picture.station, code, cells, products / np.where(areas > 0, areas, math.inf))
    return total


def pull_lenslets(build: Callable[..., Operator], pupil: CodedPupil, _: Operator, x: Array, y: Array) -> Gradient:
    """Of the gather through lenslets, by a difference for each cell, in all the shots at once.

    The code shapes each micro-image's own table of trims, through which the kernels have no way back.
    """
    assert pupil.code
    x, values = x.astype(np.float64), pupil.code.values.astype(np.float64)
    before, gradient = build(replace(pupil, code=pupil.code.replace(pattern=values))).forward(x), np.zeros(values.shape)
    for row, col in np.ndindex(values.shape[1:]):
        nudged, nudge = values.copy(), np.where(values[:, row, col] < 0.5, _NUDGE, -_NUDGE)
        nudged[:, row, col] += nudge
        after = build(replace(pupil, code=pupil.code.replace(pattern=nudged))).forward(x)
        gradient[:, row, col] = ((after - before) * y).reshape(len(y), -1).sum(1) / nudge
    return Gradient(code=gradient)


def _from_weights(station: Station, code: Code | None, cells: Sequence[Cells], on_weights: Array) -> Gradient:
    """A view's weight is the solid angle that its cell has open."""
    solid_angle = cells[0].width * cells[1].width / station.lens.image_distance_mm**2
    return CodedPupil(station.lens, code, station.gain).pulled(
        seen_from(cells, station.position), on_weights * solid_angle
    )
