"""An adaptive binary range coder for planes of whole numbers, which guesses each one's size from those before it.

One kernel both encodes and decodes, so the two cannot drift apart.
"""

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.jit import helper, kernel

_UNARY = 12  # larger sizes go on in an exponential Golomb code
_LEVELS = 16
_RUN = 16  # numbers of a row
QUIET = 72  # in a run whose surroundings weigh less, one bit says whether all are 0
_SIGNS = _LEVELS**2 * _UNARY
_ESCAPES = _SIGNS + 9
_RUNS = _ESCAPES + 32 * _LEVELS
_FIRSTS = _RUNS + _LEVELS
_CONTEXTS = _FIRSTS + 2 * _LEVELS**2 + 2
# The level of a weighted sum of sizes: fine where they are small.
_LEVEL_OF = np.searchsorted([0, 1, 2, 4, 6, 9, 13, 18, 25, 35, 50, 72, 110, 170, 300], np.arange(512)).astype(np.uint8)
_LOW, _PLACE = 0, 3

#: The low end and the width of the range, the decoder's place in that, and the next byte. A tuple stays in registers.
State = tuple[int, int, int, int]


class Stream:
    """Bands go in, or come out, in order. A band is int32 (rows, columns, C, h, w): a grid of planes.

    Each band's `parent` is the coarser one before it, or None. A stream is read with the `quiet` that wrote it.
    """

    def __init__(self, data: bytes | None = None, quiet: int = QUIET) -> None:
        self._decoding, self._quiet = data is not None, quiet
        self._bytes = np.frombuffer((data or b"").ljust(4, b"\0"), np.uint8).copy()
        self._state = (0, 0xFFFFFFFF, int.from_bytes(self._bytes[:4].tobytes()), 4 * self._decoding)
        self._odds = np.tile(np.array([1 << 15, 0], np.int32), (_CONTEXTS, 1))

    def code(self, band: Array, parent: Array | None = None) -> None:
        """Write `band`; or, in a stream that was given data, fill `band`, which must hold zeros."""
        if not self._decoding:  # adapted, no number takes 12 bytes; untouched memory costs nothing
            written = self._bytes[: self._state[_PLACE]]
            self._bytes = np.empty(self._state[_PLACE] + 12 * band.size + 4096, np.uint8)
            self._bytes[: len(written)] = written
        coder = (self._bytes, self._odds, self._decoding)
        self._state = _code_band(band, band[:0] if parent is None else parent, self._state, coder, self._quiet)
        assert self._decoding or self._state[_PLACE] < len(self._bytes)

    def finish(self) -> bytes:
        """All that was written."""
        return self._bytes[: self._state[_PLACE]].tobytes() + self._state[_LOW].to_bytes(4)


Coder = tuple[Array, Array, bool]


@helper
def _bit(state: State, coder: Coder, context: int, bit: bool) -> tuple[State, bool]:
    """Code one bit. A context's odds start by counting, and then forget at the rate of 1/128."""
    (low, width, code, place), (data, odds, decoding) = state, coder
    chance, seen = simd.item(odds, 2 * context), simd.item(odds, 2 * context + 1)
    bound, shift = (width >> 16) * chance, 7
    bit = code < bound if decoding else bit
    passed = 0 if bit else bound
    low, width, code = low + passed, bound if bit else width - bound, code - passed
    if seen <= 120:
        shift = 1 + (seen > 0) + (seen > 3) + (seen > 9) + (seen > 22) + (seen > 50)
        simd.put(odds, 2 * context + 1, seen + 1)
    simd.put(odds, 2 * context, chance + ((65500 - chance) >> shift) if bit else chance - ((chance - 32) >> shift))
    if not decoding and low >> 32 and place <= len(data):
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
    return (low & 0xFFFFFFFF, width, code, place), bit


@helper
def _size(state: State, coder: Coder, context: int, level: int, size: int) -> tuple[State, int]:
    """Code a size that is known to be 1 or more."""
    for found in range(1, _UNARY):
        state, is_more = _bit(state, coder, context + found, size > found)
        if not is_more:
            return state, found
    rest, length, found = size - _UNARY + 1, 0, 1
    while length < 30:
        state, is_more = _bit(state, coder, _ESCAPES + 32 * level + length, rest >> length > 1)
        if not is_more:
            break
        length += 1
    for place in range(length - 1, -1, -1):
        state, bit = _bit(state, coder, _CONTEXTS - 1, rest >> place & 1 == 1)
        found = 2 * found + bit
    return state, found + _UNARY - 1


@helper
def _level(weight: int) -> int:
    return _LEVEL_OF[np.uint32(min(weight, 511))]


