"""What an experiment found."""

from pathlib import Path
from typing import NamedTuple

from rayspace.core.files import PathLike, require_set, writing
from rayspace.plots.curves import Chart, Figure, charts_figure
from rayspace.plots.pictures import save_figure
from rayspace.studies.tables import write_csv

FILES = ("curves.png", "results.csv", "claims.md")


class Claim(NamedTuple):
    """What a paper says, beside what was measured."""

    claim: str
    measured: str
    agrees: bool


class Report(NamedTuple):
    """Curves, and the claims that they bear on."""

    charts: list[Chart]
    claims: list[Claim]

    def table(self) -> str:
        """The claims, in Markdown."""
        rows = [f"| {claim} | {measured} | {'yes' if agrees else 'no'} |" for claim, measured, agrees in self.claims]
        return "\n".join(["| claim | measured | agrees |", "|---|---|---|", *rows])

    def figure(self) -> Figure:
        """The curves."""
        return charts_figure(self.charts)

    def save(self, folder: PathLike) -> None:
        """Write `curves.png`, `results.csv` and `claims.md`."""
        require_set(folder, FILES)
        save_figure(self.figure(), Path(folder, "curves.png"))
        rows = (
            [chart.title, name, chart.x_label, x, chart.y_label, y]
            for chart in self.charts
            for name in chart.samples
            for x, y in chart.curve(name).items()
        )
        write_csv(Path(folder, "results.csv"), ["chart", "curve", "x_label", "x", "y_label", "y"], rows)
        with writing(Path(folder, "claims.md")) as draft:
            draft.write_text(self.table() + "\n", "utf-8")
