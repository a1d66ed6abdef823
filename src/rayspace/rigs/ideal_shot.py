"""Measurements of the thesis's ideal sensing, which no rig can make."""

import dataclasses

import numpy as np

from rayspace.core import store
from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading
from rayspace.core.patches import Tiling
from rayspace.optics.sensing import PatchSensing
from rayspace.recon.methods import pose
from rayspace.recon.problem import Problem
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.ray_space import RaySpace

KIND = "ideal shot"


@dataclasses.dataclass(frozen=True, eq=False)
class IdealShot:
    """`data` = operator.forward(scene) + Gaussian noise of `noise_sigma`. `reconstruct` takes it like a `Shot`."""

    data: Array = dataclasses.field(repr=False)
    operator: PatchSensing
    geometry: Geometry
    noise_sigma: float

    @classmethod
    def of(cls, scene: RaySpace, operator: PatchSensing, noise_sigma: float = 0.0, seed: int = 0) -> "IdealShot":
        """Measure a scene."""
        if not 0 <= noise_sigma < np.inf:
            raise RayspaceError(f"noise_sigma must be 0 or more, not {noise_sigma}")
        data = operator.forward(scene)
        if noise_sigma:
            data += noise_sigma * np.random.default_rng(seed).standard_normal(data.shape, np.float32)
        return cls(data, operator, scene.geometry, noise_sigma)

    def problem(self) -> Problem:
        """The inverse problem."""
        return dataclasses.replace(pose(self.operator, self.data, self.noise_sigma), geometry=self.geometry)

    def save(self, path: PathLike) -> None:
        """Write an HDF5 file."""
        sensing = {"matrix": self.operator.matrix, "patch": self.operator.tiling.patch, "noise_sigma": self.noise_sigma}
        store.write(path, KIND, {"data": self.data, "geometry": dataclasses.asdict(self.geometry), **sensing})

    @classmethod
    def load(cls, path: PathLike) -> "IdealShot":
        """Read what `save` wrote."""
        with reading(path, "an ideal shot"):
            content = store.read(path, KIND)
            geometry = Geometry(**content["geometry"])
            operator = PatchSensing(content["matrix"], Tiling.covering(geometry.shape, tuple(content["patch"])))
            return cls(content["data"], operator, geometry, content["noise_sigma"])
