"""The sums over views: coded aperture, mid-path mask and refocusing."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
import torch

from benchmarks.timing import race, race_header, read_floor, write_floor
from rayspace.core.arrays import Array, Shape
from rayspace.core.grid import centres
from rayspace.optics.ideal import coded_aperture, midpath_mask, refocus

rng = np.random.default_rng(0)


def run() -> None:
    race_header()
    for shots in (2, 4):
        _coded(shots, (9, 9, 512, 512))
    _coded(3, (7, 7, 376, 541, 3))
    _mask((9, 9, 512, 512))
    _mask((7, 7, 376, 541, 3))
    _refocus(np.array([0.63]), (9, 9, 512, 512, 3))
    _refocus(np.linspace(-2, 2, 32), (9, 9, 512, 512, 3))


def _size(shape: Shape) -> str:
    return "×".join(map(str, shape))


def _coded(shots: int, shape: Shape) -> None:
    x, weights = rng.random(shape, np.float32), rng.random((shots, *shape[:2]), np.float32)
    operator = coded_aperture(weights, shape)
    matrix, flat = weights.reshape(shots, -1), x.reshape(shape[0] * shape[1], -1)
    product, on_jax = jax.jit(jnp.matmul), (jnp.array(matrix), jnp.array(flat))
    forward = {
        "JAX": lambda: product(*on_jax).block_until_ready(),
        "NumPy": lambda: matrix @ flat,
        "torch": lambda: torch.from_numpy(matrix) @ torch.from_numpy(flat),
    }
    title = f"coded aperture, {shots} shots, {_size(shape)}"
    race(f"{title}: forward", lambda: operator.forward(x), forward, read_floor(x))
    y, out = operator.forward(x), np.empty_like(flat)
    shots_flat = y.reshape(shots, -1)
    adjoint = {
        "NumPy": lambda: np.matmul(matrix.T, shots_flat, out=out),
        "torch": lambda: torch.mm(torch.from_numpy(matrix.T), torch.from_numpy(shots_flat), out=torch.from_numpy(out)),
    }
    race(f"{title}: adjoint", lambda: operator.adjoint(y, x), adjoint, write_floor(out))


def _mask(shape: Shape, shear: float = 1.37) -> None:
    x, mask = rng.random(shape, np.float32), rng.random(shape[2:4], np.float32)
    operator = midpath_mask(mask[None], shear, shape)
    shifts = [(shear * dv, shear * du) for dv in centres(shape[0]) for du in centres(shape[1])]
    stored = np.stack([scipy.ndimage.shift(mask, shift, order=1, mode="grid-constant") for shift in shifts])
    stored = stored.reshape(stored.shape + (1,) * (len(shape) - 4))
    views = x.reshape(-1, *shape[2:])
    fused, on_jax = jax.jit(lambda m, v: (m * v).sum(0)), (jnp.array(stored), jnp.array(views))

    def accumulate() -> torch.Tensor:
        total = torch.zeros(shape[2:])
        for shadow, view in zip(torch.from_numpy(stored), torch.from_numpy(views), strict=True):
            total.addcmul_(shadow, view)
        return total

    forward = {
        "JAX": lambda: fused(*on_jax).block_until_ready(),
        "NumPy": lambda: np.einsum("n...,n...->...", stored, views),
        "torch": accumulate,
    }
    title = f"mid-path mask, {_size(shape)}"
    race(f"{title}: forward", lambda: operator.forward(x), forward, read_floor(x))
    y, out = operator.forward(x), np.empty_like(views)
    adjoint = {
        "NumPy": lambda: np.multiply(stored, y, out=out),
        "torch": lambda: torch.mul(torch.from_numpy(stored), torch.from_numpy(y), out=torch.from_numpy(out)),
    }
    race(f"{title}: adjoint", lambda: operator.adjoint(y, x), adjoint, write_floor(out))


def _refocus(planes: Array, shape: Shape) -> None:
    x = rng.random(shape, np.float32)
    operator = refocus(planes, shape)
    rows, cols, height, width = shape[:4]
    scale, margin = 1 / (rows * cols), math.ceil(abs(planes).max() * max(rows, cols) / 2) + 1
    dv, du = centres(rows), centres(cols)

    def slices(shift: float, axis: int) -> Iterator[tuple[float, tuple[slice, ...]]]:
        """The two weighted slices of a padded image that move it by `shift` along `axis`."""
        whole = math.floor(-shift)
        for step, weight in ((0, 1 + shift + whole), (1, -shift - whole)):
            start = margin + whole + step
            yield float(weight), (slice(None),) * axis + (slice(start, start + shape[2 + axis]),)

    def moved(image: Any, shift: float, axis: int) -> Any:
        return sum(weight * image[index] for weight, index in slices(shift, axis))

    @jax.jit
    def jax_forward(padded: Any) -> Any:
        def plane(d: float) -> Any:
            lines = [sum(moved(padded[v, u], d * du[u], 1) for u in range(cols)) for v in range(rows)]
            return scale * sum(moved(line, d * dv[v], 0) for v, line in enumerate(lines))

        return [plane(d) for d in planes]

    def torch_forward() -> torch.Tensor:
        out = torch.zeros(operator.output_shape)
        for plane, d in zip(out, planes, strict=True):
            for v in range(rows):
                line = torch.zeros(height + 2 * margin, *shape[3:])
                for u in range(cols):
                    for weight, index in slices(d * du[u], 1):
                        line.add_(padded_torch[v, u][index], alpha=weight)
                for weight, index in slices(d * dv[v], 0):
                    plane.add_(line[index], alpha=scale * weight)
        return out

    def torch_adjoint() -> torch.Tensor:
        padded = torch.nn.functional.pad(torch.from_numpy(y), (0, 0, *[margin] * 4))
        result = torch.from_numpy(out).zero_()
        for v in range(rows):
            lines = [scale * moved(plane, -d * dv[v], 0) for plane, d in zip(padded, planes, strict=True)]
            for u in range(cols):
                for line, d in zip(lines, planes, strict=True):
                    for weight, index in slices(-d * du[u], 1):
                        result[v, u].add_(line[index], alpha=weight)
        return result

    def opencv_adjoint() -> Array:
        plane = y[0] * np.float32(scale)
        for v, u in np.ndindex(rows, cols):
            move = np.array([[1, 0, -planes[0] * du[u]], [0, 1, -planes[0] * dv[v]]])
            cv2.warpAffine(plane, move, (width, height), out[v, u])
        return out

    # The peers get their input padded beforehand, outside the timing.
    padded = np.pad(x, ((0, 0), (0, 0), (margin, margin), (margin, margin), (0, 0)))
    padded_torch, padded_jax = torch.from_numpy(padded), jnp.array(padded)
    forward = {"JAX": lambda: jax.block_until_ready(jax_forward(padded_jax)), "torch": torch_forward}
    title = f"refocus, {len(planes)} plane{'s' * (len(planes) > 1)}, {_size(shape)}"
    rounds = 7 if len(planes) == 1 else 3
    race(f"{title}: forward", lambda: operator.forward(x), forward, read_floor(x), rounds=rounds)
    y, out = operator.forward(x), np.empty_like(x)
    adjoint = {"torch": torch_adjoint, **({"OpenCV": opencv_adjoint} if len(planes) == 1 else {})}
    race(f"{title}: adjoint", lambda: operator.adjoint(y, x), adjoint, write_floor(out), rounds=rounds)
