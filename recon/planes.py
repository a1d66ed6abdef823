"""Explain the measurements by one picture at one disparity, and tell how well that works at each place."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from rayspace.core.arrays import Array
from rayspace.core.grid import linear_taps
from rayspace.recon.canvas import Canvas, PicturePrior
from rayspace.recon.cg import conjugate_gradients, dot
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey

_ITERATIONS, _TOLERANCE = 10, 0.01


class Plane(NamedTuple):
    """One fit."""

    picture: Array  # on the canvas, less the mean
    cost: Array  # minus the logarithm of the evidence at each place
    freedoms: float  # used, for each measurement
    misfit: float  # the variance of the residual beyond the noise, in the scene's units


def blur(images: Array, sigma: float) -> Array:
    """A Gaussian blur of the last two axes."""
    return scipy.ndimage.gaussian_filter(images, sigma, truncate=3, axes=(-2, -1))


def summed_channels(ray_space: Array) -> Array:
    """(V, U, H, W), whether or not there was a last axis of channels."""
    return ray_space if ray_space.ndim == 4 else ray_space @ np.ones(ray_space.shape[4], ray_space.dtype)


class PlaneFitter:
    """Wiener estimates through any operator, by conjugate gradients with a preconditioner in the Fourier domain.

    `misfit` is the variance, in the scene's units, by which the measurements depart from those of any one plane.
    """

    def __init__(self, problem: Problem, survey: Survey, canvas: Canvas, prior: PicturePrior, misfit: float) -> None:
        self._operator, self._survey, self._canvas, self._prior = problem.operator, survey, canvas, prior
        dtype = problem.measurements.dtype
        self._weights = (1 / (problem.variance + misfit * survey.white**2)).astype(dtype)
        self._evidence = problem.operator.adjoint(self._weights * survey.offset)
        self._density = summed_channels(survey.locate(np.ones_like(survey.white)))
        self._per_pixel = max(float(self._density.sum(dtype=np.float64)) / math.prod(canvas.shape[2:4]), 1e-6)
        self._window = 1.1 * math.sqrt(max(6 / max(self._per_pixel, 1), 1))  # wide enough for about 90 measurements
        self._noise = float(np.mean(self._weights * problem.variance)) + 1e-5
        self._response_to_white = max(dot(self._weights * survey.white, survey.white), 1e-30)
        phases = scipy.fft.rfft2(np.random.default_rng(0).standard_normal((len(prior.power), *canvas.size)))
        self._probe = (phases / abs(phases)).astype(np.result_type(dtype, 1j))

    def fit(self, disparity: float) -> Plane:
        """The best picture at this disparity."""
        prior, operator, layer = self._prior, self._operator, self._canvas.layers(disparity)
        shape, rays = layer.input_shape, np.empty_like(self._evidence)

        def observe(coefficients: Array) -> Array:
            return operator.forward(layer.forward(prior.synthesise(coefficients, shape), rays))

        def normal(coefficients: Array) -> Array:
            return prior.analyse(layer.adjoint(operator.adjoint(self._weights * observe(coefficients), rays)))

        response = self._response(normal(self._probe), disparity)
        posterior = 1 / (response + 1 / prior.power)
        coefficients = conjugate_gradients(
            lambda z: normal(z) + z / prior.power,
            prior.analyse(layer.adjoint(self._evidence)),
            iterations=_ITERATIONS,
            tolerance=_TOLERANCE,
            precondition=lambda residual: posterior * residual,
        )
        # Minus twice the log likelihood is the misfit, the picture's own energy and a log determinant. Its scale is
        # unknown from place to place, which puts the first two under a logarithm.
        squares = self._weights * (self._survey.offset - observe(coefficients)) ** 2
        aligned = self._canvas.layers(disparity, linear_taps, grey=True)
        misfit = aligned.adjoint(summed_channels(self._survey.locate(squares)))[0]
        count = aligned.adjoint(self._density)[0]
        whitened = scipy.fft.irfft2(coefficients / np.sqrt(prior.power), self._canvas.size, norm="ortho")
        energy = np.square(whitened).sum(0) / self._per_pixel
        # A few measurements fit any plane, so the farthest would win at borders. Those lacking count as misfits.
        missing = np.maximum(min(self._per_pixel, 4 * len(prior.power)) - count, 0)
        bad_fit = 2 * misfit.sum() / max(count.sum(), 1e-30)
        local = (misfit + missing * bad_fit) / (count + missing) + energy + 0.1 * self._noise
        determinant = np.log1p(response * prior.power).sum(0).mean() / self._per_pixel
        cost = np.log(blur(local, self._window)) + 0.15 * np.log(blur(local, 5)) + 0.7 * determinant
        freedoms = float((response * posterior).sum(0).mean() / self._per_pixel)
        excess = max(float(squares.sum(dtype=np.float64)) - self._noise * squares.size, 0) / self._response_to_white
        return Plane(prior.synthesise(coefficients, shape)[0], cost, freedoms, excess)

    def _response(self, probed: Array, disparity: float) -> Array:
        """The spectrum of the convolution nearest the normal operator. Past the plane's blur its kernel is noise."""
        size, shape = self._canvas.size, self._canvas.shape
        kernel = scipy.fft.irfft2((probed * self._probe.conj()).mean(0), size)
        down, across = (
            np.minimum(np.arange(n), n - np.arange(n)) <= abs(disparity) * (views - 1) + 5
            for n, views in zip(size, shape[:2], strict=True)
        )
        near = np.outer(down, across)
        noise = np.sqrt(near.sum() * np.mean(kernel[~near] ** 2)) if not near.all() else 0
        return np.maximum(scipy.fft.rfft2(kernel * near).real, noise).astype(kernel.dtype)
