import numpy as np
import pytest
from scipy import stats

import rayspace as rs
from rayspace.sensors import Sensor

COUNTER = Sensor(read_noise_e=0, gain_dn_per_e=1, black_level_dn=0, bits=16, full_well_e=60_000)


def chi_square_p(samples, cdf):
    """Of whole numbers against a distribution, with the thin tails pooled."""
    low, high = np.quantile(samples, (5e-5, 1 - 5e-5)).astype(int)
    counts = np.bincount(samples.clip(low, high) - low)
    return stats.chisquare(counts, len(samples) * np.diff([0, *cdf(np.arange(low, high)), 1])).pvalue


@pytest.mark.parametrize("mean", [0.03, 1.5, 9.99, 10, 14.2, 31, 400, 30_000])
def test_photon_counts_are_poisson(mean):
    counts = COUNTER.digitise(np.full(2_000_000, mean), seed=1).astype(int)
    assert chi_square_p(counts, stats.poisson(np.float32(mean)).cdf) > 1e-3
    assert abs(np.corrcoef(counts[1:], counts[:-1])[0, 1]) < 3e-3


def test_read_noise_is_normal_into_its_tails():
    numbers = COUNTER.replace(read_noise_e=30, black_level_dn=500).digitise(np.zeros(4_000_000)).astype(int)
    assert chi_square_p(numbers, lambda n: stats.norm(500, 30).cdf(n + 0.5)) > 1e-3


def test_mean_and_variance_follow_the_linear_model():
    sensor = Sensor(gain_dn_per_e=0.25, black_level_dn=100, read_noise_e=8)
    numbers = sensor.digitise(np.tile([[3.0], [2000.0]], 500_000))
    assert numbers.dtype == np.uint16
    assert sensor.electrons(numbers).mean(1) == pytest.approx([3, 2000], abs=0.2)
    assert sensor.electrons(numbers).var(1) == pytest.approx(np.add([3, 2000], sensor.dark_variance_e2), rel=0.01)


@pytest.mark.parametrize(("gain", "top"), [(0.1, 64 + 1000), (1, 4095)])
def test_the_well_or_the_converter_clips_and_is_flagged(gain, top):
    sensor = Sensor(gain_dn_per_e=gain, read_noise_e=0)
    numbers = sensor.digitise([-5, 2000, 50_000, 1e30])
    assert numbers[[0, 2, 3]].tolist() == [64, top, top]
    assert sensor.unclipped(numbers).tolist() == [True, True, False, False]


def test_noise_follows_the_seed_and_not_the_threads(rng):
    electrons, before = 30 * rng.random(300_001), rs.get_threads()
    results = []
    for count in (1, 3):
        rs.set_threads(count)
        results.append(Sensor().digitise(electrons, seed=5))
    rs.set_threads(before)
    np.testing.assert_array_equal(*results)
    assert (Sensor().digitise(electrons, seed=6) != results[0]).mean() > 0.5


@pytest.mark.parametrize(("order", "expected"), [("rggb", [[1, 2], [2, 3]]), ("grbg", [[2, 1], [3, 2]])])
def test_bayer_pixels_see_their_own_colour(order, expected):
    shot = Sensor(colour="bayer", bayer=order).response((1, 4, 4, 3), 1).forward(np.tile([1.0, 2, 3], (1, 4, 4, 1)))
    np.testing.assert_allclose(shot[0] / shot.min(), np.tile(expected, (2, 2)))
