"""Plug-and-play: a denoiser as the prior."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError
from rayspace.recon.problem import Problem, Reconstructor
from rayspace.recon.proximal import alternate, scene_noise
from rayspace.recon.survey import Survey

#: From a noisy array and the standard deviation of its noise to a clean array.
Denoiser = Callable[[Array, float], ArrayLike]


def plug_and_play(denoiser: Denoiser, *, each_view: bool = False, iterations: int = 24) -> Reconstructor:
    """A reconstructor that alternates between the measurements and `denoiser(x, sigma)`.

    Args:
        denoiser: Takes a ray space's array in the scene's units, and the standard deviation of the noise to remove.
            That falls from round to round, to a level that follows the measurements' own noise.
        each_view: Give the denoiser one picture, (H, W[, C]), at a time.
        iterations: How often the ray space is denoised.
    """
    if not callable(denoiser):
        raise RayspaceError(f"the denoiser must be a function of an array and a sigma, not {type(denoiser).__name__}")
    if not isinstance(iterations, int | np.integer) or iterations < 1:
        raise RayspaceError(f"iterations must be a whole number, 1 or more, not {iterations!r}")
    return _PlugAndPlay(denoiser, each_view, iterations)


@dataclasses.dataclass(frozen=True)
class _PlugAndPlay:
    """A class, not a closure, so that it can be sent to the workers of a study."""

    denoiser: Denoiser
    each_view: bool
    iterations: int

    def __call__(self, problem: Problem) -> Array:
        problem.require_room(9)
        survey = Survey(problem)
        # Even without noise the denoiser must fill in what was not measured, so σ never falls to 0.
        last = np.hypot(scene_noise(problem, survey), 0.07 * survey.level)
        sigmas = np.geomspace(last, max(0.5 * survey.level, last), self.iterations)[::-1]
        return alternate(problem, survey, self._denoise, sigmas)

    def _denoise(self, x: Array, sigma: float) -> Array:
        out = x.copy()  # the denoiser may write to what it is given
        for part in out.reshape(-1, *x.shape[2:]) if self.each_view else [out]:
            clean = as_float(self.denoiser(part, sigma), "the denoiser's result")
            if clean.shape != part.shape:
                raise RayspaceError(f"the denoiser returned the shape {clean.shape}; it must keep {part.shape}")
            part[...] = require_finite(clean, "the denoiser's result")
        return out
