"""Design a rig's code or mask."""

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, read_text, writing
from rayspace.core.progress import track
from rayspace.core.threads import serial_blas
from rayspace.core.toml_files import named_files
from rayspace.optics.masks import Mask
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import Changes, rewritten, with_source
from rayspace.studies.briefs import AIMS, Brief, plate_cells
from rayspace.studies.searches import Search

_MARK = "# Written by rayspace design, which writes over this file when it runs again.\n"
_FILES = ("rig.toml", "code.npy", "mask.npy", "patterns.png")

_FINALISTS = 3  # of the mountings, for which a pattern is designed
_SHEARS_PX = (0.15, 0.3, 0.6, 1.2, 2.4)  # of a mask's shadow from view to view
_PITCHES = (0.7, 1.0, 1.5, 2.2)  # of its cells, over the finest that show


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """What `design` found.

    Attributes:
        rig: The given rig with the `changes`, which are new keys for its tables.
        given: The rig as it was given.
        source: Its file.
    """

    rig: Rig = dataclasses.field(repr=False)
    given: Rig = dataclasses.field(repr=False)
    brief: Brief
    changes: Changes = dataclasses.field(repr=False)
    source: Path | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """The changes, and the scores of the rig as it was given and as it is designed, for printing."""
        scores = {"given": self.given, "designed": self.rig}
        names = dict.fromkeys(["expected_psnr_db", "throughput", AIMS[self.brief.aim].figure])
        figures = {f"{name}.{key}": value for name, keys in self.changes.items() for key, value in keys.items()}
        figures = {key: value for key, value in figures.items() if not key.endswith(".pattern")}
        for label, rig in scores.items():
            score = self.brief.score(rig, draws=6)
            figures |= {f"{label}.shots": rig.exposures} | {f"{label}.{name}": getattr(score, name) for name in names}
        return figures

    def save(self, folder: PathLike) -> None:
        """Write rig.toml with its comments, each pattern beside it as a .npy file, and patterns.png."""
        from rayspace.plots.patterns import patterns_figure

        folder = require_room(folder, self.source)
        named = {name: keys | {"pattern": f"{name}.npy"} for name, keys in self.changes.items()}
        text = _MARK + rewritten(self.source or self.rig, named, folder).removeprefix(_MARK)
        with contextlib.ExitStack() as drafts:  # no file takes its place before all are written
            drafts.enter_context(writing(folder / "rig.toml")).write_text(text, "utf-8")
            patterns_figure(self.rig).savefig(drafts.enter_context(writing(folder / "patterns.png")))
            for name, keys in self.changes.items():
                np.save(drafts.enter_context(writing(folder / f"{name}.npy")), keys["pattern"])


def design(rig: Rig | PathLike, **options: Any) -> Blueprint:
    """The best code or mask that can be made for a rig, its file or a preset. The `options` are those of `Brief`."""
    (given, source), brief = with_source(rig), Brief(**options)
    brief.parts(given)
    with serial_blas():
        layouts = _promising_layouts(given, brief) if brief.vary else [brief.layout(given)]
        share = 1 / (len(layouts) + bool(brief.vary))  # finding them took one share
        found = [(*_search(given, layout, brief).best(share), layout) for layout in layouts]
    _, patterns, layout = min(found, key=lambda result: result[0])
    changes = {name: keys | {"pattern": patterns[name]} for name, keys in layout.items()}
    if given.mask and not given.mask.tile and "mask" in changes:
        changes["mask"] = filling(given.mask, changes["mask"])
    return Blueprint(given.replace(**changes), given, brief, changes, source)


def require_room(folder: PathLike, source: Path | None = None) -> Path:
    """Refuse a folder in which a design would take the place of its own `source`, or of files that are no design."""
    folder = Path(folder)
    rig, taken = folder / "rig.toml", [name for name in _FILES if (folder / name).exists()]
    if folder.is_file():
        raise RayspaceError(f"{folder} is a file, and a design is a folder; choose another name for the output")
    if source and rig.resolve() == source.resolve():
        raise RayspaceError(f"{rig} is the rig to design from; choose another folder for the output")
    inputs = named_files(source) if source and source.is_file() else []
    earlier = named_files(rig) if rig.is_file() and read_text(rig).startswith(_MARK) else None
    for file in (folder / name for name in taken):
        if file.resolve() in inputs:
            raise RayspaceError(f"{file} is a pattern of the rig to design from; choose another folder for the output")
        if earlier is None or (file.suffix == ".npy" and file.resolve() not in earlier):
            raise RayspaceError(f"{file} is no earlier design, and would be lost; choose another folder")
    return folder


def _search(rig: Rig, layout: Changes, brief: Brief) -> Search:
    return Search(rig.replace(**brief.blanks(rig, layout)), list(layout), brief)


def filling(plate: Mask, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys of a designed tile, as those of a plate that stays where it is and is filled with copies."""
    pattern, cells = keys["pattern"], plate_cells(plate, keys["pitch_um"])
    for axis, count in enumerate(cells, 1):
        pattern = pattern.take(np.arange(count) + (pattern.shape[axis] - count) // 2, axis, mode="wrap")
    return keys | {"pattern": pattern, "cells": cells, "offset_um": list(plate.offset_um)}


def _promising_layouts(rig: Rig, brief: Brief) -> list[Changes]:
    """Those with the distances and the pitches at which a random mask does best."""
    layouts, refusals = [], []
    for distance, pitch in track(_mountings(rig, brief), "Trying distances and pitches"):
        try:
            layout = brief.layout(rig, pitch)
            layout["mask"]["distance_mm"] = distance
            search = _search(rig, layout, brief)
            layouts.append((min(search.loss(search.random(), draws=1) for _ in range(3)), layout))
        except RayspaceError as refusal:  # it lies inside the lens, or its cells overfill the period
            refusals.append(refusal)
    if not layouts:
        raise refusals[0]
    return [layout for _, layout in sorted(layouts, key=lambda pair: pair[0])[:_FINALISTS]]


def _mountings(rig: Rig, brief: Brief) -> list[tuple[float, float]]:
    """Distances and pitches to try. The rig's own are among them."""
    assert rig.lens
    assert rig.mask
    pixels, distances = rig.pixels, {rig.mask.distance_mm}
    if "distance" in brief.vary:
        per_px = pixels.pitch_mm * rig.lens.image_distance_mm / rig.camera().geometry.scale[0]
        distances |= {max(_round(per_px * px + pixels.cover_shift_mm), rig.least_distance_mm) for px in _SHEARS_PX}
    mountings = []
    for distance in sorted(distances):
        # Cells much finer than √(λ·distance) cast no shadow.
        unit = max(pixels.pitch_um, _round(math.sqrt(rig.light.band_nm[1] * distance)) * rig.light.diffraction)
        pitches = {rig.mask.pitch_um, *(round(unit * factor, 3) for factor in _PITCHES if "pitch" in brief.vary)}
        mountings += [(distance, pitch) for pitch in sorted({max(p, brief.least_feature_um or 0) for p in pitches})]
    return mountings


def _round(value: float) -> float:
    return float(f"{value:.2g}")
