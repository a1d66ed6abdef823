"""The one convention for rotations in space."""

import math
from collections.abc import Sequence

import numpy as np

from rayspace.core.arrays import Array


def rotation_matrix(angles_deg: Sequence[float]) -> Array:
    """Turn about x, then y, then z, each by the right-hand rule; x runs to the right, y down and z forward."""
    matrix = np.eye(3)
    for axis, angle in enumerate(map(math.radians, angles_deg)):
        turn, i, j = np.eye(3), (axis + 1) % 3, (axis + 2) % 3
        turn[i, i] = turn[j, j] = math.cos(angle)
        turn[j, i], turn[i, j] = math.sin(angle), -math.sin(angle)
        matrix = turn @ matrix
    return matrix
