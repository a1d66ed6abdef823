"""Views from where no camera stood."""

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, finite_floats, require_finite, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.progress import track
from rayspace.core.threads import map_threads
from rayspace.recon.render.blending import Sources, blend
from rayspace.recon.render.depth import Place, Surfaces, nearest
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.warping import carry, padded

_SPREADS = (0.0, 2.0)  # a pixel on the rim of a surface may move with either side, so both are tried
_SPARE = 0.1  # the say of a view that interpolation alone would leave out
_LARGEST_ZOOM = 10  # what would grow more has all but passed the eye
_STILL = (1.0, 0.0)


class Viewpoints:
    """Renders a ray space from any place. It estimates disparity once, so keep it for a series of views.

    Args:
        scene: A ray space or its array.
        disparity: Of the centre view, (H, W), to use in place of the estimate.
    """

    def __init__(self, scene: RaySpace | ArrayLike, disparity: ArrayLike | None = None) -> None:
        self.surfaces = Surfaces(scene, disparity)
        self.scene = self.surfaces.scene

    def view(self, offset: ArrayLike = (0, 0), *, forward_mm: float = 0.0, forward: float = 0.0) -> Array:
        """The picture, (H, W[, C]), from `offset`: (down, right), in view steps from the middle of the grid.

        Args:
            offset: It may lie between the cameras or beyond them. At a camera, the picture is that camera's.
            forward_mm: How far the eye then moves into the scene. What lies at Z grows by Z/(Z − forward_mm).
            forward: The same without millimetres. What lies at the disparity d grows by 1/(1 − forward·d).
        """
        steps, (along, grow) = finite_floats(offset, "offset"), finite_floats([forward_mm, forward], "forward")
        if steps.shape != (2,):
            raise RayspaceError(f"offset must be two numbers, down and right, not {offset!r}")
        dolly = (1.0, -float(grow))
        if along:
            baseline, focal_length, focus = self.scene.geometry.scale
            dolly = (1 - along / focus, dolly[1] - along / (baseline * focal_length))
        lit, eye, last = self.surfaces.lit, self.surfaces.middle + steps, 2 * self.surfaces.middle
        inside = eye.clip(0, last)
        views = nearest(lit, inside, 4)
        away = np.hypot(*(views[0] - eye)) + (dolly != _STILL)
        if away < 1e-9:
            return self.scene.view(*views[0]).copy()
        if dolly[1]:  # the rays to the corners of the picture cross the cameras' plane far from the eye
            corners = dolly[1] * np.array(self.scene.geometry.size) / 2 * [(1, 1), (1, -1), (-1, 1), (-1, -1)]
            views = np.unique([*views, *(nearest(lit, eye + corner, 1)[0] for corner in corners)], axis=0)
        distances = abs(views - inside)
        spare = _SPARE * min(4 * away, 1) / np.maximum(distances.max(1), 1) ** 2
        return self._render(eye, views, (1 - distances).clip(0).prod(1) + spare, dolly)

    def orbit(self, frames: int = 24, radius: float = 1.0) -> Array:
        """Pictures, (frames, H, W[, C]), from an ellipse, which at a `radius` of 1 touches the outer views."""
        if frames < 1:
            raise RayspaceError(f"frames must be 1 or more, not {frames}")
        require_memory((frames, *self.scene.shape[2:]), self.scene.data.dtype, "the animation")
        offsets = radius * circle(self.scene.geometry.views, frames)
        return np.array([self.view(offset) for offset in track(list(offsets), "Rendering views")])

    def all_in_focus(self) -> Array:
        """The centre view, (H, W[, C]), as the mean of the 25 nearest views, each aligned at every depth."""
        views = nearest(self.surfaces.lit, self.surfaces.middle, 25)
        return self._render(self.surfaces.middle, views, np.ones(len(views)), _STILL)

    def _render(self, eye: Array, views: Array, weights: Array, dolly: tuple[float, float]) -> Array:
        priors: dict[Place, float] = {}
        for view, weight in zip(views, weights, strict=True):
            anchor = self.surfaces.anchor(view)
            priors[anchor] = priors.get(anchor, 0) + weight
        guesses = [guess for anchor in priors for guess in self._guesses(anchor, eye, dolly)]

        def picture(view: Array) -> Array:
            return padded(np.moveaxis(require_finite(np.atleast_3d(self.scene.view(*view)), "the ray space"), -1, 0))

        sources = Sources(
            np.array(map_threads(picture, views)),
            np.array(map_threads(lambda view: self.surfaces.seen_from(view, _SPREADS[-1]), views)),
            np.ascontiguousarray(views - eye),
            weights,
            bool(dolly != _STILL or (abs(eye - self.surfaces.middle) > self.surfaces.middle).any()),
        )
        votes = np.repeat(list(priors.values()), len(_SPREADS))
        return blend(sources, np.array(guesses), votes, dolly).reshape(self.scene.shape[2:])

    def _guesses(self, anchor: Place, eye: Array, dolly: tuple[float, float]) -> list[Array]:
        own = self.surfaces.at(anchor)[0]
        distance = dolly[0] + dolly[1] * own  # from the eye, as a share of that from the cameras
        scale = np.divide(1, distance, out=np.zeros_like(distance), where=distance * _LARGEST_ZOOM > 1)
        carried = map_threads(lambda spread: carry(own, eye - anchor, scale, spread), _SPREADS)
        if not carried[-1][1].any():
            raise RayspaceError("nothing of the scene is in view from there; stay nearer to the cameras")
        return [moved for moved, _ in carried]


def circle(views: tuple[int, int], frames: int) -> Array:
    """Offsets, (frames, 2), that go once round the ellipse inside a grid of views."""
    angles = np.linspace(0, 2 * np.pi, frames, endpoint=False)
    return (np.array(views) - 1) / 2 * np.stack([np.sin(angles), np.cos(angles)], 1)


def free_view(
    scene: RaySpace | ArrayLike, offset: ArrayLike = (0, 0), *, forward_mm: float = 0.0, forward: float = 0.0
) -> Array:
    """One picture of `Viewpoints.view`."""
    return Viewpoints(scene).view(offset, forward_mm=forward_mm, forward=forward)


def all_in_focus(scene: RaySpace | ArrayLike) -> Array:
    """The centre view, (H, W[, C]), sharp at every depth and with the light of many views, so with less noise."""
    return Viewpoints(scene).all_in_focus()


def upsample_views(scene: RaySpace | ArrayLike, factor: int, disparity: ArrayLike | None = None) -> RaySpace:
    """The ray space with `factor` steps in place of each view step: 2×2 views become 5×5 with a factor of 4.

    Lit views are kept as they are, and unlit ones are rendered. `disparity` is that of `Viewpoints`.
    """
    if not isinstance(factor, int | np.integer) or factor < 1:
        raise RayspaceError(f"the factor must be a whole number, 1 or more, not {factor!r}")
    viewpoints = Viewpoints(scene, disparity)
    source, middle = viewpoints.scene, viewpoints.surfaces.middle
    shape = (*((count - 1) * int(factor) + 1 for count in source.shape[:2]), *source.shape[2:])
    require_memory(shape, source.data.dtype, "the upsampled ray space")
    data = np.empty(shape, source.data.dtype)
    for view in track(list(np.ndindex(shape[:2])), "Rendering views"):
        data[view] = viewpoints.view(np.divide(view, factor) - middle)
    baseline = source.geometry.baseline_mm
    geometry = source.geometry.replace(shape=shape, baseline_mm=baseline and baseline / factor)
    return RaySpace(data, geometry, disparity=None if source.disparity is None else source.disparity / factor)
