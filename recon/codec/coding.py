"""Compress an array to a stated PSNR or size, and get it back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, Shape, as_shape, require_finite, require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.jit import kernel
from rayspace.core.metrics import decibels
from rayspace.core.threads import copied, filled, in_blocks, map_threads, serial_blas, split
from rayspace.core.vectors import add, dot
from rayspace.recon.codec.components import principal_axes, rotate, rotations
from rayspace.recon.codec.container import pack, unpack
from rayspace.recon.codec.entropy import QUIET, Stream
from rayspace.recon.codec.layouts import LARGEST_AXIS, Layout, candidates, with_shear
from rayspace.recon.codec.wavelets import Plan, checked_wavelet

_WHITE = {"uint8": 255, "uint16": 65535, "float32": 1, "float64": 1}
_HIGHEST_PSNR = 100
_SLACK_DB = 0.19


def compress(
    array: ArrayLike,
    *,
    psnr: float | None = None,
    size: int | None = None,
    wavelet: str = "bior4.4",
    layout: Layout | None = None,
    about: dict[str, Any] | None = None,
) -> bytes:
    """A self-contained file for a picture (H, W[, C]) or a ray space (V, U, H, W[, C]) of uint8, uint16 or floats.

    Args:
        array: The values as they are stored. White is 1 for floats.
        psnr: The decoded values reach this, by less than 0.2 dB where whole numbers allow.
        size: Or else, the most bytes.
        wavelet: Any of PyWavelets.
        layout: By default, the one that does best on a sample.
        about: Anything in JSON's terms, which `decompress_with_header` gives back.
    """
    stored = np.asarray(array)
    if stored.dtype.name not in _WHITE or stored.ndim not in (2, 3, 4, 5) or not stored.size:
        raise RayspaceError(
            f"can compress pictures and ray spaces of {', '.join(_WHITE)}, not {stored.dtype} {stored.shape}"
        )
    if (psnr is None) == (size is None) or not (0 < psnr <= _HIGHEST_PSNR if psnr is not None else (size or 0) >= 1):
        raise RayspaceError(f"give either a PSNR, above 0 and up to {_HIGHEST_PSNR} dB, or a size in bytes")
    source, white = require_finite(stored, "the array").reshape(_with_channels(stored.shape)), _WHITE[stored.dtype.name]
    wavelet = checked_wavelet(str(wavelet)).name
    step = white * 10 ** (-(psnr or 40) / 20) * 4
    with serial_blas():
        encoder = _Encoder(source, layout or _best_layout(source, wavelet, step), wavelet)
        header = {
            "shape": stored.shape,
            "dtype": stored.dtype.name,
            "wavelet": wavelet,
            "layout": encoder.layout,
            **(about or {}),
        }
        if size is not None:
            step = _search(lambda s: 20 * math.log10(size / len(encoder.file(header, 1 / s))), 1 / step, 0.1)
            if len(data := encoder.file(header, 1 / step)) > size:
                raise RayspaceError(f"the header and the bases alone take {len(data)} bytes; allow more than {size}")
            return data
        goal = psnr or 0
        rounding = (white > 1) * min(1 / 12, 0.5 * white**2 * 10 ** (-goal / 10))

        def guess(step: float) -> float:
            return decibels((encoder.guessed_error(step) + rounding) / white**2) - goal - _SLACK_DB / 2

        step = _search(guess, step, 0.02)
        # Decoding is dear, so the sample's own curve says how to correct the first miss.
        miss = decibels(encoder.error(step) / white**2) - goal
        if math.isfinite(miss) and not 0 <= miss < _SLACK_DB:
            step = _search(lambda s: guess(s) + miss - _SLACK_DB / 2, step, 0.02)
        step = _search(lambda s: decibels(encoder.error(s) / white**2) - goal, step, _SLACK_DB)
        if decibels(encoder.error(step) / white**2) < goal:
            raise RayspaceError(f"cannot reach {psnr} dB on values up to {abs(stored).max():g}; white is {white}")
        return encoder.file(header, step)


def decompress(data: bytes) -> Array:
    """The array in a file that `compress` made, with its shape and dtype."""
    return decompress_with_header(data)[0]


def decompress_with_header(data: bytes) -> tuple[Array, dict[str, Any]]:
    """The array, and the file's header with what `about` held."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise RayspaceError(f"decompress takes bytes, not a {type(data).__name__}; for a file, use decompress_file")
    try:
        header, streams = unpack(bytes(data))
        shape, dtype, layout = as_shape(header["shape"], "the shape"), header["dtype"], Layout(*header["layout"])
        planes = as_shape(layout.planes_shape(_with_channels(shape)), "the layout")
        step, quiet = float(header["step"]), int(header.get("quiet", 0))  # version 1 has no runs
        _ = _WHITE[dtype]
        if (
            len(planes) != 5
            or max(planes[:3]) > LARGEST_AXIS
            or len(streams) != 4
            or not 0 <= quiet <= 512
            or not 0 < step < math.inf > abs(layout.shear)
        ):
            raise ValueError("impossible sizes")
    except RayspaceError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise RayspaceError(f"the compressed file has a bad header: {error}") from None
    checked_wavelet(header.get("wavelet", ""))
    require_memory((5, *planes), np.float32, "the decompressed array")
    plan = Plan.of(planes, header["wavelet"])
    bands = [np.zeros(band, np.int32) for band in plan.bands]
    bases = [
        [np.zeros((length, length), np.int32) for length in planes[:3]]
        for _ in range(plan.basis_of(len(bands) - 1) + 1)
    ]
    _exchange([Stream(stream, quiet) for stream in streams], bases, bands)
    with serial_blas():
        return _restore(plan, layout, bases, bands, step, _with_channels(shape), np.dtype(dtype)).reshape(shape), header


