"""A whole camera: optics, sensor and exposure."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Self, get_args

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from rayspace.core.arrays import Array, require_finite, require_memory
from rayspace.core.errors import RayspaceError, RayspaceWarning, unknown
from rayspace.core.files import HDF5_SUFFIXES, PathLike
from rayspace.core.grid import PixelGrid
from rayspace.core.operator import Operator
from rayspace.core.spec import SpecError
from rayspace.optics.arrangement import Optics
from rayspace.optics.camera import Camera
from rayspace.optics.dense import cell_averages, dense_shots, disparity_range
from rayspace.optics.placement import natural_shape, place_metric, place_window
from rayspace.optics.tracer import trace_shots
from rayspace.rigs.catalogue import preset_path
from rayspace.rigs.settings import Exposure, Model, Sampling, require_before_lens
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.ray_space import RaySpace, as_ray_space
from rayspace.scenes.scene import Scene
from rayspace.sensors.fixed_pattern import Site
from rayspace.sensors.sensor import Sensor

if TYPE_CHECKING:
    from rayspace.rigs.shot import Shot

AnyScene = Scene | RaySpace | ArrayLike


class Rig(Optics):
    """Optics with a sensor and an exposure. Each field is a table of a rig file."""

    sensor: Sensor = Sensor()
    exposure: Exposure = Exposure()
    scene: Sampling = Sampling()

    @pydantic.model_validator(mode="after")
    def _check_views(self) -> Self:
        if self.lens and not self.array and len(set(self.scene.views or ())) > 1:
            raise SpecError("scene.views", "must be as many down as across, since the pupil is as tall as it is wide")
        return self

    @pydantic.model_validator(mode="after")
    def _check_depths(self) -> Self:
        require_before_lens("scene.depth_range_mm", self.scene.depth_range_mm, self.lens)
        return self

    @pydantic.model_validator(mode="after")
    def _check_package(self) -> Self:
        key, distance = "mask.distance_mm", self.mask.distance_mm if self.mask else math.inf
        if self.lenslets:  # without a gap they are in focus, which the glass moves back
            key, distance = "lenslets.gap_mm", self.lenslets.gap_mm or self.lenslets.gap + self.pixels.cover_shift_mm
        if distance < self.least_distance_mm * (1 - 1e-9):
            reason = (
                f"{distance:.4g} mm lies inside the sensor's package, which ends {self.least_distance_mm:g} mm from the"
                " pixels; mount it there or beyond, add a [relay], or take the glass off with cover_glass_mm = 0"
            )
            raise SpecError(key, reason)
        return self

    @classmethod
    def preset(cls, name: str) -> Self:
        """One of the rigs that come with rayspace."""
        return cls.from_file(preset_path(name))

    @classmethod
    def named(cls, name: PathLike) -> Self:
        """The rig in a file, or else the preset of that name."""
        path = Path(name)
        if path.suffix.lower() in HDF5_SUFFIXES:
            raise RayspaceError(f"a rig is a .toml file or a preset, and {name} is HDF5; is it a shot or a scene?")
        return cls.from_file(path) if path.is_file() or path.suffix or len(path.parts) > 1 else cls.preset(str(name))

    @property
    def pixels(self) -> PixelGrid:
        """The sensor as the optics see it. A relay scales its pixels and their angles, and leaves its cover behind."""
        grid = self.sensor.grid
        if self.relay is None:
            return grid
        scale, angle = self.relay.magnification, grid.half_angle_deg
        if math.isfinite(angle):
            angle = math.degrees(math.atan(scale * math.tan(math.radians(angle))))
        return grid._replace(pitch_um=grid.pitch_um / scale, half_angle_deg=angle, cover_shift_mm=0.0)

    @property
    def least_distance_mm(self) -> float:
        """How near to the pixels a mask or lenslets can be mounted. A relay brings the pixels out of their package."""
        return 0.0 if self.relay else self.sensor.least_distance_mm

    def sites(self, camera: Camera) -> list[Site]:
        """For each shot: which of the rig's sensors took it, and where on that sensor its first pixel lies."""
        placement = camera.placement
        corners = np.floor(np.add(placement.centres_px, np.subtract(self.pixels.shape, placement.size) / 2) + 1e-6)
        sharing = self.exposures // self.patterns  # the stations that one sensor serves
        return [
            Site(index // sharing, int(top), int(left))
            for index, (top, left) in enumerate(corners)
            for _ in range(self.patterns)
        ]

    def camera(self, scene: AnyScene | Geometry | None = None) -> Camera:
        """The optics with a scene in place. A 3D scene, or none, gets the ray space that `[scene]` describes."""
        settings = self.scene
        if scene is None or isinstance(scene, Scene):
            views, size = natural_shape(self, self.pixels)
            shape = (
                *(settings.views or views),
                *(settings.pixels or size),
                *[settings.channels] * (settings.channels > 1),
            )
            require_memory(shape, np.float32, "the ray space that [scene] describes")
            return Camera(self, self.pixels, place_window(self, self.pixels, shape, settings.field_mm))
        geometry = scene if isinstance(scene, Geometry) else as_ray_space(scene).geometry
        if settings.placement == "metric":
            return Camera(self, self.pixels, place_metric(self, self.pixels, geometry))
        return Camera(self, self.pixels, place_window(self, self.pixels, geometry.shape, settings.field_mm))

    def geometry(self, scene: AnyScene | Geometry | None = None) -> Geometry:
        """The millimetres that a scene stands for before this rig."""
        return self.camera(scene).geometry

    def operator(self, scene: AnyScene | Geometry | None = None) -> Operator:
        """From a ray space, in which white is 1, to the mean electrons of each pixel of each shot."""
        camera = self.camera(scene)
        subject = None if scene is None or isinstance(scene, Geometry) else _checked(scene)
        return self.response(camera, self.time_s(camera, subject)) @ camera.operator()

    def response(self, camera: Camera, time_s: float) -> Operator:
        """From the camera's irradiance to electrons. White under E lux has the luminance E/π."""
        return self.sensor.response(camera.shots_shape, self._lux_per_steradian * time_s, self.sites(camera))

    @property
    def white_lux(self) -> float:
        """The white light that would bring as many photons as `[light] band_nm` does."""
        return self.exposure.lux * self.light.photon_share

    @property
    def _lux_per_steradian(self) -> float:
        return self.white_lux / math.pi * (self.pixels.pitch_um / self.sensor.grid.pitch_um) ** 2

    def time_s(self, camera: Camera, scene: Scene | RaySpace | None = None) -> float:
        """The time of each shot. It is set for white, or for the scene's brightest pixel if that is brighter."""
        if self.exposure.time_s:
            return self.exposure.time_s
        peak = camera.white_peak()
        if scene is not None and (scene.peak if isinstance(scene, Scene) else scene.data.max()) > 1:
            rays = scene.render(camera.geometry) if isinstance(scene, Scene) else scene
            peak = max(peak, float(camera.operator().forward(rays.data).max()))
        return self.time_for(camera, peak)

    def time_for(self, camera: Camera, peak: float) -> float:
        """The time of each shot, if the brightest pixel has this irradiance."""
        if self.exposure.time_s:
            return self.exposure.time_s
        if not peak:
            raise RayspaceError(
                "no light from the scene reaches the sensor; check the patterns, the poses and field_mm"
            )
        rate = self.electrons_per_second(camera, peak) + self.sensor.dark_e_per_s
        to_fill = self.exposure.fill * self.sensor.saturation_e / rate
        return min(to_fill, self.exposure.max_time_s / self.exposures)

    def electrons_per_second(self, camera: Camera, irradiance: float) -> float:
        """What a pixel collects under this irradiance of white light, in the units of the camera's operator."""
        response = self.sensor.response((1, 2, 2, *camera.geometry.shape[4:]), self._lux_per_steradian)
        return float(response.forward(np.full(response.input_shape, irradiance)).max())

    def open_white_rate(self, camera: Camera) -> float:
        """The electrons a second that white would give the brightest pixel were the patterns clear."""
        bare = Camera(self.model_copy(update={"code": None, "mask": None}), camera.pixels, camera.placement)
        return self.electrons_per_second(bare, bare.white_peak())

    def electrons(self, scene: AnyScene, *, model: Model | None = None) -> Array:
        """The noiseless shot: the mean electrons that the light frees in each pixel, were all pixels alike."""
        return self._expose(_checked(scene), model or self.scene.model)[2]

    def shoot(self, scene: AnyScene, *, seed: int = 0, model: Model | None = None) -> "Shot":
        """What the sensor records of a stored ray space or a 3D scene."""
        from rayspace.rigs.shot import Shot

        model = model or self.scene.model
        camera, time_s, electrons = self._expose(_checked(scene), model)
        room = self.sensor.saturation_e - self.sensor.dark_e_per_s * time_s
        if (clipped := np.mean(electrons[:, ::3, ::3] > room)) > 0.01:
            warnings.warn(
                f"{clipped:.0%} of the pixels are clipped; shorten time_s, or leave it out",
                RayspaceWarning,
                stacklevel=2,
            )
        numbers = self.sensor.digitise(electrons, seed=seed, time_s=time_s, sites=self.sites(camera))
        return Shot(numbers, self, camera.placement, time_s, int(seed), model)

    def truth(self, scene: AnyScene, *, model: Model | None = None) -> RaySpace:
        """What a shot can recover, to score estimates against: each view averaged over its cell.

        Under the model "operator" that is the ray space itself.
        """
        subject, model = _checked(scene), _known(model or self.scene.model)
        camera = self.camera(subject)
        data = cell_averages(camera, subject, 1 if model == "operator" else None)
        disparity = (
            camera.geometry.disparity(subject.depth_mm(camera.geometry))
            if isinstance(subject, Scene)
            else subject.disparity
        )
        return RaySpace(data, camera.geometry, disparity=disparity, coverage=camera.coverage())

    def depths_mm(self, scene: AnyScene) -> tuple[float, float]:
        """The nearest and the farthest depth that a scene stands for before this rig; NaN if nothing is in sight."""
        subject = _checked(scene)
        geometry = self.geometry(subject)
        far, near = geometry.depth_mm(disparity_range(geometry, subject))
        return float(near), float(far)

    def traced(self, camera: Camera, scene: Scene) -> Array:
        """The irradiance of each pixel under the model "trace"."""
        return trace_shots(camera, scene, self.scene.rays or (1024 if self.code or self.mask else 256))

    def _expose(self, scene: Scene | RaySpace, model: Model) -> tuple[Camera, float, Array]:
        camera = self.camera(scene)
        require_memory(camera.geometry.shape, np.float32, "the ray space")
        if _known(model) == "trace" and not isinstance(scene, Scene):
            raise RayspaceError('the model "trace" needs a 3D scene; use "dense" for a stored ray space')
        time_s = self.time_s(camera, scene)
        if isinstance(scene, Scene) and model == "trace":
            light = self.traced(camera, scene)
        else:
            light = dense_shots(camera, scene, *((1, 1) if model == "operator" else ()))
        if isinstance(scene, Scene) and not light.any():
            y, x = np.divide(camera.geometry.size, camera.geometry.scale[1]) * camera.geometry.sharp_mm
            window = f"{x:.3g} mm wide and {y:.3g} mm tall at {camera.geometry.sharp_mm:.4g} mm"
            warnings.warn(
                f"the shot is black: no shape lies in the simulated window, {window}", RayspaceWarning, stacklevel=3
            )
        return camera, time_s, self.response(camera, time_s).forward(light)


def _known(model: Model) -> Model:
    if model not in get_args(Model):
        raise unknown("model", model, get_args(Model))
    return model


def _checked(scene: AnyScene) -> Scene | RaySpace:
    if isinstance(scene, Scene):
        return scene
    rays = as_ray_space(scene)
    require_finite(rays.data, "the scene")
    return rays
