"""A trained network as a plain reconstructor, which knows its rig."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from rayspace.core import store
from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, reading
from rayspace.core.operator import Operator
from rayspace.core.vectors import dot
from rayspace.learn.functions import Differentiable
from rayspace.learn.network import Layout, Network
from rayspace.learn.sights import Sight
from rayspace.optics.white import white_image
from rayspace.recon.problem import Problem
from rayspace.recon.tiles import in_tiles
from rayspace.rigs.rig import Rig
from rayspace.scenes.geometry import Geometry

KIND = "decoder"

_NOISIER = 2.0  # than in training, at most
#: What may differ between shots of one rig: the light, the scene, and which specimen of the sensor it is, how warm.
_FREE = ("exposure", "scene", "sensor.seed", "sensor.temperature_c")


@dataclasses.dataclass(frozen=True, eq=False)
class Decoder:
    """Pass it as `method`.

    Attributes:
        rig: The one that it was trained for, with any pattern that was learned.
        noise: That of a shot of white in training, as a share of it.
        disparity: The range of its procedural scenes; None if it saw the user's.
        figures: How the training went.
    """

    rig: Rig = dataclasses.field(repr=False)
    noise: float
    disparity: Sequence[float] | None
    layout: Layout
    weights: dict[str, Array] = dataclasses.field(repr=False)
    figures: dict[str, Any]

    def __call__(self, problem: Problem) -> Array:
        self._require_own(problem)
        return in_tiles(problem, self._decode)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def save(self, path: PathLike) -> None:
        """Write an HDF5 file."""
        store.write(path, KIND, self.__getstate__() | {"rig": self.rig.to_dict(), "layout": self.layout._asdict()})

    @classmethod
    def load(cls, path: PathLike) -> "Decoder":
        """Read what `save` wrote."""
        with reading(path, "a decoder"):
            content = store.read(path, KIND)
            decoder = cls(**content | {"rig": Rig(**content["rig"]), "layout": Layout(**content["layout"])})
            _ = decoder._network  # so that weights which do not fit are refused here
        return decoder

    @functools.cached_property
    def _network(self) -> Network:
        with torch.random.fork_rng([]):
            network = Network(self.layout)
        network.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        return network.eval()

    def _decode(self, problem: Problem) -> Array:
        with torch.no_grad():
            sight = Sight(Differentiable(problem.operator), torch.device("cpu"))
            rays = self._network(sight, torch.tensor(problem.measurements[None], dtype=torch.float32))
        return rays.numpy().reshape(problem.geometry.shape).astype(problem.measurements.dtype, copy=False)

    def _require_own(self, problem: Problem) -> None:
        """A network gives a confident, wrong answer for any shot but those that it was trained on."""
        geometry, mend = problem.geometry, "train one for this rig, or use the method auto"
        own, given = (
            "{}×{} views of {} channels".format(*sizes) for sizes in (self.layout, (*geometry.views, geometry.channels))
        )
        if own != given:
            raise RayspaceError(f"the decoder is for {own}, not {given}; set them under [scene], and train again")
        if problem.camera:
            if key := next(_differences(self.rig.to_dict(), problem.camera.optics.to_dict()), None):
                raise RayspaceError(f"the decoder was trained for another rig, as {key} differs; {mend}")
            if not _same_sampling(geometry, self.rig.replace(scene={"placement": "window"}).geometry(geometry)):
                raise RayspaceError('the decoder is for a scene pixel on each sample; shoot with placement = "window"')
        elif not _are_alike(problem.operator, self.rig.operator(geometry)):
            raise RayspaceError(f"the decoder was trained for another operator; {mend}")
        if self.disparity and (stated := problem.disparity_range):
            (low, high), (least, most) = stated, self.disparity
            if low < least - 0.1 or high > most + 0.1:
                raise RayspaceError(
                    f"the shot's disparities span {low:.1f} to {high:.1f}, and the decoder was trained on"
                    f" {least:.1f} to {most:.1f}; train one with this depth_range_mm, or use the method auto"
                )
        white = white_image(problem.operator)
        variance = np.median(np.broadcast_to(problem.variance, white.shape)[:, ::3, ::3])
        if (excess := math.sqrt(variance * white.size / dot(white, white)) / self.noise) > _NOISIER:
            raise RayspaceError(
                f"the shot is {excess:.1f} times as noisy as those that the decoder was trained on;"
                " train one at this light, or use the method auto"
            )


def _differences(own: Any, other: Any, path: str = "") -> Iterator[str]:
    """The dotted keys at which two rigs' tables differ."""
    if path in _FREE:
        return
    if isinstance(own, dict) and isinstance(other, dict):
        for key in own:
            yield from _differences(own[key], other.get(key), f"{path}.{key}".lstrip("."))
    elif not (np.array_equal(own, other) if isinstance(own, np.ndarray) else own == other):
        yield path


def _same_sampling(first: Geometry, second: Geometry) -> bool:
    return bool(np.allclose(first.scale, second.scale, rtol=0.02))


def _are_alike(first: Operator, second: Operator) -> bool:
    """Whether two operators differ by no more than their units, and a shading such as the lens's fall-off."""
    if first.output_shape != second.output_shape:
        return False
    probe = np.random.default_rng(0).random(first.input_shape, np.float32) - 0.5
    one, other = first.forward(probe), second.forward(probe)
    return bool(dot(one, other) > 0.999 * math.sqrt(dot(one, one) * dot(other, other)))
