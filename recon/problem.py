"""What a reconstructor is given."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, require_memory
from rayspace.core.operator import Operator
from rayspace.optics.camera import Camera
from rayspace.scenes.geometry import Geometry


@dataclasses.dataclass(frozen=True)
class Problem:
    """measurements = operator.forward(x) + noise, for an unknown ray space x. It never holds the scene.

    Attributes:
        operator: From the ray space to the measurements' units.
        measurements: An array of the operator's output shape.
        variance: Of each measurement, with the model's own error in it. It broadcasts against them.
        valid: Which measurements are not clipped. The others are lower bounds, and their variance is wide.
        geometry: The ray space's.
        camera: The optics, if the operator came from a rig.
        disparity_range: The least and the greatest disparity in the scene, if they are known.
    """

    operator: Operator
    measurements: Array
    variance: Array
    valid: Array
    geometry: Geometry
    camera: Camera | None = None
    disparity_range: tuple[float, float] | None = None

    def require_room(self, copies: int) -> None:
        """Refuse at once if the memory cannot hold the ray space as many times as a method needs it."""
        shape = (copies, *self.operator.input_shape)
        require_memory(shape, self.measurements.dtype, f"this method holds the ray space {copies} times, and an array")

    def normal(self, x: Array, out: Array | None = None) -> Array:
        """Aᵀ·(A·x / variance)."""
        measured = self.operator.forward(x)
        measured *= self.weights
        return self.operator.adjoint(measured, out)

    @functools.cached_property
    def weights(self) -> Array:
        """1/variance, for each measurement."""
        return np.broadcast_to(1 / self.variance, self.measurements.shape).astype(self.measurements.dtype)


#: Any function from a problem to an array of the operator's input shape.
Reconstructor = Callable[[Problem], ArrayLike]