def _with_channels(shape: Shape) -> Shape:
    return shape if len(shape) % 2 else (*shape, 1)


def _exchange(streams: list[Stream], bases: list[list[Array]], bands: list[Array]) -> None:
    """Each direction of detail has its own stream, so that threads can share them. The first has all the rest."""

    def code(index: int) -> None:
        own = bands[index::3] if index else [*(basis[None, None, None] for group in bases for basis in group), bands[0]]
        for level, band in enumerate(own):
            streams[index].code(band, own[level - 1] if index and level else None)

    map_threads(code, (1, 2, 3, 0))


def _restore(
    plan: Plan, layout: Layout, bases: list[list[Array]], bands: list[Array], step: float, shape: Shape, dtype: np.dtype
) -> Array:
    """The array behind the whole numbers `bands`, whose memory it takes."""
    values, turns = [band.view(np.float32) for band in bands], list(map(rotations, bases))
    rotate(bands, [turns[plan.basis_of(index)] for index in range(len(bands))], step, values)
    planes = plan.synthesise(values)
    if dtype.kind == "u":
        planes = filled(np.empty(planes.shape, dtype), lambda part: np.rint(part).clip(0, _WHITE[dtype.name]), planes)
    return np.ascontiguousarray(layout.from_planes(planes, shape), dtype)


