"""A design study: rigs × swept parameters × light levels × scenes × seeds × reconstructors."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, require_set
from rayspace.core.spec import Count, Distance, Number, Positive, Size, Spec, SpecError, Whole, repeated
from rayspace.optics.lens import Lens
from rayspace.optics.light import Light
from rayspace.rigs.rig import Rig
from rayspace.rigs.settings import require_before_lens
from rayspace.scenes.geometry import Geometry
from rayspace.scenes.ray_space import RaySpace
from rayspace.sensors.sensor import Sensor
from rayspace.studies.bench import Bench
from rayspace.studies.entries import PLAIN, Entry, Variant
from rayspace.studies.findings import FILES, Findings
from rayspace.studies.methods import Methods
from rayspace.studies.misalignments import misalignments
from rayspace.studies.naming import Name, distinct
from rayspace.studies.runner import read_outcome, run_jobs
from rayspace.studies.subjects import Subject, Subjects, require_in_range, trimmed
from rayspace.studies.tolerances import Tolerance, measure
from rayspace.studies.trials import Run, Trial, run_trial

_MOST_RUNS = 100_000


def example_text() -> str:
    """The TOML of the example study, to edit and pass back."""
    return Path(__file__).with_name("example.toml").read_text("utf-8")


class Study(Spec):
    """Rigs to compare with the plain camera that `lens` and `sensor` make. Each field is a key of a study file.

    Attributes:
        depth_range_mm: The nearest and the farthest depth. Procedural scenes fill it, and reconstructors are told it.
        total_time_s: For all of a rig's shots. A rig stops sooner if white would overflow its pixels.
        goal: What is scored.
        scenes: How many procedural ones; or a list or a table of their seeds, files, `Scene`s and `RaySpace`s.
        seeds: How many times each shot is taken, with other noise.
        methods: A list or a table of names, "FILE.py:FUNCTION"s and callables.
        views, pixels, channels, field_mm: The grid of rays to recover, as in a rig's `[scene]`.
        tolerance_scenes: On how many of the scenes misalignments are tried; 0 leaves them out.
    """

    model_config = pydantic.ConfigDict(validate_default=True)

    title: Name = "Design study"
    depth_range_mm: tuple[Distance, Distance]
    total_time_s: Positive
    lux: Annotated[tuple[Positive, ...], repeated(1), pydantic.AfterValidator(distinct)] = (1000.0,)
    goal: Literal["views", "all-in-focus", "depth"] = "views"
    scenes: Subjects = 6
    seeds: Count = 1
    methods: Methods = "auto"
    views: Count = 5
    pixels: Size = (96, 96)
    channels: Count = 3
    field_mm: tuple[Number, Number] = (0.0, 0.0)
    tolerance_scenes: Annotated[Whole, pydantic.Field(ge=0)] = 2
    lens: Lens
    sensor: Sensor = Sensor()
    light: Light = Light()
    rig: tuple[Entry, ...] = ()

    @pydantic.field_validator("rig", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict | Entry) else value

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        """All that can be refused is refused here, before any work."""
        if not self.depth_range_mm[0] < self.depth_range_mm[1]:
            raise SpecError("depth_range_mm", "must be [near, far], with the near one the smaller")
        require_before_lens("depth_range_mm", self.depth_range_mm, self.lens)
        if not self.lux:
            raise SpecError("lux", "is empty; give one light level or more")
        if self.lens.focus_stack_mm:
            raise SpecError("lens.focus_stack_mm", "is no part of the plain camera; put it in a [[rig]]'s lens")
        if self.goal != "views" and (self.views < 3 or self.views % 2 == 0):
            raise SpecError(
                "views", f'must be odd and 3 or more for the goal "{self.goal}", which is the middle one\'s'
            )
        if PLAIN in distinct(entry.name for entry in self.rig):
            raise SpecError("rig", f"{PLAIN!r} is always there, as the baseline; leave it out, or rename it")
        contenders = sum(entry.count * len(entry.methods or self.methods) for entry in self._entries)
        if (runs := contenders * len(self.lux) * len(self.scenes) * self.seeds) > _MOST_RUNS:
            raise SpecError("", f"the study has {runs:,} runs, and the limit is {_MOST_RUNS:,}; sweep fewer values")
        self.bench.check()
        widest = self._widest_grid
        for name, subject in self.scenes.items():
            with _about("scene", name):
                scene = trimmed(subject, widest)
                require_in_range(scene, self.bench)
                if self.goal == "depth" and isinstance(scene, RaySpace) and not _has_disparity(scene):
                    raise RayspaceError(
                        'it has no true disparity at every pixel, which the goal "depth" needs; leave it out'
                    )
        return self

    @functools.cached_property
    def bench(self) -> Bench:
        """The grid of rays that all the rigs share."""
        grid = {name: getattr(self, name) for name in ("views", "pixels", "channels", "field_mm", "depth_range_mm")}
        plain = Rig(lens=self.lens, sensor=self.sensor, light=self.light)
        return Bench(plain.replace(exposure={"max_time_s": self.total_time_s}, scene=grid))

    @functools.cached_property
    def variants(self) -> dict[str, Variant]:
        """Every rig that is compared, by its label. The plain camera is the first."""
        found = [variant for entry in self._entries for variant in entry.variants(self.bench.plain, self.methods)]
        return dict(zip(distinct(variant.label for variant in found), found, strict=True))

    def run(self, folder: PathLike | None = None, *, scheduler: str | None = None) -> Findings:
        """Run what `folder` does not hold yet, and write the tables and the report there.

        Args:
            folder: Without one, nothing is kept on disk.
            scheduler: The address of a Dask scheduler. By default all runs in this process.
        """
        if folder is not None:
            require_set(folder, FILES)
        with tempfile.TemporaryDirectory() as scratch:

            def files(trials: Mapping[Any, Trial], description: str) -> dict[Any, Path]:
                kept = Path(scratch if folder is None else folder, "runs")
                return run_jobs(run_trial, trials, kept, scheduler=scheduler, description=description)

            def scores(trials: Mapping[str, Trial]) -> dict[str, float]:
                return {name: read_outcome(file)["score_db"] for name, file in files(trials, "Misaligning").items()}

            resources = {(label, lux): self._resources(label, lux) for label, lux in self._rigs}
            trials = {run: self._trial(run, self.bench) for run in self._runs()}
            findings = Findings(self, resources, files(trials, "Running"))
            findings.tolerances = list(self._tolerances(findings))
            measure(findings.tolerances, scores)
        if folder is not None:
            findings.save(folder)
        return findings

    @property
    def _entries(self) -> list[Entry]:
        return [Entry(name=PLAIN), *self.rig]

    @functools.cached_property
    def _rigs(self) -> dict[tuple[str, float], Rig]:
        return {
            (label, lux): variant.rig.replace(exposure={"lux": lux})
            for label, variant in self.variants.items()
            for lux in self.lux
        }

    @functools.cached_property
    def _widest_grid(self) -> Geometry:
        """With all the views that any rig needs."""
        views = []
        for label, variant in self.variants.items():
            with _about("rig", label):
                views.append(self.bench.mount(variant.rig).geometry.views)
        return self.bench.grid.replace(shape=(*np.max(views, 0).tolist(), *self.bench.grid.shape[2:]))

    @functools.cached_property
    def _subjects(self) -> dict[str, Subject]:
        return {name: trimmed(subject, self._widest_grid) for name, subject in self.scenes.items()}

    def _resources(self, label: str, lux: float) -> dict[str, float]:
        with _about("rig", label):
            return self.bench.resources(self._rigs[label, lux])

    def _runs(self) -> Iterator[Run]:
        """Those that share a scene, and then a rig, follow one another, as they then share their rays."""
        for scene in self.scenes:
            for label, lux in self._rigs:
                for method in self.variants[label].methods:
                    yield from (Run(label, lux, method, scene, seed) for seed in range(self.seeds))

    def _trial(self, run: Run, bench: Bench) -> Trial:
        rig, method = self._rigs[run.rig, run.lux], self.variants[run.rig].methods[run.method]
        return Trial(bench.plain, rig, self._subjects[run.scene], run.seed, method, self.goal)

    def _tolerances(self, findings: Findings) -> Iterator[Tolerance]:
        """Each misalignment of each `[[rig]]`, in the variant and with the method that do best at each light level."""
        bench, scenes = self.bench.off_axis(), list(self.scenes)[: self.tolerance_scenes]
        for best in findings.best_of_each() if scenes else ():
            runs = [Run(best.variant.label, best.lux, best.method, scene, 0) for scene in scenes]
            trials = {run: self._trial(run, bench) for run in runs}
            errors = misalignments(best.variant.rig, bench.mount(best.variant.rig))
            yield from (Tolerance(error, trials) for error in errors)


@contextlib.contextmanager
def _about(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except RayspaceError as error:
        raise RayspaceError(f"{kind} {name!r}: {error}") from None


def _has_disparity(scene: RaySpace) -> bool:
    return scene.disparity is not None and bool(np.isfinite(scene.disparity).all())
