"""Reconstructors by name, by callable and by entry point."""

import pkgutil
from importlib.metadata import entry_points

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float, require_finite
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.files import HDF5_SUFFIXES
from rayspace.core.operator import Operator
from rayspace.recon.problem import Problem, Reconstructor
from rayspace.scenes.geometry import Geometry

ENTRY_POINTS = "rayspace.reconstructors"

# Each is imported when it is first used. A class is called with the options that follow its name.
_BUILT_IN: dict[str, tuple[str, ...]] = {
    "auto": ("layered.solver:layered",),
    "least-squares": ("least_squares:least_squares",),
    "tv": ("variation:total_variation",),
    "direct": ("direct:direct",),
    "heterodyne": ("heterodyne:heterodyne",),
    "csc": ("sparse.convolutional:Convolutional",),
    **{
        solver: ("sparse.patchwise:Sparse", solver)
        for solver in ("mp", "omp", "basis-pursuit", "lasso", "weighted-l1", "reweighted-l1", "fista", "irls")
    },
}
_registered: dict[str, Reconstructor] = {}


def register(name: str, reconstructor: Reconstructor) -> None:
    """Make `reconstructor` available as `method=name` in this process."""
    _registered[name] = reconstructor


def method_names() -> list[str]:
    """All names that `method` may take, those of installed plug-ins included."""
    return list(dict.fromkeys([*_BUILT_IN, *_registered, *entry_points(group=ENTRY_POINTS).names]))


def find(method: str | Reconstructor) -> Reconstructor:
    """The reconstructor that `method` names, the learned decoder in that file, or `method` itself."""
    if callable(method):
        return method
    if is_file(method):  # a plug-in of our own, which needs torch
        return pkgutil.resolve_name("rayspace.learn:Decoder").load(method)
    if method in _registered:
        return _registered[method]
    if method in _BUILT_IN:
        name, *options = _BUILT_IN[method]
        found = pkgutil.resolve_name(f"rayspace.recon.{name}")
        return found(*options) if isinstance(found, type) else found
    for plugin in entry_points(group=ENTRY_POINTS, name=method):
        return plugin.load()
    raise unknown("method", method, method_names())


def is_file(method: object) -> bool:
    """Whether a method is named by the file of a learned decoder."""
    return str(method).lower().endswith(HDF5_SUFFIXES)


def with_dictionary(method: str, dictionary: str) -> Reconstructor:
    """A sparse method with the dictionary or the filters in a file, or with the default dictionary of that kind."""
    from rayspace.recon.sparse import convolution, convolutional, defaults, dictionaries, patchwise

    if method == "csc":
        return convolutional.Convolutional(convolution.Filters.load(dictionary))
    if method not in patchwise.SOLVERS:
        raise RayspaceError(f"{method} takes no dictionary; choose csc, {', '.join(patchwise.SOLVERS)}")
    return patchwise.Sparse(
        method, dictionary if dictionary in defaults.KINDS else dictionaries.Dictionary.load(dictionary)
    )


def run(problem: Problem, method: str | Reconstructor) -> Array:
    """The estimate of `method`, checked."""
    name = f"the result of {getattr(method, '__name__', method)}"
    estimate = as_float(find(method)(problem), name)
    if estimate.shape != problem.operator.input_shape:
        raise RayspaceError(
            f"{name} has the shape {estimate.shape}, not the ray space's {problem.operator.input_shape}"
        )
    return require_finite(estimate, name)


def solve(
    operator: Operator,
    measurements: ArrayLike,
    *,
    noise_sigma: ArrayLike = 0.005,
    method: str | Reconstructor = "auto",
    disparity_range: tuple[float, float] | None = None,
) -> Array:
    """Recover x from measurements = operator.forward(x) + noise.

    Args:
        operator: Any operator on a ray space.
        measurements: An array of its output shape.
        noise_sigma: The noise's standard deviation, in the measurements' units: a number, or one for each.
        method: A reconstructor or its name.
        disparity_range: The scene's least and greatest disparity. By default it is found from the measurements.
    """
    return run(pose(operator, measurements, noise_sigma, disparity_range), method)


def pose(
    operator: Operator,
    measurements: ArrayLike,
    noise_sigma: ArrayLike,
    disparity_range: tuple[float, float] | None = None,
) -> Problem:
    """The checked problem that `solve` solves."""
    if not isinstance(operator, Operator):
        raise RayspaceError("solve needs an Operator; wrap your functions as Operator(forward, adjoint, shape, shape)")
    data = require_finite(as_float(measurements, "measurements"), "measurements")
    sigma = require_finite(as_float(noise_sigma, "noise_sigma"), "noise_sigma").astype(data.dtype)
    if data.shape != operator.output_shape:
        raise RayspaceError(
            f"the measurements have the shape {data.shape}, but the operator gives {operator.output_shape}"
        )
    fits = sigma.ndim <= data.ndim and all(
        n in (1, m) for n, m in zip(sigma.shape[::-1], data.shape[::-1], strict=False)
    )
    if not fits or sigma.min() < 0:
        raise RayspaceError(f"noise_sigma must be 0 or more, as a number or an array that broadcasts to {data.shape}")
    if disparity_range is not None and not disparity_range[0] <= disparity_range[1]:
        raise RayspaceError(f"disparity_range must run from low to high, not {disparity_range}")
    rounding = 1e-4 * float(abs(data).max()) or 1e-4  # noiseless data would give infinite weights
    variance = np.maximum(sigma, rounding) ** 2
    return Problem(operator, data, variance, np.array(True), Geometry(operator.input_shape), None, disparity_range)
