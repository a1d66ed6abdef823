"""What iterative solvers do to whole arrays. On the CPU each is one pass, on all threads."""

from typing import Any

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.devices import HOST, device_of
from rayspace.core.jit import frozen, kernel
from rayspace.core.simd import LANES
from rayspace.core.threads import split

_RUN = 8192  # elements that are summed in their own dtype
_KINDS = "fdFD"  # the dtypes that the kernels take


def dot(first: Array, second: Array) -> float:
    """The real inner product. Unlike BLAS's, its order of sums does not follow the thread count."""
    if (device := device_of(first)) is not HOST:
        return float(device.xp.vdot(first.reshape(-1), second.reshape(-1)).real)
    dtype = np.result_type(first, second, np.float32)
    dtype = dtype if dtype.char in _KINDS else np.dtype(complex if dtype.kind == "c" else float)
    a, b = (frozen(_reals(np.ascontiguousarray(array, dtype))) for array in (first, second))
    if len(a) != len(b):
        raise ValueError(f"no inner product of the shapes {first.shape} and {second.shape}")
    sums = np.empty(-(-len(a) // _RUN))
    split(_dots, len(sums), a, b, sums, work_bytes=2 * a.nbytes)
    return float(sums.sum())


def add(target: Array, factor: Any, other: Array, keep: Any = 1.0) -> Array:
    """target = keep·target + factor·other, in place. The factors are real numbers, or arrays that broadcast."""
    is_plain = (
        isinstance(target, np.ndarray) and target.dtype.char in _KINDS and np.isscalar(factor) and np.isscalar(keep)
    )
    if is_plain and target.flags.carray and (target.shape, target.dtype) == (other.shape, other.dtype):
        flat, source = _reals(target), frozen(_reals(np.ascontiguousarray(other)))
        split(_add, len(flat), flat, float(keep), source, float(factor), work_bytes=3 * flat.nbytes)
    else:
        target *= keep
        target += factor * other
    return target


def _reals(array: Array) -> Array:
    return array.reshape(-1).view(array.real.dtype)


@kernel
def _dots(start: int, stop: int, first: Array, second: Array, sums: Array) -> None:
    for n in range(start, stop):
        sums[n] = simd.inner(first, n * _RUN, second, n * _RUN, min(_RUN, len(first) - n * _RUN))


@kernel
def _add(start: int, stop: int, target: Array, keep: float, other: Array, factor: float) -> None:
    for j in range(start, stop, LANES):
        kept = simd.fma(keep, simd.load(target, j, stop - j), simd.full(target, 0))
        simd.store(target, j, stop - j, simd.fma(factor, simd.load(other, j, stop - j), kept), False)
