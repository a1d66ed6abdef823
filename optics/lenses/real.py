"""A real lens on a camera: scaled, stopped down and focused.

The elements behind the lens are described for an ideal one. So a real lens is that ideal lens, with a map from each of
its rays to the real ray that leaves the same point of the image through the same point of the stop.

z is 0 at the entrance pupil. Light runs toward +z through `forward`, and rays from the sensor do so through `backward`.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.grid import centres
from rayspace.core.spec import SpecError
from rayspace.optics.kernels.surfaces import aim, as_rays, crossing, trace
from rayspace.optics.lens import Lens
from rayspace.optics.lenses.glass import D_LINE_NM
from rayspace.optics.light import Light

_FEWEST_WAVELENGTHS = 3
_ZONE = 0.6  # of the pupil's radius: near where a cubic that vanishes on the axis and at the rim peaks


class Rays(NamedTuple):
    """Real rays, each named by a point of the image and a point of the ideal pupil.

    Attributes:
        slope: As it leaves the sensor, where the image is upside down; (..., 2).
        aim: The point at which it meets the plane in focus, over that plane's distance; (..., 2).
        light: The projected solid angle around it, for each mm² of the ideal pupil.
        reach: The greatest (r/rim)² on its way. Past 1 the ray is blocked, and with NaN there is none.
    """

    slope: Array
    aim: Array
    light: Array
    reach: Array


class RealLens:
    """The `design` of `lens`, moved until the spot on the axis is least in the middle of the light's band.

    Points of the ideal pupil spread evenly over the stop, where a code lies. With `by_slope` they spread evenly over
    the slopes at the middle of the image instead, which is what a mask or lenslets see. The rim is the same in both.
    """

    def __init__(self, lens: Lens, light: Light | None = None, *, by_slope: bool = False) -> None:
        if not isinstance(lens, Lens):
            raise RayspaceError('RealLens takes a Lens, such as rig.lens or Lens(design="triplet")')
        if lens.design is None:
            raise RayspaceError('the lens is ideal; give it a design, such as design = "double-gauss"')
        self.lens, self.light, self.design = lens, light or Light(), lens.design.scaled(lens.focal_length_mm)
        self.middle_nm = sum(self.light.band_nm) / 2
        self._tables: dict[float, Array] = {}
        rim = as_rays(0, np.array([lens.pupil_mm / 2, 0]), np.zeros(2))
        #: Half the width of the stop, which lets in a beam of f/N along the axis.
        self.iris_mm = abs(float(trace(self.forward(D_LINE_NM)[: self.design.stop + 1], rim)[0, 0]))
        #: From the entrance pupil to the sensor.
        self.image_mm = self._best_focus()
        if not (self.clearance_mm > -0.01 * lens.focal_length_mm and lens.focus_distance_mm > self.front_mm):
            reason = (
                f"cannot be focused at {lens.focus_distance_mm:g} mm, as the scene or its image would lie inside it"
            )
            raise SpecError("lens.design", reason)
        rear, axis = self.backward(self.middle_nm)[: -self.design.stop or None], np.zeros(2)
        self._cone = float(aim(rear, -self.image_mm, axis, np.array([self.iris_mm, 0]))[0][0])
        if not self._cone > 0:
            raise SpecError("lens.design", "forms an image between its stop and the sensor, or no ray passes its stop")
        zone = trace(rear, as_rays(-self.image_mm, axis, np.array([_ZONE * self._cone, 0])))[0, 0]
        self._bulge = by_slope * (zone / (_ZONE * self.iris_mm) - 1) / (1 - _ZONE**2)

    @property
    def front_mm(self) -> float:
        """From the entrance pupil to the first vertex."""
        return self.design.paraxial.entrance_pupil_mm

    @property
    def clearance_mm(self) -> float:
        """From the last vertex to the sensor."""
        return float(self.image_mm - self.forward(D_LINE_NM)["z"][-1])

    @functools.cached_property
    def ideal(self) -> Lens:
        """The ideal lens with the same pupils, that sends the same cone of rays to the middle of the image."""
        lens = self.lens
        distance = lens.pupil_mm / 2 / self._cone
        magnification = lens.exit_pupil_distance_mm / distance
        focal_length = 1 / (1 / distance + 1 / (magnification * lens.focus_distance_mm))
        return Lens(
            focal_length_mm=focal_length,
            f_number=focal_length / lens.pupil_mm,
            focus_distance_mm=lens.focus_distance_mm,
            stop=lens.stop,
            pupil_magnification=magnification,
        )

    def wavelengths_nm(self, channels: int) -> Array:
        """At which each channel is traced, (channels, n). Grey gets several, or it would show no colour blur."""
        return self.light.wavelengths_nm(channels, -(-_FEWEST_WAVELENGTHS // channels))

    def forward(self, wavelength_nm: float) -> Array:
        """The surfaces from the scene to the sensor. The stop has no rim here, since the iris takes its place."""
        if wavelength_nm not in self._tables:
            table = self.design.table(wavelength_nm)
            table["z"] -= self.front_mm
            table["rim"][self.design.stop] = math.inf
            self._tables[wavelength_nm] = table
        return self._tables[wavelength_nm]

    def backward(self, wavelength_nm: float) -> Array:
        """The same surfaces from the sensor to the scene, with z turned round."""
        table = self.forward(wavelength_nm)[::-1].copy()
        for name in ("z", "curvature", "aspheric"):
            table[name] *= -1
        table["power"] /= table["ratio"]
        table["ratio"] = 1 / table["ratio"]
        return table

    def rays(self, image_mm: Array, aperture_mm: Array, wavelength_nm: float) -> Rays:
        """The rays from points of the upright image through points of the ideal pupil. Both are (..., 2)."""
        lens, table = self.lens, self.backward(wavelength_nm)
        squared = lens.pupil_share(aperture_mm) ** 2
        scale = self.iris_mm / (lens.pupil_mm / 2)
        around, outward = (scale * (1 + self._bulge * (1 - factor * squared)) for factor in (1, 3))
        rear = table[: -self.design.stop or None]
        slope, area = aim(rear, -self.image_mm, -image_mm, aperture_mm * around[..., None])
        start = as_rays(-self.image_mm, -image_mm, slope)
        rays = trace(table, start)
        place, onward = crossing(rays, 0)
        light = area * around * outward * np.square(start[5] ** 2).reshape(area.shape)
        return Rays(
            slope, (onward + place / lens.focus_distance_mm).reshape(slope.shape), light, rays[6].reshape(area.shape)
        )

    def passing(self, rays: Array, wavelength_nm: float, *, backward: bool = False) -> tuple[Array, Array]:
        """The rays as they leave the lens, NaN if it blocks them; and their places in the stop, from −1 to 1."""
        table = self.backward(wavelength_nm) if backward else self.forward(wavelength_nm)
        half = len(table) - self.design.stop if backward else self.design.stop + 1
        inside = trace(table[:half], rays)
        rays, share = trace(table[half:], inside), inside[:2].T / self.iris_mm
        in_iris = self.lens.pupil_share(share * self.lens.pupil_mm / 2) <= 1
        return np.where((inside[6] <= 1) & (rays[6] <= 1) & in_iris, rays, np.nan), share

    def distort(self, slopes: Array) -> Array:
        """Where in the upright image the chief rays land that aim at these slopes, (..., 2)."""
        heights, aims = self._chief_rays
        return slopes * np.interp(np.linalg.norm(slopes, axis=-1, keepdims=True), aims, heights / aims)

    def undistort(self, image_mm: Array) -> Array:
        """The inverse of `distort`."""
        heights, aims = self._chief_rays
        return image_mm * np.interp(np.linalg.norm(image_mm, axis=-1, keepdims=True), heights, aims / heights)

    @functools.cached_property
    def _chief_rays(self) -> tuple[Array, Array]:
        """Heights in the image and their chief rays' aims, as far out as the one rises with the other."""
        heights = self.lens.image_distance_mm * np.linspace(1e-4, 2, 2000)
        aims = self.rays(np.outer(heights, (1, 0)), np.zeros(2), self.middle_nm).aim[:, 0]
        rising = np.logical_and.accumulate(np.diff(aims, prepend=0) > 0)
        if not rising.any():
            raise RayspaceError("the lens forms an image inside itself, which rayspace cannot model")
        return heights[rising], aims[rising]

    def _best_focus(self) -> float:
        """The plane of the least RMS spot, from rings of equal area."""
        places = np.outer(self.lens.pupil_mm / 2 * np.sqrt(centres(64, 1 / 64) + 0.5), (1, 0))
        rays = trace(self.forward(self.middle_nm), as_rays(0, places, places / self.lens.focus_distance_mm))
        heights, slopes = crossing(rays, 0)
        return float(-np.nansum(heights * slopes) / np.nansum(slopes**2))
