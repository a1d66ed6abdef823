"""Keep a command from writing over anything that it reads."""

from pathlib import Path

from rayspace.core.errors import RayspaceError
from rayspace.core.files import require_place
from rayspace.core.toml_files import named_files


def keep_inputs(outputs: list[Path | None], *inputs: str | Path) -> None:
    """Refuse to write twice to one file, where nothing can be written, or over an input.

    The files in an input folder are inputs too, and so are those that a TOML file names.
    """
    taken = {Path(name).resolve() for name in inputs}
    for output in filter(None, outputs):
        require_place(output)
        if (place := output.resolve()) in taken or (place.exists() and _is_reached(place, inputs)):
            raise RayspaceError(f"{output} is also another file of this command; choose another name for the output")
        taken.add(place)


def _is_reached(place: Path, inputs: tuple[str | Path, ...]) -> bool:
    pending, seen = [Path(name) for name in inputs], set()
    while pending and place not in seen:
        if (path := pending.pop()).resolve() in seen:
            continue
        seen.add(path.resolve())
        if path.is_dir():
            from rayspace.scenes.files import files_read

            pending += files_read(path)
        elif path.suffix.lower() == ".toml" and path.is_file():
            pending += named_files(path)
    return place in seen
