import numpy as np
import pytest
import pywt
import scipy.io

import rayspace as rs
from rayspace import recon
from rayspace.recon.codec.container import pack, unpack
from rayspace.recon.codec.entropy import Stream
from rayspace.recon.codec.wavelets import Plan
from rayspace.scenes import random_ray_space

WAVELETS = ["haar", "db8", "coif1", "sym2", "bior3.3", "bior4.4"]
WHITE = {np.uint8: 255, np.uint16: 65535, np.float32: 1, np.float64: 1}


@pytest.fixture(scope="module")
def lenses():
    return random_ray_space((18, 20, 27, 27), seed=1, disparity=(0.3, 1)).data


@pytest.mark.parametrize("wavelet", WAVELETS)
@pytest.mark.parametrize("size", [(27, 27), (6, 75), (1, 3)])
def test_wavelet_kernels_equal_pywavelets_and_give_odd_sizes_back(rng, wavelet, size):
    x = rng.random((2, 1, 3, *size))
    smooth, (down, across, both) = pywt.dwt2(x, wavelet, "periodization")
    np.testing.assert_allclose(
        Plan(wavelet, Plan.of(x.shape, wavelet).shapes[:2]).analyse(x), [smooth, across, down, both], atol=1e-12
    )
    plan = Plan.of(x.shape, wavelet)
    np.testing.assert_allclose(plan.synthesise(plan.analyse(x)), x, atol=1e-9)


@pytest.mark.parametrize("scale", [0.08, 0.1, 3, 1e4, 1e8])
def test_entropy_coder_is_lossless_and_near_the_entropy(rng, scale):
    band = np.rint(rng.laplace(0, scale, (2, 2, 2, 90, 90)).clip(-(2**30), 2**30)).astype(np.int32)
    writer, back = Stream(), np.zeros_like(band)
    writer.code(band)
    Stream(data := writer.finish()).code(back)
    np.testing.assert_array_equal(back, band)
    assert 8 * len(data) / band.size < 1.06 * max(np.log2(2 * np.e * scale), 0.08)


@pytest.mark.parametrize("seed", range(40))
def test_round_trip_reaches_the_psnr_and_little_more(seed):
    rng = np.random.default_rng(seed)
    dtype, channels = list(WHITE)[seed % 4], [(), (3,), (4,), (1,)][rng.integers(4)]
    scene = random_ray_space((*rng.integers(1, 6, 2), *rng.integers(30, 60, 2), *channels), seed=seed)
    values = scene.data if rng.random() < 0.5 else recon.to_picture(scene)
    stored, goal = (values * WHITE[dtype]).astype(dtype), rng.uniform(28, 46 if dtype is np.uint8 else 80)
    back = recon.decompress(recon.compress(stored, psnr=goal, wavelet=rng.choice(WAVELETS)))
    assert (back.shape, back.dtype) == (stored.shape, stored.dtype)
    assert goal <= -10 * np.log10(np.mean((back / WHITE[dtype] - stored / WHITE[dtype]) ** 2)) < goal + 0.2


@pytest.mark.parametrize(
    "stored",
    [np.zeros((9, 9), np.uint8), np.full((1, 1), 7, np.uint16), np.arange(200, dtype=np.uint8).reshape(2, 2, 5, 10)],
)
def test_flat_tiny_and_exact_requests_come_back_whole(stored):
    np.testing.assert_allclose(
        recon.decompress(recon.compress(stored, psnr=100)), stored, atol=0.7 * (stored.itemsize > 1)
    )


def test_bytes_in_a_matlab_file_come_back_as_the_same_light(tmp_path, rng):
    scipy.io.savemat(tmp_path / "a.mat", {"LF": (stored := rng.integers(0, 256, (2, 3, 8, 9, 3), np.uint8))})
    recon.compress_file(tmp_path / "a.mat", tmp_path / "a.rsz", psnr=50, orientation="keep")
    recon.decompress_file(tmp_path / "a.rsz", tmp_path / "a.h5")
    assert rs.psnr(rs.load(tmp_path / "a.h5"), rs.RaySpace(stored)) >= 50


def test_size_is_kept_and_nearly_filled(lenses):
    assert 0.97 * 9000 < len(recon.compress(lenses, size=9000)) <= 9000
    with pytest.raises(rs.RayspaceError, match="allow more than 50"):
        recon.compress(lenses, size=50)
    with pytest.raises(rs.RayspaceError, match="or a size in bytes"):
        recon.compress(lenses, size=0)


def test_integral_picture_is_cut_into_its_cells_unasked(lenses):
    picture = recon.to_picture(rs.RaySpace(lenses))
    assert len(recon.compress(picture, psnr=38)) < 0.75 * len(recon.compress(picture, psnr=38, layout=recon.Layout()))


def test_large_common_disparity_is_lined_up():
    views = random_ray_space((7, 7, 96, 96), seed=1, disparity=(3.8, 4.2)).data
    assert len(data := recon.compress(views, psnr=38)) < 0.7 * len(
        recon.compress(views, psnr=38, layout=recon.Layout())
    )
    assert rs.psnr(recon.decompress(data), views) >= 38


def test_every_cut_or_altered_file_is_refused(lenses, rng):
    data = recon.compress(lenses[:2, :2], psnr=25)
    for place in range(len(data)):
        altered = bytearray(data)
        altered[place] ^= rng.integers(1, 256)
        for damaged in (data[:place], bytes(altered)):
            with pytest.raises(rs.RayspaceError, match=r"cut short or altered|not a file that|format version"):
                recon.decompress(damaged)


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [10**6, 10**6]},
        {"shape": [-1, 4]},
        {"dtype": "O"},
        {"step": "x"},
        {"wavelet": "none"},
        {"layout": [9999, True]},
    ],
)
def test_impossible_header_is_refused_before_any_work(lenses, change):
    header, streams = unpack(recon.compress(lenses[0, 0], psnr=25))
    with pytest.raises(rs.RayspaceError):
        recon.decompress(pack({**header, **change}, streams))


@pytest.mark.parametrize("wavelet", [None, "haar", "bior3.3"])
def test_papers_codec_is_exact_with_all_eigenvectors_and_meets_a_stated_error(lenses, wavelet):
    codec = recon.PaperCodec(lenses, wavelet)
    np.testing.assert_allclose(codec.decode(10**6), lenses, atol=1e-4)
    assert codec.count_for_ratio(10) == (round(360 * 729 / 10 / 14**2) if wavelet else 36)
    if wavelet is None:
        count = codec.count_for_error(1e-4)
        assert rs.psnr(codec.decode(count), lenses) >= 40 > rs.psnr(codec.decode(count - 1), lenses)
    (coarse, small), (fine, large) = (codec.stored(30, step) for step in (0.05, 0.001))
    assert small < large
    assert rs.psnr(coarse, lenses) < rs.psnr(fine, lenses) == pytest.approx(rs.psnr(codec.decode(30), lenses), abs=0.05)


def test_compression_experiments_rank_the_methods(lenses):
    report = rs.studies.compression_experiments({"leaves": rs.RaySpace(lenses)})
    assert report.charts[0].mean("DWT with PCA") > report.charts[0].mean("PCA")
    assert report.charts[-1].mean("rayspace") == pytest.approx(37.5, abs=0.2)
