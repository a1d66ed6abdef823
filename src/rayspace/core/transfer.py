"""Transfer curves between stored values and linear light."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, as_float
from rayspace.core.errors import unknown
from rayspace.core.threads import filled, in_blocks

Transfer = Literal["linear", "srgb"]


def checked(transfer: str) -> str:
    """`transfer`, if it is a known curve."""
    if transfer not in get_args(Transfer):
        raise unknown("transfer", transfer, get_args(Transfer))
    return transfer


def srgb_to_linear(values: Array) -> Array:
    """Decode the curve of IEC 61966-2-1."""
    return np.where(values <= 0.04045, values / 12.92, ((np.maximum(values, 0) + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(values: Array) -> Array:
    """Encode with the curve of IEC 61966-2-1."""
    return np.where(values <= 0.0031308, values * 12.92, 1.055 * np.maximum(values, 0) ** (1 / 2.4) - 0.055)


def decode(stored: Array, transfer: str | None, out: Array) -> None:
    """Linear light from stored values. Integers span 0..1. With no `transfer`, 8 bits are sRGB and all else linear."""
    srgb = checked(transfer or ("srgb" if stored.dtype == np.uint8 else "linear")) == "srgb"
    if stored.dtype.kind == "u" and stored.itemsize <= 2:
        levels = np.linspace(0, 1, 256**stored.itemsize)
        table = (srgb_to_linear(levels) if srgb else levels).astype(out.dtype)
        in_blocks(lambda part, target: table.take(part, out=target, mode="wrap"), stored, out)
    else:
        filled(out, srgb_to_linear if srgb else np.asarray, stored)


def as_light(values: ArrayLike, name: str) -> Array:
    """Floats as they are, and uint8 and uint16 decoded as pictures are."""
    if getattr(values, "dtype", None) not in (np.uint8, np.uint16):
        return as_float(values, name)
    stored = np.asarray(values)
    decode(stored, None, light := np.empty(stored.shape, np.float32))
    return light


def encode(linear: Array, dtype: type[np.uint8] | type[np.uint16]) -> Array:
    """Whole numbers that `decode` reads back: sRGB in 8 bits, linear in 16. Values are clipped to 0..1."""
    curve, white = linear_to_srgb if dtype is np.uint8 else np.asarray, np.iinfo(dtype).max
    return filled(np.empty(linear.shape, dtype), lambda part: np.rint(curve(part.clip(0, 1)) * white), linear)
