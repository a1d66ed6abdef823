"""What a study found, as tables."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, require_set, writing
from rayspace.studies.entries import PLAIN, Variant
from rayspace.studies.ranking import Interval, interval, ranks
from rayspace.studies.runner import read_outcome
from rayspace.studies.tables import write_csv
from rayspace.studies.tolerances import Tolerance
from rayspace.studies.trials import Run

if TYPE_CHECKING:
    from rayspace.studies.study import Study

_ALIKE = 0.02  # resources within this share of the plain camera's are not flagged
FILES = ("results.csv", "ranking.csv", "tolerances.csv", "report.html")
_TOLERANCE_COLUMNS = ("rig", "variant", "lux", "method", "error", "size_for_1_db", "unit", "is_reached")


class Standing(NamedTuple):
    """Where one variant, with one method, stands at one light level.

    Attributes:
        rank: From 1. Those that tie share theirs.
        gain_db: Over the plain camera with its best method, paired by scene and seed.
        behind_db: The best, paired likewise.
    """

    variant: Variant
    lux: float
    method: str
    rank: int
    is_tied: bool
    score_db: float
    gain_db: Interval
    behind_db: Interval

    @property
    def key(self) -> tuple[str, float, str]:
        return self.variant.label, self.lux, self.method


class Findings:
    """The scores of a study's runs, and what follows from them.

    Attributes:
        standings: For each light level, from the best down.
        crops: By a standing's key, the 8-bit pictures of its first scene and seed.
    """

    def __init__(
        self, study: "Study", resources: Mapping[tuple[str, float], dict[str, float]], files: Mapping[Run, Path]
    ) -> None:
        self.study, self._resources = study, resources
        self._scores: dict[Run, float] = {}
        self.crops: dict[tuple[str, float, str], dict[str, Array]] = {}
        for run, file in files.items():
            outcome = read_outcome(file)
            self._scores[run] = outcome["score_db"]
            self.crops.setdefault((run.rig, run.lux, run.method), outcome["crops"])
        self.standings = {lux: self._rank(lux) for lux in study.lux}
        self.tolerances: list[Tolerance] = []

    def _rank(self, lux: float) -> list[Standing]:
        study = self.study
        scores = {
            (label, method): np.array(
                [
                    [self._scores[Run(label, lux, method, scene, n)] for n in range(study.seeds)]
                    for scene in study.scenes
                ]
            )
            for label, variant in study.variants.items()
            for method in variant.methods
        }
        best = max(scores.values(), key=np.mean)
        plain = max((scores[PLAIN, method] for method in study.methods), key=np.mean)
        places = ranks(list(scores.values()))
        standings = []
        for ((label, method), own), rank in zip(scores.items(), places, strict=True):
            figures = (float(own.mean()), interval(own - plain), interval(best - own))
            standings.append(Standing(study.variants[label], lux, method, rank, places.count(rank) > 1, *figures))
        return sorted(standings, key=lambda standing: (standing.rank, -standing.score_db))

    def best_of_each(self) -> Iterator[Standing]:
        """For each light level, the best variant and method of each `[[rig]]` and of the plain camera."""
        for standings in self.standings.values():
            names = dict.fromkeys(standing.variant.name for standing in standings)
            yield from (next(standing for standing in standings if standing.variant.name == name) for name in names)

    def resources(self, label: str, lux: float) -> dict[str, Any]:
        """What a variant uses; and under "differs", in which of those it is unlike the plain camera."""
        own, plain = self._resources[label, lux], self._resources[PLAIN, lux]
        differs = [name for name in own if not math.isclose(own[name], plain[name], rel_tol=_ALIKE)]
        return {**own, "differs": " ".join(differs)}

    def rows(self) -> list[dict[str, Any]]:
        """One for each run, as in results.csv."""
        return [
            {**self._names(run.rig), "lux": run.lux, "method": run.method, "scene": run.scene, "seed": run.seed}
            | {"goal": self.study.goal, "score_db": score, **self.resources(run.rig, run.lux)}
            for run, score in self._scores.items()
        ]

    def ranking(self) -> list[dict[str, Any]]:
        """One row for each standing, as in ranking.csv."""
        return [
            {"lux": lux, "rank": s.rank, "is_tied": s.is_tied, **self._names(s.variant.label), "method": s.method}
            | {"score_db": s.score_db, "gain_db": s.gain_db.mean, "gain_margin_db": s.gain_db.margin}
            | {"behind_db": s.behind_db.mean, "behind_margin_db": s.behind_db.margin}
            | self.resources(s.variant.label, lux)
            for lux, standings in self.standings.items()
            for s in standings
        ]

    def tolerance_rows(self) -> list[dict[str, Any]]:
        """One for each tolerance, as in tolerances.csv."""
        rows = []
        for tolerance in self.tolerances:
            run, error, variant = tolerance.run, tolerance.error, self.study.variants[tolerance.run.rig]
            values = (variant.name, variant.detail, run.lux, run.method, error.name, tolerance.size, error.unit)
            rows.append(dict(zip(_TOLERANCE_COLUMNS, (*values, tolerance.is_reached), strict=True)))
        return rows

    def verdict(self, lux: float) -> str:
        """The answer at one light level, in a sentence."""
        best, *tied = (standing for standing in self.standings[lux] if standing.rank == 1)
        if math.isinf(best.gain_db.margin):
            return f"At {lux:g} lux, one scene and one seed cannot tell the rigs apart; add more of either."
        names = [self.name(standing) for standing in (best, *tied)]
        listed = "; ".join(names[:4]) + f"; and {len(names) - 4} more" * (len(names) > 4)
        lead = f"At {lux:g} lux, {f'it is a tie between {listed}' if tied else f'the best is {listed}'}."
        if best.variant.name == PLAIN:
            return lead
        gain = f"{best.gain_db.mean:.2f} ± {best.gain_db.margin:.2f} dB"
        return f"{lead} {'The first' if tied else 'It'} gains {gain} over the plain camera."

    def name(self, standing: Standing) -> str:
        """Its variant's label, and its method if the study has several."""
        methods = {method for variant in self.study.variants.values() for method in variant.methods}
        return standing.variant.label + f" with {standing.method}" * (len(methods) > 1)

    def summary(self) -> str:
        """Each verdict, with the tolerances of the rig that leads."""
        lines = []
        for lux, (best, *_) in self.standings.items():
            lines.append(self.verdict(lux))
            own = [tolerance for tolerance in self.tolerances if tolerance.run[:3] == best.key]
            lines += [f"  1 dB is lost with the {tolerance.error.name} by {tolerance}" for tolerance in own]
        return "\n".join(lines)

    def save(self, folder: PathLike) -> None:
        """Write `results.csv`, `ranking.csv`, `tolerances.csv` and `report.html`."""
        from rayspace.studies.page import report_page

        require_set(folder, FILES)
        for name, rows in (
            ("results", self.rows()),
            ("ranking", self.ranking()),
            ("tolerances", self.tolerance_rows()),
        ):
            columns = list(rows[0]) if rows else _TOLERANCE_COLUMNS
            write_csv(Path(folder, f"{name}.csv"), columns, (row.values() for row in rows))
        with writing(Path(folder, "report.html")) as draft:
            draft.write_text(report_page(self), "utf-8")

    def _names(self, label: str) -> dict[str, Any]:
        """A variant's name, and a column for each key that any rig sweeps."""
        variant, keys = self.study.variants[label], (key for entry in self.study.rig for key in entry.sweep)
        return {"rig": variant.name, "variant": variant.detail, **{key: variant.settings.get(key) for key in keys}}
