"""A ray space as one page, to look around in and to refocus. The page's own work is in `viewer.html`."""

import math
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, writing
from rayspace.core.pictures import png_bytes
from rayspace.core.threads import map_threads
from rayspace.core.transfer import linear_to_srgb, srgb_to_linear
from rayspace.recon.render.depth import disparity
from rayspace.scenes.parallax import known_disparity
from rayspace.scenes.ray_space import RaySpace, as_ray_space
from rayspace.scenes.scene import in_channels
from rayspace.studies.markup import address, filled

MOST_RAYS = 24_000_000  # a browser holds 8 bytes for each
MOST_VIEWS = 1024
LONGEST_SIDE = 2048
MOST_BYTES = 25_000_000
_ENOUGH_VIEWS = 81  # to get under MOST_RAYS, views go first, down to so many, and then pixels
_QUALITIES = (None, 95, 85, 70, 40, 15)  # PNG, and then JPEG, down to one at which pure noise fits
_SLOPE_AT_WHITE = 2.4 / 1.055  # of sRGB


def save_viewer(scene: RaySpace | ArrayLike, path: PathLike, *, title: str = "Ray space") -> dict[str, Any]:
    """Write a page that needs no other file and no network, and say what it holds.

    A ray space beyond the limits above keeps every n-th view, and then has its pixels averaged in squares.
    """
    require_page(path)
    whole = as_ray_space(scene)
    require_finite(whole.data, "the ray space")
    step, binning = _reduction(whole)
    kept = _binned(whole.central_views(_every(step, whole), step), binning)
    top = float(_to_signal(np.array(max(kept.data.max(), 1), float)))
    known = disparity(kept) if kept.disparity is None else known_disparity(kept)
    far, near = np.quantile(known, (0.001, 0.999)).tolist()
    surface = _picture(np.rint(255 * ((known - far) / (near - far or 1)).clip(0, 1)).astype(np.uint8), None)
    views, quality = _pictures(kept, top, MOST_BYTES - len(surface) - 100_000)
    figures = {
        "views": kept.geometry.views,
        "pixels": kept.geometry.size,
        "view_step": step,
        "binning": binning,
        "stored_as": f"JPEG of quality {quality}" if quality else "PNG",
    }
    geometry = whole.geometry
    held = {
        "grid": kept.geometry.views,
        "views": views,
        "levels": _to_light(np.linspace(0, top, 256)).tolist(),
        "surface": surface,
        "span": (far, near),
        "toWhole": binning / step,
        "metric": (math.prod(geometry.scale[:2]), 1 / geometry.scale[2]) if geometry.is_metric else None,
    }
    page = filled("viewer.html", title=title, whole=geometry, held=held, **figures).encode(errors="replace")
    with writing(path) as draft:
        draft.write_bytes(page)
    return {**figures, "megabytes": round(len(page) / 1e6, 2)}


def require_page(path: PathLike) -> None:
    """Refuse a name that no browser would open as a page."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise RayspaceError(f"cannot write a page to {path}; end it in .html")


def _every(step: int, scene: RaySpace) -> tuple[int, int]:
    rows, cols = (math.ceil(count / step) for count in scene.geometry.views)
    return rows, cols


def _reduction(scene: RaySpace) -> tuple[int, int]:
    """The step between the views that are kept, and the side of the squares of pixels that become one."""
    size, step = scene.geometry.size, 1
    while (views := math.prod(_every(step, scene))) > min(MOST_VIEWS, max(_ENOUGH_VIEWS, MOST_RAYS / math.prod(size))):
        step += 1
    return step, math.ceil(max(math.sqrt(views * math.prod(size) / MOST_RAYS), max(size) / LONGEST_SIDE))


def _binned(scene: RaySpace, side: int) -> RaySpace:
    """The means of squares of pixels, in grey or RGB."""
    sides = [min(side, length) for length in scene.geometry.size]
    height, width = (length // n for length, n in zip(scene.geometry.size, sides, strict=True))

    def shrunk(image: Array) -> Array:
        parts = (image[i :: sides[0], j :: sides[1]][:height, :width] for i, j in np.ndindex(*sides))
        return np.atleast_3d(sum(parts) / math.prod(sides))

    channels = 1 if scene.geometry.channels == 1 else 3
    data = np.empty((*scene.geometry.views, height, width, channels), np.float32)
    for view in np.ndindex(scene.geometry.views):
        data[view] = in_channels(shrunk(scene.data[view]), channels)
    known = None if scene.disparity is None else shrunk(scene.disparity)[..., 0] / side
    return RaySpace(data, disparity=known, coverage=scene.coverage)


def _to_signal(light: Array) -> Array:
    """sRGB, which goes on above white as a logarithm: a highlight must keep its light to blur as it should."""
    return linear_to_srgb(light.clip(0, 1)) + np.log(np.maximum(light, 1)) / _SLOPE_AT_WHITE


def _to_light(signal: Array) -> Array:
    return srgb_to_linear(np.minimum(signal, 1)) * np.exp(_SLOPE_AT_WHITE * np.maximum(signal - 1, 0))


def _pictures(scene: RaySpace, top: float, room: int) -> tuple[list[str], int | None]:
    """The views, with the signal `top` as 255, at the best quality that fits in `room` bytes; and that quality."""
    views = scene.data.reshape(-1, *scene.shape[2:])
    stored = map_threads(lambda view: np.rint(_to_signal(view) * (255 / top)).astype(np.uint8), list(views))
    for quality in _QUALITIES:
        addresses = map_threads(lambda view, quality=quality: _picture(view, quality), stored)  # type: ignore[misc]
        if sum(map(len, addresses)) <= room:
            break
    return addresses, quality


def _picture(stored: Array, quality: int | None) -> str:
    if quality:
        return address("image/jpeg", bytes(imagecodecs.jpeg8_encode(stored, level=quality, subsampling="444")))
    return address("image/png", png_bytes(stored))
