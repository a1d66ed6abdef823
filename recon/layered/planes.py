"""Explain the measurements by one picture at one disparity, and tell how well that works at each place."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.grid import linear_taps
from rayspace.core.jit import frozen, kernel
from rayspace.core.operator import Operator
from rayspace.core.smoothing import gaussian, smoothed
from rayspace.core.threads import split
from rayspace.core.vectors import dot
from rayspace.recon.layered.canvas import Canvas, PicturePrior
from rayspace.recon.problem import Problem
from rayspace.recon.survey import Survey

_CAUTIONS = (1000, 60, 6)  # by how much the first steps overrate the noise
_STEPS = 4  # at most
_LEAST_GAIN = 0.15  # a step that takes less than this share off the misfit is the last


class Plane(NamedTuple):
    """One fit. Its maps lie on the canvas."""

    disparity: float
    coefficients: Array  # of the picture, less the scene's mean
    sharpening: Array  # the factor on them that a far weaker prior would add
    cost: Array  # minus the logarithm of the evidence around each place
    local: Array  # the squared residual and the picture's own energy, for each measurement there
    clues: Array  # (6, rows, columns): see `PlaneFitter._clues`
    determinant: float  # the logarithm of how much the data narrow the prior, for each measurement
    freedoms: float  # used, for each measurement
    misfit: float  # the variance of the residual beyond the noise, in the scene's units


def blur(images: Array, sigma: float) -> Array:
    """A Gaussian blur of the last two axes."""
    return smoothed(images, gaussian(sigma, 2.5))


def weighed_channels(ray_space: Array, weights: Array) -> Array:
    """(V, U, H, W), whether or not there was a last axis of channels."""
    out = np.empty(ray_space.shape[:4], ray_space.dtype)
    split(_weigh, out.size, frozen(ray_space), frozen(weights), out.reshape(-1), work_bytes=ray_space.nbytes)
    return out


@kernel
def _weigh(start: int, stop: int, rays: Array, weights: Array, out: Array) -> None:
    """BLAS takes five times as long over rows that are so short."""
    part, result = rays[start * len(weights) :], out[start:stop]
    if len(weights) == 3:  # constants let it vectorise
        red, green, blue = weights
        for n in range(len(result)):
            result[n] = red * part[3 * n] + green * part[3 * n + 1] + blue * part[3 * n + 2]
        return
    result[:] = 0
    for n in range(len(result)):
        for c in range(len(weights)):
            result[n] += weights[c] * part[n * len(weights) + c]


class PlaneFitter:
    """Wiener estimates through any operator, by conjugate gradients with a preconditioner in the Fourier domain.

    `misfit` is the variance, in the scene's units, by which the measurements depart from those of any one plane.
    """

    def __init__(self, problem: Problem, survey: Survey, canvas: Canvas, prior: PicturePrior, misfit: float) -> None:
        self._operator, self._survey, self.canvas, self.prior = problem.operator, survey, canvas, prior
        dtype, pixels = problem.measurements.dtype, math.prod(canvas.shape[2:4])
        self._ones = np.ones(len(prior.axes), dtype)
        self._weights = (1 / (problem.variance + misfit * survey.white**2)).astype(dtype, copy=False)
        self._density = weighed_channels(survey.locate(survey.informative), self._ones)
        #: How many measurements there are for each pixel.
        self.per_pixel = max(float(self._density.sum(dtype=np.float64)) / pixels, 1e-6)
        self._window = 1.1 * math.sqrt(max(6 / max(self.per_pixel, 1), 1))  # wide enough for about 90 measurements
        #: The share of the weighted squares that noise alone leaves.
        self.noise = (
            dot((self._weights * problem.variance).astype(dtype, copy=False), survey.informative)
            / (self.per_pixel * pixels)
            + 1e-5
        )
        #: The variance, in the scene's units, that a weighted square of 1 stands for.
        self.unit = self.per_pixel * pixels / max(dot(self._weights * survey.white, survey.white), 1e-30)
        self._hiss = problem.operator.adjoint(np.sqrt(self._weights) * survey.signs)

    def fit(self, disparity: float, start: Array | None = None, *, is_scout: bool = False) -> Plane:
        """The best picture at this disparity, from the coefficients of one that is like it.

        A scout takes one step, and leaves out the clues that only the network reads.
        """
        prior, align = self.prior, self.canvas.align(disparity)
        rays = simd.aligned(self._hiss.size, self._hiss.dtype).reshape(self._hiss.shape)
        response = self._response(prior.analyse(align.forward(self._hiss)), disparity)
        posterior = 1 / (response + 1 / prior.power)
        coefficients, residual, pulled = self._descend(align, response, start, 1 if is_scout else _STEPS, rays)
        squares = self._weights * residual**2
        local, clues = self._clues(disparity, coefficients, squares, None if is_scout else pulled, rays)
        determinant = float(np.log1p(response * prior.power).sum(0).mean()) / self.per_pixel
        mean = float(squares.sum(dtype=np.float64)) / self.per_pixel / math.prod(self.canvas.shape[2:4])
        return Plane(
            disparity,
            coefficients,
            sharpening=1 / (posterior * (response + 1 / (16 * prior.power))) - 1,
            cost=np.log(blur(local, self._window)) + 0.15 * np.log(blur(local, 5)) + 0.7 * determinant,
            local=local,
            clues=clues,
            determinant=determinant,
            freedoms=float((response * posterior).sum(0).mean()) / self.per_pixel,
            misfit=max(mean - self.noise, 0) * self.unit,
        )

    def _descend(
        self, align: Operator, response: Array, start: Array | None, steps: int, rays: Array
    ) -> tuple[Array, ...]:
        """The coefficients, the residual, and the first band of the last residual that was sent back to the rays.

        Each step is taken on the measurements' side too, so the residual never costs a pass of its own.
        """
        prior, operator = self.prior, self._operator

        def observe(coefficients: Array) -> Array:
            return operator.forward(align.adjoint(prior.synthesise(coefficients, align.output_shape), rays))

        coefficients = np.zeros(response.shape, np.result_type(rays, 1j)) if start is None else start.copy()
        residual = self._survey.offset - (0 if start is None else observe(start))
        # From nothing, coarse detail goes first. Else it would share the data with its aliases, and ripples would stay.
        cautions = [*(_CAUTIONS if start is None else ()), *[1] * steps]
        direction, size, pulled = np.zeros_like(coefficients), math.inf, None
        for turn, caution in enumerate(cautions, 1):
            weighted = self._weights * residual
            pull = prior.analyse(align.forward(operator.adjoint(weighted, rays))) - coefficients / prior.power
            steer = pull / (response + caution / prior.power)
            size, before = prior.inner(pull, steer), size
            if turn == len(cautions) or (caution == 1 and size <= _LEAST_GAIN * dot(weighted, residual)):
                pulled = weighed_channels(rays, prior.axes[:, 0].copy())
            direction = steer + size / before * direction
            image = observe(direction)
            curvature = dot(self._weights * image, image) + prior.inner(direction, direction / prior.power)
            step = size / curvature if curvature else 0
            coefficients += step * direction
            residual -= step * image
            if pulled is not None:
                break
            size = size if caution == 1 else math.inf  # directions are conjugate under one preconditioner only
        assert pulled is not None
        return coefficients, residual, pulled

    def _clues(
        self, disparity: float, coefficients: Array, squares: Array, pulled: Array | None, rays: Array
    ) -> tuple[Array, Array]:
        """What the fit leaves unexplained at each place, and six maps that tell why.

        They are the share of the measurements that see the place, the share of the picture's energy, the views in which
        the misfit lies (Δv and Δu), and how the residual changes along Δv and Δu, in the scene's units.
        """
        canvas, moments = self.canvas, self.canvas.moments[: 1 if pulled is None else None]
        located = weighed_channels(self._survey.locate(squares, rays), self._ones)
        misfit, *sides = canvas.align(disparity, moments, linear_taps).forward(located)
        (count,) = canvas.align(disparity, moments[:1], linear_taps).forward(self._density)
        energy = np.square(self.prior.bands(coefficients / np.sqrt(self.prior.power))).sum(0) / self.per_pixel
        # Minus twice the log likelihood is the misfit, the picture's own energy and a log determinant. Its scale is
        # unknown from place to place, which puts the first two under a logarithm.
        # A few measurements fit any plane, so the farthest would win at borders. Those lacking count as misfits.
        missing = np.maximum(min(self.per_pixel, 4 * len(self._ones)) - count, 0)
        bad_fit = 2 * misfit.sum() / max(count.sum(), 1e-30)
        local = (misfit + missing * bad_fit) / (count + missing) + energy + 0.1 * self.noise
        if pulled is None:
            return local, np.empty(0)
        whole = local * (count + missing)
        slopes = canvas.align(disparity, moments[1:], linear_taps).forward(pulled)
        slopes *= self.unit * len(self._ones) / self.per_pixel
        return local, np.array([count / self.per_pixel, energy / local, sides[0] / whole, sides[1] / whole, *slopes])

    def _response(self, hiss: Array, disparity: float) -> Array:
        """The spectrum of the convolution nearest the normal operator: that of white noise sent back through it."""
        size, shape = self.canvas.size, self.canvas.shape
        power = hiss.real**2 + hiss.imag**2
        down, across = (
            np.maximum(1 - np.minimum(np.arange(n), n - np.arange(n)) / (2 * abs(disparity) * (views - 1) + 6), 0)
            for n, views in zip(size, shape[:2], strict=True)
        )
        kernel = scipy.fft.irfft2(power.sum(0), size) * np.outer(down, across).astype(power.dtype)
        bands = power.sum((1, 2), keepdims=True) * (math.prod(size) / math.prod(shape[2:4]) / max(power.sum(), 1e-30))
        return bands * np.maximum(scipy.fft.rfft2(kernel).real, 0)
