"""Parts in the files that their makers take: GDSII, SVG and 1-bit pictures."""

import contextlib
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from rayspace.core.arrays import Array
from rayspace.core.errors import RayspaceError, RayspaceWarning
from rayspace.core.files import PathLike, reading, writing
from rayspace.core.grid import centres
from rayspace.core.progress import track
from rayspace.core.threads import map_threads
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import with_source
from rayspace.studies.artwork import Artwork
from rayspace.studies.parts import SIDE, Part, parts_of

USUAL_DPI = (2400, 5080, 10160, 25400, 50800)
MOST_DOTS = 1_000_000_000
MOST_REPEATS = 32767  # of a GDSII array
WORST_EDGE = 0.1  # how far the dots may move the edge of a cell, in cells
_INCH_UM = 25400
_PICTURES = (".png", ".tif", ".tiff")
_DRAWN = "layer 1 is clear, and the rest is chrome (dark field); layer 2 is only the outline"
_SHOWN = "white is clear, and black is opaque"


def export_parts(
    rig: Rig | PathLike,
    path: PathLike,
    *,
    dpi: float | None = None,
    feature_um: float | None = None,
    margin_mm: float = 0.5,
) -> dict[str, Any]:
    """Write the rig's mask and codes at true size, and say what was written.

    Args:
        rig: With a mask, a code or both.
        path: A .gds, .svg, .png or .tif file. Each of several parts gets its name added: `plate-code-2.gds`.
        dpi: Of a picture. By default the least of `USUAL_DPI` that is fine enough.
        feature_um: The least feature that can be made. Grey cells need it: see `as_made`.
        margin_mm: Around all the light that the camera uses.
    """
    target, suffix = Path(path), Path(path).suffix.lower()
    if suffix not in (".gds", ".svg", *_PICTURES):
        raise RayspaceError(f"cannot write a part to {path}; end it in .gds, .svg, .png or .tif")
    if dpi is not None and suffix not in _PICTURES:
        raise RayspaceError(f"a {suffix} file holds shapes, and has no dpi; leave it out, or write a .png or .tif")
    parts = parts_of(with_source(rig)[0], feature_um=feature_um, margin_mm=margin_mm)
    files = [target.with_stem(f"{target.stem}-{part.name}") for part in parts] if parts[1:] else [target]
    if suffix in _PICTURES:
        dpi = _checked_dpi(parts, dpi)
        for file in files:
            _keep_pattern(file)
    with contextlib.ExitStack() as drafts:  # all the files or none
        for part, file in track(list(zip(parts, files, strict=True)), "Drawing"):
            draft = drafts.enter_context(writing(file))
            if dpi:
                _write_picture(part, draft, dpi)
            else:
                (_write_gds if suffix == ".gds" else _write_svg)(part, draft)
    is_part = re.compile(re.escape(target.stem) + r"-(mask|code)(-\w+)*" + re.escape(target.suffix)).fullmatch
    if stale := sorted(file.name for file in target.parent.iterdir() if is_part(file.name) and file not in files):
        message = f"{', '.join(stale)} in the same folder are not of this rig; do not send them with the new files"
        warnings.warn(message, RayspaceWarning, stacklevel=2)
    return {
        "files": list(map(str, files)),
        "side": SIDE,
        "tone": _DRAWN if suffix == ".gds" else _SHOWN,
        **({"dpi": dpi} if dpi else {}),
        "parts": list(map(_figures, parts)),
    }


def _figures(part: Part) -> dict[str, Any]:
    (height, width), (down, across) = (part.size_um / 1000).tolist(), (2 * part.crosses_um / 1000).tolist()
    sizes = {"width_mm": width, "height_mm": height, "crosses_x_mm": across, "crosses_y_mm": down}
    return {"part": part.name, **sizes, "feature_um": float(part.pattern.pitch.min())}


def _write_gds(part: Part, file: Path) -> None:
    """In micrometres, on a grid of 1 nm. GDSII's y runs up, and its angles anticlockwise."""
    try:
        import gdstk
    except ImportError:
        raise RayspaceError(
            'GDSII needs gdstk; install rayspace with its extra, as "rayspace[gds]", or write a .svg'
        ) from None

    def point(pair: Array) -> tuple[float, float]:
        return float(pair[1]), float(-pair[0])

    library = gdstk.Library("RAYSPACE", unit=1e-6, precision=1e-9)
    top, half = library.new_cell(part.name.upper().replace("-", "_")), part.size_um / 2
    top.add(gdstk.rectangle(point(-half), point(half), layer=2), gdstk.Label(part.note(_DRAWN), point(-half), layer=2))
    for name, artwork in (("PATTERN", part.pattern), ("MARKS", part.marks)):
        whole = library.new_cell(f"{top.name}_{name}")
        top.add(gdstk.Reference(whole, point(artwork.centre), -math.radians(artwork.rotation_deg)))
        for index, block in enumerate(artwork.blocks()):
            if max(block.repeats) > MOST_REPEATS:
                raise RayspaceError(f"GDSII repeats a tile at most {MOST_REPEATS} times; use a tile of more cells")
            tile, (rows, columns) = library.new_cell(f"{whole.name}_{index}"), block.repeats
            tile.add(*(gdstk.Polygon(list(map(point, polygon.tolist())), layer=1) for polygon in block.polygons))
            whole.add(gdstk.Reference(tile, point(block.start), columns=columns, rows=rows, spacing=point(block.step)))
    library.write_gds(file)


