"""The experiments of Susmitha's report on convolutional sparse coding (2017), on 5×5 views."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array
from rayspace.core.metrics import psnr
from rayspace.core.operator import Operator
from rayspace.core.progress import track
from rayspace.optics import patterns
from rayspace.optics.ideal import coded_aperture, view_subset
from rayspace.plots.curves import Chart
from rayspace.recon.methods import solve
from rayspace.recon.sparse.convolutional import Convolutional
from rayspace.recon.sparse.filter_learning import learn_filters
from rayspace.studies.claims import Claim, Report
from rayspace.studies.samples import grey_scenes

_CORNERS = [(0, 0), (4, 4), (0, 4), (4, 0)]


def convolution_experiments(scenes: Iterable[ArrayLike] | None = None) -> Report:
    """The filters are learned on the first half of the scenes, and tested on the rest, beside two other methods."""
    found, quality = grey_scenes(scenes, (5, 5, 32, 32), (5, 5, 128, 128), 6), "PSNR on stored values, dB"
    training, testing = found[: len(found) // 2], found[len(found) // 2 :]
    coder = Convolutional(learn_filters(track(training * 4, "Learning filters"), crops=2))
    denoising = Chart("Denoising", "PSNR of the noisy views, dB", quality)
    corners, coded = Chart("New views from the corners", "corners", quality), Chart("Coded shots", "shots", quality)

    def record(chart: Chart, x: float, scene: Array, operator: Operator, sigma: float, scored: Array) -> None:
        measurements = operator.forward(scene) + sigma * np.random.default_rng(0).standard_normal(
            operator.output_shape, np.float32
        )
        for name, method in {"convolutional": coder, "least-squares": "least-squares", "auto": "auto"}.items():
            estimate = solve(operator, measurements, noise_sigma=sigma, method=method)  # type: ignore[arg-type]
            chart.add(name, x, psnr(estimate[scored], scene[scored]))

    for scene in track(testing, "Testing scenes"):
        every = np.ones((5, 5), bool)
        for noisy in (24, 30):
            record(
                denoising,
                noisy,
                scene,
                view_subset([(v, u) for v in range(5) for u in range(5)], scene.shape),
                10 ** (-noisy / 20),
                every,
            )
        for count in (2, 4):
            new = every.copy()
            new[*np.transpose(_CORNERS[:count])] = False
            record(corners, count, scene, view_subset(_CORNERS[:count], scene.shape), 0.002, new)
            record(
                coded,
                count,
                scene,
                coded_aperture(patterns.make("random-binary", 5, count) / 25, scene.shape),
                0.005,
                every,
            )

    def reaches(claim: str, chart: Chart, x: float, stated: float) -> Claim:
        score = chart.curve("convolutional")[x]
        return Claim(f"{claim} {stated} dB", f"{score:.1f} dB", score >= stated)

    claims = [
        reaches("convolutional coding denoises 24.0 dB to", denoising, 24, 28.9),
        reaches("new views from four corners reach", corners, 4, 20.7),
        reaches("new views from two corners reach", corners, 2, 20.0),
    ]
    return Report([denoising, corners, coded], claims)
