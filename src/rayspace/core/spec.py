"""The base of everything that users describe in TOML: frozen, checked, and with errors that name the key."""

import contextlib
import contextvars
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.files import PathLike, read_text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def repeated(count: int) -> pydantic.BeforeValidator:
    """Let one number stand for `count` equal ones."""
    return pydantic.BeforeValidator(lambda value: (value,) * count if np.isscalar(value) else value)


Number = Annotated[float, pydantic.BeforeValidator(_not_boolean)]
Whole = Annotated[int, pydantic.BeforeValidator(_not_boolean)]
Positive = Annotated[Number, pydantic.Field(gt=0)]
NonNegative = Annotated[Number, pydantic.Field(ge=0)]
Fraction = Annotated[Number, pydantic.Field(gt=0, le=1)]
Count = Annotated[Whole, pydantic.Field(ge=1)]
Seed = Annotated[Whole, pydantic.Field(ge=0)]
#: A distance that may be `inf`.
Distance = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=True), pydantic.BeforeValidator(_not_boolean)]
#: Rows and columns.
Size = Annotated[tuple[Count, Count], repeated(2)]

_folder = contextvars.ContextVar("folder", default=Path())


class SpecError(RayspaceError):
    """A fault in the value of one key, given by its dotted path."""

    def __init__(self, key: str, reason: str = "") -> None:
        super().__init__(": ".join(filter(None, (key, reason))))
        self.key, self.reason = key, reason


class Spec(pydantic.BaseModel):
    """Parameters that are checked as they are made, and never change."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise self._explain(error) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and type(self) is type(other) and _same(dict(self), dict(other))

    def __iter__(self) -> Any:
        return ((name, getattr(self, name)) for name in type(self).model_fields)

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """Read a TOML file. Files that it names are found beside it."""
        text = read_text(path)
        try:
            with _inside(Path(path).parent):
                return cls(**tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RayspaceError) as error:
            raise RayspaceError(f"{path}: {error}") from None

    def replace(self, **changes: Any) -> Self:
        """A checked copy with `changes`. A dictionary changes only those keys of a table: `lens={"f_number": 4}`."""
        values = {name: value for name, value in self if name in self.model_fields_set}
        for name, change in changes.items():
            table = getattr(self, name, None)
            if isinstance(change, Mapping) and isinstance(table, Spec):
                try:
                    change = table.replace(**change)
                except SpecError as error:
                    raise SpecError(f"{name}.{error.key}".rstrip("."), error.reason) from None
            values[name] = change
        return type(self)(**values)

    def to_dict(self) -> dict[str, Any]:
        """Every parameter, defaults included, as plain values and arrays from which the class is made again."""
        return {name: _plain(value) for name, value in self}

    @classmethod
    def _explain(cls, error: pydantic.ValidationError) -> SpecError:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        path = [str(part) for part in fault["loc"]]
        cause = fault.get("ctx", {}).get("error")
        if fault["type"] == "extra_forbidden":
            path, reason = path[:-1], str(unknown("key", path[-1], cls.model_fields))
        elif isinstance(cause, SpecError):
            path, reason = [*path, cause.key], cause.reason
        elif isinstance(cause, Exception):
            reason = str(cause)
        elif fault["type"] == "missing":
            reason = "is missing; add it"
        else:
            reason = f"{fault['msg'].removeprefix('Input ')}, not {' '.join(repr(fault['input']).split())[:60]}"
        return SpecError(".".join(filter(None, path)), reason)


def beside_file(name: PathLike) -> Path:
    """Where a file lies that the TOML file now being read names. Outside one, the name stands as it is."""
    return _folder.get() / Path(name).expanduser()


@contextlib.contextmanager
def _inside(folder: Path) -> Iterator[None]:
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.to_dict() if isinstance(value, Spec) else value


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_same(value, second[name]) for name, value in first.items())
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return bool(first == second)
