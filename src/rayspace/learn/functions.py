"""Operators as differentiable torch functions. Both passes run the operators' own kernels."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rayspace.core.arrays import Array, Shape
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike
from rayspace.core.operator import Operator
from rayspace.optics import ideal
from rayspace.optics.camera import Camera
from rayspace.optics.diffraction import Obstacles
from rayspace.optics.gradients import pattern_gradient
from rayspace.optics.lens import Lens
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import with_source
from rayspace.scenes.geometry import Geometry


class Differentiable:
    """`operator` on tensors with any leading axes, on the CPU or a GPU.

    `camera`, `coded_aperture` and `midpath_mask` pass the tensors that they built the operator from as `patterns`.
    """

    def __init__(self, operator: Operator, **patterns: Tensor) -> None:
        if not isinstance(operator, Operator):
            raise RayspaceError(f"expected an Operator, not {type(operator).__name__}; a rig goes to learn.camera")
        self.operator, self.patterns = operator, {name: torch.as_tensor(one) for name, one in patterns.items()}

    def __call__(self, x: Tensor) -> Tensor:
        """A·x, from (…, *input_shape) to (…, *output_shape)."""
        return _Apply.apply(self, False, x, *self.patterns.values())

    def adjoint(self, y: Tensor) -> Tensor:
        """Aᵀ·y, from (…, *output_shape) to (…, *input_shape)."""
        return _Apply.apply(self, True, y, *self.patterns.values())


def camera(
    rig: Rig | PathLike,
    shape: Sequence[int] | None = None,
    *,
    code: Tensor | None = None,
    mask: Tensor | None = None,
    hold_blur: bool = False,
) -> Differentiable:
    """From ray spaces of `shape` to a rig's mean electrons, with these tensors in place of its patterns.

    The exposure time is that of `rig` as it is given. The gradient by a pattern leaves out how the pattern's
    diffraction blur changes; with `hold_blur` that blur stays the one of `rig`, and the gradient is exact.
    """
    rig = with_source(rig)[0]
    patterns = {name: value for name, value in (("code", code), ("mask", mask)) if value is not None}
    if missing := [name for name in patterns if not getattr(rig, name)]:
        raise RayspaceError(f"the rig has no [{missing[0]}] for that tensor to stand in; add one")
    given = rig.camera(Geometry(tuple(shape)) if shape else None)
    changed = rig.replace(**{name: {"pattern": _array(value), "shots": 1} for name, value in patterns.items()})
    placed = changed.camera(given.geometry)
    if hold_blur:
        placed = _HeldBlur(placed.optics, placed.pixels, placed.placement, given)
    return Differentiable(changed.response(placed, rig.time_s(given)) @ placed.operator(), **patterns)


def coded_aperture(weights: Tensor, shape: Sequence[int]) -> Differentiable:
    """`rayspace.optics.coded_aperture`, with a gradient for `weights`."""
    return Differentiable(ideal.coded_aperture(_array(weights), shape), code=weights)


def midpath_mask(masks: Tensor, shear_px: float, shape: Sequence[int]) -> Differentiable:
    """`rayspace.optics.midpath_mask`, with a gradient for `masks`."""
    return Differentiable(ideal.midpath_mask(_array(masks), shear_px, shape), mask=masks)


@dataclasses.dataclass(frozen=True)
class _HeldBlur(Camera):
    """A camera that diffracts as another does."""

    other: Camera

    def obstacles(self, lens: Lens | None) -> tuple[Obstacles, Obstacles]:
        return self.other.obstacles(lens)


class _Apply(torch.autograd.Function):
    """The backward pass of an operator is its transpose, so gradients of any order reach the input."""

    @staticmethod
    def forward(context: Any, function: Differentiable, transposed: bool, x: Tensor, *patterns: Tensor) -> Tensor:
        context.function, context.transposed = function, transposed
        context.save_for_backward(x if any(context.needs_input_grad[3:]) else None)
        operator = function.operator
        if transposed:
            return _each(operator.adjoint, x, operator.output_shape, operator.input_shape)
        return _each(operator.forward, x, operator.input_shape, operator.output_shape)

    @staticmethod
    def backward(context: Any, pulled: Tensor) -> tuple[Tensor | None, ...]:
        function, (x,) = context.function, context.saved_tensors
        on_input = (
            (function if context.transposed else function.adjoint)(pulled) if context.needs_input_grad[2] else None
        )
        if x is None:
            return None, None, on_input, *[None] * len(function.patterns)
        return None, None, on_input, *_on_patterns(function, *((pulled, x) if context.transposed else (x, pulled)))


def _each(apply: Callable[..., Any], batch: Tensor, source: Shape, target: Shape) -> Tensor:
    if not isinstance(batch, Tensor) or batch.shape[-len(source) :] != source:
        found = tuple(batch.shape) if isinstance(batch, Tensor) else type(batch).__name__
        raise RayspaceError(f"expected a tensor whose shape ends in {source}, not {found}")
    leading = batch.shape[: -len(source)]
    items = batch.detach().to(torch.promote_types(batch.dtype, torch.float32)).reshape(-1, *source)
    result = items.new_empty((math.prod(leading), *target))
    for item, out in zip(*((items, result) if batch.is_cuda else (items.numpy(), result.numpy())), strict=True):
        apply(item, out)
    return result.reshape(*leading, *target)


def _on_patterns(function: Differentiable, rays: Tensor, shots: Tensor) -> list[Tensor]:
    """The gradients of Σ ⟨shots, A·rays⟩. The way back to a pattern runs on the host."""
    operator = function.operator
    pairs = zip(
        _array(rays).reshape(-1, *operator.input_shape), _array(shots).reshape(-1, *operator.output_shape), strict=True
    )
    first, *others = (pattern_gradient(operator, x, y) for x, y in pairs)
    total = sum(others, first)
    return [torch.tensor(getattr(total, name)).to(like).reshape(like.shape) for name, like in function.patterns.items()]


def _array(tensor: Tensor) -> Array:
    tensor = torch.as_tensor(tensor)
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32)).numpy(force=True)
