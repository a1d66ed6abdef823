"""The experiments of chapters 3 and 4 of Yao's thesis (2014), on lines of views."""

import functools
import time
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array
from rayspace.core.metrics import psnr
from rayspace.core.progress import track
from rayspace.optics.sensing import patch_sensing, unit_patch
from rayspace.plots.curves import Chart
from rayspace.recon.methods import solve
from rayspace.recon.sparse.defaults import train_dictionary
from rayspace.recon.sparse.greedy import omp
from rayspace.recon.sparse.learning import sample_patches
from rayspace.recon.sparse.patchwise import Sparse
from rayspace.studies.claims import Claim, Report
from rayspace.studies.crops import middle
from rayspace.studies.samples import grey_scenes

RATIOS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
_LAMBDA = 0.005
_PER_LAMBDA = 1 / 2 / 255  # the thesis's squared error has no factor of ½, and its values run to 255


def thesis_experiments(scenes: Iterable[ArrayLike] | None = None, ratios: Iterable[float] = RATIOS) -> Report:
    """Each scene is tested in turn, with all that is learned coming from the others. Curves are means."""
    lines, study = grey_scenes(scenes, (1, 8, 16, 16), (1, 64, 120, 640), 2), _Study(tuple(ratios))
    for index in track(range(len(lines)), "Testing scenes"):
        training = lines[:index] + lines[index + 1 :]
        study.dictionaries(lines[index][:, :, ::6], training)
        study.weights(lines[index], training)
    return Report(list(study.charts.values()), study.claims())


@functools.cache
def _warm_up(solver: str) -> None:
    """Load a solver's kernels outside the timing."""
    operator = patch_sensing((1, 8, 1, 8), 0.5)
    solve(operator, np.ones(operator.output_shape, np.float32), method=Sparse(solver, "dct"))


def _trial(scene: Array, ratio: float, method: Sparse, **sensing: object) -> tuple[float, float]:
    """The PSNR and the seconds of one noiseless reconstruction."""
    operator = patch_sensing(scene.shape, ratio, **sensing)  # type: ignore[arg-type]
    _warm_up(method.solver)
    measurements, start = operator.forward(scene), time.perf_counter()
    estimate = solve(operator, measurements, noise_sigma=0, method=method)
    seconds = time.perf_counter() - start
    return psnr(estimate, scene), seconds


