"""Every public function from Python, on a small input and on one of ten times the usual size, beside a peer or a floor.

Each call is written as a user would write it. Its inputs are made when first named, and `n` is 1 or 16.
"""

import contextlib
import tempfile
import warnings
from typing import NamedTuple

import cv2
import h5py
import numpy as np
import scipy.sparse.linalg

from benchmarks.inputs import SIZES, Inputs
from benchmarks.timing import Job, bytes_of, bytes_written, copy_seconds, header, row, seconds_and_peak

#: Each call, and that of a peer if it has one here. The other suites race the operators, solvers and codec.
CALLS: dict[str, str | None] = {
    "rs.load(h5).data": "h5py.File(h5)['data'][...]",
    "rs.load(views).data": None,
    "list(rs.scenes.load_all([h5]))": None,
    "rs.save(scene, 'out.h5')": None,
    "rs.save(scene, 'out.mat')": None,
    "rs.save(scene, 'out', bits=8)": "opencv_views(x)",
    "rs.save(scene, 'out.png', bits=8, mosaic='tiled')": None,
    "rs.RaySpace(stored).data": None,
    "rs.psnr(noisy, x)": "cv2.PSNR(noisy.clip(0, 1).reshape(-1, size[1]), x.reshape(-1, size[1]), 1)",
    "rs.psnr(noisy, x, transfer='srgb')": None,
    "rs.ssim(noisy, x)": "opencv_ssim(noisy.clip(0, 1), x)",
    "rs.compare(noisy, x)": None,
    "rs.scenes.random_ray_space(x.shape)": None,
    "rs.scenes.procedural(coded.geometry())": None,
    "world.render(coded.geometry())": None,
    "rs.scenes.find_orientation(x)": None,
    "rs.scenes.rough_disparity(scene)": None,
    "rs.scenes.ViewWarper(scene, disparity).views((0.3, 0.2))": None,
    "rs.optics.coded_aperture(np.ones((2, 5, 5)), x.shape).forward(x)": None,
    "rs.optics.midpath_mask(mask, 0.7, x.shape).forward(x)": None,
    "rs.optics.refocus([0.7], x.shape).forward(x)": None,
    "rs.optics.view_subset([(0, 0), (4, 4)], x.shape).forward(x)": None,
    "rs.optics.patch_sensing(x.shape, 0.5).forward(x)": None,
    "rs.optics.measured(noisy).forward(x)": None,
    "rs.optics.pattern_gradient(M, x, m)": None,
    "rs.optics.patterns.make('random-binary', 256 * math.isqrt(n))": None,
    "rs.stack([A, A]).forward(x)": None,
    "rs.dot_test(A)": None,
    "rs.optics.spot(lens, 10, rays=40_000 * n)": None,
    "rs.optics.mtf(lens, np.linspace(0, 100, 50 * n), 10)": None,
    "masked.operator(scene)": None,
    "coded.shoot(scene)": None,
    "masked.shoot(scene)": None,
    "lenslets.shoot(scene)": None,
    "coded.shoot(world)": None,
    "coded.truth(scene)": None,
    "lenslets.sensor.digitise(electrons)": None,
    "rs.sensors.fit_sensor(table)": None,
    "rs.rigs.open_shot(shot_h5)": None,
    "rs.rigs.describe(rs.rigs.open_any(shot_h5))": None,
    "rs.rigs.save_raw(frame, fresh())": None,
    "rs.rigs.lenslet_centres(frame)": None,
    "rs.rigs.calibrate(white)": None,
    "rs.rigs.capture(raw, lenslets)": None,
    "frame.problem().variance": None,
    "rs.reconstruct(shot)": None,
    "rs.reconstruct(shot, 'least-squares')": None,
    "rs.reconstruct(frame, 'direct')": None,
    "rs.reconstruct(ideal, rs.recon.with_dictionary('omp', 'dct'))": None,
    "rs.recon.solve(A, y, method='tv')": None,
    "rs.recon.solve(A, y, method=rs.recon.plug_and_play(lambda x, sigma: x, iterations=2))": None,
    "rs.recon.conjugate_gradients(lambda v: factors * v, x, iterations=10, tolerance=0)": "scipy_cg(factors, x, 10)",
    "rs.recon.accelerate(lambda v: 0.5 * v, x, iterations=5)": None,
    "rs.recon.largest_eigenvalue(lambda v: factors * v, x)": None,
    "rs.recon.shrink(x, 0.1)": None,
    "rs.recon.omp(atoms, signals, 6)": None,
    "rs.recon.matching_pursuit(atoms, signals, 6)": None,
    "rs.recon.lasso(atoms, signals, 0.5)": None,
    "rs.recon.reweighted_l1(atoms, few, 0.5)": None,
    "rs.recon.basis_pursuit(atoms, few)": None,
    "rs.recon.fista(atoms, few, 0.5)": None,
    "rs.recon.irls(atoms, few, 0.5)": None,
    "rs.recon.learn_atoms(few, 64)": None,
    "rs.recon.coherence(columns)": None,
    "rs.recon.convolutional_codes(filters, grey, 0.05, iterations=5)": None,
    "rs.recon.learn_filters([x], 16)": None,
    "rs.recon.train([scene], 'ksvd', unit='image')": None,
    "rs.recon.train_dictionary([x], (1, 1, 8, 8), 'mod')": None,
    "rs.recon.disparity(scene)": None,
    "rs.recon.depth_map(scene)": None,
    "rs.recon.focus_range(scene)": None,
    "rs.recon.refocus(scene, 1)": None,
    "rs.recon.focal_stack(scene)": None,
    "rs.recon.free_view(scene, (0.3, 0.5))": None,
    "rs.recon.all_in_focus(scene)": None,
    "rs.recon.upsample_views(scene.central_views(3, 2), 2)": None,
    "rs.recon.compress(stored, psnr=40)": None,
    "rs.recon.decompress(packed)": None,
    "rs.recon.compress_file(views, 'out.rsz', psnr=40)": None,
    "rs.recon.decompress_file(rsz, 'out')": None,
    "rs.recon.PaperCodec(array.data[..., 1]).decode(20)": None,
    "rs.recon.find_grid(picture)": None,
    "rs.recon.to_ray_space(picture, rs.recon.Grid(31, 0.2))": None,
    "rs.recon.to_picture(array)": None,
    "rs.recon.orthoscopic(array)": None,
    "rs.recon.sub_images(array)": None,
    "rs.recon.extract_views(array, [(0, 0), (2.5, 1)])": None,
    "rs.recon.back_project(array, shifts_px=np.linspace(2, 6, 32))": None,
    "rs.recon.reconstruct_volume(array)": None,
    "rs.rigs.open_integral(png, pitch_px=31)": None,
    "rs.plots.save_integral(array, volume, fresh())": None,
    "rs.plots.displayed(picture)": None,
    "rs.plots.save_picture(picture, 'out.png')": None,
    "rs.plots.save_map(disparity, 'out.png')": None,
    "rs.plots.save_series(stack, 'out.tif')": None,
    "rs.plots.save_animation(stack, 'out.gif')": None,
    "rs.plots.save_parallax(scene, path='out.gif')": None,
    "rs.plots.save_figure(rs.plots.overview_figure(scene, shot, scene), 'out.png')": None,
    "rs.plots.layout_figure(masked.camera())": None,
    "rs.plots.patterns_figure(masked)": None,
    "rs.studies.save_viewer(scene, 'out.html')": None,
    "rs.studies.Score(masked).figures": None,
    "rs.studies.design(coded, shots=2, effort=0.01 * n)": None,
    "rs.studies.as_made(masked)": None,
    "rs.studies.export_parts(masked.replace(sensor={'pixels': 500 * math.isqrt(n)}), 'out.gds')": None,
    "rs.studies.write_dataset(recipe, 20 * n, fresh())": None,
    "[*map(rs.studies.read_outcome, rs.studies.run_jobs(dict, jobs, fresh()).values())]": None,
    "rs.studies.thesis_experiments([line, line], [0.3])": None,
    "rs.studies.convolution_experiments([scene, scene])": None,
    "rs.studies.compression_experiments({'mine': array})": None,
    "rs.learn.camera(coded.replace(code={'shots': 2}), x.shape, code=code)(batch)": None,
    "rs.learn.coded_aperture(code, x.shape)(batch)": None,
    "rs.learn.midpath_mask(torch.from_numpy(mask).float(), 0.7, x.shape)(batch)": None,
    "rs.learn.noisy(torch.from_numpy(electrons), lenslets.sensor)": None,
}

