"""The middle row and column of a grid of views, in grey, and which way their parallax runs."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from rayspace.core.arrays import Array
from rayspace.scenes.parallax import block_sums, mismatch

REACH = 4  # farther out, the views of a lenslet camera are dim and distorted
CAP = 0.1
BLOCK = 8
_LEAST_VOTES = 0.1


class Cross(NamedTuple):
    """The middle view, and two more in each direction in which the grid goes on; on a line, four.

    Attributes:
        views: (N, H, W), the root of grey, which gives the shadows a say.
        offsets: (N, 2), in view steps from the first.
        shrink: The side of one of these pixels, in the ray space's own.
    """

    views: Array
    offsets: Array
    shrink: int


def cross_offsets(views: tuple[int, ...], reach: int) -> Array:
    """The offsets of a `Cross` whose arms are at most `reach` steps long."""
    offsets, count = [(0, 0)], 4 if min(views) == 1 else 2
    for axis, sign in itertools.product((0, 1), (-1, 1)):
        room = min(views[axis] // 2 if sign < 0 else (views[axis] - 1) // 2, reach)
        steps = sorted({math.ceil(room * n / count) for n in range(count + 1)} - {0})
        offsets += [(0, sign * n) if axis else (sign * n, 0) for n in steps]
    return np.array(offsets)


def small_cross(data: Array, side: int) -> Cross:
    """Whole views, shrunken to about `side`² pixels."""
    shrink = max(1, min(round(math.sqrt(math.prod(data.shape[2:4])) / side), min(data.shape[2:4]) // (2 * BLOCK)))
    offsets = cross_offsets(data.shape[:2], REACH)
    views = np.array([grey(data[row, col], shrink) for row, col in offsets + np.array(data.shape[:2]) // 2])
    # Each view's own mean takes out vignetting and the exposure.
    return Cross(np.sqrt(views / (4 * views.mean((1, 2), keepdims=True) + 1e-30)), offsets, shrink)


def reading_scores(cross: Cross) -> Array:
    """z[a, b]: how much better the views fit reading a than reading b.

    The readings are: as they are, rows reversed, transposed, and transposed with the rows then reversed. In the right
    one a point moves along y down a column of views, and by the same step along x across a row of them.
    """
    # Each view is matched twice: moved along its own axis of the grid, and along the other.
    others = cross.offsets[1:] / abs(cross.offsets).max()
    shifts, axis = np.concatenate([[[0, 0]], others, others[:, ::-1]]), others[:, 1] != 0
    mixing = np.arange(4)[:, None] == np.concatenate([[-1], axis, axis + 2])
    views = np.concatenate([cross.views, cross.views[1:]])[:, None]
    moves = np.sinh(np.linspace(-1, 1, 25) * math.asinh(max(views.shape[2:]) / 4))  # finest around the focus plane
    costs = [block_sums(mismatch(views, shifts, move, mixing, CAP)[..., None], BLOCK) for move in moves]
    down, across, down_as_x, across_as_y = np.stack(costs, 1)
    readings = [down + across, down[::-1] + across, across_as_y + down_as_x, across_as_y[::-1] + down_as_x]
    cost = np.array([reading.min(0).ravel() for reading in readings])
    return score((cost - cost[:, None]) / (cost + cost[:, None] + 1e-3 * BLOCK**2))


def score(votes: Array) -> Array:
    """z = Σs/√Σs² over the votes s of separate blocks of pixels, along the last axis; 0 where there are next to none.

    If each vote is as likely to be negative as positive, z exceeds t with a chance below exp(−t²/2).
    """
    return votes.sum(-1) / np.sqrt(np.square(votes).sum(-1) + _LEAST_VOTES)


def grey(view: Array, shrink: int) -> Array:
    """A view as float32, (H // shrink, W // shrink), in arbitrary units."""
    return np.maximum(block_sums(np.atleast_3d(view), shrink), 0, dtype=np.float32)
