"""Images convolved with a point spread of their own in each channel."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array, Shape
from rayspace.core.devices import device_of
from rayspace.core.jit import frozen, helper, kernel
from rayspace.core.operator import Operator, Window, reached, resized
from rayspace.core.simd import LANES, SHORT, Vector
from rayspace.core.threads import map_threads, split
from rayspace.optics.kernels.boxes import COLUMN, MOST_TAPS, ROW, SQUARE, boxed

_ROWS, _ELEMENTS = 64, 1024  # the most of the output that is made at a time, so that its input stays in the cache


class Blur(Operator):
    """y[n] = gain[n] ∘ (spread[n] ∗ x[n]), with x zero outside, and the spread's tails evened out in `boxes`.

    `shape` is that of shots, or with `axis = 2` of a ray space. `spread` is (N, C, 2R + 1, 2R + 1), where N is the
    number of images, or 1.
    """

    _cuda = "rayspace.optics.kernels.cuda.blurs:blur"

    def __init__(self, spread: Array, shape: Shape, axis: int = 1) -> None:
        super().__init__(None, None, shape, shape)
        self.input_axis = self.output_axis = axis
        self.boxes = boxed(spread)
        # Output row i has the gains `_gains[:, _lines[i]]`, as most rows are alike.
        self._gains = np.ones((1, 1, shape[axis + 1], spread.shape[1]), np.float32)
        self._lines = np.zeros(shape[axis], np.int64)
        self._corner = (0, 0)  # where the output holds the input's first pixel
        self._cache: dict[tuple[np.dtype, int], tuple[Array, Array]] = {}

    @classmethod
    def keeping_white(cls, spread: Array, shape: Shape, axis: int = 1, gain: Array | None = None) -> "Blur":
        """The blur under which an even image stays even up to its borders, as part of a wider one would.

        A `gain`, (N, h, w, C), follows it.
        """
        blur = cls(spread, shape, axis)
        (down, lines), (across, cols) = (_inside(length, blur._radius) for length in shape[axis : axis + 2])
        gains = np.moveaxis(1 / (down @ blur.boxes.spread @ across.T), 1, 3).astype(np.float32).take(cols, 2)
        if gain is not None:
            gains, lines = gains.take(lines, 1) * gain.astype(np.float32, copy=False), np.arange(len(lines))
        blur._gains, blur._lines = gains, lines
        return blur

    @property
    def gain(self) -> Array:
        """The factor for each element of the output, (N, h, w, C)."""
        return self._gains[:, self._lines]

    @property
    def _radius(self) -> int:
        return self.boxes.spread.shape[-1] // 2

    def _forward(self, x: Array, out: Array) -> None:
        self._convolve(self._images(x), self._images(out), 1)

    def _adjoint(self, y: Array, out: Array) -> None:
        self._convolve(self._images(y), self._images(out), -1)

    def _window(self, rows: slice, cols: slice) -> Window:
        axis, (top, left) = self.input_axis, self._corner
        out_rows, out_cols = (
            reached(part.start + first - self._radius, part.stop + first + self._radius, length)
            for part, first, length in zip((rows, cols), self._corner, self.output_shape[axis:], strict=False)
        )
        part = copy.copy(self)
        part.input_shape = resized(self.input_shape, axis, rows, cols)
        part.output_shape = resized(self.output_shape, axis, out_rows, out_cols)
        part._corner = (top + rows.start - out_rows.start, left + cols.start - out_cols.start)
        used, part._lines = np.unique(self._lines[out_rows], return_inverse=True)
        part._gains = np.ascontiguousarray(self._gains[:, used, out_cols])
        return Window(part, out_rows, out_cols)

    def _images(self, array: Array) -> Array:
        return array.reshape(-1, *array.shape[self.input_axis :][:2], self.boxes.spread.shape[1])

    def _convolve(self, x: Array, out: Array, sign: int) -> None:
        """With `sign` −1 the gain comes first, the spread is turned by half a circle, and the corner reversed."""
        (spread, side, taps), radius = self.boxes, self._radius
        corner = (sign * self._corner[0], sign * self._corner[1])
        if len(taps) > MOST_TAPS:
            _by_transforms(spread[..., ::sign, ::sign].astype(x.dtype), x * self.gain if sign < 0 else x, out, corner)
            if sign > 0:
                out *= self.gain
            return
        strips = -(-math.prod(out.shape[2:]) // _ELEMENTS)
        frame = _Frame._make((*x.shape[1:3], *out.shape[1:], *corner, radius, side, strips, sign < 0))
        tables = (*self._taps(x.dtype, sign), self._gains.astype(x.dtype, order="C", copy=False), self._lines)
        jobs = len(out) * -(-out.shape[1] // _ROWS) * strips
        split(_blur, jobs, frame, *tables, frozen(x), out.reshape(-1), work_bytes=out.nbytes * self.boxes.cost / 4)

    def _taps(self, dtype: np.dtype, sign: int) -> tuple[Array, Array]:
        """The taps of the correlation, (T, 3), and their weights, (N, C, T, SHORT).

        The channels take turns along the last axis, as they do in a row of an image, and each of them may come first.
        """
        if (dtype, sign) not in self._cache:
            spread, _, taps = self.boxes
            taps = np.where([False, sign > 0, sign > 0], 2 * self._radius - taps, taps)
            channels = spread.shape[1]
            turns = np.add.outer(np.arange(channels), np.arange(SHORT))[:, None] % channels
            values = spread[..., ::-sign, ::-sign][:, turns, taps[:, 1:2], taps[:, 2:]]
            weights = simd.aligned(values.size, dtype).reshape(values.shape)
            weights[...] = values
            self._cache[dtype, sign] = (taps, weights)
        return self._cache[dtype, sign]


class VaryingBlur(Operator):
    """y = Σ blurs[m][n](down[m] ⊗ across[n] ∘ x): each blur spreads its own share of the pixels.

    The blurs are all of one size.
    """

    input_axis = 1
    _cuda = True

    def __init__(self, blurs: Sequence[Sequence[Operator]], down: Array, across: Array) -> None:
        super().__init__(None, None, blurs[0][0].input_shape, blurs[0][0].output_shape)
        self.blurs, self.down, self.across = blurs, down, across
        self._parts = []
        for m, n in itertools.product(*(np.flatnonzero(shares.any(1)).tolist() for shares in (down, across))):
            rows, cols = (slice(lit[0], lit[-1] + 1) for lit in (np.flatnonzero(down[m]), np.flatnonzero(across[n])))
            share = np.outer(down[m, rows], across[n, cols]).reshape(-1, cols.stop - cols.start, *self._last_axis)
            self._parts.append(((slice(None), rows, cols), share, blurs[m][n].window(rows, cols)))

    @property
    def _last_axis(self) -> Shape:
        return (1,) * (len(self.input_shape) - 3)

    def _forward(self, x: Array, out: Array) -> None:
        out[...] = 0
        for (source, _, window), share in zip(self._parts, self._shares(x), strict=True):
            out[window.reach] += window.operator.forward(x[source] * share)

    def _adjoint(self, y: Array, out: Array) -> None:
        out[...] = 0
        for (source, _, window), share in zip(self._parts, self._shares(y), strict=True):
            out[source] += window.operator.adjoint(y[window.reach]) * share

    def _shares(self, like: Array) -> list[Array]:
        device = device_of(like)
        return device.kept(self, like, lambda: [device.upload(share, like.dtype) for _, share, _ in self._parts])

    def _window(self, rows: slice, cols: slice) -> Window:
        windows = [[blur.window(rows, cols) for blur in line] for line in self.blurs]
        blurs = [[window.operator for window in line] for line in windows]
        return windows[0][0]._replace(operator=VaryingBlur(blurs, self.down[:, rows], self.across[:, cols]))


def _by_transforms(spread: Array, x: Array, out: Array, corner: tuple[int, int]) -> None:
    import scipy.fft

    radius = spread.shape[-1] // 2
    # A period this long keeps every pixel of the input farther than the radius from the output's next copy.
    period = [
        scipy.fft.next_fast_len(radius + max(first + held, wanted - first, radius + 1), real=True)
        for first, held, wanted in zip(corner, x.shape[1:3], out.shape[1:3], strict=True)
    ]
    period = [max(length, held) for length, held in zip(period, x.shape[1:3], strict=True)]
    rows, cols = (
        (np.arange(n) - first + radius) % p for n, first, p in zip(out.shape[1:3], corner, period, strict=True)
    )

    def convolve(job: tuple[int, int]) -> None:
        k, c = job
        transfer = scipy.fft.rfft2(spread[k, c], period)
        for n in range(k, len(x), len(spread)):
            out[n, ..., c] = scipy.fft.irfft2(scipy.fft.rfft2(x[n, ..., c], period) * transfer, period)[rows][:, cols]

    map_threads(convolve, [(k, c) for k in range(len(spread)) for c in range(spread.shape[1])])


def _inside(length: int, radius: int) -> tuple[Array, Array]:
    """Which steps of a spread come from inside an axis, for each kind of place on it; and the kind of each place."""
    places = np.arange(length)
    kinds, kind = np.unique(np.where((places > radius) & (places < length - radius), radius, places), False, True)
    sources = np.subtract.outer(kinds, np.arange(-radius, radius + 1))
    return (sources >= 0) & (sources < length), kind


class _Frame(NamedTuple):
    height: int
    width: int
    out_height: int
    out_width: int
    channels: int
    top: int
    left: int
    radius: int
    side: int
    strips: int
    transposed: bool


@helper
def _fill(sums: Array, to: int, length: int, x: Array, at: int, gains: Array, gain: int, low: int, high: int) -> None:
    """`length` elements: zeros, but from `low` to `high` those of `x`, times those of `gains` if it has any.

    Only whole vectors are stored, as parts are slow, so this overruns its end.
    """
    zero = simd.full(x, 0)
    for j in range(0, min(low, length), LANES):
        simd.store(sums, to + j, LANES, zero, False)
    for j in range(low, length, LANES):
        values = simd.load(x, at + j, high - j) if j < high else zero
        if gains.size and j < high:
            values = simd.fma(simd.load(gains, gain + j, high - j), values, zero)
        simd.store(sums, to + j, LANES, values, False)


@helper
def _sum_boxes(sums: Array, target: int, source: int, count: int, step: int, side: int) -> None:
    """Each of `count` elements from `target` on is the sum of an odd `side` from `source` on, `step` apart."""
    one = simd.full(sums, 1)
    for e in range(0, count, LANES):
        total = simd.load(sums, source + e, LANES)
        for n in range(side // 2):
            at = source + e + (2 * n + 1) * step
            total = simd.fma(one, simd.fma(one, simd.load(sums, at, LANES), simd.load(sums, at + step, LANES)), total)
        simd.store(sums, target + e, LANES, total, False)


@helper
def _four_rows(sums: Array, start: int, stride: int, places: Array, weights: Array, table: int) -> tuple[Vector, ...]:
    """One vector of each of four rows, which share each load of a weight."""
    a = b = c = d = simd.full_short(sums, 0)
    for n in range(len(places)):
        weight, at = simd.load_short(weights, table + n * SHORT, SHORT), start + simd.item(places, n)
        a = simd.fma(weight, simd.load_short(sums, at, SHORT), a)
        b = simd.fma(weight, simd.load_short(sums, at + stride, SHORT), b)
        c = simd.fma(weight, simd.load_short(sums, at + 2 * stride, SHORT), c)
        d = simd.fma(weight, simd.load_short(sums, at + 3 * stride, SHORT), d)
    return a, b, c, d


@kernel
def _blur(
    start: int, stop: int, frame: _Frame, taps: Array, weights: Array, gains: Array, lines: Array, x: Array, y: Array
) -> None:
    """Each job is one block of one image. `sums` holds its input between zeros, and then each kind of box's sums.

    Nothing is subtracted, as a running sum would, so no light turns negative and no result hangs on the blocks.
    """
    height, width, out_height, out_width, channels, top, left, radius, side, strips, transposed = frame
    line, blocks = out_width * channels, math.ceil(out_height / _ROWS)
    wide, rim = math.ceil(line / strips / SHORT) * SHORT, math.ceil(radius * channels / 8) * 8
    stride = (math.ceil((wide + 2 * rim) / 16) | 1) * 16  # odd cache lines do not evict each other
    plane = (min(_ROWS, out_height + 3) + 2 * radius + 1) * stride + 2 * LANES
    sums, done = simd.aligned(4 * plane, x.dtype), simd.aligned(4 * stride + LANES, x.dtype)
    before, zero = gains if transposed else gains[:0], simd.full(x, 0)

    # A row's sum is held at its middle, and a column's at its top.
    places, first, last = np.empty(len(taps), np.int64), np.full(4, plane), np.full(4, -plane)
    for n in range(len(taps)):
        kind, top_row = taps[n, 0], taps[n, 1] - side // 2 * (taps[n, 0] >= COLUMN)
        place = top_row * stride + rim + (taps[n, 2] - radius) * channels
        places[n], first[kind], last[kind] = kind * plane + place, min(first[kind], place), max(last[kind], place)
    first[ROW], last[ROW] = min(first[ROW], first[SQUARE]), max(last[ROW], last[SQUARE] + (side - 1) * stride)
    sources = ((ROW, -(side // 2) * channels, channels), (COLUMN, 0, stride), (SQUARE, ROW * plane, stride))

    for job in range(start, stop):
        image, begin, offset = job // strips // blocks, job // strips % blocks * _ROWS, job % strips * wide
        rows, elements = min(_ROWS, out_height - begin), min(wide, line - offset)
        gain, col = image % len(gains) * gains.shape[1], offset - rim - left * channels
        for i in range(rows + 2 * radius):
            row = begin + i - radius - top
            inside = 0 <= row < height
            source = (image * height + row) * width * channels + col
            factors = (gain + lines[row]) * width * channels + col if inside and transposed else 0
            _fill(sums, i * stride, stride, x, source, before, factors, max(-col, 0), inside * (width * channels - col))
        for kind, summed, step in sources:
            length = last[kind] - first[kind] + (rows - 1) * stride + elements
            _sum_boxes(sums, kind * plane + first[kind], summed + first[kind], length, step, side)
        for i in range(0, rows, 4):
            turn = offset % channels
            for j in range(0, elements, SHORT):
                table = (image % len(weights) * channels + turn) * len(taps) * SHORT
                for n, total in enumerate(_four_rows(sums, i * stride + j, stride, places, weights, table)):
                    simd.store(done, n * stride + j, SHORT, total, False)
                    simd.prefetch_short(y, (image * out_height + begin + i + n) * line + offset + j)
                turn = (turn + SHORT) % channels
            for n in range(min(4, rows - i)):
                target = (image * out_height + begin + i + n) * line + offset
                factors = 0 if transposed else (gain + lines[begin + i + n]) * line + offset
                for j in range(0, elements, LANES):
                    values = simd.load(done, n * stride + j, LANES)
                    if not transposed:
                        values = simd.fma(simd.load(gains, factors + j, elements - j), values, zero)
                    simd.store(y, target + j, elements - j, values, False)
