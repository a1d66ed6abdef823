"""Animations of a ray space."""

from collections.abc import Iterable

import imageio.v3
import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, writing
from rayspace.plots.pictures import displayed, require_suffix
from rayspace.recon.render.viewpoints import circle
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import in_channels


def save_animation(pictures: Iterable[Array], path: PathLike) -> None:
    """A GIF that loops through pictures of linear light."""
    require_suffix(path, (".gif",))
    with writing(path) as draft:
        imageio.v3.imwrite(draft, [displayed(picture) for picture in pictures], extension=".gif", duration=80, loop=0)


def save_parallax(*scenes: RaySpace, path: PathLike, frames: int = 16) -> None:
    """A GIF in which the eye circles through the stored views. Several ray spaces play side by side."""
    grid = scenes[0].geometry.views
    views = np.rint((np.array(grid) - 1) / 2 + circle(grid, frames)).astype(int)
    save_animation(
        (np.hstack([in_channels(np.atleast_3d(scene.view(*view)), 3) for scene in scenes]) for view in views), path
    )
