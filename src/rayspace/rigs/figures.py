"""What there is to know of a scene, a rig or a shot."""

import math
import os
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from rayspace.core import store
from rayspace.core.errors import RayspaceError
from rayspace.core.files import HDF5_SUFFIXES, PathLike
from rayspace.core.toml_files import read_toml
from rayspace.optics.lenses.design import is_design
from rayspace.optics.summary import summarise
from rayspace.rigs import ideal_shot, shot
from rayspace.rigs.catalogue import preset_names
from rayspace.rigs.ideal_shot import IdealShot
from rayspace.rigs.rig import Rig
from rayspace.scenes.files import LoadOptions, load
from rayspace.scenes.parallax import disparity_span, known_disparity
from rayspace.scenes.ray_space import RaySpace, as_ray_space
from rayspace.scenes.scene import Scene

Anything = RaySpace | Scene | Rig | shot.Shot | IdealShot


def open_any(name: PathLike, **options: Unpack[LoadOptions]) -> Anything:
    """The ray space, 3D scene, rig or shot at a path, or the preset of that name. The options are `load`'s."""
    path = Path(name)
    if str(name) in preset_names() and not path.exists():
        return Rig.preset(str(name))
    if path.suffix.lower() in (".toml", ".zmx") and is_design(path):
        raise RayspaceError(f"{path} is a lens design; see it with rayspace lens, or name it in a rig's [lens]")
    if path.suffix.lower() == ".toml":
        if "rig" in (tables := read_toml(path)):
            raise RayspaceError(f"{path} is a study; run it with rayspace study")
        is_scene = set(tables) & set(Scene.model_fields)
        return Scene.from_file(path) if is_scene else Rig.from_file(path)
    if path.suffix.lower() in HDF5_SUFFIXES and store.kind_of(path) in (shot.KIND, ideal_shot.KIND):
        return open_shot(path)
    return load(path, **options)


def open_shot(path: PathLike) -> shot.Shot | IdealShot:
    """A shot of either kind."""
    return IdealShot.load(path) if store.kind_of(path) == ideal_shot.KIND else shot.Shot.load(path)


def describe(thing: Anything | PathLike) -> dict[str, Any]:
    """Named figures, each with its unit in its name."""
    if not isinstance(thing, Anything):
        thing = open_any(thing) if isinstance(thing, str | os.PathLike) else as_ray_space(thing)
    if isinstance(thing, Rig):
        return {"kind": "rig", **_of_rig(thing)}
    if isinstance(thing, shot.Shot):
        return {"kind": "shot", **_of_shot(thing)}
    if isinstance(thing, IdealShot):
        sensing = {"patch": list(thing.operator.tiling.patch), "measurements_a_patch": len(thing.operator.matrix)}
        return {
            "kind": "ideal shot",
            "ray_space": list(thing.geometry.shape),
            **sensing,
            "noise_sigma": thing.noise_sigma,
        }
    if isinstance(thing, Scene):
        shapes = {kind: len(found) for kind, found in thing if found}
        return {"kind": "3D scene", **shapes, "depth_range_mm": thing.bounds_mm[:, 2].tolist()}
    geometry, span = thing.geometry, disparity_span(known_disparity(thing))
    figures: dict[str, Any] = {"kind": "ray space", "shape": list(thing.shape), "projection": geometry.projection}
    figures |= {"values": [float(thing.data.min()), float(thing.data.max())], "disparity_px": list(span)}
    if geometry.is_metric:
        figures |= dict(zip(("baseline_mm", "focal_length_px", "focus_distance_mm"), geometry.scale, strict=True))
        figures["depth_range_mm"] = geometry.depth_mm(span[::-1]).tolist()
    return figures


def _of_rig(rig: Rig) -> dict[str, Any]:
    camera = rig.camera()
    figures, time_s = summarise(camera, rig.scene.depth_range_mm), rig.time_s(camera)
    white = rig.electrons_per_second(camera, camera.white_peak()) * time_s

    def snr_db(electrons: float) -> float:
        electrons = min(electrons, rig.sensor.saturation_e)
        return 20 * math.log10(electrons / math.sqrt(rig.sensor.variance_e2(electrons, time_s)))

    light = {
        "lux": rig.exposure.lux,
        "time_s": time_s,
        "total_time_s": time_s * rig.exposures,
        "white_electrons_per_pixel": white,
    }
    light |= {
        "white_share_of_well": white / rig.sensor.saturation_e,
        "white_snr_db": snr_db(white),
        "grey_snr_db": snr_db(0.18 * white),
    }
    if rig.sensor.dark_e_per_s:
        light["dark_electrons_per_pixel"] = rig.sensor.dark_e_per_s * time_s
    if rig.least_distance_mm:
        figures["least_mounting_distance_mm"] = rig.least_distance_mm
    depths = figures.pop("depths")
    return {**figures, **light, "depths": depths}


def _of_shot(recorded: shot.Shot) -> dict[str, Any]:
    electrons, geometry = recorded.electrons(), recorded.geometry
    sharp = geometry.disparity(geometry.sharp_mm)
    return {
        "shape": list(recorded.data.shape),
        "model": recorded.model,
        "seed": recorded.seed,
        "time_s": recorded.time_s,
        "mean_electrons": float(electrons.mean(dtype=np.float64)),
        "most_electrons": float(electrons.max()),
        "clipped_share": float(1 - recorded.rig.sensor.unclipped(recorded.data).mean()),
        "ray_space": list(geometry.shape),
        "baseline_mm": geometry.scale[0],
        "depth_range_mm": geometry.depth_mm([sharp + 1, sharp - 1]).tolist(),
    }
