"""An adaptive binary range coder for planes of whole numbers, which guesses each one's size from those before it.

One kernel both encodes and decodes, so the two cannot drift apart.
"""

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.jit import helper, kernel

_UNARY = 12  # larger sizes go on in an exponential Golomb code
_LEVELS = 16
_SIGNS, _ESCAPES = _LEVELS**2 * _UNARY, _LEVELS**2 * _UNARY + 9
_CONTEXTS = _ESCAPES + 32 * _LEVELS + 2
# The level of a weighted sum of sizes: fine where they are small.
_LEVEL_OF = np.searchsorted([0, 1, 2, 4, 6, 9, 13, 18, 25, 35, 50, 72, 110, 170, 300], np.arange(512)).astype(np.uint8)
_LOW, _RANGE, _CODE, _PLACE = range(4)


class Stream:
    """Bands go in, or come out, in order. A band is int32 (rows, columns, C, h, w): a grid of planes.

    Each band's `parent` is the coarser one before it, or None.
    """

    def __init__(self, data: bytes | None = None) -> None:
        self._decoding = data is not None
        self._bytes = np.frombuffer((data or b"").ljust(4, b"\0"), np.uint8).copy()
        self._state = np.array([0, 0xFFFFFFFF, int.from_bytes(self._bytes[:4].tobytes()), 4 * self._decoding], np.int64)
        self._odds = np.tile(np.array([1 << 15, 0], np.int32), (_CONTEXTS, 1))

    def code(self, band: Array, parent: Array | None = None) -> None:
        """Write `band`; or, in a stream that was given data, fill `band`, which must hold zeros."""
        if not self._decoding:  # adapted, no number takes 12 bytes; untouched memory costs nothing
            written = self._bytes[: self._state[_PLACE]]
            self._bytes = np.empty(self._state[_PLACE] + 12 * band.size + 4096, np.uint8)
            self._bytes[: len(written)] = written
        _code_band(band, band[:0] if parent is None else parent, self._state, self._bytes, self._odds, self._decoding)
        assert self._decoding or self._state[_PLACE] < len(self._bytes)

    def finish(self) -> bytes:
        """All that was written."""
        return self._bytes[: self._state[_PLACE]].tobytes() + int(self._state[_LOW]).to_bytes(4)


@helper
def _bit(state: Array, data: Array, odds: Array, context: int, bit: bool, decoding: bool) -> bool:
    """Code one bit. A context's odds start by counting, and then forget at the rate of 1/128."""
    chance, seen = simd.item(odds, 2 * context), simd.item(odds, 2 * context + 1)
    low, width, code, place = state[_LOW], state[_RANGE], state[_CODE], state[_PLACE]
    bound = (width >> 16) * chance
    bit = code < bound if decoding else bit
    if bit:
        width = bound
    else:
        low, width, code = low + bound, width - bound, code - bound
    shift = 1 + (seen > 0) + (seen > 3) + (seen > 9) + (seen > 22) + (seen > 50) + (seen > 120)
    simd.put(odds, 2 * context, chance + ((65500 - chance) >> shift) if bit else chance - ((chance - 32) >> shift))
    simd.put(odds, 2 * context + 1, min(seen + 1, 255))
    if low >> 32 and not decoding and place <= len(data):
        carry = place - 1
        while data[carry] == 255:
            data[carry], carry = 0, carry - 1
        data[carry] += 1
    while width < 1 << 24:
        if decoding:
            code = (code << 8 | (data[place] if place < len(data) else 0)) & 0xFFFFFFFF
        elif place < len(data):
            data[place] = low >> 24 & 255
        low, width, place = low << 8, width << 8, place + 1
    state[_LOW], state[_RANGE], state[_CODE], state[_PLACE] = low & 0xFFFFFFFF, width, code, place
    return bit


@helper
def _size(state: Array, data: Array, odds: Array, context: int, level: int, size: int, decoding: bool) -> int:
    """Code a size that is known to be 1 or more."""
    found = 1
    while found < _UNARY and _bit(state, data, odds, context + found, size > found, decoding):
        found += 1
    if found < _UNARY:
        return found
    rest, length = size - _UNARY + 1, 0
    while length < 30 and _bit(state, data, odds, _ESCAPES + 32 * level + length, rest >> length > 1, decoding):
        length += 1
    found = 1
    for place in range(length - 1, -1, -1):
        found = 2 * found + _bit(state, data, odds, _CONTEXTS - 1, rest >> place & 1 == 1, decoding)
    return found + _UNARY - 1


@kernel
def _expected(band: Array, parent: Array, a: int, b: int, c: int, out: Array) -> None:
    """The level of the sizes at each place of the planes before this one, and of its parent."""
    height, width = out.shape
    sums = np.zeros((height + 2, width + 2), np.int32)
    count = (a > 0) + (b > 0) + (c > 0) + (len(parent) > 0)
    for present, plane in ((a > 0, band[a - 1, b, c]), (b > 0, band[a, b - 1, c]), (c > 0, band[a, b, c - 1])):
        for i in range(height if present else 0):
            for j in range(width):
                sums[i + 1, j + 1] += min(abs(plane[i, j]), 255)
    for i in range(height if len(parent) else 0):
        line = parent[a, b, c, min(i >> 1, parent.shape[3] - 1)]
        for j in range(width):
            sums[i + 1, j + 1] += min(abs(line[min(j >> 1, len(line) - 1)]), 255)
    for i in range(height):
        above, here, below = sums[i], sums[i + 1], sums[i + 2]
        for j in range(width):
            near = above[j + 1] + here[j] + here[j + 2] + below[j + 1]
            total = 3 * here[j + 1] + 2 * near + above[j] + above[j + 2] + below[j] + below[j + 2]
            out[i, j] = _LEVEL_OF[np.uint32(min(total * (3 if count < 2 else 2 if count < 3 else 1), 511))]


@kernel
def _code_band(band: Array, parent: Array, state: Array, data: Array, odds: Array, decoding: bool) -> None:
    height, width = band.shape[3:]
    known = np.zeros((height + 2, width + 4), np.int32)
    expected = np.empty((height, width), np.uint8)
    stride = width + 4
    for a, b, c in np.ndindex(band.shape[:3]):
        plane = band[a, b, c]
        if not _bit(state, data, odds, _CONTEXTS - 2, not decoding and plane.any(), decoding):
            continue
        _expected(band, parent, a, b, c, expected)
        for i in range(height):
            for j in range(width):
                at = (i + 2) * stride + j + 2
                west, north = simd.item(known, at - 1), simd.item(known, at - stride)
                corners = abs(simd.item(known, at - stride - 1)) + abs(simd.item(known, at - stride + 1))
                far = abs(simd.item(known, at - 2)) + abs(simd.item(known, at - 2 * stride))
                far += abs(simd.item(known, at - stride + 2)) + abs(simd.item(known, at - stride - 2))
                level = _LEVEL_OF[np.uint32(min(3 * (abs(west) + abs(north)) + 2 * corners + far, 511))]
                context = (level * _LEVELS + simd.item(expected, i * width + j)) * _UNARY
                value = simd.item(plane, i * width + j)
                if _bit(state, data, odds, context, value != 0, decoding):
                    size = _size(state, data, odds, context, level, abs(value), decoding)
                    signs = _SIGNS + 4 + 3 * np.sign(west) + np.sign(north)
                    value = -size if _bit(state, data, odds, signs, value < 0, decoding) else size
                    simd.put(plane, i * width + j, value)
                simd.put(known, at, value)
