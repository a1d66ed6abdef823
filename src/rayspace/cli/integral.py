"""The commands for integral images and their codec."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import AsJson, Folder, Orientation, Output, Views, app, reading
from rayspace.cli.printing import show


@app.command()
def integral(
    image: Annotated[Path, typer.Argument(help="A picture of elemental images, or a shot from an integral rig.")],
    output: Folder,
    white: Annotated[Path | None, typer.Option(help="A white frame, to find the grid in.")] = None,
    pitch_px: Annotated[float | None, typer.Option(help="Of the lenses, in the picture.")] = None,
    pitch_mm: Annotated[float | None, typer.Option(help="With --gap-mm, for depths in millimetres.")] = None,
    gap_mm: Annotated[float | None, typer.Option(help="From the lenses to the sensor.")] = None,
    orientation: Annotated[Any, typer.Option(parser=str, metavar="upright|inverted|mosaic")] = "upright",
    depth_mm: Annotated[list[float] | None, typer.Option(help="A plane to project to; repeat it for more.")] = None,
    planes: Annotated[
        int, typer.Option(min=1, max=1024, help="Without --depth-mm, across the depths that are present.")
    ] = 64,
    as_json: AsJson = False,
) -> None:
    """Find the grid of an integral image, and reconstruct its views, planes and depth."""
    from rayspace.plots.integral import FILES

    keep_inputs([output / name for name in FILES], image, white or image)
    options = {"white": white, "pitch_px": pitch_px, "pitch_mm": pitch_mm, "gap_mm": gap_mm, "orientation": orientation}
    rays, grid = rs.rigs.open_integral(image, **options)
    volume = rs.recon.reconstruct_volume(
        rays, sorted(depth_mm) if depth_mm else None, planes=planes, taper=grid["guessed"]
    )
    show({**grid, **rs.plots.save_integral(rays, volume, output)}, as_json)


@app.command()
def compress(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A picture, a folder of views, a .npy or a .h5 file.")
    ],
    output: Output,
    psnr: Annotated[float | None, typer.Option(metavar="DB", help="On the stored values.")] = None,
    size: Annotated[int | None, typer.Option(metavar="BYTES", min=1, help="Or else, the most bytes.")] = None,
    wavelet: Annotated[str, typer.Option(help="Any of PyWavelets.")] = "bior4.4",
    views: Views = None,
    orientation: Orientation = None,
    as_json: AsJson = False,
) -> None:
    """Compress an integral image or a ray space."""
    keep_inputs([output], source)
    grid: dict[str, Any] = {"views": reading(None, views)["views"], "orientation": orientation}
    show(rs.recon.compress_file(source, output, psnr=psnr, size=size, wavelet=wavelet, **grid), as_json)


@app.command()
def decompress(source: Annotated[Path, typer.Argument(metavar="FILE")], output: Output) -> None:
    """Write a compressed file as a picture, a folder of views, a .npy or a .h5 file."""
    keep_inputs([output], source)
    rs.recon.decompress_file(source, output)
