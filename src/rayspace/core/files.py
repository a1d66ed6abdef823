"""Reading with errors that name the file, and writing that never leaves half of one."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from rayspace.core.errors import RayspaceError

PathLike = str | os.PathLike[str]

HDF5_SUFFIXES = (".h5", ".hdf5")
_SPARE_BYTES = 1 << 16


@contextlib.contextmanager
def reading(path: PathLike, kind: str) -> Iterator[Path]:
    """Turn whatever a library raises over a missing or damaged file into one line that names it."""
    if not isinstance(path, str | os.PathLike):
        raise RayspaceError(f"to read {kind}, give the path of one file or folder, not a {type(path).__name__}")
    path = Path(path)
    if not path.exists():
        if any(mark in str(path) for mark in "\a\b\f\n\r\t\v"):
            raise RayspaceError(f"{str(path)!r} does not exist; in quotes \\ starts a special character, so write /")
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
        try:
            return file.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise RayspaceError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def require_place(path: PathLike) -> None:
    """Refuse a place that `writing` would refuse, so that a caller can do so before long work."""
    if Path(path).parts[:1] == ("~",):
        raise RayspaceError(f"cannot write {path}: only a shell knows ~; name the home folder in full")
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not (target.is_file() or target.is_dir()):  # noqa: PTH110 (this one never raises)
        raise RayspaceError(f"cannot write {path}: it is a device or a pipe; name a file")
    nearest = next(filter(os.path.exists, (target, *target.parents)))
    if nearest != target and not nearest.is_dir():
        raise RayspaceError(f"cannot write {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise RayspaceError(f"cannot write {path}: {nearest} is read-only; name another place")


def require_set(folder: PathLike, names: Sequence[str]) -> None:
    """Refuse a folder that holds some of these outputs but not all. They are then no earlier run's, but the user's."""
    taken = [name for name in names if Path(folder, name).exists()]
    if 0 < len(taken) < len(names):
        raise RayspaceError(f"{Path(folder, taken[0])} is of no earlier run, and would be lost; choose another folder")


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """A temporary path for a file or a folder, which takes the place of `path` only if the block succeeds."""
    require_place(path)
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".rayspace-", dir=target.parent) as folder:
            draft = Path(folder, "new" + target.suffix)
            try:
                yield draft
            except RuntimeError:  # which is how libtiff says that the disk is full
                _require_room(draft)
                raise
            _require_room(draft)
            if target.exists():
                _flush(draft)
                shutil.copymode(target, draft)
            if draft.is_dir() and target.is_dir():
                _swap_folders(draft, target)
            else:
                draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else f"{error}; is the disk full?"
        raise RayspaceError(f"cannot write {path}: {cause}") from error


def _files(draft: Path) -> list[Path]:
    return [file for file in (draft, *draft.rglob("*")) if file.is_file()]


def _require_room(draft: Path) -> None:
    """NumPy, tifffile and gdstk cut a file short without a word if the disk fills. Then it cannot grow any more."""
    with max(_files(draft), key=os.path.getsize, default=draft.with_name("probe")).open("ab") as stream:
        size = stream.tell()
        stream.write(os.urandom(_SPARE_BYTES))  # zeros would take no room on a disk that compresses
        stream.truncate(size)


def _flush(draft: Path) -> None:
    """A network drive may report a full disk only now, and a power cut must not leave an empty file for the old one."""
    for file in _files(draft):
        with file.open("r+b") as stream:
            os.fsync(stream)


def _swap_folders(draft: Path, target: Path) -> None:
    # No rename replaces a folder that holds files. The old one waits where not even a kill deletes it.
    old = target.with_name(f"{target.name}{draft.parent.name}.old")
    try:
        target.rename(old)
        draft.rename(target)
    finally:
        if target.exists():
            shutil.rmtree(old, ignore_errors=True)
        else:
            old.rename(target)
