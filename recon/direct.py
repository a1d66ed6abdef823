"""Direct decoding: the quick look at a shot, with no prior."""

import numpy as np
import scipy.ndimage

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.smoothing import smoothed
from rayspace.core.threads import filled, map_threads
from rayspace.core.vectors import dot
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
    total = np.ones(operator.input_shape, dtype)
    white = operator.forward(total)
    if white.min() < -1e-4 * white.max() or not white.any():
        raise RayspaceError('direct decoding needs an operator whose weights are not negative; use method="auto"')
    white /= (peak := white.max())
    # Weighing by the white image again keeps the dim rims of micro-images from spreading their noise.
    operator.adjoint(filled(np.empty_like(white), lambda y, w: y / peak * w, problem.measurements, white), total)
    weight = operator.adjoint(np.square(white, out=white))

    def fill(view: tuple[int, ...]) -> float:
        light = float(weight[view].sum())
        own = _TRUST * dot(weight[view], weight[view]) / max(light, 1e-30)
        total[view] = _completed(total[view], weight[view], dtype.type(max(own, 1e-30)))
        return light

    seen = np.reshape(map_threads(fill, np.ndindex(total.shape[:2])), total.shape[:2])
    dark = seen < 0.05 * seen.max()
    nearest = scipy.ndimage.distance_transform_edt(dark, return_distances=False, return_indices=True)
    total[dark] = total[*nearest[:, dark]]
    return total


def _completed(total: Array, weight: Array, trust: np.floating) -> Array:
    """total/weight, leaning on ever wider neighbourhoods where the weight is small."""
    if weight.min() >= trust * 10 or max(total.shape[:2]) == 1:
        return total / np.maximum(weight, np.finfo(weight.dtype).tiny)
    near_total, near_weight = _tent(total), _tent(weight)
    if near_weight.min() < trust:
        coarse = _completed(4 * near_total[::2, ::2], 4 * near_weight[::2, ::2], trust)
        wide = _tent(coarse.repeat(2, 0).repeat(2, 1)[: total.shape[0], : total.shape[1]])
        lack = np.maximum(trust - near_weight, 0)
        near_total, near_weight = near_total + lack * wide, near_weight + lack
    lack = np.maximum(10 * trust - weight, 0)
    return (total + lack * near_total / near_weight) / (weight + lack)


def _tent(image: Array) -> Array:
    return smoothed(image, np.array([0.25, 0.5, 0.25]), 0)
