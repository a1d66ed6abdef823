"""The inverse problem that a shot poses. Beside its own arrays, it needs the memory of a band of rows."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.pointwise import Gain
from rayspace.core.smoothing import smoothed
from rayspace.optics.white import white_image
from rayspace.recon.problem import Problem
from rayspace.sensors.fixed_pattern import Site

if TYPE_CHECKING:
    from rayspace.rigs.shot import Shot

# How far the operator lies from the other models, as a share of the signal: where the pixels of the ray space are
# the sensor's, and where they are resampled or the camera is real.
MODEL_ERROR = (0.003, 0.02)
_TRACE_ERROR = 0.01  # the noise of the rays

# Standard deviations, as shares of saturation. A clipped pixel is at least as bright as it reads, and leaving it out
# would turn highlights grey. A defective one says nothing.
_CLIPPED, _DEFECTIVE = 0.05, 0.5

_BAND = 1 << 19  # measurements
_NEAR = 2  # a local mean takes in this many pixels of the same colour on each side
_UNLIT = 1e-3  # of the brightest in a white image: below it, the model cannot say which rays a pixel sees


def pose(shot: "Shot") -> Problem:
    """The problem in electrons. A white frame's ratio to the model's white image goes into the operator."""
    camera = shot.camera
    operator = shot.rig.response(camera, shot.time_s) @ camera.operator()
    white, electrons, valid = white_image(operator), shot.electrons(), shot.rig.sensor.unclipped(shot.data)
    if shot.white_e is not None:
        flat = np.divide(shot.white_e, white, out=np.zeros_like(white), where=white > _UNLIT * white.max())
        operator = Gain(flat, white.shape) @ operator
        white *= flat
        electrons *= flat > 0
    variance = _weigh(shot, white, electrons, valid)
    depths = shot.rig.scene.depth_range_mm
    far, near = shot.geometry.disparity(depths[::-1] if depths else (1, 1)).tolist()
    return Problem(operator, electrons, variance, valid, shot.geometry, camera, depths and (far, near))


def below_black_e(shot: "Shot") -> float:
    """How far a capture's darkest hundredth lies below black, beyond its noise: black is wrong by at least that."""
    if shot.model != "capture":
        return 0.0
    sensor, some = shot.rig.sensor, np.s_[:, ::3, ::3]
    dark = 0 if shot.dark_dn is None else sensor.electrons(shot.dark_dn[some], shot.time_s)
    darkest = np.quantile(sensor.electrons(shot.data[some], shot.time_s) - dark, 0.01)
    return max(-float(darkest) - 4 * math.sqrt(sensor.variance_e2(0, shot.time_s)), 0.0)


def _weigh(shot: "Shot", white: Array, electrons: Array, valid: Array) -> Array:
    """Turn `white` into the variance, in place. Useless pixels lose `valid`, and take their neighbours' `electrons`."""
    sensor, error, (height, *across) = shot.rig.sensor, _model_error(shot), white.shape[1:]
    doubt = (2 * below_black_e(shot)) ** 2
    stride = 2 if sensor.colour == "bayer" else 1
    halo, sites = _NEAR * stride, shot.rig.sites(shot.camera)
    step = max(_BAND // math.prod(across), 8 * halo)
    for k, site in enumerate(sites):
        above = white[k, :0]
        for top in range(0, height, step):
            rows, wide = np.s_[k, top : top + step], np.s_[k, top - len(above) : top + step + halo]
            lit, inner = (
                np.concatenate([above, white[k, top : top + step + halo]]),
                slice(len(above), len(above) + step),
            )
            above = white[rows][-halo:].copy()
            useless = _useless(shot, wide, site)
            # A pixel's own noise must not set its weight, or dim shots would come out too dark.
            seen, possible = (_local_mean(np.where(useless, 0, x), stride)[inner] for x in (electrons[wide], lit))
            signal, useless = lit[inner] * np.maximum(seen, 0) / np.maximum(possible, 1e-9), useless[inner]
            variance = sensor.variance_e2(signal, shot.time_s) + np.square(error * signal) + doubt
            if shot.dark_dn is not None:  # the frame has noise of its own, and shows each pixel's dark current
                variance += sensor.dark_variance_e2 + 2 * np.maximum(sensor.electrons(shot.dark_dn[rows]), 0)
            variance[~valid[rows]] = (_CLIPPED * sensor.saturation_e) ** 2
            variance[useless], valid[rows][useless] = (_DEFECTIVE * sensor.saturation_e) ** 2, False
            electrons[rows][useless], white[rows] = signal[useless], variance
    return white


def _useless(shot: "Shot", band: tuple[int, slice], site: Site) -> Array:
    """The pixels in a band of one shot that clip in the dark, or that are defects of a simulated sensor."""
    sensor = shot.rig.sensor
    useless = np.zeros(shot.data[band].shape, bool) if shot.dark_dn is None else ~sensor.unclipped(shot.dark_dn[band])
    if shot.model != "capture" and (sensor.hot_share or sensor.dead_share):
        useless[sensor.fixed_pattern(useless.shape[:2], site._replace(top=site.top + band[1].start)).defective] = True
    return useless


def _model_error(shot: "Shot") -> float:
    if shot.model == "operator":
        return 0.0
    return max(MODEL_ERROR[shot.model == "capture" or shot.camera.resamples], _TRACE_ERROR * (shot.model == "trace"))


def _local_mean(frame: Array, stride: int) -> Array:
    taps = (np.arange(2 * _NEAR * stride + 1) % stride == 0) / (2 * _NEAR + 1)
    return smoothed(frame, taps, 0, "reflect")
