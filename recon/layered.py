"""The default reconstructor: a scene is mostly pictures at a few disparities, each seen where it fits best."""

import math

import numpy as np
import scipy.ndimage

from rayspace.core.arrays import Array
from rayspace.core.grid import linear_taps
from rayspace.core.progress import track
from rayspace.core.threads import get_threads, map_threads, serial_blas
from rayspace.recon.canvas import Canvas, PicturePrior
from rayspace.recon.cg import dot, posterior_coefficients
from rayspace.recon.limits import LARGEST_DISPARITY, require_supported
from rayspace.recon.planes import Plane, PlaneFitter, blur, summed_channels
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey

_SHARPNESS = 5.0  # about how many independent measurements one cost stands for
_LEAST_SHARE = 0.004  # of the picture, for a plane to earn neighbours
_MOST_PLANES = 64


def layered(problem: Problem) -> Array:
    """Fit a picture at each disparity, blend the pictures by their local evidence, and explain what is left.

    It works through any operator, and takes its contrast, its colours and its range of disparity from the shot.
    """
    require_supported(problem)
    shape, survey = problem.geometry.shape, Survey(problem)
    low, high = problem.disparity_range or (-LARGEST_DISPARITY, LARGEST_DISPARITY)
    canvas = Canvas(shape, min(max(-low, high, 0), 4))
    with serial_blas():
        grey = np.eye(problem.geometry.channels, dtype=survey.mean.dtype) * 0.1 + 0.9
        vague = PicturePrior(canvas.size, (0.2 * survey.level) ** 2 * grey)
        first = PlaneFitter(problem, survey, canvas, vague).fit(min(max(0, low), high)).picture
        prior = PicturePrior.like(first[canvas.inside], canvas.size, (0.01 * survey.level) ** 2)
        disparities, planes = _sweep(PlaneFitter(problem, survey, canvas, prior), canvas, low, high)
        shares = _shares(planes)
        kept = shares.max((1, 2)) > 0.02
        disparities, shares, planes = disparities[kept], shares[kept], [p for p, keep in zip(planes, kept, strict=True) if keep]
        estimate = _blend(canvas, disparities, shares, np.array([plane.picture for plane in planes]))
        estimate += survey.mean
        freedoms = float(np.average([plane.freedoms for plane in planes], weights=shares.sum((1, 2))))
        estimate += _remainder(problem, survey, canvas, prior, disparities, shares, estimate, freedoms)
    return estimate


def _shares(planes: list[Plane]) -> Array:
    """The probability of each plane at each place."""
    costs = np.array([plane.cost for plane in planes])
    odds = np.exp(_SHARPNESS * np.maximum(costs.min(0) - costs, -3))  # far smaller odds would be slow denormal numbers
    return odds / odds.sum(0)


def _sweep(fitter: PlaneFitter, canvas: Canvas, low: float, high: float) -> tuple[Array, list[Plane]]:
    """Start near the focus plane, and add planes beside those that win, until the outermost views move half a pixel."""
    span = max(canvas.shape[:2]) - 1
    if not span:
        return np.zeros(1), [fitter.fit(0)]
    finest = max(2.0 ** -round(math.log2(span)), 1 / 16) / (1 + (span == 1))
    low, high = math.floor(low / finest) * finest, math.ceil(high / finest) * finest
    step, middle, fitted = min(4 * finest, 1.0), min(max(0, low), high), dict[float, Plane]()
    wanted = set(np.clip(middle + step * np.arange(-2, 3), low, high).tolist())
    if high - low < 2 * LARGEST_DISPARITY:
        wanted = set(np.arange(low, high + step, step).clip(low, high).tolist())
    while True:
        new = sorted(wanted - set(fitted))[: max(_MOST_PLANES - len(fitted), 0) if fitted else None]
        batches = [new[start : start + get_threads()] for start in range(0, len(new), get_threads())]
        for batch in track(batches, "Fitting planes"):
            fitted.update(zip(batch, map_threads(fitter.fit, batch), strict=True))
        disparities = np.array(sorted(fitted))
        planes = [fitted[disparity] for disparity in disparities]
        if not new and step <= finest:
            return disparities, planes
        step /= 1 if new else 2
        shares = _shares(planes)[:, *canvas.inside]
        wins = np.bincount(shares.argmax(0).ravel(), shares.max(0).ravel() ** 2, len(planes)) / shares[0].size
        wanted = set((disparities[wins > _LEAST_SHARE * step / finest / 2, None] + (-step, step)).clip(low, high).ravel().tolist())


def _blend(canvas: Canvas, disparities: Array, shares: Array, pictures: Array) -> Array:
    """Each plane carries its shares with it into every view."""
    cover = canvas.layers(disparities, grey=True).forward(shares)
    # Cubic taps may ring down to nothing where a plane ends, and linear ones never do.
    np.maximum(cover, 0.3 * canvas.layers(disparities, linear_taps, grey=True).forward(shares) + 1e-12, out=cover)
    index = (..., None) if pictures.ndim == 4 else (...,)
    estimate = canvas.layers(disparities).forward(pictures * shares[index])
    estimate /= cover[index]
    return estimate


def _remainder(
    problem: Problem,
    survey: Survey,
    canvas: Canvas,
    prior: PicturePrior,
    disparities: Array,
    shares: Array,
    estimate: Array,
    freedoms: float,
) -> Array:
    """The expected error of the blend, given what it leaves of the measurements.

    The error is taken as detail on the same planes, and a part that differs from view to view, as at occlusions and
    highlights. It is largest where the residual exceeds the noise most.
    """
    operator, weights, dtype = problem.operator, problem.weights, estimate.dtype
    residual = problem.measurements - operator.forward(estimate)
    flat, index = canvas.layers(0, linear_taps, grey=True), (..., None) if estimate.ndim == 5 else (...,)

    def local(amounts: Array) -> Array:
        return blur(flat.adjoint(summed_channels(survey.locate(amounts)))[0], 2)

    expected = local((1 - min(freedoms, 0.9)) * (weights > 0).astype(dtype))
    excess = np.maximum(local(weights * residual**2) - expected, 0.02 * expected)
    response = local(weights * survey.white**2)
    size = np.sqrt(excess / (response + 1e-3 * response.mean() + 1e-30))
    on_planes = (size * np.sqrt(scipy.ndimage.gaussian_filter(shares, 1.0, truncate=2)))[index]
    on_views = (0.4 * size[canvas.inside] ** 2)[index]
    layers, colours, rays = canvas.layers(disparities, linear_taps), prior.correlation.astype(dtype), np.empty_like(estimate)

    def coloured(array: Array) -> Array:
        return (array.reshape(-1, len(colours)) @ colours).reshape(array.shape)

    def covariance(coefficients: Array) -> Array:
        gradient = operator.adjoint(coefficients, rays)
        result = layers.forward(coloured(layers.adjoint(gradient) * on_planes) * on_planes)
        for view in np.ndindex(estimate.shape[:2]):
            result[view] += coloured(gradient[view]) * on_views
        return result

    # Scale the prior so that it accounts for the excess; a fit hides part of an error, so somewhat more.
    signs = np.random.default_rng(0).choice(np.array([-1, 1], dtype), residual.shape) * np.sqrt(weights)
    trace = dot(signs, operator.forward(covariance(signs)))
    scale = float(excess.sum(dtype=np.float64)) / (1 - min(freedoms, 0.5)) / trace if trace > 0 else 0.0
    coefficients = posterior_coefficients(lambda c: scale * operator.forward(covariance(c)), weights, residual, iterations=8)
    return covariance(scale * coefficients)
