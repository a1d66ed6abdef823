"""The program: every failure is one line on standard error."""

import contextlib
import logging
import signal
import sys
import warnings
from typing import Annotated

import typer

from rayspace.cli import (  # noqa: F401 (they register)
    calibrate,
    commands,
    convert,
    dataset,
    design,
    integral,
    lens,
    papers,
    parts,
    raw,
    render,
    study,
    train,
)
from rayspace.cli.options import app
from rayspace.cli.printing import progress_bar
from rayspace.core.errors import RayspaceError
from rayspace.core.progress import showing_progress


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("rayspace", version("rayspace"))
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Simulate light-field cameras, and recover the ray space from their shots."""


def main() -> None:
    """Run the command in `sys.argv`."""
    warnings.showwarning = lambda message, *_, **__: print(f"rayspace: warning: {message}", file=sys.stderr)
    logging.getLogger("tifffile").disabled = True  # it lists each fault of a damaged file before the error does
    # A batch system or `kill` sends this first. As an exception, it lets half-written drafts be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with showing_progress(progress_bar):
            status = app(sys.argv[1:] or ["--help"], "rayspace", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except OSError as error:  # files have their own messages, so this is the standard output or the like
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try again, and complain, as it exits
        _fail(str(error), 1)
    except RayspaceError as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("out of memory; use fewer views or pixels", 1)
    except typer.TyperException as error:
        _fail(f"{error.format_message()} See rayspace --help.", 2)


def _fail(message: str, status: int) -> None:
    print("rayspace:", " ".join(message.split("\n")), file=sys.stderr)
    sys.exit(status)
