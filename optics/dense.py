"""Shots that sum many sub-views in each view's cell, so that a large disparity blurs and does not ghost."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayspace.core.arrays import Array, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.grid import centres
from rayspace.core.operator import Operator
from rayspace.core.progress import track
from rayspace.core.vectors import add
from rayspace.optics.camera import Camera
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.parallax import disparity_span, known_disparity
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import Scene
from rayspace.scenes.warping import ViewWarper

#: The gather of each sub-view, and under () the blur.
Kept = dict[tuple[float, ...], Operator | None]

_STEP_PX = 0.75  # the most that a point may move between neighbouring sub-views
_MOST_SUBVIEWS = 64
_RIM_SUBVIEWS = 3  # a pattern or a micro-image shows where in a cell a real lens's rims cut the light off


def dense_shots(
    camera: Camera, scene: Scene | RaySpace, subviews: int | None = None, subpixels: int | None = None
) -> Array:
    """The irradiance of each pixel, as `camera.operator()` would give it for infinitely many views.

    `subviews` and `subpixels` cut each cell and each pixel of the ray space along each axis. Only a 3D scene has
    sub-pixels; it gets two where the camera resamples.
    """
    source, shots = _Source(camera, scene, subviews), _Shots(camera, scene, subpixels)
    for turn, offset in enumerate(track(source.offsets(lit_only=True), "Summing sub-views")):
        shots.add(source.views(shots.camera.geometry, offset, turn), source.parts, offset)
    return shots.finished()


def cell_averages(camera: Camera, scene: Scene | RaySpace, subviews: int | None = None) -> Array:
    """Each view averaged over its cell, or over the pupil in it where that is smaller: what a shot can recover."""
    source = _Source(camera, scene, subviews)
    offsets = source.offsets(lit_only=source.has_small_pupils)
    total = np.zeros(camera.geometry.shape, scene.data.dtype if isinstance(scene, RaySpace) else np.float32)
    for turn, offset in enumerate(track(offsets, "Averaging sub-views")):
        add(total, 1 / len(offsets), source.views(camera.geometry, offset, turn))
    return total


def dense_pair(
    camera: Camera,
    scene: Scene | RaySpace,
    subviews: int | None = None,
    subpixels: int | None = None,
    *,
    span: tuple[float, float] | None = None,
    samples: int = 8,
    kept: Kept | None = None,
) -> tuple[Array, Array]:
    """`dense_shots` and `cell_averages` from the same sub-views, at half their cost.

    Args:
        span: The least and the greatest disparity, if they are known.
        samples: The least number of rays in each pixel of each view of a 3D scene, over all its parts.
        kept: An empty dictionary, for calls that differ only in the scene and in its place in the field. It keeps
            those operators that the place does not change.
    """
    source, shots = _Source(camera, scene, subviews, span), _Shots(camera, scene, subpixels, kept)
    lit, offsets = source.offsets(lit_only=True), source.offsets(lit_only=source.has_small_pupils)
    each = -(-samples // (len(offsets) * shots.subpixels**2))
    total: Any = None
    for turn, offset in enumerate(track(offsets, "Summing sub-views")):
        views = source.views(shots.camera.geometry, offset, turn, each, len(offsets))
        if offset in lit:
            shots.add(views, source.parts, offset)
        if total is None:
            total = views if isinstance(scene, Scene) else views.copy()
        else:
            add(total, 1.0, views)
        del views  # so that the next takes its memory, which is still in the cache
    step = shots.subpixels
    total = functools.reduce(np.add, (total[:, :, i::step] for i in range(step)))
    total = functools.reduce(np.add, (total[:, :, :, j::step] for j in range(step)))
    total *= 1 / (len(offsets) * step**2)
    return shots.finished(), total


def disparity_range(geometry: Geometry, scene: Scene | RaySpace) -> tuple[float, float]:
    """The least and the greatest disparity in sight: true in a 3D scene, and estimated in a stored one."""
    if isinstance(scene, RaySpace):
        return disparity_span(known_disparity(scene))
    probe = geometry.replace(
        shape=(1, 1, 96, 96),
        focal_length_px=geometry.scale[1] * 96 / max(geometry.size),
        centre_px=np.multiply(geometry.centre_px, 96 / max(geometry.size)),
    )
    corners = itertools.product(*(np.unique([(1 - views) / 2, 0, (views - 1) / 2]) for views in geometry.views))
    depths = np.concatenate(
        [scene.depth_mm(geometry).ravel(), *(scene.depth_mm(probe, view).ravel() for view in corners)]
    )
    seen = geometry.disparity(depths[np.isfinite(depths)])
    return (float(seen.min()), float(seen.max())) if seen.size else (math.nan, math.nan)


class _Shots:
    """The sum of what each sub-view gives the pixels. `camera` is before the sub-pixels."""

    def __init__(
        self, camera: Camera, scene: Scene | RaySpace, subpixels: int | None, kept: Kept | None = None
    ) -> None:
        self._kept = None if camera.resamples or camera.casts_shadows else kept
        self.subpixels = (subpixels or 1 + camera.resamples) if isinstance(scene, Scene) else 1
        if self.subpixels > 1:
            geometry = camera.geometry
            finer = geometry.replace(
                shape=(*geometry.views, *(self.subpixels * length for length in geometry.size), *geometry.shape[4:]),
                focal_length_px=self.subpixels * geometry.scale[1],
                centre_px=np.multiply(geometry.centre_px, self.subpixels),
            )
            camera = camera.with_geometry(finer)
        self.camera = camera
        self._total: Array | None = None
        self._spare: Array | None = None  # one buffer serves all sub-views, as a lenslet shot takes long to allocate

    def add(self, views: Array, parts: Sequence[int], offset: tuple[float, float]) -> None:
        kept, key = {} if self._kept is None else self._kept, (*parts, *offset)
        if (gather := kept.get(key)) is None:
            gather = kept[key] = self.camera.gather(self.camera.placement.cells(parts, offset))
        if self._total is None:
            self._total = gather.forward(views)
        else:
            self._spare = gather.forward(views, self._spare)
            add(self._total, 1.0, self._spare)

    def finished(self) -> Array:
        total = np.zeros(self.camera.shots_shape, np.float32) if self._total is None else self._total
        if self._kept is None:
            finish = self.camera.finish()
            return finish.forward(total, self._spare) if finish else total
        if () not in self._kept:
            self._kept[()] = self.camera.blur()
        light = blur.forward(total, self._spare) if (blur := self._kept[()]) else total
        return light * self.camera.fall_off().reshape(-1, *light.shape[1:])


class _Source:
    """How finely the cells are cut for one scene and camera, and the views from each part."""

    def __init__(
        self, camera: Camera, scene: Scene | RaySpace, subviews: int | None, span: tuple[float, float] | None = None
    ) -> None:
        self._camera, self._scene, geometry = camera, scene, camera.geometry
        self._last: Array | None = None
        optics, cell = camera.optics, max(camera.placement.cell_mm)
        self.has_small_pupils = any(station.lens.pupil_mm < cell * 0.999 for station in optics.stations) and bool(
            optics.array
        )
        if subviews == 1:
            self.parts = [1, 1]
            return
        if isinstance(scene, RaySpace):
            self._disparity = known_disparity(scene)
            span = span or disparity_span(self._disparity)
        span = span or disparity_range(geometry, scene)
        self._sharp = float(geometry.disparity(geometry.sharp_mm))
        focused = [float(geometry.disparity(station.lens.focus_distance_mm)) for station in optics.stations]
        movement = np.nan_to_num(abs(np.subtract.outer(span, [self._sharp, *focused])).max())
        count = subviews or math.ceil(movement / _STEP_PX - 1e-6)
        if count > _MOST_SUBVIEWS and not subviews:
            raise RayspaceError(
                f"the scene lies so far from the focus, at {geometry.sharp_mm:.4g} mm, that points move by"
                f" {movement:.0f} pixels a view, and the dense model sums up to {_MOST_SUBVIEWS * _STEP_PX:.0f};"
                ' focus on it, or use model = "trace", more views or a higher f-number'
            )
        shows_rims = optics.lens and optics.lens.design and (optics.code or optics.mask or optics.lenslets)
        count = max(count, _RIM_SUBVIEWS if shows_rims and not subviews else 1)
        count += self.has_small_pupils and not count % 2  # a camera in the middle of a cell then has a sub-view there
        stretched = [isinstance(scene, RaySpace) and views == 1 for views in geometry.views]
        self.parts = [1 if flat else count for flat in stretched]

    @functools.cached_property
    def _warper(self) -> ViewWarper:
        assert isinstance(self._scene, RaySpace)
        require_memory((2, *self._scene.shape), self._scene.data.dtype, "the scene with one sub-view")
        return ViewWarper(self._scene, self._disparity)

    def offsets(self, *, lit_only: bool) -> list[tuple[float, float]]:
        """The middle of each part of a cell, in view steps; with `lit_only`, those that some pupil reaches."""
        stations, placement = self._camera.optics.stations, self._camera.placement
        down, across = (centres(count, 1 / count) for count in self.parts)
        lit = np.ones((len(down), len(across)), bool)
        if lit_only and stations:
            places, pupils = np.array([s.position for s in stations]).T, np.array([s.lens.pupil_mm for s in stations])
            reached = [
                abs((cells.view + steps[:, None] * width)[..., None] - place).min(1)
                < (cells.width + pupils) / 2 * 0.999999
                for cells, steps, width, place in zip(
                    placement.cells(self.parts), (down, across), placement.cell_mm, places, strict=True
                )
            ]
            lit = reached[0] @ reached[1].T
        return [(float(down[i]), float(across[j])) for i, j in np.argwhere(lit)]

    def views(
        self, geometry: Geometry, offset: tuple[float, float], turn: int, samples: int = 0, turns: int = 0
    ) -> Array:
        """The ray space, with each view moved by `offset` inside its cell, until the next call.

        The other arguments are those of `render_views`.
        """
        scene = self._scene
        if isinstance(scene, Scene):
            samples = samples or -(-scene.samples_for(geometry) // math.isqrt(math.prod(self.parts)))
            return scene.render_views(geometry, samples, offset, turn, turns)
        if not any(offset):
            return scene.data
        self._last = self._warper.views(offset, self._sharp, self._last)
        return self._last
