"""How well a real lens forms an image: spots, MTF, distortion and vignetting.

A place in the field is the height of its chief ray in the image, along the rows. So of each pair (row, column), the
first is tangential and the second sagittal.
"""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.grid import centres
from rayspace.optics.kernels.surfaces import as_rays, crossing, trace
from rayspace.optics.lenses.real import RealLens

_COLOURS = 9  # wavelengths across the band


def spot(
    lens: RealLens,
    height_mm: float = 0,
    depth_mm: float | None = None,
    wavelength_nm: float | None = None,
    rays: int = 4000,
) -> Array:
    """Where the light of one point lands in the upright image, (n, 2), in millimetres from the chief ray.

    The point lies at `depth_mm`, or in focus. Up to `rays` rays pass, each with the same light, and perhaps none.
    """
    _require_real(lens)
    if np.ndim(height_mm):
        raise RayspaceError("a spot is of one height; call it for each")
    if wavelength_nm is not None and not wavelength_nm >= 100:
        raise RayspaceError(f"a wavelength of {wavelength_nm:g} is no light that glass passes; give it in nm")
    depth, wavelength = depth_mm or lens.lens.focus_distance_mm, wavelength_nm or lens.middle_nm
    if not depth > max(lens.front_mm, 0):
        raise RayspaceError(f"a point at {depth:g} mm is not before the lens; depths start at the entrance pupil")
    image = np.array([height_mm, 0.0])
    # The entrance pupil wanders with the field, so rays from the sensor find it.
    slopes = lens.rays(image, lens.lens.pupil_grid(9), wavelength).slope
    seen = crossing(trace(lens.backward(wavelength), as_rays(-lens.image_mm, -image, slopes)), 0)[0]
    if np.isnan(seen).all():
        return np.empty((0, 2))
    low, high = np.nanmin(seen, 0), np.nanmax(seen, 0)
    places = (low + high) / 2 + 1.1 * (high - low) * _even_points(rays)
    leaving = lens.passing(as_rays(0, places, places / depth - lens.undistort(image)), wavelength)[0]
    landing = -crossing(leaving, lens.image_mm)[0] - image
    return landing[np.isfinite(landing[:, 0])]


def mtf(lens: RealLens, cycles_per_mm: ArrayLike, height_mm: float = 0, depth_mm: float | None = None) -> Array:
    """The tangential and the sagittal contrast in white light, (frequencies, 2); NaN where no light arrives.

    It is the transform of the spot, times that of the clear stop if the light diffracts.
    """
    _require_real(lens)
    frequencies, transfers = np.ravel(cycles_per_mm), []
    for wavelength in lens.light.wavelengths_nm(_COLOURS).ravel().tolist():
        places = spot(lens, height_mm, depth_mm, wavelength)
        if not len(places):
            return np.full((len(frequencies), 2), np.nan)
        transfer = np.exp(2j * np.pi * np.multiply.outer(frequencies, places)).mean(1)
        transfers.append(
            transfer * (diffraction_limit(lens, frequencies, wavelength)[:, None] if lens.light.diffraction else 1)
        )
    return abs(np.mean(transfers, 0))


def diffraction_limit(lens: RealLens, cycles_per_mm: Array, wavelength_nm: float) -> Array:
    """The MTF of a perfect lens with the same stop, on the axis. It ends at 2·sin θ/λ."""
    sine = math.sin(math.atan(lens.ideal.pupil_mm / 2 / lens.ideal.image_distance_mm))
    share = np.minimum(abs(cycles_per_mm) * wavelength_nm * 1e-6 / (2 * sine), 1)
    return 1 - share if lens.lens.stop == "square" else (np.arccos(share) - share * np.sqrt(1 - share**2)) * 2 / np.pi


def illumination(lens: RealLens, heights_mm: ArrayLike) -> Array:
    """The irradiance of a white scene at these heights, over that on the axis."""
    pupil = lens.lens.pupil_mm * _even_points(2000)
    image = np.outer(np.append(0, heights_mm), (1, 0))[:, None]
    rays = lens.rays(image, pupil[lens.lens.pupil_share(pupil) <= 1], lens.middle_nm)
    light = np.where(rays.reach <= 1, rays.light, 0).sum(1)
    return light[1:] / light[0]


def field_rows(lens: RealLens, heights_mm: ArrayLike) -> list[dict[str, float]]:
    """At each height that light reaches: the angle in the scene, distortion, light, and in white light the spot.

    `fringe_um` is how much further out the red third of the band lands than the blue.
    """
    rows, near_axis = [], lens.undistort(np.array([1e-3, 0]))[0] / 1e-3
    for height, light in zip(np.ravel(heights_mm).tolist(), illumination(lens, heights_mm).tolist(), strict=True):
        spots = [
            1000 * spot(lens, height, None, colour) for colour in lens.light.wavelengths_nm(_COLOURS).ravel().tolist()
        ]
        if all(map(len, spots)):
            slope, middles = float(lens.undistort(np.array([height, 0]))[0]), [each[:, 0].mean() for each in spots]
            rows.append(
                {
                    "height_mm": height,
                    "angle_deg": math.degrees(math.atan(slope)),
                    "distortion_%": float(100 * (height * near_axis / slope - 1)) if height else 0.0,
                    "light": light,
                    "spot_rms_um": math.sqrt(np.concatenate(spots).var(0).sum()),
                    "fringe_um": float(np.mean(middles[:3]) - np.mean(middles[-3:])) if height else 0.0,
                }
            )
    return rows


def lens_figures(lens: RealLens, height_mm: float) -> dict[str, Any]:
    """Named figures, each with its unit in its name, and a table of the field out to `height_mm`."""
    design, rows = lens.design, field_rows(lens, heights := np.linspace(0, height_mm, 5))
    if len(rows) < len(heights):
        message = (
            f"no light reaches the image {heights[len(rows)]:.3g} mm from the axis or beyond, so the table ends early"
        )
        warnings.warn(message, RayspaceWarning, stacklevel=2)
    return {
        "name": design.name,
        "surfaces": len(design.surface),
        "focal_length_mm": design.paraxial.focal_length_mm,
        "f_number": lens.lens.f_number,
        "widest_f_number": design.widest_f_number,
        "focus_distance_mm": lens.lens.focus_distance_mm,
        "stop_mm": 2 * lens.iris_mm,
        "front_to_entrance_pupil_mm": lens.front_mm,
        "exit_pupil_to_sensor_mm": lens.lens.exit_pupil_distance_mm,
        "back_to_sensor_mm": lens.clearance_mm,
        "field": rows,
    }


def _require_real(lens: object) -> None:
    if not isinstance(lens, RealLens):
        raise RayspaceError(f"this needs a RealLens, not a {type(lens).__name__}; wrap a Lens that has a design in one")


def _even_points(count: int) -> Array:
    """A golden-ratio lattice in the unit square about the origin, (count, 2). Unlike a grid, it casts no moiré."""
    return np.column_stack([centres(count, 1 / count), (centres(count, 0.6180339887) + 0.5) % 1 - 0.5])
