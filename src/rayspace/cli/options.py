"""The program object, and the options that commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from rayspace.core.errors import RayspaceError

app = typer.Typer(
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
RigArgument = Annotated[str, typer.Argument(help="A rig file or a preset.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://HOST:8786.")
]
Stored = Annotated[
    str | None,
    typer.Option(metavar="linear|srgb", help="How stored values encode light. Default: sRGB in 8 bits, else linear."),
]
Views = Annotated[
    str | None, typer.Option(metavar="ROWSxCOLS", help="Of a mosaic, or a folder with one running number.")
]
Mosaic = Annotated[str | None, typer.Option(metavar="tiled|interleaved", help="Of a picture. Default: measured.")]
Orientation = Annotated[
    str | None,
    typer.Option(
        metavar="ORDER",
        help="How the grid of views is stored: keep, rows-reversed, columns-reversed, both-reversed, transposed,"
        " transposed-rows-reversed and so on. Default: measured, unless rayspace wrote it.",
    ),
]
#: The options of `load`, which `loads` passes to a command.
Loading = dict[str, Any]


def loads(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `load`, in place of its last parameter, `loading`."""

    def run(
        *,
        input_transfer: Stored = None,
        views: Views = None,
        input_mosaic: Mosaic = None,
        orientation: Orientation = None,
        **own: Any,
    ) -> None:
        command(**own, loading={**reading(input_transfer, views), "mosaic": input_mosaic, "orientation": orientation})

    own, added = (list(inspect.signature(function).parameters.values())[:-1] for function in (command, run))
    functools.update_wrapper(run, command, ("__name__", "__doc__"))
    vars(run)["__signature__"] = inspect.Signature(own + added)
    return run


def reading(stored: str | None, views: str | None) -> dict[str, Any]:
    """The options `transfer` and `views`, as the library takes them."""
    grid = re.fullmatch(r"(\d+)\s*[x×,]\s*(\d+)", views or "")
    if views and not grid:
        raise RayspaceError(f"--views takes rows and columns, such as 5x5, not {views!r}")
    return {"transfer": stored, "views": grid and (int(grid[1]), int(grid[2]))}
