"""Keep a command from writing over anything that it reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rayspace.core.errors import RayspaceError
from rayspace.core.files import HDF5_SUFFIXES, require_place
from rayspace.core.toml_files import read_toml

_NEVER_READ = (".rsz", ".html")  # among the views in a folder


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
    pending, seen = [Path(name).resolve() for name in inputs], set()
    while pending:
        if (path := pending.pop()) == place:
            return True
        if path.is_dir() and path in place.parents and _holds_rays(place):
            return True
        if path.suffix.lower() == ".toml" and path.is_file() and path not in seen:
            seen.add(path)
            pending += [(path.parent / Path(name).expanduser()).resolve() for name in _names(read_toml(path))]
    return False


def _holds_rays(path: Path) -> bool:
    """A shot or a page that was written beside the views is none of them."""
    if path.suffix.lower() in HDF5_SUFFIXES:
        from rayspace.core.store import kind_of

        return kind_of(path) in (None, "ray space")
    return path.suffix.lower() not in _NEVER_READ


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names(item)
    elif isinstance(value, str) and Path(value).suffix:
        yield value
