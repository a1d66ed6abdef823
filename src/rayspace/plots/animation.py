"""Animations of a ray space."""

import math
from collections.abc import Iterable

import numpy as np
from PIL import Image

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, writing
from rayspace.plots.pictures import displayed, require_suffix
from rayspace.recon.render.viewpoints import circle
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import in_channels

_SAMPLE = 1 << 16  # pixels, from which the palette is chosen


def save_animation(pictures: Iterable[Array], path: PathLike) -> None:
    """A GIF that loops through pictures of linear light."""
    require_suffix(path, (".gif",))
    frames = [Image.fromarray(displayed(picture)) for picture in pictures]
    # One palette for all is far quicker to find than one for each, and does not flicker.
    step = math.ceil(math.sqrt(sum(math.prod(frame.size) for frame in frames) / _SAMPLE))
    sample = np.concatenate([np.asarray(frame)[::step, ::step].reshape(-1, 1, 3) for frame in frames])
    palette = Image.fromarray(sample).quantize()
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with writing(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=80, loop=0, optimize=False)


def save_parallax(*scenes: RaySpace, path: PathLike, frames: int = 16) -> None:
    """A GIF in which the eye circles through the stored views. Several ray spaces play side by side."""
    grid = scenes[0].geometry.views
    views = np.rint((np.array(grid) - 1) / 2 + circle(grid, frames)).astype(int)
    save_animation(
        (np.hstack([in_channels(np.atleast_3d(scene.view(*view)), 3) for scene in scenes]) for view in views), path
    )
