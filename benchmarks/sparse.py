"""Sparse coding and dictionary learning, beside SPAMS and SPORCO."""

from collections.abc import Callable

import numpy as np
import spams
from sporco.dictlrn.cbpdndl import ConvBPDNDictLearn
from sporco.pgm.cbpdn import ConvBPDN

import rayspace as rs
from benchmarks.timing import header, interleaved, row, seconds
from rayspace import recon
from rayspace.core.arrays import Array
from rayspace.core.threads import get_threads
from rayspace.recon.sparse.filter_learning import FilterLearner, random_filters, smooth_part
from rayspace.recon.sparse.learning import sample_patches

rng = np.random.default_rng(0)


def run() -> None:
    header("job", "rayspace, s", "peer", "its time, s", "speed-up", "our result over theirs")
    for atoms in (128, 740):
        _omp(atoms)
    _lasso()
    _dictionary()
    _convolution()
    print()
    header("job", "seconds")
    scene = rs.scenes.random_ray_space((1, 64, 120, 640)).data.repeat(4, 2)
    operator = rs.optics.patch_sensing(scene.shape, 0.5)
    measurements = operator.forward(scene)
    times = [seconds(lambda: recon.solve(operator, measurements, noise_sigma=0, method="omp")) for _ in range(4)]
    row("a whole 640×480×64 ray space at ratio 0.5, by OMP with a learned dictionary", f"{np.median(times[1:]):.2f}")


def _report(title: str, peer: str, ours: float, theirs: float, quality: str) -> None:
    row(title, f"{ours:.3f}", peer, f"{theirs:.2f}", f"{theirs / ours:.1f}×", quality)


def _race(title: str, ours: Callable, theirs: Callable, figure: str, score: Callable) -> None:
    ratio = score(ours()) / score(theirs())
    times = interleaved({"ours": ours, "theirs": theirs}, 3)
    _report(title, "SPAMS", np.median(times["ours"]), np.median(times["theirs"]), f"{figure} {ratio:.4f}")


def _problem(atoms: int, count: int) -> tuple[Array, Array]:
    dictionary, signals = (np.asfortranarray(rng.standard_normal((32, n), np.float32)) for n in (atoms, count))
    return dictionary / np.linalg.norm(dictionary, axis=0), signals / np.linalg.norm(signals, axis=0)


def _omp(atoms: int) -> None:
    dictionary, signals = _problem(atoms, 300_000)

    def ours() -> object:
        return recon.omp(dictionary, signals, 6, recursive=True)

    def theirs() -> object:
        return spams.omp(signals, dictionary, L=6, eps=0.0, numThreads=get_threads())

    same = np.mean(((ours() != 0) != (theirs() != 0)).getnnz(axis=0) == 0)
    title = f"OMP, 6 of {atoms} atoms, 300,000 signals of 32"
    _race(
        title,
        ours,
        theirs,
        f"same atoms for {same:.3%}; error",
        lambda codes: np.linalg.norm(dictionary @ codes - signals),
    )


def _lasso(penalty: float = 0.1) -> None:
    dictionary, signals = _problem(256, 40_000)
    _race(
        "lasso, 256 atoms, 40,000 signals of 32",
        lambda: recon.lasso(dictionary, signals, penalty),
        lambda: spams.lasso(signals, D=dictionary, lambda1=penalty, numThreads=get_threads()),
        "objective",
        lambda codes: 0.5 * np.square(dictionary @ codes - signals).sum() + penalty * abs(codes).sum(),
    )


def _dictionary() -> None:
    """Ours takes as few passes as reach the error that SPAMS has after 20."""
    signals = np.asfortranarray(sample_patches([rs.scenes.random_ray_space((1, 32, 128, 256))], (1, 8, 1, 8), 7200))

    def theirs() -> Array:
        options = {"K": 128, "mode": 3, "lambda1": 6, "batchsize": 512, "iter": 20 * 7200 // 512, "verbose": False}
        return spams.trainDL(signals, numThreads=get_threads(), **options)

    def error(atoms: Array) -> float:
        return float(np.linalg.norm(atoms @ recon.omp(atoms, signals, 6, recursive=True) - signals))

    goal = error(theirs())
    passes = next((n for n in range(2, 60, 2) if error(recon.learn_atoms(signals, 128, passes=n)) <= goal), 60)
    title = f"dictionary 64×128 from 7,200 patches: our {passes} passes, their 20"
    _race(title, lambda: recon.learn_atoms(signals, 128, passes=passes), theirs, "error", error)


def _convolution(penalty: float = 2.5) -> None:
    """SPORCO takes a fixed number of steps. Ours takes as few as reach its objective."""
    views = rs.scenes.random_ray_space((5, 5, 128, 128)).data
    views -= smooth_part(views)
    views /= views.std()
    start, signal = random_filters((5, 5), 64, 11, 0), views.reshape(25, 128, 128).transpose(1, 2, 0)

    def objective(filters: recon.Filters, codes: Array) -> float:
        return float(0.5 * np.square(filters.synthesise(codes) - views).sum() + penalty * abs(codes).sum())

    def largest(filters: recon.Filters) -> float:  # the best step size, found outside the timing
        spectra = np.fft.rfft2(filters.by_view, (32, 32)).transpose(2, 3, 0, 1)
        return 1.02 * float(np.linalg.norm(spectra, 2, axis=(2, 3)).max() ** 2)

    def catch_up(title: str, theirs: float, goal: float, job: Callable[[int], tuple], counts: range) -> None:
        job(1)
        for count in counts:
            found = []
            ours = seconds(lambda n=count, into=found: into.extend(job(n)))
            if objective(*found) <= goal:
                break
        _report(f"{title}: our {count} steps", "SPORCO, PGM", ours, theirs, f"objective {objective(*found) / goal:.4f}")

    def learn(rounds: int) -> tuple:
        learner = FilterLearner(start)
        codes = learner.learn(views, penalty, rounds)
        return learner.filters, codes

    filters = learn(10)[0]
    options = ConvBPDN.Options({"MaxMainIter": 200, "L": largest(filters), "FastSolve": True, "RelStopTol": 0})
    coder = ConvBPDN(filters.by_view.transpose(2, 3, 0, 1), signal, penalty, options)
    theirs = seconds(coder.solve)
    goal = objective(filters, coder.getcoef().squeeze().transpose(2, 0, 1))
    title = "convolutional coding, 25 views of 128², 64 filters of 11², their 200 steps"
    catch_up(
        title,
        theirs,
        goal,
        lambda n: (filters, recon.convolutional_codes(filters, views, penalty, iterations=n)),
        range(4, 200, 4),
    )

    # SPORCO bounds a filter's length over all views together, and we in each view: five times the length, for 25 views.
    # Its step sizes are the best of a small search.
    table = {"MaxMainIter": 40, "CBPDN": {"L": largest(start) / 50}, "CCMOD": {"L": 3e4}}
    options = ConvBPDNDictLearn.Options(table, xmethod="pgm", dmethod="pgm")
    learner = ConvBPDNDictLearn(
        start.by_view.transpose(2, 3, 0, 1) / 5, signal, penalty / 5, options, "pgm", "pgm", dimK=0
    )
    theirs = seconds(learner.solve)
    learned = recon.Filters(5 * learner.getdict().squeeze().transpose(2, 3, 0, 1).reshape(start.values.shape))
    goal = objective(learned, learner.getcoef().squeeze().transpose(2, 0, 1) / 5)
    catch_up("learning those filters, their 40 steps", theirs, goal, learn, range(1, 40))
