"""The command that writes a ray space in another format."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import Loading, app, loads
from rayspace.core.errors import RayspaceError


@app.command()
@loads
def convert(
    scene: Annotated[Path, typer.Argument(help="A folder of views, a mosaic, or a .h5, .npy or .mat file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder, or a .h5, .npy, .mat, .png or .tif file.")],
    mosaic: Annotated[Any, typer.Option(parser=str, metavar="tiled|interleaved", help="Of a .png or a .tif.")] = None,
    bits: Annotated[
        int | None, typer.Option(metavar="8|16|32|64", help="Of pictures. Default: the fewest that are exact.")
    ] = None,
    central: Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep only the middle N×N views.")] = None,
    *,
    loading: Loading,
) -> None:
    """Write a ray space in another format, in rayspace's order of views."""
    from rayspace.scenes.files import ARRAY_SUFFIXES, require_writable

    keep_inputs([output], scene)
    require_writable(output, mosaic)
    if bits and output.suffix.lower() in ARRAY_SUFFIXES:
        raise RayspaceError(f"--bits is for pictures, and {output} keeps every value; leave it out")
    rays = rs.load(scene, **loading)
    if central:
        rays = rays.central_views((min(central, rays.shape[0]), min(central, rays.shape[1])))
    rs.save(rays, output, bits=bits, mosaic=mosaic)
