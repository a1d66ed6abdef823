"""Reading with errors that name the file, and writing that never leaves half of one."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rayspace.core.errors import RayspaceError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def reading(path: PathLike, kind: str) -> Iterator[Path]:
    """Turn whatever a library raises over a missing or damaged file into one line that names it."""
    path = Path(path)
    if not path.exists():
        raise RayspaceError(f"{path} does not exist; check the path")
    try:
        yield path
    except (RayspaceError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise RayspaceError(f"cannot read {path} as {kind}: {cause}") from error


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file."""
    with reading(path, "UTF-8 text") as file:
        return file.read_text("utf-8-sig")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """A temporary path for a file or a folder, which takes the place of `path` only if the block succeeds."""
    target = Path(path).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".rayspace-", dir=target.parent) as folder:
            draft = Path(folder, "new" + target.suffix)
            yield draft
            if draft.is_dir() and target.is_dir():
                _swap_folders(draft, target)
            else:
                draft.replace(target)
    except OSError as error:
        raise RayspaceError(f"cannot write {path}: {os.strerror(error.errno) if error.errno else error}") from error


def _swap_folders(draft: Path, target: Path) -> None:
    # No rename replaces a folder that holds files. The old one waits where a failure does not delete it.
    old = target.rename(target.with_name(f"{target.name}{draft.parent.name}.old"))
    draft.rename(target)
    shutil.rmtree(old)
