"""What an operator makes of a white scene, in the memory of a band of its rows."""

import math

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.operator import Operator

_BAND = 1 << 23  # rays


def white_image(operator: Operator) -> Array:
    """operator.forward(1), summed over bands of the ray space's rows."""
    height = operator.input_shape[2]
    step = max(_BAND * height // math.prod(operator.input_shape), 16)
    if step >= height or not operator.has_window:
        return operator.forward(np.ones(operator.input_shape, np.float32))
    white = np.zeros(operator.output_shape, np.float32)
    ones = np.ones(math.prod(operator.input_shape) // height * step, np.float32)
    for top in range(0, height, step):
        band = operator.window(slice(top, top + step), slice(None))
        shape = band.operator.input_shape
        white[band.reach] += band.operator.forward(ones[: math.prod(shape)].reshape(shape))
    return white