#: These take no input that has a size.
FIXED = [
    "rs.set_threads(rs.get_threads()), rs.showing_progress(None)",
    "rs.recon.register('mine', print), rs.recon.method_names()",
    "rs.recon.dct((5, 5, 4, 4)), rs.recon.hadamard((1, 8, 1, 8)), rs.recon.gabor((1, 8, 1, 8))",
    "rs.recon.welch_bound(32, 128), rs.recon.default_dictionary((1, 1, 8, 8), 'dct'), rs.recon.default_filters((5, 5))",
    "rs.rigs.preset_text(rs.rigs.preset_names()[0]), rs.studies.example_text()",
    "rs.rigs.open_lens('triplet')",
    "rs.plots.section_figure(lens, 10), rs.plots.spot_figure(lens, 10), rs.plots.psf_figure(lens, 10)",
    "rs.plots.mtf_figure(lens, 10), rs.plots.field_figure(lens, 10)",
    "rs.plots.save_lens_plots(lens, 10, fresh())",
    "rs.plots.demo(fresh())",
]


def opencv_views(x: np.ndarray) -> None:
    for place in np.ndindex(x.shape[:2]):
        light = x[place].clip(0, 1)
        curved = np.where(light <= 0.0031308, 12.92 * light, 1.055 * cv2.pow(light, 1 / 2.4) - 0.055)
        cv2.imwrite("{}_{}.png".format(*place), cv2.convertScaleAbs(curved, alpha=255)[..., ::-1])


