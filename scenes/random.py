"""Procedural scenes: textured, slanted cut-outs that occlude one another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.errors import RayspaceError
from rayspace.scenes import textures
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import Scene
from rayspace.scenes.shapes import Plane

_TEXTURES = 32  # of each kind; scenes share them, and differ in how they turn, scale and colour them


def procedural(
    geometry: Geometry, *, seed: int = 0, disparity: tuple[float, float] = (-1.5, 1.5), planes: int = 20
) -> Scene:
    """A random scene that fills the views of `geometry`, with all its surfaces inside the range of `disparity`."""
    baseline, focal_length, focus = geometry.scale
    low, high = disparity
    if not low <= high or seed < 0:
        raise RayspaceError(
            f"disparity must run from low to high and the seed be 0 or more, not {disparity} and {seed}"
        )
    farthest, nearest = geometry.depth_mm(disparity).tolist()
    if farthest == math.inf:
        least = -baseline * focal_length / focus
        raise RayspaceError(f"a disparity of {low} lies beyond infinity, which is at {least:.3g}; raise it")
    rng = np.random.default_rng(seed)
    palette = [(str(rng.choice(["leaves", "noise"])), int(rng.integers(_TEXTURES))) for _ in range(6)]
    height, width = geometry.size

    def plane(level: float, place_px: ArrayLike, size_px: float, outline: Any) -> Plane:
        depth = float(geometry.depth_mm(level))
        mm_per_px = depth / focal_length
        room = min(depth - nearest, farthest - depth, 0.3 * depth)
        tilt = math.degrees(math.asin(min(0.7 * room / (size_px * mm_per_px), 0.7)))
        name, number = palette[rng.integers(len(palette))]
        colour = np.exp(rng.normal(0, 0.3, 3))
        y, x = np.add(place_px, geometry.centre_px) * mm_per_px
        return Plane(
            centre_mm=(x, y, depth),
            rotation_deg=(rng.uniform(-tilt, tilt), rng.uniform(-tilt, tilt), rng.uniform(0, 360)),
            size_mm=size_px * mm_per_px * np.array([1, 1 if outline == "rectangle" else rng.uniform(0.4, 1)]),
            outline=outline,
            outline_seed=int(rng.integers(256)),
            texture=name,
            seed=number,
            colour=colour / colour.max() * rng.uniform(0.3, 1),
            tile_mm=textures.SIDE * rng.uniform(1, 2.5) * mm_per_px,
        )

    margin = max(geometry.views) * (max(abs(low), abs(high)) + 1)
    shapes = [plane(low + 0.1 * (high - low), (0, 0), 3 * (math.hypot(height, width) + margin), "rectangle")]
    for level in rng.uniform(low + 0.2 * (high - low), high, planes):
        place = rng.uniform(-0.55, 0.55, 2) * geometry.size
        outline = str(rng.choice(["leaf", "leaf", "leaf", "rectangle", "triangle"]))
        shapes.append(plane(level, place, math.sqrt(height * width) * rng.uniform(0.12, 0.55), outline))
    return Scene.of(*shapes)


def random_ray_space(
    shape: Sequence[int] = (5, 5, 256, 256, 3), *, seed: int = 0, disparity: tuple[float, float] = (-1.5, 1.5)
) -> RaySpace:
    """A procedural scene, rendered by a camera that is focused at 1 m."""
    geometry = Geometry(tuple(shape), baseline_mm=5.0, focal_length_px=15_000.0, focus_distance_mm=1000.0)
    return procedural(geometry, seed=seed, disparity=disparity).render(geometry)
