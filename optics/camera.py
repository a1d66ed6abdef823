"""Optics with a ray space placed before them, and the operator between the two."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rayspace.core.arrays import Array, Shape, require_memory
from rayspace.core.grid import PixelGrid, centres
from rayspace.core.operator import Operator
from rayspace.core.pointwise import Gain
from rayspace.core.stacking import stack
from rayspace.optics.arrangement import Optics
from rayspace.optics.array import Station
from rayspace.optics.code_gradients import pull_lenslets, pull_mix, pull_warps
from rayspace.optics.diffraction import Obstacles, point_spread, sorted_obstacles, stacked
from rayspace.optics.gradients import Gradient, with_pull
from rayspace.optics.kernels.blur import Blur
from rayspace.optics.kernels.mix import ViewMix
from rayspace.optics.lens import Lens
from rayspace.optics.lenslet_tables import through_lenslets
from rayspace.optics.lenslets import Lenslets
from rayspace.optics.mask_tables import Shadows
from rayspace.optics.placement import Placement, SensorWindow, apparent_lenslets, sample_pitch_mm, sensor_scale
from rayspace.optics.pupil import Cells, CodedPupil, open_areas, seen_from
from rayspace.optics.resampling import Picture, resample
from rayspace.optics.white import white_image
from rayspace.scenes.geometry import Geometry

_is_close = functools.partial(math.isclose, rel_tol=1e-5, abs_tol=1e-8)


@dataclasses.dataclass(frozen=True)
class Camera:
    """`optics` before a grid of `pixels`, as the optics see it through any relay, with a ray space in place."""

    optics: Optics
    pixels: PixelGrid
    placement: Placement

    @property
    def geometry(self) -> Geometry:
        return self.placement.geometry

    @property
    def shots_shape(self) -> Shape:
        """(K, h, w[, C]), before any colour filter."""
        shots = max(len(self.optics.stations), 1) * self.optics.patterns
        return (shots, *self.placement.size, *self.geometry.shape[4:])

    @property
    def windows(self) -> list[SensorWindow]:
        """The simulated pixels of each station."""
        (height, width), pitch = self.placement.size, self.pixels.pitch_mm
        return [
            SensorWindow((height, width), pitch, np.multiply(centre, pitch)) for centre in self.placement.centres_px
        ]

    @functools.cached_property
    def resamples(self) -> bool:
        """Whether the pixels of the ray space are not simply the sensor's."""
        pairs = zip(self.optics.stations, self.windows, strict=False)
        return bool(self.optics.lenslets) or not all(self._is_aligned(*pair) for pair in pairs)

    @property
    def lenslets(self) -> Lenslets | None:
        """The lenslets, as the pixels see them."""
        return apparent_lenslets(self.optics, self.pixels)

    def micro_image_scale(self, station: int = 0) -> float:
        """The pitch of the micro-images over that of the lenslets: 1 + apparent gap / (exit pupil to lenslets)."""
        if self.optics.lens is None or (lenslets := self.lenslets) is None:
            return 1.0
        return 1 + lenslets.gap / (self.optics.stations[station].lens.exit_pupil_distance_mm + lenslets.behind_image)

    def obstacles(self, lens: Lens | None) -> tuple[Obstacles, Obstacles]:
        """What diffracts the light of each view before it meets a mask or lenslets, and what that of the shot."""
        return sorted_obstacles(lens, self.optics.code, self.optics.mask, self.lenslets, self.pixels, self.optics.light)

    def spread(self, lens: Lens | None) -> Array | None:
        """How diffraction spreads one pixel's light in each shot, (K, C, 2R + 1, 2R + 1); None if hardly at all."""
        # A micro-image is already integrated over the pixels, and its edges fall anywhere in them.
        width = 0 if self.optics.lenslets else math.sqrt(self.pixels.fill_factor)
        channels, pitch = self.geometry.channels, self.pixels.pitch_mm
        return point_spread(self.obstacles(lens)[1], self.optics.light, channels, pitch, width)

    def with_geometry(self, geometry: Geometry) -> "Camera":
        """The same hardware and pixels, before another sampling of the rays."""
        cell = np.multiply(self.placement.cell_mm, geometry.scale[0] / self.geometry.scale[0]).tolist()
        return dataclasses.replace(self, placement=dataclasses.replace(self.placement, geometry=geometry, cell_mm=cell))

    def white_peak(self) -> float:
        """The greatest irradiance that a white scene gives any pixel."""
        colours = self.geometry.shape[4:] if self.optics.mask else ()
        grey = self.geometry.replace(shape=self.geometry.shape[:4] + colours)
        return float(white_image(self.with_geometry(grey).operator()).max())

    def coverage(self) -> Array:
        """How much of each view's cell, (V, U), the stops leave open; or of a pupil, where that is the smaller."""
        rows, cols = self.placement.cells()
        shares = [
            open_areas(lens, None, rows.seen_from(y), cols.seen_from(x))[0]
            / min(rows.width * cols.width, lens.pupil_area_mm2)
            for lens, (y, x), *_ in self.optics.stations
        ]
        return np.max(shares, 0).clip(0, 1) if shares else np.ones(self.geometry.views)

    def operator(self, cells: Sequence[Cells] | None = None) -> Operator:
        """From radiance to each pixel's irradiance, in steradians, for the views' whole cells or the given ones."""
        gather, finish = self.gather(cells or self.placement.cells()), self.finish()
        return finish @ gather if finish else gather

    def gather(self, cells: Sequence[Cells]) -> Operator:
        """The first part of `operator`: all that hangs on the cells."""
        optics = self.optics
        require_memory(self.shots_shape, np.float32, "the shot")
        if optics.lenslets and optics.lens is None:
            return self._through_lenslets(None, None, self.geometry, cells, self.windows[0])
        if self.resamples and not (self.casts_shadows or optics.lenslets):
            return self._warped_sums(cells)
        parts = [
            self._station(station, window, cells) for station, window in zip(optics.stations, self.windows, strict=True)
        ]
        return parts[0] if len(parts) == 1 else stack(parts)

    def finish(self) -> Operator | None:
        """The rest of `operator`: the blur of the shots, and the fall-off that no gather holds; None if neither."""
        if self.casts_shadows and not self.optics.lenslets:
            return None  # the tables of shadows are made to fit their blur, and bring it along
        return self.blur(None if self.resamples else self.fall_off())

    def fall_off(self) -> Array:
        """cos⁴ at each pixel, (K or 1, h, w, C)."""
        lenses = [station.lens for station in self.optics.stations]
        gain = np.concatenate(list(map(self._fall_off, lenses, self.windows)))
        return gain.repeat(self.optics.patterns if len(lenses) > 1 else 1, 0)

    def blur(self, gain: Array | None = None) -> Operator | None:
        """The diffraction of the shots, which is the same all over the field, and then a `gain`; None if neither."""
        optics, shape = self.optics, self.shots_shape
        lenses = [station.lens for station in optics.stations]
        spreads = [self.spread(lens) for lens in lenses] or [self.spread(None)]
        if all(spread is None for spread in spreads):
            return None if gain is None else Gain(gain.reshape(-1, *shape[1:]), shape)
        spread = np.concatenate(stacked(spreads, optics.patterns, self.geometry.channels))
        # Behind a main lens the picture goes on beyond the window. Integral pickup ends with its lenslets.
        return Blur.keeping_white(spread, shape, gain=gain) if lenses else Blur(spread, shape)

    @property
    def casts_shadows(self) -> bool:
        """Whether a ray's weight hangs on its view and its pixel together."""
        return bool(self.optics.mask) or math.isfinite(self.pixels.half_angle_deg)

    def _coded(self, operator: Operator, pull: Callable[..., Gradient], *arguments: Any) -> Operator:
        """The operator, with the way back to the code if there is one."""
        return with_pull(operator, functools.partial(pull, *arguments)) if self.optics.code else operator

    def _through_lenslets(
        self,
        lens: Lens | None,
        pupil: CodedPupil | None,
        geometry: Geometry,
        cells: Sequence[Cells],
        window: SensorWindow,
    ) -> Operator:
        lenslets, (rows, cols) = self.lenslets, self.placement.parity
        assert lenslets
        tables: dict[str, Any] = {"geometry": geometry, "cells": cells, "window": window, "pixels": self.pixels}
        build: Callable[..., Operator] = functools.partial(
            through_lenslets, lens, lenslets, **tables, parity=(rows, cols)
        )
        return self._coded(build(pupil), pull_lenslets, build, pupil)

    def _fall_off(self, lens: Lens, window: SensorWindow, trim: Array | float = 1.0) -> Array:
        """cos⁴ times `trim`, (K or 1, h, w, C)."""
        y, x = (centres(n, window.pitch_mm) + middle for n, middle in zip(window.size, window.centre_mm, strict=True))
        factor = lens.fall_off(y.astype(np.float32)[:, None], x.astype(np.float32))[None, ..., None] * np.float32(trim)
        # One factor for each element, as NumPy broadcasts slowly along a short last axis.
        return np.asarray(factor.repeat(self.geometry.channels // factor.shape[3], 3))

    def _areas(self, station: Station, cells: Sequence[Cells]) -> Array:
        areas = station.gain * open_areas(station.lens, self.optics.code, *seen_from(cells, station.position))
        return np.broadcast_to(areas, (self.optics.patterns, *areas.shape[1:]))

    def _is_aligned(self, station: Station, window: SensorWindow) -> bool:
        """Whether each pixel of each view is a pixel of the window."""
        geometry, lens = self.geometry, station.lens
        return (
            station.is_straight
            and geometry.size == window.size
            and geometry.focus_distance_mm == geometry.sharp_mm == lens.focus_distance_mm
            and math.isclose(geometry.scale[1], lens.image_distance_mm / window.pitch_mm)
            and all(map(_is_close, geometry.centre_px, window.centre_mm / window.pitch_mm))
        )

    def _warped_sums(self, cells: Sequence[Cells]) -> Operator:
        """Plain and coded cameras, which add each view straight to their shots."""
        pictures = []
        for index, (station, window) in enumerate(zip(self.optics.stations, self.windows, strict=True)):
            weights = self._areas(station, cells) / station.lens.image_distance_mm**2
            shot, rows, cols = lit = np.nonzero(weights)
            pictures.append(Picture(station, window.centre_mm, rows, cols, index * len(weights) + shot, weights[lit]))
        return self._coded(self._warp(cells, pictures), pull_warps, self._warp, pictures, self.optics.code, cells)

    def _warp(self, cells: Sequence[Cells], pictures: Sequence[Picture], shots: int | None = None) -> Operator:
        pixels, (count, *size) = self.pixels, self.shots_shape[:3]
        return resample(
            pictures, self.geometry, cells, pixels.pitch_mm, (shots or count,), tuple(size), pixels.fill_factor
        )

    def _station(self, station: Station, window: SensorWindow, cells: Sequence[Cells]) -> Operator:
        """One station's shots. If its elements cannot read the ray space as it is, a warp first brings it to them."""
        optics, lens, geometry = self.optics, station.lens, self.geometry
        warp = None
        if not (station.is_straight if optics.lenslets else self._is_aligned(station, window)):
            warp, geometry, cells = self._own_rays(station, window, cells)
        pupil = CodedPupil(lens, optics.code, station.gain)
        if optics.lenslets:
            operator = self._through_lenslets(lens, pupil, geometry, cells, window)
        elif self.casts_shadows:
            shadows = Shadows(lens, optics.mask, optics.light, self.pixels, window, geometry.shape[4:])
            masked, trim = shadows.operator(pupil, cells, self.obstacles(lens)[1])
            shape = masked.output_shape
            operator = Gain(self._fall_off(lens, window, trim).reshape(-1, *shape[1:]), shape) @ masked
            if optics.code or optics.mask:
                with_pull(operator, functools.partial(self._pull_shadows, shadows, pupil, cells, window))
        else:
            mixed = ViewMix(self._areas(station, cells) / lens.image_distance_mm**2, geometry.shape)
            operator = self._coded(mixed, pull_mix, station, optics.code, cells)
        pitch = lens.image_distance_mm / geometry.scale[1]
        if (spread := point_spread(self.obstacles(lens)[0], optics.light, geometry.channels, pitch, 1)) is not None:
            operator = operator @ Blur.keeping_white(spread.mean(0, keepdims=True), geometry.shape, 2)
        return operator @ warp if warp else operator

    def _pull_shadows(
        self, shadows: Shadows, pupil: CodedPupil, cells: Sequence[Cells], window: SensorWindow, *arguments: Any
    ) -> Gradient:
        product, x, y = arguments
        plain, trimmed = y * self._fall_off(pupil.lens, window).reshape(y.shape[1:]), product.outer.adjoint(y)
        return shadows.gradient(pupil, cells, self.obstacles(pupil.lens)[1], product.inner, x, plain, trimmed)

    def _own_rays(
        self, station: Station, window: SensorWindow, cells: Sequence[Cells]
    ) -> tuple[Operator, Geometry, list[Cells]]:
        """The warp to the views that a station's pupil covers, as it sees them; and their geometry and cells."""
        lens, scale = station.lens, sensor_scale(self.optics, self.pixels)
        pitch, size, centre = window.pitch_mm, window.size, window.centre_mm / window.pitch_mm
        if lenslets := self.optics.lenslets:  # on the lenslets' own grid, and under all those that light the window
            pitch = min(sample_pitch_mm(self.optics, self.pixels), station.image_distance_mm / self.geometry.scale[1])
            wanted = np.ceil((np.multiply(size, window.pitch_mm) / scale + 2 * lenslets.pitch_mm) / pitch).astype(int)
            height, width = (wanted + (wanted - self.geometry.size) % 2).tolist()
            size, centre = (height, width), np.round(window.centre_mm / scale / pitch)
        lit = [np.flatnonzero(self._areas(station, cells).any((0, other))) for other in (2, 1)]
        index = [np.arange(found.min(), found.max() + 1) if found.size else np.zeros(1, int) for found in lit]
        shape = (*map(len, index), *size, *self.geometry.shape[4:])
        require_memory(shape, np.float32, "the resampled ray space")
        rows, cols = (grid.ravel() for grid in np.meshgrid(*index, indexing="ij"))
        picture = Picture(station, centre * pitch, rows, cols, np.arange(len(rows)), np.ones(len(rows)))
        geometry = Geometry(
            shape, self.geometry.scale[0], lens.image_distance_mm / pitch, lens.focus_distance_mm, tuple(centre)
        )
        own = [
            Cells(along.view[chosen], along.middle[chosen], along.width).seen_from(position)
            for along, chosen, position in zip(cells, index, station.position, strict=True)
        ]
        fill_factor = 1 if lenslets else self.pixels.fill_factor
        return resample([picture], self.geometry, cells, pitch, shape[:2], size, fill_factor), geometry, own
