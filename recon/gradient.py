"""Accelerated proximal gradients."""

import math

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.devices import device_of
from rayspace.core.vectors import add, dot
from rayspace.recon.cg import Map


def accelerate(step: Map, start: Array, *, iterations: int, tolerance: float = 0.0) -> Array:
    """FISTA (Beck and Teboulle 2009), which drops its momentum when that points uphill.

    `step` takes one gradient step and applies the proximal map. It stops when x changes by less
    than `tolerance` of itself. The arrays may be on a GPU.
    """
    x, ahead, pace = start, start, 1.0
    for _ in range(iterations):
        new = step(ahead)
        change = new - x
        if tolerance and dot(change, change) <= tolerance**2 * dot(new, new):
            return new
        pace, last = (1.0, 1.0) if dot(ahead - new, change) > 0 else ((1 + math.sqrt(1 + 4 * pace**2)) / 2, pace)
        x, ahead = new, add((last - 1) / pace * change, 1.0, new)
    return x


def shrink(x: Array, threshold: Array | float) -> Array:
    """Soft thresholding: the proximal map of the l1 norm."""
    return x - x.clip(-threshold, threshold)


def largest_eigenvalue(apply: Map, like: Array) -> float:
    """A little more than the largest eigenvalue of a symmetric, positive map, by power iteration."""
    x = device_of(like).upload(np.random.default_rng(0).standard_normal(like.shape), like.dtype)
    size = math.sqrt(dot(x, x))
    for _ in range(12):
        x = apply(x / (size or 1))
        size = math.sqrt(dot(x, x))
    return 1.1 * size
