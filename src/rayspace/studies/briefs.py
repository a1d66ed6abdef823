"""What a design aims at, and what can be made."""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic

from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.spec import Count, Fraction, Number, Positive, Seed, Size, Spec, Whole
from rayspace.optics.masks import Mask
from rayspace.recon.sparse.dictionaries import Dictionary
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import Changes
from rayspace.studies.halftone import stop_mm
from rayspace.studies.scores import Score

_TILE_CELLS = (4, 16)  # the least and the most a side of a mask's tile, unless the brief states it
_TILE_PX = 6  # whole periods of a Bayer mosaic; wider tiles do no better, and take longer
_MOST_CELLS = 4096  # over all shots


class Aim(NamedTuple):
    """A figure of `Score`, and whether less of it is better (1) or more (−1)."""

    figure: str
    sign: int


AIMS = {
    "error": Aim("expected_error", 1),
    "conditioning": Aim("condition_number", 1),
    "coherence": Aim("rms_coherence", 1),
    "mtf": Aim("least_mtf", -1),
    "deblurring": Aim("deblurring_error", 1),
    "depth": Aim("depth_discrimination", -1),
}


def _aim(name: str) -> str:
    if name not in AIMS:
        raise unknown("aim", name, AIMS)
    return name


def _several(names: Any) -> Any:
    return (names,) if isinstance(names, str) else names


class Brief(Spec):
    """The options of `design`.

    Attributes:
        aim: One of `AIMS`.
        noise: In place of the sensor's: a Gaussian's σ, as a share of what white gives through the open stop.
        dictionary: For the aim "coherence". By default, cosines.
        part: Which pattern of a rig that has two is designed. By default, both.
        shots: In place of the rig's.
        cells: Across a code, or in a mask's tile. By default a code keeps its own, and a tile spans about 6 pixels.
        period_um: The side of a mask's tile, in place of `cells`. It holds whole cells, so their pitch may grow.
        levels: How many transmissions, evenly spaced, a cell may have.
        least_feature_um: No cell is narrower.
        least_transmission: Each pattern passes at least this share of the light.
        vary: What else of a mask is optimised.
        effort: A factor on the number of steps.
    """

    aim: Annotated[str, pydantic.AfterValidator(_aim)] = "error"
    noise: Annotated[Number, pydantic.Field(gt=0, lt=1)] | None = None
    dictionary: pydantic.InstanceOf[Dictionary] | None = None
    part: Literal["code", "mask"] | None = None
    shots: Count | None = None
    cells: Size | None = None
    period_um: Positive | None = None
    levels: Annotated[Whole, pydantic.Field(ge=2, le=256)] = 2
    least_feature_um: Positive | None = None
    least_transmission: Fraction = 0.3
    vary: Annotated[tuple[Literal["distance", "pitch"], ...], pydantic.BeforeValidator(_several)] = ()
    seed: Seed = 0
    effort: Annotated[Positive, pydantic.Field(le=100)] = 1.0

    def score(self, rig: Rig, draws: int) -> Score:
        """A rig's figures, under this brief's noise and dictionary."""
        return Score(rig, noise=self.noise, dictionary=self.dictionary, draws=draws)

    def parts(self, rig: Rig) -> list[str]:
        """The tables to design, of a rig that the brief must suit."""
        parts = [name for name in ("code", "mask") if getattr(rig, name) and self.part in (None, name)]
        if not parts:
            wanted = f"a [{self.part}]" if self.part else "a [code] or a [mask]"
            raise RayspaceError(f"the rig has no pattern to design; add {wanted}, as in the coded presets")
        if (self.vary or self.period_um) and "mask" not in parts:
            raise RayspaceError("vary and period_um are for a mask, and none is designed; leave them out")
        if self.dictionary and self.aim != "coherence":
            raise RayspaceError('only the aim "coherence" reads a dictionary; set that aim, or leave it out')
        if self.cells and (self.period_um or len(parts) > 1):
            mend = "give it or period_um, not both" if self.period_um else "say with part whose they are"
            raise RayspaceError(f"cells: {mend}")
        for name in parts:
            if self.least_transmission > (clear := getattr(rig, name).clear_transmission):
                raise RayspaceError(f"the {name}'s clear cells pass only {clear:g}; lower least_transmission")
        return parts

    def layout(self, rig: Rig, pitch_um: float | None = None) -> Changes:
        """The shots and the cells of each pattern, and a mask's pitch, as near the rig's as can be made."""
        least, changes = self.least_feature_um or 0, {}
        for name in self.parts(rig):
            shots, *own = getattr(rig, name).values.shape[:3]
            keys: dict[str, Any] = {"shots": self.shots or shots}
            if name == "mask":
                keys |= self._tile(rig, pitch_um)
            else:
                width = 1000 * stop_mm(rig) if least else 0
                most = math.floor(width / least + 1e-9) if least else _MOST_CELLS
                if least and most < max(self.cells or (2,)):
                    raise RayspaceError(f"the stop of {width:.4g} µm holds only {most} of least_feature_um; lower that")
                keys["cells"] = list(self.cells or np.minimum(own, most).tolist())
            if not 1 < math.prod(keys["cells"]) <= _MOST_CELLS / keys["shots"]:
                shape = "×".join(map(str, (keys["shots"], *keys["cells"])))
                raise RayspaceError(f"a {name} of {shape} cells cannot be designed; keep to 2 to {_MOST_CELLS} in all")
            changes[name] = keys
        return changes

    @staticmethod
    def blanks(rig: Rig, layout: Changes) -> Changes:
        """A layout with clear patterns of its shapes. A mask repeats, as only its tile is designed."""
        tables = {}
        for name, keys in layout.items():
            shape = (keys["shots"], *keys["cells"], *getattr(rig, name).values.shape[3:])
            tables[name] = keys | {"pattern": np.ones(shape)} | ({"tile": True} if name == "mask" else {})
        return tables

    def _tile(self, rig: Rig, pitch_um: float | None) -> dict[str, Any]:
        assert rig.mask
        pitch = max(pitch_um or rig.mask.pitch_um, self.least_feature_um or 0)
        if self.period_um:
            if (count := math.floor(self.period_um / pitch + 1e-9)) < 2:
                raise RayspaceError(f"a period of {self.period_um:g} µm holds no two cells of {pitch:g} µm; widen it")
            pitch = self.period_um / count
        else:
            count = int(np.clip(round(_TILE_PX * rig.pixels.pitch_um / pitch), *_TILE_CELLS))
        cells = self.cells or (count, count)
        # It matters much whether a cell's edge or its middle lies over a pixel, so the edges stay where they were.
        own = rig.mask.values.shape[1:3] if rig.mask.tile else plate_cells(rig.mask, pitch)
        offset = rig.mask.offset_um + rig.mask.turn @ (np.subtract(own, cells) % 2 * pitch / 2)
        return {"cells": list(cells), "pitch_um": pitch, "offset_um": offset.round(6).tolist()}


def plate_cells(mask: Mask, pitch_um: float) -> list[int]:
    """How many cells of this pitch, down and across, fill a mask that does not repeat."""
    return [max(round(count * mask.pitch_um / pitch_um), 1) for count in mask.values.shape[1:3]]
