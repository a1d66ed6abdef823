"""A differentiable stand-in for a sensor's noise."""

import torch
from torch import Tensor

from rayspace.core.errors import RayspaceError
from rayspace.sensors.sensor import Sensor


def noisy(
    electrons: Tensor, sensor: Sensor, *, time_s: float = 0.0, generator: torch.Generator | None = None
) -> Tensor:
    """What `Shot.electrons` would read of these mean electrons: a Gaussian of the sensor's variance, clipped as it is.

    The gradient follows both the mean and the spread. The fixed pattern counts in the variance, and is drawn anew.
    `time_s` sets the dark signal.
    """
    if not isinstance(sensor, Sensor):
        raise RayspaceError(f"noisy takes a Sensor, such as rig.sensor, not a {type(sensor).__name__}")
    _, _, gain, black, _ = sensor.readout
    dark = sensor.dark_e_per_s * time_s
    spread = sensor.variance_e2(electrons.clamp(min=0), time_s).sqrt()
    drawn = electrons + spread * torch.empty_like(electrons).normal_(generator=generator)
    return drawn.clamp(-black / gain - dark, sensor.saturation_e - dark)
