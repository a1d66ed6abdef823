"""The elemental images in a photograph or in a simulated shot."""

import dataclasses
from pathlib import Path
from typing import Any

from rayspace.core.errors import RayspaceError
from rayspace.core.files import HDF5_SUFFIXES, PathLike
from rayspace.core.pictures import read_light
from rayspace.recon.integral.elemental import Orientation, to_ray_space
from rayspace.recon.integral.lattice import find_grid
from rayspace.rigs.estimates import reconstruct
from rayspace.rigs.shot import Shot
from rayspace.scenes.ray_space import RaySpace


def open_integral(
    path: PathLike,
    *,
    white: PathLike | None = None,
    pitch_px: float | None = None,
    pitch_mm: float | None = None,
    gap_mm: float | None = None,
    orientation: Orientation = "upright",
) -> tuple[RaySpace, dict[str, Any]]:
    """One view for each lens, and what is known of their grid. A `white` frame shows the grid; a shot knows its own."""
    if Path(path).suffix.lower() in HDF5_SUFFIXES:
        shot = Shot.load(path)
        if shot.rig.lens or not shot.rig.lenslets or shot.geometry.views != shot.rig.lenslets.count:
            raise RayspaceError(f"{path} is not an integral shot with one view for each lens; shoot a 3D scene")
        return reconstruct(shot, "direct"), {"source": "rig", "guessed": False}
    picture = read_light(path)
    frame = picture if white is None else read_light(white)
    if frame.shape[:2] != picture.shape[:2]:
        raise RayspaceError(f"the white frame has {frame.shape[:2]} pixels, but the picture {picture.shape[:2]}")
    grid = find_grid(frame, pitch_px=pitch_px, shaded=white is not None)
    rays = to_ray_space(picture, grid, orientation=orientation, pitch_mm=pitch_mm, gap_mm=gap_mm)
    return rays, {name: value for name, value in dataclasses.asdict(grid).items() if value is not None}
