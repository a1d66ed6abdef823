"""The commands that hand a result on: a ray space as a page, and a mask as a part."""

from pathlib import Path
from typing import Annotated

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import AsJson, Loading, Output, RigArgument, app, loads
from rayspace.cli.printing import show


@app.command()
@loads
def view(
    scene: Annotated[Path, typer.Argument(help="A stored ray space.")],
    output: Output,
    title: Annotated[str | None, typer.Option(help="Default: the scene's name.")] = None,
    as_json: AsJson = False,
    *,
    loading: Loading,
) -> None:
    """Write one HTML page in which you drag for parallax, and click to refocus."""
    from rayspace.studies.viewer import require_page, save_viewer

    require_page(output)
    rays = rs.load(scene, **loading)
    show(save_viewer(rays, output, title=title or scene.resolve().name), as_json)


@app.command()
def export(
    rig: RigArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .gds, .svg, .png or .tif file.")],
    dpi: Annotated[float | None, typer.Option(help="Of a picture. Default: a usual one that is fine enough.")] = None,
    feature_um: Annotated[float | None, typer.Option(help="The least that can be made. Grey cells need it.")] = None,
    margin_mm: Annotated[float, typer.Option(help="Around all the light that the camera uses.")] = 0.5,
    as_json: AsJson = False,
) -> None:
    """Write a rig's mask and codes at true size, to have them made."""
    from rayspace.studies.part_files import export_parts

    keep_inputs([output], rig)
    show(export_parts(rs.Rig.named(rig), output, dpi=dpi, feature_um=feature_um, margin_mm=margin_mm), as_json)