def _write_svg(part: Part, file: Path) -> None:
    height, width = part.size_um
    box = f"{-width / 2:.3f} {-height / 2:.3f} {width:.3f} {height:.3f}"
    file.write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
        f' width="{width / 1000:.6f}mm" height="{height / 1000:.6f}mm" viewBox="{box}" shape-rendering="crispEdges">\n'
        f"<desc>{part.note(_SHOWN)}</desc>\n"
        f'<rect x="{-width / 2:.3f}" y="{-height / 2:.3f}" width="{width:.3f}" height="{height:.3f}" fill="#000"/>\n'
        f"{_svg_group('pattern', part.pattern)}{_svg_group('marks', part.marks)}</svg>\n",
        "utf-8",
    )


def _svg_group(name: str, artwork: Artwork) -> str:
    """Each block as a path, a row of its copies, and copies of that row."""
    lines, (y, x) = [], artwork.centre
    for index, (polygons, start, step, (rows, cols)) in enumerate(artwork.blocks()):
        tile = f"{name}-{index}"
        outlines = (" ".join(f"{x:.9g} {y:.9g}" for y, x in polygon.round(3).tolist()) for polygon in polygons)
        lines += [f'<defs><path id="{tile}" d="M{"ZM".join(outlines)}Z"/><g id="{tile}-row">']
        lines += [f'<use xlink:href="#{tile}" x="{start[1] + col * step[1]:.3f}"/>' for col in range(cols)]
        lines += ["</g></defs>"]
        lines += [f'<use xlink:href="#{tile}-row" y="{start[0] + row * step[0]:.3f}"/>' for row in range(rows)]
    opening = f'<g id="{name}" fill="#fff" transform="translate({x:.3f} {y:.3f}) rotate({artwork.rotation_deg:.9g})">'
    return "\n".join([opening, *lines, "</g>\n"])


def _write_picture(part: Part, file: Path, dpi: float) -> None:
    """Each dot is as the part is at its middle."""
    y, x = (centres(count, _INCH_UM / dpi) for count in _dots(part, dpi))

    def band(rows: Array) -> bytes:
        return np.packbits(part.pattern.is_clear(rows, x) | part.marks.is_clear(rows, x), 1).tobytes()

    bands = np.array_split(y[:, None], math.ceil(len(y) / 64))
    picture = Image.frombytes("1", (len(x), len(y)), b"".join(map_threads(band, bands)))
    if file.suffix.lower() == ".png":
        text = PngImagePlugin.PngInfo()
        text.add_text("Description", part.note(_SHOWN))
        picture.save(file, dpi=(dpi, dpi), pnginfo=text)
    else:
        picture.save(file, dpi=(dpi, dpi), description=part.note(_SHOWN), compression="tiff_lzw")


def _dots(part: Part, dpi: float) -> Array:
    """The rows and columns of a picture: odd or even, whichever puts the edges of cells nearer to those of dots."""
    corner, half = (lengths * dpi / _INCH_UM for lengths in (part.pattern.on_plate(np.zeros(2)), part.size_um / 2))
    parity = np.rint(2 * corner) % 2
    return (2 * np.rint(half - parity / 2) + parity).astype(int)


def _is_fine_enough(part: Part, dpi: float) -> bool:
    """Whether the marks show, and no edge of a cell moves too far. Cells of whole dots may be as small as one."""
    pattern, dot = part.pattern, _INCH_UM / dpi
    moved = 0.5
    if not pattern.rotation_deg % 90:
        diagonal = np.minimum(
            pattern.span[0] + np.arange(np.ptp(pattern.span, axis=0).max() + 1)[:, None], pattern.span[1]
        )
        edges = pattern.on_plate(diagonal) / dot + _dots(part, dpi) / 2
        moved = abs(edges - edges.round()).max()
    return moved * dot <= WORST_EDGE * pattern.pitch.min() * (1 + 1e-9) and dot <= part.marks.pitch[0]


def _checked_dpi(parts: list[Part], dpi: float | None) -> float:
    cell, stroke = min(part.pattern.pitch.min() for part in parts), min(part.marks.pitch[0] for part in parts)
    enough = math.ceil(_INCH_UM / min(2 * WORST_EDGE * cell, stroke))
    if dpi is None:
        dpi = next((usual for usual in USUAL_DPI if all(_is_fine_enough(part, usual) for part in parts)), enough)
    if not 0 < dpi < math.inf:
        raise RayspaceError(f"dpi must be greater than 0, not {dpi:g}")
    if (dots := max(math.prod((part.size_um / _INCH_UM * dpi).tolist()) for part in parts)) > MOST_DOTS:
        raise RayspaceError(
            f"at {dpi:g} dpi a part has {dots:.2g} dots, and the limit is {MOST_DOTS:.0e}; write a .gds or .svg"
        )
    if not all(_is_fine_enough(part, dpi) for part in parts):
        raise RayspaceError(
            f"{dpi:g} dpi, with dots of {_INCH_UM / dpi:.3g} µm, is too coarse for cells of {cell:.4g} µm and marks of"
            f" {stroke:.4g} µm; use {enough} dpi or more, or write a .gds or .svg"
        )
    return dpi


def _keep_pattern(file: Path) -> None:
    """A rig forgets which picture its pattern came from, and `mask.png` is a likely name for both."""
    if file.is_file():
        with reading(file, "a picture"):
            if (content := file.read_bytes()) and b"rayspace part " not in content:
                raise RayspaceError(f"{file} is no exported part, and may be the rig's pattern; choose another name")
