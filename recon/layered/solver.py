"""The default reconstructor, from end to end."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.threads import map_threads, serial_blas
from rayspace.core.vectors import add
from rayspace.recon.layered import network
from rayspace.recon.layered.canvas import PicturePrior
from rayspace.recon.layered.compositing import composite
from rayspace.recon.layered.convolution import trained_layer
from rayspace.recon.layered.features import Reading, read
from rayspace.recon.layered.remainder import Sight, remainder
from rayspace.recon.layered.stand_in import has_stand_in, stand_in
from rayspace.recon.layered.sweep import sweep
from rayspace.recon.limits import require_supported
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey
from rayspace.recon.tiles import in_tiles


def layered(problem: Problem) -> Array:
    """Fit a picture at each disparity, make layers of the pictures, and explain what the layers leave.

    It works through any operator, and takes its contrast, its colours and its range of disparity from the shot.
    """
    require_supported(problem)
    with serial_blas():
        return in_tiles(problem, _solve)


def study(problem: Problem) -> tuple[Reading, Array]:
    """What the network reads of a problem, and the scene's mean, which the pictures leave out."""
    if has_stand_in(problem):
        problem = stand_in(problem, Survey(problem))
    survey = Survey(problem)
    return read(*sweep(problem, survey)), survey.mean


def _solve(problem: Problem) -> Array:
    prior, sight = _first_guess(problem)
    return add(sight.estimate, 1.0, remainder(problem, prior, sight))


def _first_guess(problem: Problem) -> tuple[PicturePrior, Sight]:
    """Each step lets go of the last one's arrays, which are as large as the tile's rays."""
    shape, dtype = problem.geometry.shape, problem.measurements.dtype
    reading, mean = study(problem)
    prior, seen = reading.prior, _seen(reading, shape)
    del reading
    estimate, (disparity, spread) = np.empty(shape, dtype), np.empty((2, *shape[:4]), dtype)

    def unpack(view: tuple[int, ...]) -> None:
        maps = seen[:, view[0], view[1]]
        disparity[view], spread[view] = maps[0], np.exp(maps[1] / 2)
        colours = maps[2:].reshape(len(mean), -1).T @ prior.axes.T
        np.add(colours.reshape(shape[2], -1), np.tile(mean, shape[3]), out=estimate[view].reshape(shape[2], -1))

    map_threads(unpack, np.ndindex(shape[:2]))
    return prior, Sight(estimate, spread, disparity)


def _seen(reading: Reading, shape: tuple[int, ...]) -> Array:
    """The disparity, the log variance and the bands of every ray, (2 + C, V, U, H, W)."""
    disparities = reading.disparities
    alpha, batches = network.layers(np, trained_layer, reading.features, len(disparities), reading.blend, reading.scale)
    layers = [[d, *own[0], *faint] for d, own, faint in zip(disparities.tolist(), batches, reading.faint, strict=True)]
    return composite(alpha, layers, disparities, reading.corner, shape)
