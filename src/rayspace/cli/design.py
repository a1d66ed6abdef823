"""The commands that judge a rig without a simulation, and that design its patterns."""

from pathlib import Path
from typing import Annotated

import typer

import rayspace as rs
from rayspace.cli.options import AsJson, Folder, RigArgument, Seed, app
from rayspace.cli.printing import show

Atoms = Annotated[Path | None, typer.Option(help="For the coherence. Default: cosines.")]
Noise = Annotated[
    float | None,
    typer.Option(help="In place of the sensor's: σ as a share of white through the open stop, such as 0.005."),
]


@app.command()
def score(
    rig: RigArgument,
    noise: Noise = None,
    plain: Annotated[str | None, typer.Option(help="A plain camera whose rays are to be recovered.")] = None,
    dictionary: Atoms = None,
    as_json: AsJson = False,
) -> None:
    """Print a rig's expected error and the usual figures of merit, without a simulation."""
    atoms = rs.recon.Dictionary.load(dictionary) if dictionary else None
    rays = rs.Rig.named(plain) if plain else None
    show(rs.studies.Score(rs.Rig.named(rig), noise=noise, plain=rays, dictionary=atoms).figures, as_json)


@app.command()
def design(
    rig: RigArgument,
    output: Folder,
    aim: Annotated[str, typer.Option(help="error, conditioning, coherence, mtf, deblurring or depth.")] = "error",
    noise: Noise = None,
    dictionary: Atoms = None,
    part: Annotated[str | None, typer.Option(metavar="code|mask", help="Default: all that the rig has.")] = None,
    shots: Annotated[int | None, typer.Option(help="Default: the rig's.")] = None,
    cells: Annotated[int | None, typer.Option(help="A side of the code, or of the mask's tile.")] = None,
    period_um: Annotated[
        float | None, typer.Option(help="Of the mask's tile. Default: near 6 pixels, but 4 cells or more.")
    ] = None,
    levels: Annotated[int, typer.Option(help="Of transmission, evenly spaced. 2 is binary.")] = 2,
    least_feature_um: Annotated[float | None, typer.Option(help="No cell is narrower.")] = None,
    least_transmission: Annotated[float, typer.Option(help="Of each pattern, from 0 to 1.")] = 0.3,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="distance|pitch", help="Optimise it too. May repeat.")
    ] = None,
    effort: Annotated[float, typer.Option(help="A factor on the number of steps.")] = 1.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Optimise a rig's code or mask, and write the rig with it into a folder."""
    from rayspace.studies.designs import require_room

    require_room(output, Path(rig))
    found = rs.studies.design(
        rig,
        aim=aim,
        noise=noise,
        dictionary=rs.recon.Dictionary.load(dictionary) if dictionary else None,
        part=part,
        shots=shots,
        cells=cells,
        period_um=period_um,
        levels=levels,
        least_feature_um=least_feature_um,
        least_transmission=least_transmission,
        vary=vary or (),
        effort=effort,
        seed=seed,
    )
    found.save(output)
    show(found.figures, as_json)
