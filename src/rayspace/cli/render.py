"""The commands that make pictures, maps and animations from a ray space."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import Loading, Output, app, loads
from rayspace.cli.printing import show
from rayspace.core.errors import RayspaceError

render = typer.Typer(help="Make views, refocused pictures, depth maps and animations.", rich_markup_mode=None)
app.add_typer(render, name="render")

Scene = Annotated[Path, typer.Argument(help="A folder of views, a .npy or a .h5 file.")]
Still = Annotated[Path, typer.Option("--output", "-o", help="A .png to look at, or a .tif or .npy of exact values.")]
Series = Annotated[Path, typer.Option("--output", "-o", help="A .gif to look at, or a .tif or .npy of exact values.")]
Aperture = Annotated[str, typer.Option(help="square, round, ring, hexagon, a named pattern or a file.")]
Size = Annotated[float, typer.Option(help="The aperture's width, as a share of the grid of views.")]
Subviews = Annotated[int | None, typer.Option(help="Across each view's cell. Default: enough for a smooth blur.")]


def _open(scene: Path, output: Path, kind: str, loading: Loading) -> Any:
    """The scene, once it is clear that the output, a "still" or a "series", can be written."""
    from rayspace.plots import pictures, renders

    keep_inputs([output], scene)
    if output.resolve().parent == scene.resolve():
        raise RayspaceError(f"{output} would be read as one of the views in {scene}; write it to another folder")
    pictures.require_suffix(output, renders.STILL if kind == "still" else renders.SERIES)
    return rs.load(scene, **loading)


@render.command()
@loads
def view(
    scene: Scene,
    output: Still,
    down: Annotated[float, typer.Option(help="View steps from the middle of the grid.")] = 0.0,
    right: Annotated[float, typer.Option(help="Likewise.")] = 0.0,
    forward_mm: Annotated[float, typer.Option(help="Into the scene.")] = 0.0,
    forward: Annotated[float, typer.Option(help="Without millimetres: disparity d grows by 1/(1 − forward·d).")] = 0.0,
    *,
    loading: Loading,
) -> None:
    """The view from between, beyond or in front of the cameras."""
    rays = _open(scene, output, "still", loading)
    rs.plots.save_picture(rs.recon.free_view(rays, (down, right), forward_mm=forward_mm, forward=forward), output)


@render.command()
@loads
def refocus(
    scene: Scene,
    output: Still,
    disparity: Annotated[float | None, typer.Option(help="To focus on. Default: 0.")] = None,
    depth_mm: Annotated[float | None, typer.Option(help="Or else, the depth.")] = None,
    aperture: Aperture = "square",
    size: Size = 1.0,
    subviews: Subviews = None,
    *,
    loading: Loading,
) -> None:
    """A photograph through any aperture, focused at any depth."""
    keep_inputs([output], aperture)
    rays = _open(scene, output, "still", loading)
    picture = rs.recon.refocus(rays, disparity, depth_mm=depth_mm, aperture=aperture, size=size, subviews=subviews)
    rs.plots.save_picture(picture, output)


@render.command()
@loads
def stack(
    scene: Scene,
    output: Series,
    disparity: Annotated[list[float] | None, typer.Option(help="A plane to focus on; repeat it for more.")] = None,
    depth_mm: Annotated[list[float] | None, typer.Option(help="Or else, their depths.")] = None,
    planes: Annotated[int, typer.Option(min=1, max=1024, help="Without those, from far to near.")] = 16,
    aperture: Aperture = "square",
    size: Size = 1.0,
    subviews: Subviews = None,
    *,
    loading: Loading,
) -> None:
    """A focal stack, or as a GIF a sweep of the focus."""
    keep_inputs([output], aperture)
    rays = _open(scene, output, "series", loading)
    focus = disparity if disparity or depth_mm else rs.recon.focus_range(rays, planes).tolist()
    pictures = rs.recon.focal_stack(rays, focus, depths_mm=depth_mm, aperture=aperture, size=size, subviews=subviews)
    rs.plots.save_series(pictures, output, bounce=True)
    show({"depths_mm": depth_mm} if depth_mm else {"disparities": focus})


@render.command()
@loads
def all_in_focus(scene: Scene, output: Still, loading: Loading) -> None:
    """The centre view, sharp at every depth, with less noise."""
    rs.plots.save_picture(rs.recon.all_in_focus(_open(scene, output, "still", loading)), output)


@render.command()
@loads
def disparity(scene: Scene, output: Still, loading: Loading) -> None:
    """The centre view's disparity, in pixels per view step."""
    rays = _open(scene, output, "still", loading)
    rs.plots.save_map(rs.recon.disparity(rays), output, "disparity, pixels per view step")


@render.command()
@loads
def depth(scene: Scene, output: Still, loading: Loading) -> None:
    """The centre view's depth, in millimetres."""
    rays = _open(scene, output, "still", loading)
    _ = rays.geometry.scale  # refuses a scene without millimetres before the work, not after it
    rs.plots.save_map(rs.recon.depth_map(rays).depth_mm, output, "depth, mm")


@render.command()
@loads
def confidence(scene: Scene, output: Still, loading: Loading) -> None:
    """The confidence in the disparity and the depth, from 0 to 1."""
    rays = _open(scene, output, "still", loading)
    rs.plots.save_map(rs.recon.depth_map(rays).confidence, output, "confidence")


@render.command()
@loads
def parallax(
    scene: Scene,
    output: Series,
    frames: Annotated[int, typer.Option(min=1, max=1024)] = 24,
    radius: Annotated[float, typer.Option(help="At 1 the path touches the outer views.")] = 1.0,
    *,
    loading: Loading,
) -> None:
    """An animation in which the eye circles."""
    rays = _open(scene, output, "series", loading)
    rs.plots.save_series(rs.recon.Viewpoints(rays).orbit(frames, radius), output)


@render.command()
@loads
def upsample(
    scene: Scene,
    output: Output,
    factor: Annotated[int, typer.Option(min=1, help="Steps in place of each view step.")] = 2,
    *,
    loading: Loading,
) -> None:
    """A ray space with more views between the same outer cameras."""
    from rayspace.scenes.files import require_writable

    keep_inputs([output], scene)
    require_writable(output)
    rs.save(rs.recon.upsample_views(rs.load(scene, **loading), factor), output)
