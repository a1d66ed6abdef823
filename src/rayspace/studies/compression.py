"""The experiments of Kishk, Ahmed and Helmy on compressing integral images: their figures 13 to 18, and true bytes."""

from collections.abc import Mapping

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.metrics import psnr
from rayspace.core.progress import track
from rayspace.core.transfer import encode
from rayspace.plots.curves import Chart
from rayspace.recon.codec.coding import compress, decompress
from rayspace.recon.codec.paper import PaperCodec
from rayspace.recon.integral.elemental import extract_views, to_picture
from rayspace.recon.integral.volume import back_project, reconstruct_volume
from rayspace.rigs.rig import Rig
from rayspace.scenes.models import Die, House
from rayspace.scenes.ray_space import RaySpace
from rayspace.scenes.scene import Scene
from rayspace.studies import codecs
from rayspace.studies.claims import Claim, Report

RATIOS = (50, 100, 200, 500)
WAVELETS = ("haar", "db8", "coif1", "sym2", "bior3.3")


def benches() -> dict[str, RaySpace]:
    """The paper's die and toy house, through simulated grey cameras. It states no distance for the house."""
    die = Rig.preset("integral").replace(scene={"channels": 1})
    house = die.replace(
        lenslets={"count": (68, 92), "gap_mm": 5.29}, relay={"magnification": 0.243}, sensor={"pixels": (1836, 2484)}
    )
    shots = {
        "die": die.shoot(Scene.of(Die(centre_mm=(0, 0, 85)))),
        "house": house.shoot(Scene.of(House(centre_mm=(0, -15, 350), rotation_deg=(0, 20, 0)))),
    }
    found = {}
    for name, shot in shots.items():
        (rows, cols), (height, width) = shot.geometry.views, shot.geometry.size
        found[name] = RaySpace(
            (shot.electrons()[0] / shot.rig.sensor.saturation_e)
            .reshape(rows, height, cols, width)
            .swapaxes(1, 2)[::-1, ::-1]
        )
    return found


def compression_experiments(scenes: Mapping[str, RaySpace] | None = None) -> Report:
    """On arrays of elemental images in linear light, which are first made grey and stored as 8-bit sRGB."""
    charts, claims = [], []
    for name, rays in track(list((scenes or benches()).items()), "Compressing"):
        stored = encode(rays.data.reshape(*rays.shape[:4], -1).mean(4), np.uint8)
        found = _paper_charts(name, stored / np.float32(255))
        charts += [*found, _true_bytes(name, stored)]
        claims += _claims(name, *found)
    return Report(sorted(charts, key=lambda chart: chart.x_label == _TRUE), claims)


_STATED = "the paper's ratio, without the coefficients"
_TRUE = "true ratio, bytes over bytes"
_QUALITY = "PSNR on stored values, dB"


def _paper_charts(name: str, images: Array) -> tuple[Chart, Chart, Chart]:
    methods, domains, wavelets = (
        Chart(f"{name}: {title}", _STATED, _QUALITY, "x")
        for title in ("DWT with PCA, and PCA", "reconstructions", "wavelets")
    )
    volume = reconstruct_volume(RaySpace(images), planes=16)
    shift = volume.shifts_px[[volume.sharpness.mean((1, 2)).argmax()]]
    renderers = {
        "elemental images": lambda data: data,
        "pixel extraction": lambda data: extract_views(
            RaySpace(data), [(0.5 * (1 - side % 2)) for side in images.shape[2:]]
        ),
        "back-projection": lambda data: back_project(RaySpace(data), shifts_px=shift),
    }
    for wavelet in (None, *WAVELETS):
        codec = PaperCodec(images, wavelet)
        for ratio in RATIOS:
            decoded = codec.decode(codec.count_for_ratio(ratio)).clip(0, 1)
            if wavelet:
                wavelets.add(wavelet, ratio, psnr(decoded, images))
            if wavelet in (None, "db8"):
                methods.add("DWT with PCA" if wavelet else "PCA", ratio, psnr(decoded, images))
            for title, render in renderers.items() if wavelet == "db8" else ():
                domains.add(title, ratio, psnr(render(decoded), render(images)))
    return methods, domains, wavelets


def _true_bytes(name: str, stored: Array) -> Chart:
    chart, images = Chart(f"{name}: true bytes", _TRUE, _QUALITY, "x"), stored / np.float32(255)

    def record(title: str, original: Array, decoded: Array, size: int) -> None:
        chart.add(title, stored.nbytes / size, psnr(decoded / 255, original / 255))

    for title, wavelet in (("PCA", None), ("DWT with PCA", "db8")):
        codec = PaperCodec(images, wavelet)
        for count in map(codec.count_for_ratio, RATIOS):
            step = 2 * 10 ** (-psnr(codec.decode(count), images) / 20)  # whose error is small beside the truncation's
            decoded, size = codec.stored(count, max(step, 1e-3))
            record(title, stored, 255 * decoded, size)
    picture = to_picture(RaySpace(stored.astype(np.float32))).astype(np.uint8)
    for goal in (30, 35, 40, 45):
        record("rayspace", picture, decompress(data := compress(picture, psnr=goal)), len(data))
        record("JPEG 2000", picture, *codecs.jpeg2000(picture, goal))
    sub_images = stored.transpose(2, 3, 0, 1)
    for quantiser in (17, 24, 31, 38) if codecs.has_x265() else ():
        record("x265 on the sub-images", sub_images, *codecs.x265(sub_images, quantiser))
    return chart


def _claims(name: str, methods: Chart, domains: Chart, wavelets: Chart) -> list[Claim]:
    gains = [methods.curve("DWT with PCA")[ratio] - methods.curve("PCA")[ratio] for ratio in RATIOS]
    ranked = sorted(WAVELETS, key=wavelets.mean)
    order = ", ".join(f"{wavelet} {wavelets.mean(wavelet):.1f}" for wavelet in ranked)
    claims = [
        Claim(
            f"{name}: DWT with PCA beats PCA by 2 to 11 dB",
            f"{min(gains):+.1f} to {max(gains):+.1f} dB",
            2 <= min(gains) <= max(gains) <= 11,
        )
    ]
    for title in ("pixel extraction", "back-projection"):
        gain = domains.mean(title) - domains.mean("elemental images")
        claims.append(Claim(f"{name}: {title} scores above the elemental images", f"{gain:+.1f} dB", gain > 0))
    return [
        *claims,
        Claim(
            f"{name}: Haar is the worst wavelet and db8 the best",
            f"{order} dB",
            (ranked[0], ranked[-1]) == ("haar", "db8"),
        ),
    ]