@helper
def _add_sizes(band: Array, parent: Array, a: int, b: int, c: int, i: int, sums: Array) -> None:
    """Of row `i` in the planes before this one, and in its parent."""
    sums[:] = 0
    for present, plane in ((a > 0, band[a - 1, b, c]), (b > 0, band[a, b - 1, c]), (c > 0, band[a, b, c - 1])):
        if present and i < len(plane):
            row = plane[i]
            for j in range(len(sums)):
                sums[j] += min(abs(row[j]), np.int32(255))
    if len(parent) and i < band.shape[3]:
        row = parent[a, b, c, min(i >> 1, parent.shape[3] - 1)]
        for j in range(len(sums) // 2):
            size = min(abs(row[j]), np.int32(255))
            sums[2 * j] += size
            sums[2 * j + 1] += size
        sums[-1] += min(abs(row[-1]), 255) * (len(sums) % 2)


@helper
def _weigh_others(above: Array, here: Array, below: Array, factor: int, out: Array) -> None:
    for j in range(len(out)):
        near = above[j + 1] + here[j] + here[j + 2] + below[j + 1]
        out[j] = factor * (3 * here[j + 1] + 2 * near + above[j] + above[j + 2] + below[j] + below[j + 2])


@helper
def _weigh_above(last: Array, before: Array, out: Array) -> None:
    for j in range(len(out)):
        near = 3 * abs(last[j + 2]) + 2 * (abs(last[j + 1]) + abs(last[j + 3]))
        out[j] = min(near + abs(last[j]) + abs(last[j + 4]) + abs(before[j + 2]), 511)


@helper
def _code_row(state: State, coder: Coder, quiet: int, lines: tuple[Array, ...], row: Array) -> State:
    """`lines` are the weights of the other planes and of the rows above, and the numbers of the row above."""
    (others, above, north), west, far = lines, 0, 0
    for begin in range(0, len(row), _RUN):
        end, weight, is_due = min(begin + _RUN, len(row)), 3 * abs(west) + far, False
        for j in range(begin, begin + _RUN):
            weight += simd.item(others, j) + simd.item(above, j)
        if weight < quiet:
            state, is_due = _bit(state, coder, _RUNS + _level(weight), not coder[2] and _any(row, begin, end))
            if not is_due:
                west = far = 0
                continue
        for j in range(begin, end):
            level, value = _level(3 * abs(west) + far + simd.item(above, j)), int(simd.item(row, j))
            pair = level * _LEVELS + _level(simd.item(others, j))
            state, is_set = _bit(
                state, coder, _FIRSTS + 2 * pair + (end - j < 6) if is_due else pair * _UNARY, value != 0
            )
            if is_set:
                state, size = _size(state, coder, pair * _UNARY, level, abs(value))
                signs = _SIGNS + 4 + 3 * np.sign(west) + np.sign(simd.item(north, j))
                state, is_negative = _bit(state, coder, signs, value < 0)
                value, is_due = -size if is_negative else size, False
                simd.put(row, j, value)
            west, far = value, abs(west)
    return state


@helper
def _any(row: Array, begin: int, end: int) -> bool:
    bits = 0
    for j in range(begin, end):
        bits |= simd.item(row, j)
    return bits != 0


@kernel
def _code_band(band: Array, parent: Array, state: State, coder: Coder, quiet: int) -> State:
    height, width = band.shape[3:]
    sums, known = np.zeros((3, width + 2), np.int32), np.zeros((2, width + 4), np.int32)
    others, above = np.zeros(width + _RUN, np.int32), np.zeros(width + _RUN, np.int32)
    for a, b, c in np.ndindex(band.shape[:3]):
        plane, count = band[a, b, c], (a > 0) + (b > 0) + (c > 0) + (len(parent) > 0)
        state, is_used = _bit(state, coder, _CONTEXTS - 2, not coder[2] and plane.any())
        if not is_used:
            continue
        sums[2], known[:] = 0, 0
        _add_sizes(band, parent, a, b, c, 0, sums[0, 1:-1])
        for i in range(height):
            _add_sizes(band, parent, a, b, c, i + 1, sums[(i + 1) % 3, 1:-1])
            _weigh_others(sums[(i + 2) % 3], sums[i % 3], sums[(i + 1) % 3], 4 - min(max(count, 1), 3), others[:width])
            last, older, row = known[i % 2], known[1 - i % 2], plane[i]
            _weigh_above(last, older, above[:width])
            state = _code_row(state, coder, quiet, (others, above, last[2:]), row)
            for j in range(width):
                older[j + 2] = row[j]
    return state