class _Study:
    def __init__(self, ratios: tuple[float, ...]) -> None:
        self._ratios, ratio, quality = ratios, "sensing ratio", "PSNR on stored values, dB"
        self.charts = {
            "sparsity": Chart("Epipolar patches: approximation", "atoms", "RMS error", "y"),
            "gaussian": Chart("OMP, 6 atoms, Gaussian matrix", ratio, quality),
            "bernoulli": Chart("OMP, 6 atoms, Bernoulli matrix", ratio, quality),
            "omp time": Chart("OMP: time", ratio, "seconds", "y"),
            "l1": Chart("l1 on image patches and cubes", ratio, quality),
            "l1 time": Chart("l1: time", ratio, "seconds", "y"),
            "lambda": Chart("l1 on image patches against λ", "λ", quality, "x"),
            "side": Chart("l1 against patch size", ratio, quality),
            "side time": Chart("Weighted l1: time against patch size", ratio, "seconds", "y"),
        }

    def dictionaries(self, scene: Array, training: list[Array]) -> None:
        patch = unit_patch("epipolar", 8, scene.shape)
        kinds = {"Hadamard": "hadamard", "DCT": "dct", "Gabor": "gabor", "MOD": "mod", "K-SVD": "ksvd"}
        signals = sample_patches([scene], patch, 5000)
        for name, kind in kinds.items():
            dictionary = train_dictionary(training, patch, kind)
            for sparsity in range(1, 11):
                error = dictionary.atoms @ omp(dictionary.atoms, signals, sparsity) - signals
                self.charts["sparsity"].add(name, sparsity, np.sqrt(np.mean(error**2)))
            for ratio in self._ratios:
                for matrix in ("gaussian", "bernoulli"):
                    for seed in range(3):
                        score, seconds = _trial(scene, ratio, Sparse("omp", dictionary, 6), matrix=matrix, seed=seed)
                        self.charts[matrix].add(name, ratio, score)
                        self.charts["omp time"].add(name, ratio, seconds)

    def weights(self, scene: Array, training: list[Array]) -> None:
        scene = middle(scene, 0, (1, 8))
        for axis, most in ((2, 3), (3, 8)):  # blocks of 16 pixels from all over the picture
            blocks = np.unique(np.linspace(0, scene.shape[axis] // 16 - 1, most).round().astype(int))
            scene = scene.take((16 * blocks[:, None] + np.arange(16)).ravel(), axis)

        def record(chart: str, name: str, method: Sparse, **sensing: object) -> None:
            for ratio in self._ratios:
                score, seconds = _trial(scene, ratio, method, **sensing)
                self.charts[chart].add(name, ratio, score)
                if chart == "l1" or method.solver == "weighted-l1":
                    self.charts[f"{chart} time"].add(name, ratio, seconds)

        bases = {side: train_dictionary(training, (1, 1, side, side), "dct") for side in (4, 8, 16)}
        cubes = train_dictionary(training, (1, 8, 8, 8), "dct")
        learned = train_dictionary(training, (1, 1, 8, 8), "mod")
        record("l1", "reweighted", Sparse("reweighted-l1", bases[8], penalty=_LAMBDA * _PER_LAMBDA), unit="image")
        record("l1", "learned", Sparse("lasso", learned, penalty=_LAMBDA * _PER_LAMBDA), unit="image")
        record("l1", "learned, OMP", Sparse("omp", learned), unit="image")
        for name, solver in (("plain", "lasso"), ("weighted", "weighted-l1")):
            record("l1", name, Sparse(solver, bases[8], penalty=_LAMBDA * _PER_LAMBDA), unit="image")
            record("l1", f"{name}, cubes", Sparse(solver, cubes, penalty=_LAMBDA * _PER_LAMBDA), unit="cube")
            for side, basis in bases.items():
                record(
                    "side",
                    f"{name}, {side}×{side}",
                    Sparse(solver, basis, penalty=_LAMBDA * _PER_LAMBDA),
                    unit="image",
                    side=side,
                )
            for ratio in (0.1, 0.5):
                for weight in 1e-4 * 2.0 ** np.arange(0, 20):
                    score, _ = _trial(
                        scene, ratio, Sparse(solver, bases[8], penalty=weight * _PER_LAMBDA), unit="image"
                    )
                    self.charts["lambda"].add(f"{name}, ratio {ratio}", weight, score)

    def claims(self) -> list[Claim]:
        def greedy(first: str, second: str) -> float:
            return self.charts["gaussian"].mean(first, 0.2) - self.charts["gaussian"].mean(second, 0.2)

        def convex(first: str, second: str) -> float:
            return self.charts["l1"].mean(first, high=0.5) - self.charts["l1"].mean(second, high=0.5)

        def within(claim: str, gain: float, low: float, high: float = np.inf) -> Claim:
            return Claim(claim, f"{gain:+.1f} dB", low <= gain <= high)

        learned = min("learned", "learned, OMP", key=lambda name: convex("weighted", name))  # the better solver for it
        time_share = self.charts["l1 time"].mean("weighted") / self.charts["l1 time"].mean(learned)
        return [
            within("Gabor beats DCT by 4 to 6 dB", greedy("Gabor", "DCT"), 4, 6),
            within("Gabor beats Hadamard by 4 to 6 dB", greedy("Gabor", "Hadamard"), 4, 6),
            within("a learned dictionary adds 3 to 5 dB to Gabor", greedy("MOD", "Gabor"), 3, 5),
            within("Hadamard beats DCT", greedy("Hadamard", "DCT"), 0),
            within("weighted l1 beats plain l1", convex("weighted", "plain"), 0),
            within("weighted l1 beats reweighted l1", convex("weighted", "reweighted"), 0),
            within("weighted l1 matches a learned dictionary", convex("weighted", learned), -0.5),
            Claim("and takes far less time", f"{time_share:.2f} of its time", time_share < 0.5),
            within("cubes beat patches", convex("weighted, cubes", "weighted"), 0),
        ]
