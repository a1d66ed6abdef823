"""Conjugate gradients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.devices import device_of
from rayspace.core.vectors import add, dot

Map = Callable[[Array], Array]


def conjugate_gradients(
    apply: Map,
    right: Array,
    *,
    iterations: int,
    tolerance: float = 1e-4,
    precondition: Map | None = None,
    by_column: bool = False,
) -> Array:
    """Solve apply(x) = right from x = 0, for a symmetric, positive map; with `by_column`, one system in each column.

    It stops when the residual, in the preconditioner's norm, has fallen by `tolerance`. The arrays may be on a GPU.
    `apply` may return the same array each time.
    """
    xp = device_of(right).xp

    def inner(first: Array, second: Array) -> Any:
        return xp.einsum("ij,ij->j", first, second) if by_column else np.float64(dot(first, second))

    def ratio(top: Any, bottom: Any) -> Any:
        if by_column:
            return top / xp.where(bottom > 0, bottom, math.inf)
        return float(top / bottom) if bottom > 0 else 0.0

    residual = 1.0 * right  # a copy, in every library
    x, direction = xp.zeros_like(residual), 1 * (precondition(residual) if precondition else residual)
    size = start = inner(residual, direction)
    for remaining in reversed(range(iterations)):
        image = apply(direction)
        step = ratio(size, inner(direction, image))
        add(x, step, direction)
        if not remaining:
            break
        add(residual, -step, image)
        steer = precondition(residual) if precondition else residual
        size, before = inner(residual, steer), size
        if (size <= tolerance**2 * start).all():
            break
        add(direction, 1.0, steer, keep=ratio(size, before))
    return x
