"""Other codecs, to set ours beside. Each takes grey uint8 and returns what it decodes to, and its bytes."""

import shutil
import subprocess

import imagecodecs
import numpy as np

from rayspace.core.arrays import Array


def jpeg2000(picture: Array, psnr: int) -> tuple[Array, int]:
    """OpenJPEG, aiming at `psnr`."""
    data = imagecodecs.jpeg2k_encode(np.ascontiguousarray(picture), level=psnr, reversible=False)
    return imagecodecs.jpeg2k_decode(data), len(data)


def has_x265() -> bool:
    """Whether there is an ffmpeg on the PATH that can run it."""
    return bool(shutil.which("ffmpeg")) and b"libx265" in _ffmpeg("-encoders", b"")


def x265(views: Array, quantiser: int) -> tuple[Array, int]:
    """The views (V, U, H, W) as one video, along a snake."""
    frames = views.copy()
    frames[1::2] = frames[1::2, ::-1]
    frames = np.pad(frames, [(0, 0), (0, 0), *((0, max(-side % 8, 16 - side)) for side in views.shape[2:])], "edge")
    raw = f"-f rawvideo -pix_fmt gray -s {frames.shape[3]}x{frames.shape[2]}"
    data = _ffmpeg(
        f"{raw} -i - -c:v libx265 -tune psnr -x265-params qp={quantiser}:log-level=none:info=0 -f hevc -",
        frames.tobytes(),
    )
    decoded = np.frombuffer(_ffmpeg(f"-f hevc -i - {raw} -", data), np.uint8).reshape(frames.shape).copy()
    decoded[1::2] = decoded[1::2, ::-1]
    return decoded[:, :, : views.shape[2], : views.shape[3]], len(data)


def _ffmpeg(arguments: str, data: bytes) -> bytes:
    return subprocess.run(
        ["ffmpeg", "-v", "error", *arguments.split()], input=data, capture_output=True, check=True
    ).stdout