def opencv_ssim(first: np.ndarray, second: np.ndarray) -> float:
    scores = []
    for place in np.ndindex(first.shape[:2]):
        a, b = first[place], second[place]
        ma, mb, squares, product = (
            cv2.GaussianBlur(v, (11, 11), 1.5)[5:-5, 5:-5] for v in (a, b, a * a + b * b, a * b)
        )
        both, each = ma * mb, ma * ma + mb * mb
        scores.append(
            np.mean((2 * both + 1e-4) * (2 * (product - both) + 9e-4) / (each + 1e-4) / (squares - each + 9e-4))
        )
    return float(np.mean(scores))


def scipy_cg(factors: np.ndarray, right: np.ndarray, steps: int) -> np.ndarray:
    matrix = scipy.sparse.linalg.LinearOperator((right.size,) * 2, lambda v: factors.ravel() * v, dtype=right.dtype)
    return scipy.sparse.linalg.cg(matrix, right.ravel(), rtol=0, maxiter=steps)[0].reshape(right.shape)


class Cost(NamedTuple):
    """Of one call, in seconds and GB."""

    time: float
    peak: float
    floor: float
    peer: float | None


def run(calls: dict[str, str | None] = CALLS) -> None:
    costs: dict[str, list[Cost]] = {code: [] for code in calls}
    header("call", "small, ms", "large, ms", "growth", "its peak, GB", "its floor, ms", "peer, ms")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        peers = {job.__name__: job for job in (opencv_views, opencv_ssim, scipy_cg)} | {"cv2": cv2, "h5py": h5py}
        inputs = {folder: Inputs(size, **peers) for folder, size in zip((small, large), SIZES, strict=True)}
        for code, peer in calls.items():
            for folder, names in inputs.items():
                with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
                    costs[code].append(_cost(names, code, peer))
            (before, *_), (time, peak, floor, other) = costs[code]
            times = (f"{1000 * value:.0f}" if value else "" for value in (before, time))
            beside = (f"{1000 * value:.0f}" if value else "" for value in (floor, other))
            row(f"`{code}`", *times, f"{time / before:.0f}×", f"{max(peak, 0):.2f}", *beside)
        print()
        header("call", "ms")
        for code in FIXED if calls is CALLS else ():
            with contextlib.chdir(small):
                row(f"`{code}`", f"{1000 * _cost(inputs[small], code, None).time:.0f}")


def _cost(names: Inputs, code: str, peer: str | None) -> Cost:
    job, start = names.job(code), bytes_written()
    result, time, peak = seconds_and_peak(job)
    size, other = bytes_written() - start + bytes_of(result), peer and _checked_seconds(names.job(peer), result)
    del result
    if names["n"] == 1 or time < 3:  # the first call of all may have compiled
        time = min(seconds_and_peak(job)[1] for _ in range(2))
    floor = copy_seconds(bytes_of(names.named_in(code)), size)
    return Cost(time, peak, floor, other)


def _checked_seconds(peer: Job, expected: object) -> float:
    if expected is not None and not np.allclose(peer(), expected, 1e-3, 1e-3):
        raise AssertionError("the peer gives another result")
    return min(seconds_and_peak(peer)[1] for _ in range(2))
