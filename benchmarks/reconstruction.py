"""The quality of the reconstructors on real light fields. It needs RAYSPACE_DATA."""

import numpy as np

import rayspace as rs
from benchmarks.timing import header, real_data, row, seconds

SCENES = ["spheres", "bicycle", "buttercup", "bikes", "fish", "blossom"]
PRESETS = [
    "photo",
    "focal-stack",
    "coded-aperture",
    "midpath-mask",
    "heterodyne",
    "camera-array",
    "focused-lenslet",
    "lenslet",
]


def run() -> None:
    if real_data("six") is None:
        print("Set RAYSPACE_DATA to score the reconstructors.")
        return
    header("two-shot protocol, dB", *SCENES, "mean", "seconds a scene")
    for method in ("least-squares", "auto"):
        scores, times = zip(*(two_shots(name, method) for name in SCENES), strict=True)
        row(method, *(f"{score:.1f}" for score in scores), f"{np.mean(scores):.2f}", f"{np.median(times):.1f}")
    print()
    header("preset, dB on sRGB", "direct", "auto")
    scenes = [rs.load(real_data(f"six/{name}")).crop(slice(64, 192), slice(64, 192)) for name in SCENES]
    for name in PRESETS:
        rig = rs.Rig.preset(name)
        pairs = [(rig.shoot(scene), rig.truth(scene)) for scene in scenes]
        means = [
            np.mean([rs.psnr(rs.reconstruct(shot, method), truth, transfer="srgb") for shot, truth in pairs])
            for method in ("direct", "auto")
        ]
        row(name, *(f"{mean:.1f}" for mean in means))


def two_shots(name: str, method: str) -> tuple[float, float]:
    """The PSNR and the seconds of one scene in the protocol of Inagaki et al. (2018)."""
    scene = rs.load(real_data(f"six/{name}"), transfer="linear")
    operator = rs.optics.coded_aperture(np.load(real_data("masks/inagaki2018.npy")).reshape(2, 5, 5) / 25, scene.shape)
    shots = operator.forward(scene) + 0.005 * np.random.default_rng(0).standard_normal(
        operator.output_shape, np.float32
    )
    estimates = []
    time = seconds(lambda: estimates.append(rs.recon.solve(operator, shots, noise_sigma=0.005, method=method)))
    return rs.psnr(estimates[0], scene), time
