"""The commands that tie a rig to real hardware: raw files out, captures in, and a sensor from its measurements."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import AsJson, Folder, Output, RigName, app, reading
from rayspace.cli.printing import show
from rayspace.core.errors import RayspaceError


@app.command()
def raw(shot: Path, output: Folder) -> None:
    """Write a shot as DNG and TIFF, with its white image, dark frame and lenslet centres."""
    print(*rs.rigs.save_raw(rs.Shot.load(shot), output), sep="\n")


@app.command()
def capture(
    frames: Annotated[list[Path], typer.Argument(metavar="RAW...", help="DNG, TIFF, PNG, JPEG or .npy; one a shot.")],
    rig: RigName,
    output: Output,
    white: Annotated[list[Path] | None, typer.Option(help="A frame of a white scene. Repeat it for more.")] = None,
    dark: Annotated[list[Path] | None, typer.Option(help="A frame without light. Repeat it for more.")] = None,
    time_s: Annotated[float | None, typer.Option(help="The exposure. Default: the file's, or else the rig's.")] = None,
    crop: Annotated[str | None, typer.Option(metavar="TOP,LEFT,HEIGHT,WIDTH", help="In pixels of the sensor.")] = None,
    views: Annotated[str | None, typer.Option(metavar="ROWSxCOLS", help="Of the ray space to recover.")] = None,
    input_transfer: Annotated[
        Any, typer.Option(parser=str, metavar="linear|srgb", help="Of 8 bits from a deeper sensor. Default: sRGB.")
    ] = None,
) -> None:
    """Make a shot from a real camera's raw frames."""
    keep_inputs([output], rig, *frames, *white or (), *dark or ())
    if crop and not re.fullmatch(r"\s*\d+(\s*,\s*\d+){3}\s*", crop):
        raise RayspaceError(f"--crop takes top, left, height and width, such as 100,200,512,512, not {crop!r}")
    area = [int(number) for number in crop.split(",")] if crop else None
    shot = rs.rigs.capture(
        frames, rig, white or None, dark or None, time_s, crop=area, **reading(input_transfer, views)
    )
    shot.save(output)
    show(rs.rigs.describe(shot))


@app.command()
def sensor(
    source: Annotated[str | None, typer.Argument(metavar="TABLE|PRESET", help="Without one, list the presets.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the [sensor] that fits a photon-transfer table in CSV, or a preset's."""
    if source is None:
        print(*rs.sensors.PRESETS, sep="\n")
        return
    is_table = Path(source).is_file() or not re.fullmatch(r"[\w-]+(\.\d+)?", source)
    found = rs.sensors.fit_sensor(source) if is_table else rs.sensors.Sensor(preset=source)
    figures = found.model_dump(exclude_unset=True, exclude={"preset"})
    if as_json:
        show(figures, as_json)
    else:
        print("[sensor]", *(f"{key} = {json.dumps(value)}" for key, value in figures.items()), sep="\n")
