"""The commands for the papers' sensing and experiments."""

from pathlib import Path
from typing import Annotated

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import Folder, Loading, Output, Seed, app, loads
from rayspace.core.errors import unknown
from rayspace.core.files import require_set


@app.command()
@loads
def sense(
    scene: Path,
    output: Output,
    ratio: Annotated[float, typer.Option(help="Measurements for each ray.")] = 0.5,
    unit: Annotated[str, typer.Option(metavar="epipolar|image|cube")] = "epipolar",
    matrix: Annotated[str, typer.Option(metavar="gaussian|bernoulli")] = "gaussian",
    noise_sigma: float = 0.0,
    seed: Seed = 0,
    *,
    loading: Loading,
) -> None:
    """Measure patches of a scene with an ideal random matrix."""
    keep_inputs([output], scene)
    rays = rs.load(scene, **loading)
    operator = rs.optics.patch_sensing(rays.shape, ratio, unit=unit, matrix=matrix, seed=seed)
    rs.IdealShot.of(rays, operator, noise_sigma, seed).save(output)


@app.command()
@loads
def experiment(
    name: Annotated[str, typer.Argument(metavar="thesis|convolution|compression")],
    output: Folder,
    scenes: Annotated[
        list[Path] | None, typer.Argument(help="Ray spaces; for compression, pictures. Default: simulated.")
    ] = None,
    *,
    loading: Loading,
) -> None:
    """Rerun a paper's experiments, and set its claims beside them."""
    from rayspace.studies.claims import FILES

    require_set(output, FILES)
    if name == "compression":
        stems = [path.stem for path in scenes or ()]
        pictures = {path.stem if stems.count(path.stem) == 1 else str(path): path for path in scenes or ()}
        report = rs.studies.compression_experiments(
            {title: rs.rigs.open_integral(path)[0] for title, path in pictures.items()}
        )
    elif name in ("thesis", "convolution"):
        loading["transfer"] = loading["transfer"] or "linear"  # the papers work on the stored values
        found = rs.scenes.load_all(scenes, **loading) if scenes else None
        report = getattr(rs.studies, f"{name}_experiments")(found)
    else:
        raise unknown("experiment", name, ("thesis", "convolution", "compression"))
    report.save(output)
    print(report.table())
