"""What the network reads of a sweep. No feature depends on the camera's kind, the scene's units or its channels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.threads import map_threads
from rayspace.recon.layered.canvas import PicturePrior
from rayspace.recon.layered.planes import Plane, PlaneFitter, blur
from rayspace.recon.layered.sweep import evidence

BANDS, FEATURES = 3, 30
#: Where the features hold a plane's excess cost, its bands less the blend's, and what sharpening would add to them.
COST, CHANGE, SHARPENING = 0, 24, 27


class Reading(NamedTuple):
    """The K planes of a sweep, on the part of the canvas that the views see."""

    features: Callable[[int], Array]  # of plane k, (1, rows, columns, FEATURES), made when they are asked for
    blend: Array  # (bands, rows, columns): the mean of the pictures' first BANDS bands, by evidence
    scale: Array  # (rows, columns): the contrast around each place
    disparities: Array
    corner: tuple[int, int]  # where the centre view's first pixel lies
    faint: Array  # (K, C − bands, rows, columns): the pictures' other bands, which the network leaves alone
    prior: PicturePrior


def read(fitter: PlaneFitter, planes: list[Plane]) -> Reading:
    """Describe each plane beside the others. The order and scale of the features are those that the weights expect."""
    canvas, prior, disparities = fitter.canvas, fitter.prior, np.array([plane.disparity for plane in planes])
    seen, places = (..., *canvas.seen(abs(disparities).max())), (disparities * canvas.reach).tolist()
    pictures = np.array(map_threads(lambda plane: prior.bands(plane.coefficients)[seen], planes))
    excess, shares, excess_in_views, in_views = (part[seen] for part in evidence(canvas, planes))
    blend, in_front = np.einsum("kij,kcij->cij", shares, pictures[:, :BANDS]), shares[::-1].cumsum(0)[::-1]
    detail, mean_place = blend - blur(blend, 2), np.einsum("k,kij->ij", np.float32(places), shares)
    typical = blur(np.sum([share * plane.local[seen] for share, plane in zip(shares, planes, strict=True)], 0), 1.5)
    noise, least = fitter.noise * fitter.unit, min(plane.determinant for plane in planes)
    variance = blur(np.square(detail).sum(0), 3) + 0.3 * noise + 0.003 * prior.contrast
    scale, density = np.sqrt(variance), math.log(fitter.per_pixel / len(prior.axes)) / 2

    def bands(values: Array, limit: float = 8) -> list[Array | float]:
        return [*(values / scale).clip(-limit, limit), *[0] * (BANDS - len(values))]

    shared = bands(detail, math.inf)
    shared += [np.log(typical * fitter.unit / variance) / 3 + 1, np.log(noise / variance) / 3 + 1]
    shared += [np.log(variance / prior.contrast) / 3]

    def describe(k: int) -> Array:
        plane, (count, energy, *sides, down, across) = planes[k], planes[k].clues[seen]
        maps = [excess[k], np.log(plane.local[seen] / typical), 2 * shares[k], in_front[k]]
        maps += [_squashed(mean_place - places[k], 2), _squashed(places[k] / 2, 2)]
        maps += [plane.determinant - least, plane.freedoms, density, np.minimum(count, 3) - 1, energy]
        maps += [3 * side for side in sides] + [_squashed(8 * slope / scale, 4) for slope in (down, across)]
        maps += [excess_in_views[k], 2 * in_views[k], math.log(np.mean(shares[k] * in_views[k]) + 1e-4) / 3 + 1]
        maps += shared + bands(pictures[k, :BANDS] - blend)
        maps += bands(prior.bands(plane.coefficients[:BANDS] * plane.sharpening[:BANDS])[seen])
        features = np.empty((1, FEATURES, *scale.shape), np.float32)
        for target, one in zip(features[0], maps, strict=True):
            target[...] = one
        return np.moveaxis(features, 1, 3)

    rows, cols = (first - part.start for first, part in zip(canvas.corner, seen[1:], strict=True))
    return Reading(describe, blend, scale, disparities, (rows, cols), pictures[:, BANDS:].copy(), prior)


def _squashed(values: Any, limit: float) -> Any:
    return limit * values / (limit + abs(values))
