"""The plots by which a real lens is judged. Each covers the field from the axis out to `height_mm` in the image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rayspace.core.files import PathLike, require_set
from rayspace.core.progress import track
from rayspace.optics.kernels.surfaces import as_rays
from rayspace.optics.lenses.quality import diffraction_limit, field_rows, mtf, spot
from rayspace.optics.lenses.real import RealLens
from rayspace.plots.pictures import displayed, save_figure
from rayspace.plots.sections import draw_glass, ray_paths

_FIELDS = np.array([0, 0.4, 0.7, 1])
_COLOURS = ("tab:red", "tab:green", "tab:blue")
_DEFOCUS_UM = np.array([240, 80, 0, -80, -240])  # the blur of an ideal 50 mm lens at the depths that are drawn


def save_lens_plots(lens: RealLens, height_mm: float, folder: PathLike) -> None:
    """Write `section.png`, `spots.png`, `psf.png`, `mtf.png` and `field.png`."""
    makers = {
        "section": section_figure,
        "spots": spot_figure,
        "psf": psf_figure,
        "mtf": mtf_figure,
        "field": field_figure,
    }
    require_set(folder, [f"{name}.png" for name in makers])
    figures = {name: makers[name](lens, height_mm) for name in track(list(makers), "Drawing")}
    for name, figure in figures.items():
        save_figure(figure, Path(folder, f"{name}.png"))


def section_figure(lens: RealLens, height_mm: float) -> Figure:
    """The glass, and a fan of the rays that reach each place in the field."""
    figure = _figure(lens, "", (10, 5))
    panel = figure.add_subplot(xlabel="z from the entrance pupil, mm", ylabel="mm")
    pupil, surfaces = np.outer(np.linspace(-0.499, 0.499, 11), (lens.lens.pupil_mm, 0)), lens.backward(lens.middle_nm)
    for height in height_mm * _FIELDS:
        image = np.array([height, 0])
        rays = lens.rays(image, pupil, lens.middle_nm)
        start = as_rays(-lens.image_mm, -image, rays.slope[rays.reach <= 1])
        heights, _, depths = ray_paths(surfaces, start, 0.25 * lens.lens.focal_length_mm)
        panel.plot(
            *(np.pad(ends.T, ((0, 0), (0, 1)), constant_values=np.nan).ravel() for ends in (-depths, heights)),
            linewidth=0.6,
        )
    panel.plot([lens.image_mm] * 2, [-height_mm, height_mm], color="black")
    draw_glass(panel, lens)
    return figure


def spot_figure(lens: RealLens, height_mm: float) -> Figure:
    """Spot diagrams in focus, at three wavelengths, each at its own scale."""
    figure = _figure(lens, "spots", (13, 3.9))
    for panel, height in zip(figure.subplots(1, len(_FIELDS)), height_mm * _FIELDS, strict=True):
        for wavelength, colour in zip(lens.light.wavelengths_nm(3).ravel().tolist(), _COLOURS, strict=True):
            y, x = 1000 * spot(lens, height, None, wavelength, 1200).T
            panel.plot(x, y, ".", color=colour, markersize=1, label=f"{wavelength:.0f} nm")
        half = max(map(abs, (*panel.get_xlim(), *panel.get_ylim())))
        panel.set(title=f"{height:.3g} mm from the axis", xlabel="sagittal, µm", aspect="equal")
        panel.set(xlim=(-half, half), ylim=(-half, half))
    figure.axes[0].set_ylabel("outward, µm")
    figure.axes[0].legend(markerscale=8, fontsize="small")
    return figure


def psf_figure(lens: RealLens, height_mm: float, depths_mm: Sequence[float] | None = None) -> Figure:
    """The geometric image of a white point at each depth and place in the field, each at its own exposure."""
    ideal = lens.lens
    if depths_mm is None:
        blurs = _DEFOCUS_UM / 1000 * ideal.focal_length_mm / 50
        nearness = 1 / ideal.focus_distance_mm + blurs / (ideal.pupil_mm * ideal.image_distance_mm)
        with np.errstate(divide="ignore"):
            depths_mm = np.unique(1 / nearness.clip(0, max(0.25 / ideal.focal_length_mm, nearness[2]))).tolist()
    bands = lens.light.wavelengths_nm(3, 2).tolist()
    figure = _figure(lens, "PSF", (2.1 * len(depths_mm) + 2, 9))
    rows = figure.subplots(len(_FIELDS), len(depths_mm), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, height in zip(rows, height_mm * _FIELDS, strict=True):
        spots = [
            [np.vstack([spot(lens, height, depth, wavelength, 30_000) for wavelength in band]) for band in bands]
            for depth in depths_mm
        ]
        half = 1.1 * max((np.quantile(abs(each), 0.99) for point in spots for each in point if len(each)), default=1)
        for panel, depth, channels in zip(row, depths_mm, spots, strict=True):
            counts = np.dstack([np.histogramdd(places, 64, [(-half, half)] * 2)[0] for places in channels])
            panel.imshow(displayed(counts / max(counts.max(), 1)), origin="lower")
            panel.set(xlabel=f"at {depth:.4g} mm", ylabel=f"{height:.3g} mm out\n{2000 * half:.0f} µm across")
            panel.label_outer()
    return figure


def mtf_figure(lens: RealLens, height_mm: float, most_cycles_per_mm: float | None = None) -> Figure:
    """Contrast against frequency, in white light."""
    figure = _figure(lens, "MTF", (8, 5))
    panel = figure.add_subplot(xlabel="cycles/mm", ylabel="contrast", ylim=(0, 1))
    frequencies = np.linspace(0, most_cycles_per_mm or 5000 / lens.lens.focal_length_mm, 51)
    for height in height_mm * _FIELDS:
        tangential, sagittal = mtf(lens, frequencies, height).T
        (line,) = panel.plot(frequencies, tangential, label=f"{height:.3g} mm from the axis")
        panel.plot(frequencies, sagittal, "--", color=line.get_color())
    panel.plot(frequencies, diffraction_limit(lens, frequencies, lens.middle_nm), "k:", label="diffraction limit")
    panel.legend(title="solid: tangential; dashed: sagittal", fontsize="small")
    panel.grid(alpha=0.3)
    return figure


def field_figure(lens: RealLens, height_mm: float) -> Figure:
    """Distortion, vignetting, the spot's size and the colour fringe, against the height in the image."""
    figure, rows = _figure(lens, "across the field", (13, 3.6)), field_rows(lens, np.linspace(0, height_mm, 17))
    titles = {
        "distortion_%": "Distortion, %",
        "light": "Relative illumination",
        "spot_rms_um": "RMS spot radius, µm",
        "fringe_um": "Red beyond blue, µm",
    }
    for panel, (key, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        panel.plot([row["height_mm"] for row in rows], [row[key] for row in rows])
        panel.axhline(0, color="black", linewidth=0.5)
        panel.set(title=title, xlabel="mm from the axis")
        panel.grid(alpha=0.3)
    return figure


def _figure(lens: RealLens, subject: str, size: tuple[float, float]) -> Figure:
    figure, ideal = Figure(figsize=size, layout="constrained"), lens.lens
    setting = f"{ideal.focal_length_mm:.4g} mm f/{ideal.f_number:.3g}, focused at {ideal.focus_distance_mm:g} mm"
    figure.suptitle(": ".join(filter(None, (lens.design.name[:40], setting, subject))), parse_math=False)
    return figure
