"""Animations of a ray space."""

import imageio.v3
import numpy as np

from rayspace.core.files import PathLike, writing
from rayspace.plots.pictures import displayed
from rayspace.scenes.ray_space import RaySpace


def save_parallax(*scenes: RaySpace, path: PathLike, frames: int = 16) -> None:
    """A GIF in which the eye circles through the views. Several ray spaces play side by side."""
    middle = (np.array(scenes[0].geometry.views) - 1) / 2
    angles = np.linspace(0, 2 * np.pi, frames, endpoint=False)
    views = np.rint(middle * (1 + np.stack([np.sin(angles), np.cos(angles)], 1))).astype(int)
    pictures = [np.hstack([displayed(scene.view(*view)) for scene in scenes]) for view in views]
    with writing(path) as draft:
        imageio.v3.imwrite(draft, pictures, extension=".gif", duration=80, loop=0)
