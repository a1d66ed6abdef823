"""Animations of a ray space."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, writing
from rayspace.core.threads import map_threads
from rayspace.plots.pictures import displayed, require_suffix
from rayspace.recon.render.viewpoints import circle
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import in_channels


def save_animation(pictures: Iterable[Array], path: PathLike) -> None:
    """A GIF that loops through pictures of linear light."""
    require_suffix(path, (".gif",))

    def frame(picture: Array) -> Image.Image:  # Pillow would find the palettes one after another
        return Image.fromarray(displayed(picture)).convert("P", palette=Image.Palette.ADAPTIVE)

    first, *rest = map_threads(frame, pictures)
    with writing(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=80, loop=0)


def save_parallax(*scenes: RaySpace, path: PathLike, frames: int = 16) -> None:
    """A GIF in which the eye circles through the stored views. Several ray spaces play side by side."""
    grid = scenes[0].geometry.views
    views = np.rint((np.array(grid) - 1) / 2 + circle(grid, frames)).astype(int)
    save_animation(
        (np.hstack([in_channels(np.atleast_3d(scene.view(*view)), 3) for scene in scenes]) for view in views), path
    )
