"""Charts of measured curves."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure


@dataclasses.dataclass
class Chart:
    """Named curves on shared axes. `log` names the logarithmic ones: "", "x", "y" or "xy"."""

    title: str
    x_label: str
    y_label: str
    log: str = ""
    #: For each curve and each x, all the values that were measured there.
    samples: dict[str, dict[float, list[float]]] = dataclasses.field(default_factory=dict)

    def add(self, curve: str, x: float, y: float) -> None:
        self.samples.setdefault(curve, {}).setdefault(float(x), []).append(float(y))

    def curve(self, name: str) -> dict[float, float]:
        """The mean at each x, from left to right."""
        return {x: float(np.mean(values)) for x, values in sorted(self.samples[name].items())}

    def mean(self, name: str, low: float = -np.inf, high: float = np.inf) -> float:
        """The mean of a curve from `low` to `high`."""
        return float(np.mean([y for x, y in self.curve(name).items() if low <= x <= high]))


def charts_figure(charts: Sequence[Chart]) -> Figure:
    """All the charts, three in a row."""
    rows, cols = -(-len(charts) // 3), min(len(charts), 3)
    figure = Figure(figsize=(4.4 * cols, 3.5 * rows), layout="constrained")
    for index, chart in enumerate(charts, 1):
        panel = figure.add_subplot(rows, cols, index, title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
        for name in chart.samples:
            panel.plot(*zip(*chart.curve(name).items(), strict=True), marker=".", label=name)
        panel.set(**{f"{axis}scale": "log" for axis in chart.log})
        panel.xaxis.set_minor_formatter("")
        panel.grid(alpha=0.3)
        panel.legend(fontsize="small")
    return figure
