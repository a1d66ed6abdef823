"""Exact Poisson noise, read noise and the converter."""

import numpy as np
import torch

from benchmarks.timing import race, race_header
from rayspace.core.arrays import Array
from rayspace.sensors import Sensor


def run() -> None:
    race_header()
    for light, peak in (("bright", 9000), ("dim", 20)):
        _noise(light, peak * np.random.default_rng(0).random((4000, 4000), np.float32))


def _noise(light: str, electrons: Array) -> None:
    sensor = Sensor()
    well, read_noise, gain, black, largest = sensor.readout

    def with_torch() -> torch.Tensor:
        charge = torch.poisson(torch.from_numpy(electrons)).clamp_(max=well)
        charge.add_(torch.randn(electrons.shape), alpha=read_noise)
        return charge.mul_(gain).add_(black).round_().clamp_(0, largest).to(torch.int16)

    def with_numpy() -> Array:
        rng = np.random.Generator(np.random.SFC64(0))
        charge = np.minimum(rng.poisson(electrons), well) + read_noise * rng.standard_normal(
            electrons.shape, np.float32
        )
        return np.rint(gain * charge + black).clip(0, largest).astype(np.uint16)

    def same_noise(ours: Array, theirs: Array) -> bool:
        first, second = (sensor.electrons(numbers) - electrons for numbers in (ours, theirs))
        return bool(abs(first.mean() - second.mean()) < 0.002 * first.std() > abs(first.std() - second.std()))

    peers = {"torch": with_torch, "NumPy": with_numpy}
    race(f"sensor noise, 16 Mpx, {light}", lambda: sensor.digitise(electrons), peers, agree=same_noise, rounds=3)
