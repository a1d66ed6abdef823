"""A rig's code and mask as things to learn. They start grey, and harden into what can be made."""

import numpy as np
import torch
from torch import Tensor

from rayspace.core.arrays import Array
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import Changes
from rayspace.studies.briefs import Brief
from rayspace.studies.designs import filling
from rayspace.studies.levels import Levels

#: The shares of a run at which the patterns start to harden, and at which they are fixed.
HARDENING, FIXED = 0.15, 0.5
_RATE = 0.012


class LearnedPatterns:
    """Attributes:
    rig: The given one, with the cells that the brief asks for. A mask is a tile that repeats.
    """

    def __init__(self, rig: Rig, brief: Brief, rng: np.random.Generator) -> None:
        self._layout, starts = brief.blanks(rig, brief.layout(rig)), {}
        for name, keys in self._layout.items():
            own, shape = getattr(rig, name).values, keys["pattern"].shape
            # Equal shots would have equal gradients, and stay equal.
            starts[name] = 0.15 + 0.4 * (own if own.shape == shape else rng.random(shape)) + 0.3 * rng.random(shape)
        self.rig = rig.replace(**self._changes(starts))
        self._levels = {name: Levels(self.rig, name, brief.levels, brief.least_transmission) for name in starts}
        self._values = {
            name: torch.tensor(start, dtype=torch.float32, requires_grad=True) for name, start in starts.items()
        }
        self._remembered = {name: value.detach().clone() for name, value in self._values.items()}
        self._plate = rig.mask if rig.mask and not rig.mask.tile else None
        self._moments = {name: torch.zeros((2, *start.shape)) for name, start in starts.items()}

    @property
    def values(self) -> list[Tensor]:
        """What is learned. `step` follows their `grad`."""
        return list(self._values.values())

    @property
    def state(self) -> list[Tensor]:
        """All that a checkpoint must hold. Copy into these to resume."""
        return [*self.values, *self._moments.values(), *self._remembered.values()]

    @property
    def tiles(self) -> Changes:
        """The keys of `rig` with the nearest patterns that can be made."""
        return self._changes({name: self._made(name) for name in self._values})

    @property
    def changes(self) -> Changes:
        """Those for the given rig, in which a mask that does not repeat is filled with copies of the tile."""
        changes = self.tiles
        if self._plate and "mask" in changes:
            changes["mask"] = filling(self._plate, changes["mask"]) | {"tile": False}
        return changes

    def remember(self, tensors: dict[str, Tensor]) -> Rig:
        """The rig with the patterns that were last given here. Its diffraction serves until the next ones."""
        for name, tensor in tensors.items():
            self._remembered[name].copy_(tensor.detach())
        return self.rig.replace(**self._changes({name: held.numpy().copy() for name, held in self._remembered.items()}))

    def tensors(self, progress: float) -> dict[str, Tensor]:
        """The patterns at this share of the run. The gradient passes straight through their hardening."""
        hardness = np.clip((progress - HARDENING) / (FIXED - HARDENING), 0, 1) ** 2
        return {
            name: (value + hardness * (value.new_tensor(self._made(name)) - value).detach()).clamp(0, 1)
            for name, value in self._values.items()
        }

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """Follow the gradient, scaled by its usual size over the whole pattern, so that weak cells move slowly."""
        for name, value in self._values.items():
            mean, square = self._moments[name]
            mean.lerp_(value.grad, 0.1)
            square.lerp_(value.grad.square().mean().expand_as(square), 0.02 if square.any() else 1.0)
            value.sub_(mean / (square.sqrt() + 1e-30), alpha=_RATE * min(3 * (1 - progress / FIXED), 1)).clamp_(0, 1)
            value.copy_(torch.from_numpy(self._levels[name].lifted(value.numpy()))).clamp_(0, 1)
            value.grad = None

    def _made(self, name: str) -> Array:
        return self._levels[name].nearest(self._values[name].numpy(force=True))

    def _changes(self, patterns: dict[str, Array]) -> Changes:
        return {name: keys | {"pattern": patterns[name]} for name, keys in self._layout.items()}
