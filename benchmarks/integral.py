"""Back-projection, and the codec beside JPEG 2000. The codec's rows need RAYSPACE_DATA."""

import imagecodecs
import imageio.v3
import numpy as np

import rayspace as rs
from benchmarks.timing import header, interleaved, real_data, row, seconds
from rayspace.core.arrays import Array
from rayspace.core.threads import get_threads


def run() -> None:
    header("back-projection", "seconds")
    for channels in ((), (3,)):
        rays = rs.RaySpace(np.random.default_rng(0).random((54, 54, 34, 34, *channels), np.float32))
        times = [seconds(lambda r=rays: rs.recon.back_project(r, shifts_px=np.linspace(1, 4, 64))) for _ in range(4)]
        row(f"64 planes of a 1836×1836 array, {'RGB' if channels else 'grey'}", f"{np.median(times[1:]):.2f}")
    if real_data("integral") is None:
        return
    print()
    header("at 40 dB", "codec", "dB", "bits a pixel", "encode, ms", "decode, ms")
    views = np.rint(255 * rs.load(real_data("archives/lytro-buttercup-grey"), transfer="linear").data).astype(np.uint8)
    _race("buttercup, 8×8×376×541", views, views.transpose(2, 0, 3, 1).reshape(8 * 376, -1))
    for name in ("ms", "gn"):
        picture = imageio.v3.imread(real_data(f"integral/{name}.jpg"), mode="L")
        _race(f"{name}, 2469×3272", picture, picture)


def _race(title: str, array: Array, mosaic: Array) -> None:
    """OpenJPEG misses the PSNR that it is asked for, so its request is first tuned, outside the timing."""
    level, threads = 40.0, {"numthreads": get_threads()}

    def theirs() -> bytes:
        return imagecodecs.jpeg2k_encode(mosaic, level=level, reversible=False, **threads)

    for _ in range(3):
        level += 40.02 - rs.psnr(imagecodecs.jpeg2k_decode(theirs()) / 255, mosaic / 255)
    for name, original, encode, decode in (
        ("rayspace", array, lambda: rs.recon.compress(array, psnr=40), rs.recon.decompress),
        ("JPEG 2000", mosaic, theirs, lambda data: imagecodecs.jpeg2k_decode(data, **threads)),
    ):
        data = encode()
        times = interleaved({"encode": encode, "decode": lambda f=decode, d=data: f(d)}, 5)
        score = rs.psnr(decode(data) / 255, original / 255)
        row(
            title,
            name,
            f"{score:.2f}",
            f"{8 * len(data) / array.size:.3f}",
            *(f"{1000 * np.median(t):.0f}" for t in times.values()),
        )
