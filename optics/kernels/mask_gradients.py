"""The gradients of a masked sum by its own tables."""

import numpy as np

from rayspace.core.arrays import Array
from rayspace.optics.kernels.mask import MaskedSum, sampling


def table_gradients(operator: MaskedSum, x: Array | None, y: Array) -> tuple[Array, Array]:
    """Of ⟨y, A·x⟩, by the `masks` and by the `weights`. With no `x` it is white, and is never formed."""
    masks, (_, view_cols, height, width) = operator.masks, operator.input_shape[:4]
    on_masks = np.zeros(masks.shape, y.dtype).reshape(*masks.shape[:3], -1)
    on_weights = np.empty(operator.weights.shape)
    used, rows = np.unique(operator.rows.cell, return_inverse=True)
    downs = [
        sampling(cell, weight.astype(y.dtype), len(used)).T
        for cell, weight in zip(rows.reshape(operator.rows.cell.shape), operator.rows.weight, strict=True)
    ]
    across = sampling(operator.cols.cell, operator.cols.weight.astype(y.dtype), masks.shape[2])
    for k, shot in enumerate(y.reshape(len(y), height, 1, width, -1)):
        # As in the kernel, `lines` are the used rows of the mask as each view column sees them.
        cells = masks[k, used].swapaxes(0, 1).reshape(masks.shape[2], -1).astype(y.dtype)
        lines = np.moveaxis((across @ cells).reshape(view_cols, width, len(used), -1), 2, 0).copy()
        on_lines = np.zeros_like(lines)
        for v, down in enumerate(downs):
            light = shot if x is None else shot * x[v].reshape(view_cols, height, width, -1).swapaxes(0, 1)
            if lines.shape[3] == 1:
                light = light @ np.ones((light.shape[3], 1), y.dtype)
            back = (down @ light.reshape(height, -1)).reshape(len(used), *light.shape[1:])
            on_weights[k, v] = np.einsum("pujc,pujc->u", back, lines)
            on_lines += back * operator.weights[k, v, :, None, None].astype(y.dtype)
        on_cells = across.T @ np.moveaxis(on_lines, 0, 2).reshape(view_cols * width, -1)
        on_masks[k, used] = on_cells.reshape(masks.shape[2], len(used), -1).swapaxes(0, 1)
    return on_masks.reshape(masks.shape), on_weights