class _Encoder:
    """The transform of one array, which is then quantised at any step."""

    def __init__(self, source: Array, layout: Layout, wavelet: str) -> None:
        planes = layout.to_planes(source)
        if max(planes.shape[:3]) > LARGEST_AXIS:
            raise RayspaceError(
                f"this layout has {max(planes.shape[:3])} planes along one axis, and the limit is {LARGEST_AXIS}"
            )
        self.layout, self._source, self._plan = layout, source, Plan.of(planes.shape, wavelet)
        self.bands = bands = self._plan.analyse(copied(planes, np.float32))
        groups = [self._plan.basis_of(index) for index in range(len(bands))]
        self._bases = map_threads(
            lambda group: principal_axes([b for b, g in zip(bands, groups, strict=True) if g == group]),
            range(groups[-1] + 1),
        )
        turns = [[matrix.T for matrix in rotations(bases)] for bases in self._bases]
        rotate(bands, [turns[group] for group in groups], 1, bands)
        self._numbers = [np.empty(band.shape, np.int32) for band in bands]
        stride = 1 if source.size <= 1 << 18 else 17 if source.size <= 1 << 23 else 67
        self._sample = np.concatenate([band.reshape(-1)[::stride] for band in bands])
        self._errors: dict[float, float] = {}

    def cost(self, step: float) -> float:
        """About proportional to the bits for each value."""
        return (
            float(np.log2(1 + (2 * self._sample / step) ** 2).mean())
            * math.prod(self._plan.shapes[0])
            / self._source.size
        )

    def guessed_error(self, step: float) -> float:
        """The mean squared error of a sample of the coefficients, which the transform nearly keeps."""
        numbers = np.empty(len(self._sample), np.int32)
        _quantise(0, len(numbers), self._sample, step, numbers)
        gaps = add(numbers.astype(np.float32), -1.0, self._sample, keep=step)
        return dot(gaps, gaps) / len(gaps)

    def error(self, step: float) -> float:
        """The mean squared error of the decoded array."""

        def squares(first: Array, second: Array) -> float:
            gaps = np.subtract(first, second, dtype=np.float32)
            return dot(gaps, gaps)

        if step not in self._errors:
            source, numbers = self._source, self._quantised(step)
            restored = _restore(self._plan, self.layout, self._bases, numbers, step, source.shape, source.dtype)
            self._errors[step] = sum(in_blocks(squares, restored, source)) / source.size
        return self._errors[step]

    def file(self, header: dict[str, Any], step: float) -> bytes:
        streams = [Stream() for _ in range(4)]
        _exchange(streams, self._bases, self._quantised(step))
        return pack({**header, "step": step, "quiet": QUIET}, [stream.finish() for stream in streams])

    def _quantised(self, step: float) -> list[Array]:
        """The bands in whole steps, until the next call."""
        for band, numbers in zip(self.bands, self._numbers, strict=True):
            split(_quantise, band.size, band.reshape(-1), step, numbers.reshape(-1), work_bytes=2 * band.nbytes)
        return self._numbers


@kernel
def _quantise(start: int, stop: int, values: Array, step: float, numbers: Array) -> None:
    """Rounding leans toward zero, which is cheaper to code."""
    values, numbers, scale = values[start:stop], numbers[start:stop], np.float32(1 / step)
    for i in range(len(values)):
        size = min(abs(values[i]) * scale + np.float32(0.42), np.float32(2**30))
        whole = np.int32(size) if size >= 1.1 else 0
        numbers[i] = -whole if values[i] < 0 else whole


def _best_layout(source: Array, wavelet: str, step: float) -> Layout:
    """The layout in which the middle of the array costs least."""
    sample = source
    for axis in (0, 1) if source.ndim == 3 else (2, 3):
        side = 768 if source.ndim == 3 else 96
        sample = sample[(slice(None),) * axis + (slice(max((source.shape[axis] - side) // 2, 0), None),)]
        sample = sample[(slice(None),) * axis + (slice(side),)]
    layouts = candidates(source)
    layouts = list(dict.fromkeys([*layouts, *(with_shear(layout, sample) for layout in layouts)])) or [Layout()]
    costs = map_threads(lambda layout: _Encoder(sample, layout, wavelet).cost(step), layouts) if layouts[1:] else [0]
    return layouts[int(np.argmin(costs))]


def _search(margin: Callable[[float], float], start: float, enough: float) -> float:
    """A positive x at which `margin`, in decibels and falling as x grows, lies from 0 to `enough`, or nearest."""
    good, bad, x, last = None, None, math.log(start), None
    for _ in range(40):
        value = margin(math.exp(x))
        if 0 <= value < enough:
            return math.exp(x)
        good, bad = (x, bad) if value >= 0 else (good, x)
        slope = (last[1] - value) / (x - last[0]) if last and math.isfinite(value + last[1]) else 6.0
        last, x = (x, value), x + min(max((value - enough / 2) / min(max(slope, 0.5), 40), -1.5), 1.5)
        if good is not None and bad is not None:
            if bad - good < 1e-5:
                break
            x = x if good + 0.05 * (bad - good) < x < bad - 0.05 * (bad - good) else (good + bad) / 2
        elif abs(x - math.log(start)) > 20:
            break
    return math.exp(x if good is None else good)
