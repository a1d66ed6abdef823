"""The commands. Each is a thin call into the library, whose parts load only when they are used."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import (
    AsJson,
    Folder,
    Loading,
    Output,
    RigName,
    Seed,
    app,
    loads,
)
from rayspace.cli.printing import show
from rayspace.core.errors import RayspaceError


@app.command()
def demo(output: Folder = Path("rayspace-demo"), rig: RigName = "coded-aperture") -> None:
    """Shoot and reconstruct a procedural scene, and draw the result."""
    show(rs.plots.demo(output, rs.Rig.named(rig)))


@app.command()
def rig(preset: Annotated[str | None, typer.Argument(help="Without one, list them.")] = None) -> None:
    """Print a preset's TOML, to edit and pass back."""
    print(rs.rigs.preset_text(preset).rstrip() if preset else "\n".join(rs.rigs.preset_names()))


@app.command()
@loads
def info(
    source: Annotated[str, typer.Argument(metavar="SCENE|RIG|SHOT")],
    as_json: AsJson = False,
    layout: Annotated[Path | None, typer.Option(help="Draw the camera and its rays to this picture.")] = None,
    *,
    loading: Loading,
) -> None:
    """Describe a scene, a rig or a shot."""
    keep_inputs([layout], source)
    thing = rs.rigs.open_any(source, **loading)
    if layout:
        if not isinstance(thing, rs.Rig | rs.Shot):
            raise RayspaceError(f"--layout draws a rig or a shot, and {source} is a scene")
        rs.plots.save_figure(
            rs.plots.layout_figure(thing.camera() if isinstance(thing, rs.Rig) else thing.camera), layout
        )
    show(rs.rigs.describe(thing), as_json)


@app.command()
@loads
def shoot(
    scene: Annotated[Path, typer.Argument(help="A stored ray space, or a 3D scene in TOML.")],
    rig: RigName,
    output: Output,
    seed: Seed = 0,
    model: Annotated[Any, typer.Option(parser=str, metavar="operator|dense|trace", help="Default: the rig's.")] = None,
    truth: Annotated[Path | None, typer.Option(help="Also write the ray space that this shot can recover.")] = None,
    *,
    loading: Loading,
) -> None:
    """Simulate what a rig's sensor records of a scene."""
    from rayspace.core.store import require_suffix
    from rayspace.scenes.files import require_writable

    keep_inputs([output, truth], scene, rig)
    require_suffix(output, "shot")
    if truth:
        require_writable(truth)
    camera, subject = rs.Rig.named(rig), rs.rigs.open_any(scene, **loading)
    if not isinstance(subject, rs.RaySpace | rs.Scene):
        raise RayspaceError(f"{scene} is a {type(subject).__name__.lower()}, not a scene")
    shot = camera.shoot(subject, seed=seed, model=model)
    shot.save(output)
    if truth:
        rs.save(camera.truth(subject, model=model), truth)
    show({**rs.rigs.describe(shot), "scene_depths_mm": camera.depths_mm(subject)})


@app.command()
def reconstruct(
    shot: Path,
    output: Output,
    method: Annotated[str, typer.Option(help="A reconstructor's name, or a decoder from `train`.")] = "auto",
    dictionary: Annotated[
        str | None, typer.Option(help="For a sparse method: a file from `train`, or a default's kind.")
    ] = None,
) -> None:
    """Recover the ray space from a shot."""
    from rayspace.scenes.files import require_writable

    keep_inputs([output], shot, *(name for name in (method, dictionary) if name and Path(name).is_file()))
    require_writable(output)
    rs.save(
        rs.reconstruct(rs.rigs.open_shot(shot), rs.recon.with_dictionary(method, dictionary) if dictionary else method),
        output,
    )


@app.command()
@loads
def compare(
    estimate: Path,
    truth: Path,
    as_json: AsJson = False,
    transfer: Annotated[Any, typer.Option(parser=str, metavar="linear|srgb", help="The values to score.")] = "linear",
    *,
    loading: Loading,
) -> None:
    """Score one ray space against another."""
    from rayspace.core.files import HDF5_SUFFIXES
    from rayspace.scenes.files import is_foreign

    def opened(path: Path) -> Any:
        """An estimate is in rayspace's order already, and as HDF5 is linear, however its scene was stored."""
        if is_foreign(path):
            return rs.load(path, **loading)
        return rs.load(path, transfer=None if path.suffix.lower() in HDF5_SUFFIXES else loading["transfer"])

    first, second = opened(estimate), opened(truth)
    show(rs.compare(first, second, transfer=transfer), as_json)
