"""Direct decoding: the quick look at a shot, with no prior."""

import numpy as np
import scipy.ndimage

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.threads import map_threads
from rayspace.recon.heterodyne import heterodyne, is_heterodyne
from rayspace.recon.problem import Problem

_TRUST = 0.02  # a ray with this share of a typical ray's light counts as much as its neighbours' guess


def direct(problem: Problem) -> Array:
    """Divide by the white image, give each ray the mean of the pixels that saw it, and fill the gaps from beside them.

    Filling a ray's missing colours from its own view is what demosaics a Bayer shot without mixing directions.
    A heterodyne mask's shot goes to its Fourier decoding.
    """
    if is_heterodyne(problem):
        return heterodyne(problem)
    operator, dtype = problem.operator, problem.measurements.dtype
    white = operator.forward(np.ones(operator.input_shape, dtype))
    if white.min() < -1e-4 * white.max() or not white.any():
        raise RayspaceError('direct decoding needs an operator whose weights are not negative; use method="auto"')
    white /= (peak := white.max())
    # Weighing by the white image again keeps the dim rims of micro-images from spreading their noise.
    total, weight = operator.adjoint(problem.measurements / peak * white), operator.adjoint(white * white)
    typical = _TRUST * np.vdot(weight, weight) / weight.sum(dtype=np.float64)
    views = list(np.ndindex(total.shape[:2]))
    seen = np.reshape([weight[view].mean() / typical for view in views], total.shape[:2])

    def fill(view: tuple[int, ...]) -> None:
        own = _TRUST * np.vdot(weight[view], weight[view]) / max(weight[view].sum(), 1e-30)
        total[view] = _filled(total[view], weight[view], dtype.type(max(own, 1e-30)))

    map_threads(fill, views)
    dark = seen < 0.05 * seen.max()
    nearest = scipy.ndimage.distance_transform_edt(dark, return_distances=False, return_indices=True)
    total[dark] = total[*nearest[:, dark]]
    return total


def _filled(total: Array, weight: Array, trust: np.floating) -> Array:
    """total/weight, leaning on ever wider neighbourhoods where the weight is small."""
    if weight.min() >= trust * 10 or max(total.shape[:2]) == 1:
        return total / np.maximum(weight, np.finfo(weight.dtype).tiny)
    near_total, near_weight = _tent(total), _tent(weight)
    if near_weight.min() < trust:
        coarse = _filled(4 * near_total[::2, ::2], 4 * near_weight[::2, ::2], trust)
        wide = _tent(coarse.repeat(2, 0).repeat(2, 1)[: total.shape[0], : total.shape[1]])
        lack = np.maximum(trust - near_weight, 0)
        near_total, near_weight = near_total + lack * wide, near_weight + lack
    lack = np.maximum(10 * trust - weight, 0)
    return (total + lack * near_total / near_weight) / (weight + lack)


def _tent(image: Array) -> Array:
    padded = np.pad(image, [(1, 1), (1, 1), *[(0, 0)] * (image.ndim - 2)], "edge")
    rows = padded[:-2] + padded[2:] + 2 * padded[1:-1]
    return (rows[:, :-2] + rows[:, 2:] + 2 * rows[:, 1:-1]) / 16
