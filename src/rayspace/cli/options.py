"""The program object, and the options that commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from rayspace.core.errors import RayspaceError

app = typer.Typer(
    help="Simulate light-field cameras, and recover the ray space from their shots.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
Seed = Annotated[int, typer.Option(min=0, help="Of all that is random.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RigName = Annotated[str, typer.Option("--rig", help="A rig file or a preset.")]
Stored = Annotated[
    str | None,
    typer.Option(metavar="linear|srgb", help="How stored values encode light. Default: sRGB in 8 bits, else linear."),
]
Views = Annotated[str | None, typer.Option(metavar="ROWSxCOLS", help="The grid of a folder with one running number.")]


def reading(stored: str | None, views: str | None) -> dict[str, Any]:
    """The options of `load`."""
    grid = re.fullmatch(r"(\d+)\s*[x×,]\s*(\d+)", views or "")
    if views and not grid:
        raise RayspaceError(f"--views takes rows and columns, such as 5x5, not {views!r}")
    return {"transfer": stored, "views": grid and (int(grid[1]), int(grid[2]))}


def keep_inputs(outputs: list[Path | None], *inputs: str | Path) -> None:
    """Refuse to write over an input, or twice to one file."""
    taken = [Path(name).resolve() for name in inputs]
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise RayspaceError(f"{output} is also another file of this command; choose another name for the output")
        taken.append(output.resolve())
